"""The one rule that refuses a combination: something needs what the run lacks."""

from collections.abc import Set

from impasto.core.errors import ImpastoError
from impasto.core.options import BackendName
from impasto.ops.interfaces import (
    CurvatureKernels,
    FieldKernels,
    SlicingKernels,
    SplatKernels,
    SplittingKernels,
    SurfaceKernels,
)
from impasto.run.config import Config
from impasto.splat.losses.photometric import PhotometricLoss
from impasto.train.config.registry import Registry

NEEDS = {
    "still": "Gaussians that hold still",
    "moving": "Gaussians that move",
    "cap": "a count to grow to",
    "one_process": "the whole scene in one process",
    "end_of_run": "the end of the run",
    "gauss_newton": "Gauss-Newton weights",
    "field": "the kernels of radiance fields",
    # A run computes these only on request.
    "absgrad": "absolute gradients",
    "depth": "rendered depth and alpha",
    "normals": "rendered normals and plane depth",
    "splitting_matrix": "splitting matrices",
}
_KERNELS = {
    "field": FieldKernels,
    "normals": SurfaceKernels,
    "moving": SlicingKernels,
    "gauss_newton": CurvatureKernels,
    "splitting_matrix": SplittingKernels,
}


def check_needs(
    config: Config, registry: Registry, backend: BackendName, workers: int, *, capped: bool = True
) -> None:
    needs, lacking = _needs(config, registry), _lacking(config, registry, backend, workers)
    if not capped:
        lacking["cap"] = "the run has no cap. Add --max-gaussians"
    for who, own in needs.items():
        if unknown := sorted(set(own) - NEEDS.keys()):
            raise ImpastoError(f"{who} needs {unknown[0]!r}. Choose from: {', '.join(NEEDS)}.")
    for need, words in NEEDS.items():
        for who in (who for who in needs if need in needs[who] and need in lacking):
            raise ImpastoError(f"{who} needs {words}, but {lacking[need]}.")


def kernel_families(config: Config, registry: Registry) -> list[type]:
    """Those that the run uses, so that a fault in one shows before anything is written."""
    needs = {need for own in _needs(config, registry).values() for need in own}
    families: list[type] = [family for need, family in _KERNELS.items() if need in needs]
    return families if config.splat is None else [SplatKernels, *families]


def _needs(config: Config, registry: Registry) -> dict[str, Set[str]]:
    if config.splat is None:
        assert config.nerf is not None
        cells = {"one_process"} if config.nerf.cells > 1 else set()
        return {"--method nerf": {"field"}, "--cells": cells}
    needs: dict[str, Set[str]] = {}
    if config.splat.elastic is not None:
        needs["--elastic"] = {"still", "one_process"}
    if config.splat.lm is not None:
        needs["--optimizer lm"] = {"still", "one_process", "end_of_run", "gauss_newton"}
    parts = registry.parts_of(config.splat)
    needs[f"The strategy {parts.strategy.name}"] = parts.strategy.needs
    return needs | {f"splat.{k}": part.needs for k, part in parts.items() if k != "strategy"}


def _lacking(
    config: Config, registry: Registry, backend: BackendName, workers: int
) -> dict[str, str]:
    """Why the run lacks each, and the remedy."""
    lacking = {}
    if config.method == "dynamic":
        lacking["still"] = "the method is dynamic. Leave one of the two out"
        lacking["normals"] = lacking["still"]
    else:
        lacking["moving"] = f"the method is {config.method}. Add --method dynamic"
    if workers > 1:
        later = "use --boxes" if config.splat is None else "add it later, in a run with --init"
        lacking["one_process"] = f"there are {workers} workers. Train without them, or {later}"
    if backend == "gsplat":
        reason = "gsplat has no kernels for it. Leave out --backend gsplat"
        lacking |= dict.fromkeys(("field", "gauss_newton", "normals"), reason)
    if config.splat is not None:
        parts = registry.parts_of(config.splat)
        others = [loss.name for loss in parts.losses if type(loss) is not PhotometricLoss]
        others += [r.name for r in parts.regularizers if not r.only_while_refining]
        if others:
            lacking["gauss_newton"] = f"{others[0]} has none. Leave one of the two out"
        if config.splat.elastic is not None:
            lacking["end_of_run"] = (
                "--elastic takes that. Train with one, and then with the other and --init"
            )
    return lacking
