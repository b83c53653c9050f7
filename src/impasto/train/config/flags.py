"""The setting that each of `train`'s options stands for."""

from typing import Any

from impasto.core.errors import ImpastoError
from impasto.core.options import PresetName, TrainOptions, flag
from impasto.nerf.config import NerfConfig
from impasto.run.nested import Settings, nested
from impasto.splat.config import SizeLimitConfig
from impasto.train.config.presets import NO_SURFACE, SURFACE, THICKNESS

KEYS = {
    **{name: name for name in ("method", "time_budget", "steps", "seed", "batch_size", "init")},
    **{name: f"data.{name}" for name in ("test_every", "resolution", "background", "depth")},
    **{name: f"splat.{name}" for name in ("max_gaussians", "sh_degree", "antialiased", "elastic")},
    "density": "splat.strategy.name",
    "optimizer": "splat.lm",
    "lm_cache": "splat.lm.cache_mb",
    "surface": "splat.losses.normal",
    "exposure": "splat.corrections.exposure",
    "refine_poses": "splat.corrections.pose",
    **{name: f"nerf.{name}" for name in ("compact", "cells", "boxes", "hash_bits")},
}


def flag_settings(
    options: TrainOptions, method: object, has_lm: bool, preset: PresetName
) -> Settings:
    """`has_lm` says whether a config file or --set turns Levenberg-Marquardt on."""
    given, usual = options.given(), TrainOptions()
    settings: Settings = {}
    if given.get("optimizer", "lm" if has_lm else "adam") == "adam":
        given.pop("lm_cache", None)
    if "optimizer" in given:
        given["optimizer"] = given["optimizer"] == "lm"
    if given.get("refine_poses"):
        given["refine_poses"] = {"min_shift": 0}
    elif "refine_poses" in given:
        settings["data.bundle_adjustment"] = False
    if method == "nerf" and "exposure" in given:
        settings["nerf.exposure_lr"] = NerfConfig.exposure_lr * given.pop("exposure")
    if method != "nerf" and "surface" in given:
        thick = {} if preset == "3dgs" else {THICKNESS: SizeLimitConfig.thickness}
        settings |= SURFACE if given.pop("surface") else NO_SURFACE | thick
    if given.get("exposure"):
        given["exposure"] = {"min_spread": 0}
    if method == "dynamic" and given.get("density") == "classic":
        given["density"] = "dynamic"
    if preset == "3dgs" and given.get("density") == "steep":
        given["density"] = "vanilla_steep"
    if method == "nerf" and "sh_degree" in given:
        settings["nerf.sh_degree"] = min(2, given.pop("sh_degree"))
    for name in (name for name in KEYS if name in given):
        of_splats = KEYS[name].startswith("splat.") or name == "init"
        if not (of_splats if method == "nerf" else KEYS[name].startswith("nerf.")):
            settings[KEYS[name]] = given[name]
        elif getattr(options, name) != getattr(usual, name):
            use = "Gaussians" if of_splats else "--method nerf"
            raise ImpastoError(f"{flag(name)} is for {use}. With --method {method}, leave it out.")
    return nested(settings)


def as_flag(key: str, value: Any) -> str | None:
    """How a user would say that a run has this setting, if an option stands for it."""
    name = next((name for name in KEYS if KEYS[name] == key), None)
    if name is None:
        return None
    if name == "optimizer":
        value = "adam" if value is None else "lm"
    if value is None or value is False:
        return f"no {flag(name)}"
    return flag(name) if value is True or isinstance(value, dict) else f"{flag(name)} {value}"
