"""Every parameter of every Gaussian as one vector, and linear algebra on those."""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

import torch
from torch import Tensor

from impasto.core.gaussians import Gaussians

T = TypeVar("T")
# A computation that yields after each pass over a view, so that its caller stays responsive.
Work = Generator[None, None, T]

_CHUNK = 1 << 16


def joined(gaussians: Gaussians) -> Tensor:
    return torch.cat([array.flatten() for array in gaussians])


def parted(vector: Tensor, like: Gaussians) -> Gaussians:
    """Views of the vector's own memory."""
    parts = vector.split([array.numel() for array in like])
    return Gaussians._make(part.view(a.shape) for part, a in zip(parts, like, strict=True))


def inner(a: Tensor, b: Tensor) -> float:
    """The chunks are added in float64, which needs no float64 copy of the vectors."""
    pairs: Iterable[tuple[Tensor, Tensor]] = [(a, b)]
    if a.is_cpu:
        pairs = zip(a.split(_CHUNK), b.split(_CHUNK), strict=True)
    return torch.stack([(x * y).sum(dtype=torch.float64) for x, y in pairs]).sum().item()


def conjugate_gradients(
    product: Callable[[Tensor], Work[Tensor]],
    target: Tensor,
    diagonal: Tensor,
    go_on: Callable[[int], bool],
    tolerance: float,
) -> Work[Tensor]:
    """Solve product(x) = target from zero, while go_on(iterations so far). Uses up `target`."""
    solution, residual = torch.zeros_like(target), target
    direction = residual / diagonal
    size = first = inner(residual, direction)
    done = 0
    while size > tolerance**2 * first and go_on(done):
        image = yield from product(direction)
        curvature = inner(direction, image)
        if not curvature > 0:
            break
        solution.add_(direction, alpha=size / curvature)
        residual.sub_(image, alpha=size / curvature)
        scaled = torch.div(residual, diagonal, out=image)
        size, before = inner(residual, scaled), size
        direction, done = scaled.add_(direction, alpha=size / before), done + 1
    return solution
