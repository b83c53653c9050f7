"""Times one training step on a synthetic scene, through our kernels and through gsplat's."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.gaussians import Gaussians
from impasto.core.splats import Lens, Parameter, Planes
from impasto.ops.kernels import Kernels

BLACK = (0.0, 0.0, 0.0)
WARM_UP = 2
Mark = Callable[[str], None]


def wait_for(device: torch.device) -> None:
    torch.zeros(1, device=device).item()


def scene(device: torch.device, count: int, width: int, height: int) -> tuple[Gaussians, Camera]:
    """A thick shell, about half of it in view, of splats that shrink as their number grows."""
    generator = torch.Generator().manual_seed(0)

    def noise(*shape: int) -> Tensor:
        return torch.randn(count, *shape, generator=generator)

    means = torch.nn.functional.normalize(noise(3), dim=1) * (1 + noise(1) / 20)
    log_scales = math.log(2 / math.sqrt(count)) + 0.6 * noise(3)
    arrays = means, log_scales, noise(4), 2 * noise(), noise(16, 3) / 5
    camera = Camera.looking_at((0, 0, -2), (0, 0, 0), (0, -1, 0), width, width, height)
    return Gaussians._make(array.to(device) for array in arrays), camera


def _time(step: Callable[[Mark], None], device: torch.device, repeats: int) -> dict[str, float]:
    """Median seconds for each stage, waiting after each; then the mean of steps that never wait."""
    seconds: defaultdict[str, list[float]] = defaultdict(list)

    def mark(stage: str) -> None:
        nonlocal began
        wait_for(device)
        seconds[stage].append(time.perf_counter() - began)
        began = time.perf_counter()

    began = time.perf_counter()
    for _ in range(WARM_UP + repeats):
        step(mark)
    stages = {stage: statistics.median(times[WARM_UP:]) for stage, times in seconds.items()}
    for _ in range(repeats):
        step(lambda stage: None)
    mark("whole step")
    return {**stages, "whole step": seconds["whole step"][0] / repeats}


def stage_seconds(
    kernels: Kernels, device: torch.device, count: int, width: int, height: int, repeats: int
) -> dict[str, float]:
    gaussians, camera = scene(device, count, width, height)
    lens, photo = Lens(camera, 0.01, 3), torch.full((3, height, width), 0.5, device=device)
    parameters = [Parameter(a, torch.zeros_like(a), torch.zeros_like(a)) for a in gaussians]
    rates = [torch.zeros(columns) for columns in (3, 3, 4, 1, 48)]  # so the scene stays the same

    def step(mark: Mark) -> None:
        rows, splats = kernels.project(gaussians, lens)
        mark("project")
        tiles = kernels.bin_tiles(splats, width, 0, height)
        mark("bin_tiles")
        image = kernels.blend(splats, tiles, BLACK)
        mark("blend")
        d_image = Planes(kernels.photometric_loss(image.colour, photo, 0.2).gradient)
        mark("photometric_loss")
        d_splats = kernels.blend_backward(splats, tiles, BLACK, image, d_image)
        mark("blend_backward")
        kernels.project_backward_adam(parameters, lens, rows, d_splats, rates, (0.9, 0.999))
        mark("project_backward_adam")

    return _time(step, device, repeats)


def gsplat_step_seconds(
    device: torch.device, count: int, width: int, height: int, repeats: int
) -> dict[str, float]:
    """gsplat's `rasterization` with torch's fused Adam. Its loss is L1 alone, in its favour."""
    from gsplat import rasterization

    gaussians, camera = scene(device, count, width, height)
    means, log_scales, quats, logits, sh = (array.requires_grad_() for array in gaussians)
    optimiser = torch.optim.Adam(gaussians, lr=0, eps=1e-15, fused=True)
    viewmats = torch.eye(4)[None]
    viewmats[0, :3] = torch.from_numpy(camera.camera_from_world)
    Ks = torch.tensor([[[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]])
    view = viewmats.to(device), Ks.to(device), width, height

    def step(mark: Mark) -> None:
        activated = means, quats, log_scales.exp(), logits.sigmoid(), sh
        image = rasterization(*activated, *view, sh_degree=3, packed=False)[0]
        mark("forward")
        (image - 0.5).abs().mean().backward()
        mark("loss and backward")
        optimiser.step()
        optimiser.zero_grad()
        mark("Adam")

    return _time(step, device, repeats)
