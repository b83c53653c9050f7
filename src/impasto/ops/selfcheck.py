"""Runs every kernel of two backends on one small scene, and measures how far apart they are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.codes import Codes, Comparison
from impasto.core.gaussians import Gaussians, MovingGaussians, sh_count, take_rows
from impasto.core.splats import CURVATURE_WIDTH, SPLITTING_WIDTH, Lens, Parameter, Planes, Projected
from impasto.ops.field_check import field_results
from impasto.ops.kernels import Kernels

TOLERANCE = 5e-3  # allows for splats that flip at α = 1/255, and for stopping early
_BACKGROUND = (0.2, 0.5, 0.9)
_BETAS = (0.9, 0.99)


@dataclass(frozen=True)
class Trial:
    count: int = 400
    width: int = 53
    height: int = 37
    sh_degree: int = 3
    antialiased: bool = True
    seed: int = 0
    curvature: bool = True  # and the kernels of fields, all of which the gsplat backend lacks


def failures(kernels: Kernels, device: torch.device, oracle: Kernels) -> list[str]:
    errors = differences(kernels, device, oracle, Trial())
    return [name for name, error in errors.items() if not error < TOLERANCE]


def differences(
    kernels: Kernels, device: torch.device, oracle: Kernels, trial: Trial
) -> dict[str, float]:
    """The largest relative error among each result's arrays. `oracle` runs on the CPU."""
    ours = dict(_results(kernels, device, trial))
    theirs = dict(_results(oracle, torch.device("cpu"), trial))
    return {
        name: torch.stack(list(map(_error, ours[name], arrays))).max().item()
        for name, arrays in theirs.items()
    }


def _error(actual: Tensor, expected: Tensor) -> Tensor:
    actual, expected = actual.cpu().double(), expected.double()
    if actual.shape != expected.shape:
        return expected.new_tensor(torch.inf)
    error: Tensor = (actual - expected).norm() / expected.norm().clamp(min=1e-30)
    return error


def _results(
    kernels: Kernels, device: torch.device, trial: Trial
) -> Iterator[tuple[str, list[Tensor]]]:
    """Each stage's gradient input is noise, so that a fault shows in the kernel that has it."""
    generator = torch.Generator().manual_seed(trial.seed)

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device="cpu").to(device)

    n, width, height = trial.count, trial.width, trial.height
    gaussians = Gaussians(
        noise(n, 3), noise(n, 3) / 2 - 2.5, noise(n, 4), noise(n) * 2, noise(n, 16, 3) / 3
    )
    camera = Camera.looking_at((1, -1, -3), (0, 0, 0), (0, -1, 0), width, width, height)
    lens = Lens(camera, 0.2, trial.sh_degree, trial.antialiased)
    d_image = Planes(noise(3, height, width), noise(height, width), noise(height, width))
    photo, other = noise(2, 3, height, width).sigmoid()
    d_every = noise(n, 12)

    rows, splats = kernels.project(gaussians, lens)
    yield "project", [rows, *splats.unbind(1)]
    tiles = kernels.bin_tiles(splats, width, 0, height)
    image = kernels.blend(splats, tiles, _BACKGROUND, depth=True)
    yield "blend", [plane for plane in image if plane is not None]
    d_splats = kernels.blend_backward(splats, tiles, _BACKGROUND, image, d_image, absgrad=True)
    yield "blend_backward", list(d_splats.unbind(1))
    yield "photometric_loss", list(kernels.photometric_loss(other, photo, 0.2))
    gradients, d_pose = kernels.project_backward(gaussians, lens, rows, d_every[rows], pose=True)
    assert d_pose is not None
    yield "project_backward", [*gradients, d_pose]

    rates = [torch.linspace(0.5, 1, k) for k in (3, 3, 4, 1, 3 * sh_count(trial.sh_degree))]
    staged, fused = (
        [Parameter(a.clone(), torch.zeros_like(a), torch.ones_like(a)) for a in gaussians]
        for _ in range(2)
    )
    for parameter, gradient, rate in zip(staged, gradients, rates, strict=True):
        kernels.adam(parameter, rows, gradient, rate, _BETAS)
    kernels.project_backward_adam(fused, lens, rows, d_every[rows], rates, _BETAS)
    for name, parameters in (("adam", staged), ("project_backward_adam", fused)):
        moves = [p.values - start for p, start in zip(parameters, gaussians, strict=True)]
        yield name, [*moves, *(moment for p in parameters for moment in p[1:])]

    splitting = noise(n, SPLITTING_WIDTH)
    pairs = kernels.least_eigenpairs(splitting)
    yield "least_eigenpairs", [pairs[:, 0], pairs[:, 1:].abs()]
    splitting.zero_()
    kernels.splitting_add(gaussians.means, lens, Projected(rows, splats), d_every[rows], splitting)
    yield "splitting_add", [splitting]
    yield from _slicing_results(kernels, gaussians, noise)
    if not trial.curvature:
        return

    codes = Codes(noise(n, 4).mul(4).abs().clamp(max=5).short(), noise(n, 4).sigmoid()).of_rows(
        rows
    )
    atoms = noise(6, 9)
    yield "blend_codes", [kernels.blend_codes(splats, tiles, codes, 6)]
    d_codes = kernels.blend_codes_backward(splats, tiles, codes.indices, noise(6, height, width))
    yield "blend_codes_backward", [d_codes]
    comparison = Comparison(atoms @ atoms.T, atoms[:, :2])
    picture, cosines = kernels.blend_cosines(splats, tiles, codes, comparison, _BACKGROUND)
    assert picture.alpha is not None  # where almost nothing is drawn, a cosine can jump
    yield "blend_cosines", [picture.colour, cosines * picture.alpha]
    yield from field_results(kernels, noise)
    changes = Gaussians._make(noise(*array.shape) for array in gaussians)
    yield "project_tangent", list(kernels.project_tangent(gaussians, lens, rows, changes).unbind(1))
    seen, nudges = (splats, tiles, _BACKGROUND), splats * d_every[rows, :-2]
    yield "blend_tangent", [kernels.blend_tangent(*seen, nudges)]
    yield "blend_normal", list(kernels.blend_normal(*seen, nudges, photo).unbind(1))
    yield "blend_curvature", [kernels.blend_curvature(*seen, image.colour, photo)]
    for kernel, given in (
        (kernels.project_backward_add, d_every),
        (kernels.project_diagonal_add, noise(n, CURVATURE_WIDTH)),
    ):
        totals = Gaussians._make(map(torch.zeros_like, gaussians))
        kernel(gaussians, lens, rows, given[rows], totals)
        yield kernel.__name__, list(totals)


def _slicing_results(
    kernels: Kernels, gaussians: Gaussians, noise: Callable[..., Tensor]
) -> Iterator[tuple[str, list[Tensor]]]:
    n, time = len(gaussians.means), 0.3
    moving = MovingGaussians(noise(n, 4), noise(n, 4) / 2 - 1, noise(n, 8), *gaussians[-2:])
    sliced, velocities, _ = kernels.slice(moving, time)
    alive = sliced.opacities.nonzero()[:, 0]
    yield "slice", [alive, *take_rows(sliced, alive), velocities[alive]]
    d_sliced = take_rows(type(sliced)._make(noise(*array.shape) for array in sliced), alive)
    d_velocities = noise(n, 3)[alive]
    yield (
        "slice_backward",
        list(kernels.slice_backward(moving, time, alive, d_sliced, d_velocities)),
    )
