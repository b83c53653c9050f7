"""Makes the model that a new run starts with."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from impasto.core.callbacks import Notify
from impasto.core.camera import spread_indices, typical_depth
from impasto.core.distributed.group import Group
from impasto.core.errors import ImpastoError
from impasto.core.gaussians import Gaussians, on_device, sh_degree_of, take_rows, with_sh_degree
from impasto.core.protocols import ViewSource
from impasto.core.timing import time_at
from impasto.ops.setup import Setup
from impasto.splat.checkpoint import make_model
from impasto.splat.config import SplatConfig
from impasto.splat.formats.file import SplatFile, unsound_note
from impasto.splat.model import InitialStats, Model
from impasto.splat.morton import morton_order
from impasto.splat.seeding.points import gaussians_at, starting_points
from impasto.splat.sky.masks import find_sky
from impasto.splat.sky.shell import (
    CAP_A_DIRECTION,
    FEWEST_DIRECTIONS,
    SKY_DENSITY,
    Shell,
    sky_gaussians,
)
from impasto.splat.table import GaussianTable


def start_still(
    views: ViewSource, init: SplatFile | None, config: SplatConfig, setup: Setup, notify: Notify
) -> Model[Any]:
    if init is not None and init.motion is not None:
        notify(f"{setup.config.init} moves. Starting from its middle moment.")
        middle = time_at(init.motion.time_range, 0.5)
        alive = take_rows(*init.motion.living(init.gaussians, middle))
        init = replace(init, gaussians=alive, motion=None)
    first, initial = first_gaussians(views, init, config, setup, notify)
    own = on_device(first.gaussians, setup.device)
    return make_model(GaussianTable.of(own, setup.group), initial, config, setup)


def first_gaussians(
    views: ViewSource, init: SplatFile | None, config: SplatConfig, setup: Setup, notify: Notify
) -> tuple[SplatFile, InitialStats]:
    """This rank's, on the host and sorted in space."""
    group, shell = setup.group, None
    depth: float | None
    if init is None:
        gaussians, depth, shell = _seeded(views, config, setup)
        first = SplatFile(gaussians)
    else:
        first = _adapted(init, config, setup, notify)
        means = first.gaussians.means.double().numpy()
        depth = _agreed(typical_depth(views.cameras, means), group)
        if depth is None:
            raise ImpastoError(
                f"No camera of the capture sees any Gaussian of {setup.config.init}. "
                "--init needs a scene in the capture's own coordinates."
            )
    ordered = first.of_rows(morton_order(first.gaussians.means))
    count, antialiased = len(first.gaussians.means), config.antialiased or first.antialiased
    return ordered, InitialStats(group.total(count), depth, antialiased, init is not None, shell)


def _seeded(
    views: ViewSource, config: SplatConfig, setup: Setup
) -> tuple[Gaussians, float, Shell | None]:
    """This rank's Gaussians, the typical depth, and the shell, unless nothing lies behind."""
    seeding, group, cap = config.seeding, setup.group, config.max_gaussians or sys.maxsize // 2
    most, directions, skies = max(1, int(seeding.share * cap)), 0, {}
    # Where the background is a plain colour, what looks like sky is meant to be empty.
    if config.sky is not None and setup.config.data.is_background_random(has_alpha=False):
        directions = min(config.sky.directions, cap // CAP_A_DIRECTION)
    if directions >= FEWEST_DIRECTIONS and (skies := find_sky(views, np.array(setup.frame.up))):
        most = min(most, cap - (1 + SKY_DENSITY) * directions)
    random = np.random.default_rng(setup.config.seed)
    up = np.array(setup.frame.up) if seeding.ground else None
    points = starting_points(views, most, random, fill_gaps=seeding.fill_gaps, skies=skies, up=up)
    if (depth := _agreed(typical_depth(views.cameras, points.positions), group)) is None:
        raise ImpastoError(
            "No camera of the capture sees any of its points, or its photos are all "
            "transparent. Check that the poses, points and photos belong together."
        )
    own = slice(group.rank, None, group.size)
    gaussians = gaussians_at(points, depth, config.sh_degree, seeding, own)
    if config.sky is None or directions < FEWEST_DIRECTIONS or not (skies or _is_opaque(views)):
        return gaussians, depth, None
    shell = Shell.around(views.cameras, depth, config.sky.distance, directions)
    sky = sky_gaussians(shell, [*skies.values()], config.sh_degree)
    both = (torch.cat([near, far[own]]) for near, far in zip(gaussians, sky, strict=True))
    return Gaussians._make(both), depth, shell


def _is_opaque(views: ViewSource) -> bool:
    """Photos with alpha show a subject that is cut out of its surroundings."""
    return not any(views.view(i).has_alpha for i in spread_indices(len(views.cameras), 4))


def _agreed(depth: float | None, group: Group) -> float | None:
    group.barrier()
    return float(group.max(torch.tensor(depth or 0.0, dtype=torch.float64))) or None


def _adapted(init: SplatFile, config: SplatConfig, setup: Setup, notify: Notify) -> SplatFile:
    """In the run's frame, at its SH degree, and within its count."""
    most, frame, file = config.max_gaussians, setup.frame, init.sound()
    for note in init.notes:
        notify(note)
    dropped = len(init.gaussians.means) - len(file.gaussians.means)
    if dropped and unsound_note(dropped) not in init.notes:  # a file's reader has said so
        notify(unsound_note(dropped))
    if most is not None and setup.group.total(len(file.gaussians.means)) > most:
        notify(f"Keeping the {most:,} most opaque Gaussians of {setup.config.init}.")
        logits = file.gaussians.opacity_logits
        share = setup.group.share_of_largest(logits.clamp(-80, 80).exp(), most)
        file = file.of_rows(logits.topk(share).indices)
    if sh_degree_of(file.gaussians) > config.sh_degree:
        notify(f"Dropping the SH of {setup.config.init} above degree {config.sh_degree}.")
    file = file.relative_to(frame.origin)
    return replace(file, gaussians=with_sh_degree(file.gaussians, config.sh_degree))
