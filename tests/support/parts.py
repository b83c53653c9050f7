"""Parts and trainers with no run around them."""

import math
from types import SimpleNamespace

from impasto import TrainOptions
from impasto.core.config import CommonConfig
from impasto.core.world_frame import WorldFrame
from impasto.ops.backend import CPU, kernels_for
from impasto.ops.setup import Setup
from impasto.splat.checkpoint import make_model
from impasto.splat.config import RefineConfig, SplatConfig
from impasto.splat.model import InitialStats
from impasto.splat.part import Context
from impasto.splat.render.renderer import Frame
from impasto.splat.strategies.base import Step
from impasto.train import methods
from impasto.train.config.request import Request
from support.scenes import lens_for


def attached(part, table, depth=3.0, seed=0, max_growth=0.3, kernels=None):
    """In a scene whose extent is 1."""
    frame = WorldFrame((0, 0, 0), 1.0, (0, 0, 1))
    setup = Setup(CommonConfig(seed=seed), frame, CPU, kernels or kernels_for(), table.group)
    config = SplatConfig(refine=RefineConfig(max_growth=max_growth))
    model = make_model(table, InitialStats(len(table), depth, False, False), config, setup)
    part.context = Context(setup, model, None)
    part.setup()
    return part


def step(number=1, target=math.inf, progress=0.0, means_lr=0.0, photos=240):
    views = SimpleNamespace(cameras=[lens_for().camera] * photos)
    return Step(number, progress, views, means_lr, target)


def frame_of(rows, splats, camera=None):
    return Frame(camera or lens_for().camera, rows, splats, None)


def set_up(views, device=CPU, overrides=None, **options):
    request = Request.of(TrainOptions(**options), overrides=overrides)
    frame = WorldFrame.around(views.cameras, views.seed_points())
    return (
        request.config,
        request.registry,
        Setup(request.config, frame, device, kernels_for(device)),
    )


def started(views, device=CPU, overrides=None, **options):
    """With nothing round it that looks for distractors."""
    overrides = {"distractors": None, **(overrides or {})}
    return methods.start(*set_up(views, device, overrides, **options), views, None, print)
