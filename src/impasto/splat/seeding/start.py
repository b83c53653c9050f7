"""Makes the method that a new run starts with."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from impasto.core.camera import typical_depth
from impasto.core.distributed.group import Group
from impasto.core.errors import ImpastoError
from impasto.core.gaussians import Gaussians, sh_degree_of, take_rows, with_sh_degree
from impasto.core.protocols import ViewSource
from impasto.core.timing import time_at
from impasto.ops.setup import Setup
from impasto.splat.formats.file import SplatFile, unsound_note
from impasto.splat.method import InitialStats, SplatMethod
from impasto.splat.seeding.points import gaussians_at, starting_points
from impasto.splat.table import GaussianTable, morton_order
from impasto.splat.transform import transformed

SEEDED_SHARE = 0.5  # of the most Gaussians; the rest of the room is for density control


def start_splats(
    views: ViewSource, init: SplatFile | None, setup: Setup, notify: Callable[[str], None]
) -> SplatMethod:
    if init is not None and init.motion is not None:
        notify(f"{setup.options.init} moves. Starting from its middle moment.")
        middle = time_at(init.motion.time_range, 0.5)
        alive = take_rows(*init.motion.living(init.gaussians, middle))
        init = replace(init, gaussians=alive, motion=None)
    first, depth = first_gaussians(views, init, setup, notify)
    own = Gaussians._make(array.to(setup.device) for array in first.gaussians)
    table = GaussianTable.of(own, setup.group)
    beginning = InitialStats(
        setup.group.total(len(table)), depth, first.antialiased, trained=init is not None
    )
    return SplatMethod(table, beginning, setup)


def first_gaussians(
    views: ViewSource, init: SplatFile | None, setup: Setup, notify: Callable[[str], None]
) -> tuple[SplatFile, float]:
    """This rank's, on the host and sorted in space, with the typical depth of them all."""
    options, plan, group = setup.options, setup.plan, setup.group
    if init is None:
        most = max(1, int(SEEDED_SHARE * plan.max_gaussians))
        points = starting_points(views, most, np.random.default_rng(options.seed))
        depth = _agreed(typical_depth(views.cameras, points.positions), group)
        if depth is None:
            raise ImpastoError(
                "No camera of the capture sees any of its points, or its photos are all "
                "transparent. Check that the poses, points and photos belong together."
            )
        first = SplatFile(
            gaussians_at(points, depth, options.sh_degree, slice(group.rank, None, group.size))
        )
    else:
        first = _adapted(init, setup, notify)
        means = first.gaussians.means.double().numpy()
        depth = _agreed(typical_depth(views.cameras, means), group)
        if depth is None:
            raise ImpastoError(
                f"No camera of the capture sees any Gaussian of {options.init}. "
                "--init needs a scene in the capture's own coordinates."
            )
    ordered = first.of_rows(morton_order(first.gaussians.means))
    return replace(ordered, antialiased=options.antialiased or first.antialiased), depth


def _agreed(depth: float | None, group: Group) -> float | None:
    group.barrier()
    return float(group.max(torch.tensor(depth or 0.0, dtype=torch.float64))) or None


def _adapted(init: SplatFile, setup: Setup, notify: Callable[[str], None]) -> SplatFile:
    """In the run's frame, at its SH degree, and within its count."""
    options, plan, frame, file = setup.options, setup.plan, setup.frame, init.sound()
    for note in init.notes:
        notify(note)
    dropped = len(init.gaussians.means) - len(file.gaussians.means)
    if dropped and unsound_note(dropped) not in init.notes:  # a file's reader has said so
        notify(unsound_note(dropped))
    if setup.group.total(len(file.gaussians.means)) > plan.max_gaussians:
        notify(f"Keeping the {plan.max_gaussians:,} most opaque Gaussians of {options.init}.")
        logits = file.gaussians.opacity_logits
        share = setup.group.share_of_largest(logits.clamp(-80, 80).exp(), plan.max_gaussians)
        file = file.of_rows(logits.topk(share).indices)
    if sh_degree_of(file.gaussians) > options.sh_degree:
        notify(f"Dropping the SH of {options.init} above degree {options.sh_degree}.")
    turn = np.eye(3) if init.rotation is None else init.rotation
    moved = transformed(file.gaussians, turn, np.subtract(init.offset, frame.origin))
    motion = file.motion and file.motion.turned(turn)
    return replace(file, gaussians=with_sh_degree(moved, options.sh_degree), motion=motion)
