"""A trainer's state as a checkpoint holds it, and the model and scene that are in one."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from impasto.core.files.schema import convert
from impasto.core.gaussians import Gaussians, MovingGaussians
from impasto.core.protocols import Scene, State
from impasto.ops.setup import Setup
from impasto.splat.config import SplatConfig
from impasto.splat.dynamic.model import DynamicModel
from impasto.splat.dynamic.timeline import Timeline
from impasto.splat.elastic.scene import ElasticScene
from impasto.splat.model import InitialStats, Model, StillModel
from impasto.splat.render.renderer import Renderer
from impasto.splat.table import IDS, GaussianTable

# The tensors that have no row for each Gaussian.
PARTS, LEVELS = "parts.", "elastic."
_FULL = "full"


def state_of(model: Model[Any], parts: Mapping[str, Mapping[str, Tensor]], step: int) -> State:
    table = model.table
    values = {"step": step, "next_id": table.next_id, "initial": asdict(model.initial)}
    tensors = {f"{PARTS}{key}.{n}": a for key, own in parts.items() for n, a in own.items()}
    return State(
        table.tensors() | tensors,
        values | model.values() | ({_FULL: True} if table.out_of_memory else {}),
    )


def part_state(state: State, key: str) -> dict[str, Tensor]:
    return _under(state, f"{PARTS}{key}.")


def level_tensors(state: State, device: torch.device) -> list[dict[str, Tensor]]:
    """Of an elastic run."""
    levels: list[dict[str, Tensor]] = []
    while arrays := _under(state, f"{LEVELS}{len(levels) + 1}."):
        levels.append({name: array.to(device) for name, array in arrays.items()})
    return levels


def model_of(state: State, config: SplatConfig, setup: Setup) -> Model[Any]:
    values, form = state.values, Gaussians if config.dynamic is None else MovingGaussians
    names = (name for name in state.tensors if not name.startswith((PARTS, LEVELS)))
    rows = {name: state.tensors[name].to(setup.device) for name in names}
    table: GaussianTable[Any] = GaussianTable.from_tensors(rows, values["next_id"], form)
    table.out_of_memory = values.get(_FULL, False)
    timeline = None if config.dynamic is None else convert(values["timeline"], Timeline)
    return make_model(table, convert(values["initial"], InitialStats), config, setup, timeline)


def make_model(
    table: GaussianTable[Any],
    initial: InitialStats,
    config: SplatConfig,
    setup: Setup,
    timeline: Timeline | None = None,
) -> Model[Any]:
    renderer = Renderer(
        setup.kernels, setup.frame.near, initial.antialiased, setup.group, initial.shell is not None
    )
    common = table, initial, config, renderer, np.array(setup.frame.up)
    return StillModel(*common) if timeline is None else DynamicModel(*common, timeline)


def without_optimizer(state: State) -> State:
    """Only what `scene_of` reads, so that the rest is never copied."""
    wanted = {IDS, *Gaussians._fields, *MovingGaussians._fields}
    return State(
        {n: a for n, a in state.tensors.items() if n.split(".")[-1] in wanted}, state.values
    )


def scene_of(state: State, config: SplatConfig, setup: Setup) -> Scene:
    scene = model_of(state, config, setup).scene()
    if config.elastic is None:
        return scene
    levels = level_tensors(state, setup.device)
    return ElasticScene(**vars(scene), levels=tuple(map(gaussians_in, levels)))


def gaussians_in(tensors: Mapping[str, Tensor]) -> Gaussians:
    return Gaussians._make(tensors[name] for name in Gaussians._fields)


def _under(state: State, prefix: str) -> dict[str, Tensor]:
    return {n.removeprefix(prefix): a for n, a in state.tensors.items() if n.startswith(prefix)}
