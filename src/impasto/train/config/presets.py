"""Where each kind of run starts from, as changes to the defaults in each package's config.py."""

from impasto.core.config import DistractorConfig, VignettingConfig
from impasto.core.options import PresetName
from impasto.nerf.config import NerfConfig
from impasto.run.config import Config
from impasto.run.nested import Settings, merged, nested
from impasto.splat.config import SplatConfig

EVERY_PIXEL = nested({"splat.schedule": {"strided": (0.0, 0.0), "rough_until": 0.0}})

# Lower rates, for scenes that show each moment in few photos, or are fitted.
LOW_RATES = merged(
    EVERY_PIXEL,
    nested(
        {
            "splat.schedule": {"coarse_until": (0.15, 0.45), "sh_degree_from": (0.1, 0.2, 0.3)},
            "splat.losses.photometric": {"ssim_weight": 0.2},
            "splat.optimizer": {
                "means_lr": 6e-4,
                "scales_lr": 1e-2,
                "quats_lr": 2e-3,
                "opacities_lr": 5e-2,
                "sh0_lr": 5e-3,
                "shN_lr": 5e-4,
                "means_decay": 0.02,
                "decay": 0.3,
                "visibility_power": 0.0,
                "cooldown": 0.0,
                "betas": (0.9, 0.999),
            },
            "splat.refine": {"every": 100, "grow_until": 0.6, "stop": 0.85, "max_growth": 0.3},
            "splat.regularizers.overdraw": None,
        }
    ),
)
# A short-lived Gaussian shows in few views, so refinements wait for more, and SH is learned slowly.
# What moves is its subject: it is no distractor, and may pass between the cameras. Those seldom
# turn enough to tell vignetting from the scene.
DYNAMIC = nested(
    {
        "splat": {"dynamic": {}, "strategy.name": "dynamic", "dropout": None},
        "splat.schedule": {"coarse_until": (0.12, 0.3), "strided": (0.3, 1.0), "rough_until": 0.95},
        "splat.optimizer": {
            "means_lr": 4.5e-4,
            "scales_lr": 0.02,
            "quats_lr": 4e-3,
            "shN_lr": 1.5e-4,
            "means_decay": 0.03,
            "decay": 0.5,
            "cooldown": 0.3,
        },
        "splat.floaters.between_until": 0.0,
        "distractors": None,
        "vignetting": None,
        "splat.refine": {"every": 160, "grow_until": 0.45, "stop": 0.75, "max_growth": 0.45},
    }
)
# Coarse images or large steps would undo Gaussians that are already fitted.
TRAINED = nested(
    {
        "splat.schedule": {"coarse_until": (), "sh_degree_from": (0, 0, 0)},
        "splat.optimizer": {"means_lr": 1e-4, "means_decay": 0.1},
        "splat.floaters.between_until": 0.0,
        "splat.dropout": None,
    }
)
_SURFACE_LOSSES = [f"splat.losses.{name}" for name in ("normal", "patch", "tie_points")]
SURFACE: Settings = {key: {} for key in _SURFACE_LOSSES}
SURFACE |= {f"splat.seeding.{name}": True for name in ("fill_gaps", "ground", "orient")}
SURFACE[THICKNESS := "splat.size_limits.thickness"] = 2e-4
NO_SURFACE: Settings = dict.fromkeys(_SURFACE_LOSSES) | {"splat.seeding.ground": False}
# Instant-NGP's sizes. Its 2,048 vertices across come to about two for each pixel.
NERF_ON_A_GPU = {"hash_bits": 19, "finest": 2.0, "hidden": 64}
FIELD_DISTRACTORS = DistractorConfig(first_views=600)  # a field's steps are smaller than a view
FIELD_VIGNETTING = VignettingConfig(min_steps=500)
NERF_BATCH_ON_A_GPU = 16  # times a CPU's, which makes Instant-NGP's 2¹⁸ samples
# Sized for its file, on any device. So small a table leaves more haze, which need not be sampled.
COMPACT_NERF = {
    "hash_bits": 11,
    "finest": 0.9,
    "hidden": 32,
    "subdivide": False,
    "empty_below": 2.0,
    "occupancy_decay": 0.3,
    "sample_thickness": 0.2,
}

# 3D Gaussian Splatting (Kerbl et al., 2023). Its counts of steps are fractions of its 30,000.
PAPER = merged(
    EVERY_PIXEL,
    nested(
        {
            "data.random_background": "never",
            "data.depth": False,
            "data.bundle_adjustment": False,
            "splat.max_gaussians": None,
            "splat.seeding": {
                "share": 1.0,
                "opacity": 0.1,
                "scale": 1.0,
                "scale_range": (1e-6, 1e6),
                "fill_gaps": False,
                "orient": False,
            },
            "splat.schedule": {"coarse_until": (), "sh_degree_from": (1 / 30, 2 / 30, 3 / 30)},
            "splat.optimizer": {
                "means_lr": 1.6e-4,
                "scales_lr": 5e-3,
                "quats_lr": 1e-3,
                "opacities_lr": 0.05,
                "sh0_lr": 2.5e-3,
                "shN_lr": 1.25e-4,
                "scene_scale": "extent",
                "means_decay": 0.01,
                "decay": 1.0,
                "visibility_power": 0.0,
                "cooldown": 0.0,
                "betas": (0.9, 0.999),
                "sparse": False,
            },
            "splat.refine": {
                "every": 100,
                "start": 1 / 60,
                "stop": 0.5,
                "grow_until": 0.0,
                "max_growth": 1.0,
            },
            "splat.strategy.name": "vanilla",
            "splat.losses.photometric": {"ssim_weight": 0.2},
            "splat.regularizers.overdraw": None,
            "splat.size_limits": None,
            "splat.floaters": None,
            "splat.sky": None,
            "splat.dropout": None,
            "splat.corrections": {"exposure": None, "pose": None},
            "distractors": None,
        }
    ),
)
PRESETS: dict[PresetName, Settings] = {"default": {}, "3dgs": PAPER}


def defaults(method: object, *, trained: bool, on_a_gpu: bool) -> Settings:
    """`trained` says whether the run starts from --init."""
    if method == "nerf":
        nerf = NerfConfig()
        batch = {name: NERF_BATCH_ON_A_GPU * vars(nerf)[name] for name in ("samples", "max_rays")}
        settings = Config(
            method="nerf", nerf=nerf, distractors=FIELD_DISTRACTORS, vignetting=FIELD_VIGNETTING
        ).to_json()
        return merged(settings, {"nerf": NERF_ON_A_GPU | batch} if on_a_gpu else {})
    moving = method == "dynamic"
    changes = (
        (moving or trained, LOW_RATES),
        (moving, DYNAMIC),
        (on_a_gpu or trained, EVERY_PIXEL),
        (trained, TRAINED),
    )
    layers = (layer for applies, layer in changes if applies)
    return merged(Config(splat=SplatConfig()).to_json(), *layers)
