"""Runs every kernel of two backends on one small scene, and measures how far apart they are."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from impasto.core.arrays.codes import Codes, CosineQuery
from impasto.core.arrays.splats import (
    CURVATURE_WIDTH,
    DEPTH,
    GRADIENT_WIDTH,
    PLANE_WIDTH,
    POOLED_WIDTH,
    SPLAT_WIDTH,
    SPLITTING_WIDTH,
    Layers,
    Parameter,
    Projected,
    RasterSettings,
    Tiles,
)
from impasto.core.camera import Camera
from impasto.core.gaussians import Gaussians, MovingGaussians, sh_count, take_rows
from impasto.core.view import View
from impasto.ops.checks.field import field_results
from impasto.ops.interfaces import (
    CodeKernels,
    CurvatureKernels,
    FieldKernels,
    Kernels,
    SlicingKernels,
    SplatKernels,
    SplittingKernels,
    SurfaceKernels,
)

TOLERANCE = 5e-3  # allows for splats that flip at α = 1/255, and for stopping early
_BACKGROUND = (0.2, 0.5, 0.9)
_BETAS = (0.9, 0.99)


@dataclass(frozen=True)
class CheckSize:
    count: int = 400
    width: int = 53
    height: int = 37
    sh_degree: int = 3
    antialiased: bool = True
    seed: int = 0
    curvature: bool = True  # and surfaces, codes and fields, all of which the gsplat backend lacks


class _Scene:
    """Each stage's gradient input is noise, so that a fault shows in the kernel that has it."""

    def __init__(self, kernels: Kernels, device: torch.device, trial: CheckSize) -> None:
        self.kernels, self.trial, self._device = kernels, trial, device
        self._generator = torch.Generator().manual_seed(trial.seed)
        n, width, noise = trial.count, trial.width, self.noise
        self.gaussians = Gaussians(
            noise(n, 3), noise(n, 3) / 2 - 2.5, noise(n, 4), noise(n) * 2, noise(n, 16, 3) / 3
        )
        camera = Camera.looking_at((1, -1, -3), (0, 0, 0), (0, -1, 0), width, width, trial.height)
        self.raster = RasterSettings(camera, 0.2, trial.sh_degree, trial.antialiased)

    def noise(self, *shape: int) -> Tensor:
        """TF32 holds it exactly, so allowing TF32 flips no ReLU in a network's first layer."""
        drawn = torch.randn(shape, generator=self._generator, device="cpu", dtype=torch.float32)
        return drawn.half().float().to(self._device)

    def planes(self, *count: int) -> Tensor:
        return self.noise(*count, self.trial.height, self.trial.width)

    def of_splats(self, width: int) -> Tensor:
        return self.noise(self.trial.count, width)[self.visible.rows]

    @cached_property
    def visible(self) -> Projected:
        return self.kernels.project(self.gaussians, self.raster)

    @cached_property
    def tiles(self) -> Tiles:
        return self.kernels.bin_tiles(self.visible.splats, self.trial.width, 0, self.trial.height)


_Results = Iterator[tuple[str, list[Tensor]]]


def _splat_results(scene: _Scene) -> _Results:
    kernels, gaussians, raster, (rows, splats) = (
        scene.kernels,
        scene.gaussians,
        scene.raster,
        scene.visible,
    )
    yield "project", [rows, *splats.unbind(1)]
    seen = splats, scene.tiles, _BACKGROUND
    image = kernels.blend(*seen, depth=True)
    yield "blend", [plane for plane in image if plane is not None]
    d_image = Layers(scene.planes(3), scene.planes(), scene.planes())
    yield "blend_backward", list(kernels.blend_backward(*seen, image, d_image, absgrad=True).T)
    photo, other = scene.planes(2, 3).sigmoid()
    yield "photometric_loss", list(kernels.photometric_loss(other, photo, 0.2))
    pixels = (255 * scene.planes(4)).abs().clamp(max=255).byte()
    view = View("", raster.camera, pixels, photo[0] > 0.3, (0.8, 1.0, 1.2), vignetting=0.5)
    yield "photo_target", [kernels.photo_target(other, view, _BACKGROUND)]
    d_splats = scene.of_splats(GRADIENT_WIDTH)
    yield "gain_gradient", [kernels.gain_gradient(splats, d_splats, raster.camera)]
    penalised = d_splats.clone()
    kernels.overdraw_backward_add(splats, 0.5, 9.0, penalised)
    yield "overdraw_backward_add", list(penalised.T)
    gradients, d_pose = kernels.project_backward(gaussians, raster, rows, d_splats, pose=True)
    assert d_pose is not None
    yield "project_backward", [*gradients, d_pose]
    totals = Gaussians._make(map(torch.zeros_like, gaussians))
    kernels.project_backward_add(gaussians, raster, rows, d_splats, totals)
    yield "project_backward_add", list(totals)

    widths = 3, 3, 4, 1, 3 * sh_count(raster.sh_degree)
    rates = [torch.linspace(0.5, 1, k, device="cpu", dtype=torch.float32) for k in widths]
    shapes = [a.shape for a in gaussians[:-1]] + [(len(gaussians.sh), POOLED_WIDTH)]
    staged, fused = (
        [
            Parameter(a.clone(), a.new_zeros(shape), a.new_ones(shape))
            for a, shape in zip(gaussians, shapes, strict=True)
        ]
        for _ in range(2)
    )
    for parameter, gradient, rate in zip(staged, gradients, rates, strict=True):
        kernels.adam(parameter, rows, gradient, rate, _BETAS)
    kernels.project_backward_adam(fused, raster, rows, d_splats, rates, _BETAS)
    for name, parameters in (("adam", staged), ("project_backward_adam", fused)):
        moves = [p.values - start for p, start in zip(parameters, gaussians, strict=True)]
        yield name, [*moves, *(moment for p in parameters for moment in p[1:])]


def _splitting_results(scene: _Scene) -> _Results:
    splitting = scene.noise(scene.trial.count, SPLITTING_WIDTH)
    pairs = scene.kernels.least_eigenpairs(splitting)
    yield "least_eigenpairs", [pairs[:, 0], pairs[:, 1:].abs()]
    seen = scene.gaussians.means, scene.raster, scene.visible, scene.of_splats(GRADIENT_WIDTH)
    scene.kernels.splitting_add(*seen, splitting.zero_())
    yield "splitting_add", [splitting]


def _surface_results(scene: _Scene) -> _Results:
    kernels, (rows, splats) = scene.kernels, scene.visible
    seen = scene.gaussians, scene.raster, rows
    yield "project_planes", list(kernels.project_planes(*seen).T)
    gradients = Gaussians._make(map(torch.zeros_like, take_rows(scene.gaussians, rows)))
    kernels.project_planes_backward_add(*seen, scene.of_splats(PLANE_WIDTH), gradients)
    yield "project_planes_backward_add", list(gradients[:3])
    # By depth, which differs little if a pixel with just half of its light takes the next splat.
    yield "median_splats", [splats[kernels.median_splats(splats, scene.tiles).long(), DEPTH]]


def _slicing_results(scene: _Scene) -> _Results:
    kernels, noise, n, time = scene.kernels, scene.noise, scene.trial.count, 0.3
    moving = MovingGaussians(noise(n, 4), noise(n, 4) / 2 - 1, noise(n, 8), *scene.gaussians[-2:])
    sliced, velocities, _ = kernels.slice(moving, time)
    alive = sliced.opacities.nonzero()[:, 0]
    yield "slice", [alive, *take_rows(sliced, alive), velocities[alive]]
    d_sliced = take_rows(type(sliced)._make(noise(*array.shape) for array in sliced), alive)
    gradients = kernels.slice_backward(moving, time, alive, d_sliced, noise(n, 3)[alive])
    yield "slice_backward", list(gradients)


def _code_results(scene: _Scene) -> _Results:
    kernels, seen = scene.kernels, (scene.visible.splats, scene.tiles)
    indices = scene.of_splats(4).mul(4).abs().clamp(max=5).short()
    codes, atoms = Codes(indices, scene.of_splats(4).sigmoid()), scene.noise(6, 9)
    yield "blend_codes", [kernels.blend_codes(*seen, codes, 6)]
    yield "blend_codes_backward", [kernels.blend_codes_backward(*seen, indices, scene.planes(6))]
    comparison = CosineQuery((atoms * atoms[:, None]).sum(dim=2), atoms[:, :2])
    picture, cosines = kernels.blend_cosines(*seen, codes, comparison, _BACKGROUND)
    assert picture.alpha is not None  # where almost nothing is drawn, a cosine can jump
    yield "blend_cosines", [picture.colour, cosines * picture.alpha]


def _curvature_results(scene: _Scene) -> _Results:
    kernels, gaussians, raster, (rows, splats) = (
        scene.kernels,
        scene.gaussians,
        scene.raster,
        scene.visible,
    )
    changes = Gaussians._make(scene.noise(*array.shape) for array in gaussians)
    yield "project_tangent", list(kernels.project_tangent(gaussians, raster, rows, changes).T)
    seen, nudges = (splats, scene.tiles, _BACKGROUND), splats * scene.of_splats(SPLAT_WIDTH)
    weights = scene.planes(3).sigmoid()
    yield "blend_tangent", [kernels.blend_tangent(*seen, nudges)]
    yield "blend_normal", list(kernels.blend_normal(*seen, nudges, weights).T)
    yield "blend_curvature", [kernels.blend_curvature(*seen, kernels.blend(*seen).colour, weights)]
    totals = Gaussians._make(map(torch.zeros_like, gaussians))
    kernels.project_diagonal_add(gaussians, raster, rows, scene.of_splats(CURVATURE_WIDTH), totals)
    yield "project_diagonal_add", list(totals)


_RESULTS: dict[type, Callable[[_Scene], _Results]] = {
    SplatKernels: _splat_results,
    SplittingKernels: _splitting_results,
    SlicingKernels: _slicing_results,
    SurfaceKernels: _surface_results,
    CodeKernels: _code_results,
    CurvatureKernels: _curvature_results,
    FieldKernels: lambda scene: field_results(scene.kernels, scene.noise),
}
FAMILIES = tuple(_RESULTS)


def failures(
    kernels: Kernels, device: torch.device, oracle: Kernels, families: Iterable[type] = FAMILIES
) -> list[str]:
    errors = differences(kernels, device, oracle, CheckSize(), families)
    return [name for name, error in errors.items() if not error < TOLERANCE]


def differences(
    kernels: Kernels,
    device: torch.device,
    oracle: Kernels,
    trial: CheckSize,
    families: Iterable[type] | None = None,
) -> dict[str, float]:
    """The largest relative error among each result's arrays. `oracle` runs on the CPU."""
    if families is None:
        families = FAMILIES if trial.curvature else FAMILIES[:3]
    errors = {}
    with torch.autocast("cuda", enabled=False), torch.autocast("cpu", enabled=False):
        for family in families:
            ours = dict(_RESULTS[family](_Scene(kernels, device, trial)))
            for name, theirs in _RESULTS[family](_Scene(oracle, torch.device("cpu"), trial)):
                errors[name] = torch.stack(list(map(_error, ours[name], theirs))).max().item()
    return errors


def _error(actual: Tensor, expected: Tensor) -> Tensor:
    actual, expected = actual.cpu().double(), expected.double()
    if actual.shape != expected.shape:
        return expected.new_tensor(torch.inf)
    error: Tensor = (actual - expected).norm() / expected.norm().clamp(min=1e-30)
    return error
