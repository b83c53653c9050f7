"""Makes the method that a Config describes, new or from a checkpoint."""

from typing import Any

from impasto.core.callbacks import Notify
from impasto.core.protocols import Method, State, ViewSource
from impasto.nerf.training.method import FieldMethod
from impasto.ops.setup import Setup
from impasto.run.checkpoints import Position
from impasto.run.config import Config
from impasto.run.folder import Run
from impasto.run.scenes import pooled, reading_checkpoint
from impasto.splat.checkpoint import model_of
from impasto.splat.dynamic.start import start_dynamic
from impasto.splat.elastic.method import ElasticMethod
from impasto.splat.formats.file import SplatFile
from impasto.splat.lm.method import LmMethod
from impasto.splat.model import Model
from impasto.splat.seeding.start import start_still
from impasto.splat.trainer import Trainer
from impasto.train.config.registry import Registry
from impasto.train.distractors.method import RobustMethod


def start(
    config: Config,
    registry: Registry,
    setup: Setup,
    views: ViewSource,
    init: SplatFile | None,
    notify: Notify,
) -> Method:
    if config.splat is None:
        assert config.nerf is not None
        return _robust(FieldMethod.start(views, config.nerf, setup), config, views)
    first = start_still if config.splat.dynamic is None else start_dynamic
    model = first(views, init, config.splat, setup, notify)
    return _robust(splat_method(model, registry, setup, views), config, views)


def resume(
    run: Run, registry: Registry, setup: Setup, views: ViewSource
) -> tuple[Method, Position]:
    """This rank's part of the run, on whichever device and workers it was trained before."""
    config, (states, position) = run.config, run.load_shards()
    with reading_checkpoint(run):
        state = pooled(run, states, setup.group)
        if config.splat is None:
            assert config.nerf is not None
            method: Method = FieldMethod.from_state(state, config.nerf, setup)
        else:
            method = splat_method(
                model_of(state, config.splat, setup), registry, setup, views, state
            )
        return _robust(method, config, views, state), position


def _robust(
    method: Method, config: Config, views: ViewSource, saved: State | None = None
) -> Method:
    if config.distractors is None:
        return method
    settings = config.distractors, views, config.batch_size
    return RobustMethod(method, *settings, trained=config.init is not None, saved=saved)


def splat_method(
    model: Model[Any],
    registry: Registry,
    setup: Setup,
    views: ViewSource,
    saved: State | None = None,
) -> Method:
    config = model.config
    trainer = Trainer(model, registry.parts_of(config), setup, views, saved)
    if config.lm is not None:
        return LmMethod(trainer, config.lm, saved)
    return trainer if config.elastic is None else ElasticMethod(trainer, config.elastic, saved)
