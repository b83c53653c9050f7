"""Makes the method that a new run starts with."""

from collections.abc import Callable

import numpy as np

from impasto.core.errors import ImpastoError
from impasto.core.gaussians import Gaussians, sh_degree_of, take_rows, with_sh_degree
from impasto.core.protocols import ViewSource
from impasto.ops.setup import Setup
from impasto.splat.formats.file import SplatFile, sound_rows
from impasto.splat.method import Beginning, SplatMethod
from impasto.splat.seeding import gaussians_at, starting_points, typical_depth
from impasto.splat.table import RowTable, morton_order
from impasto.splat.transform import transformed

SEEDED_SHARE = 0.5  # of the most Gaussians; the rest of the room is for density control


def start_splats(
    views: ViewSource, init: SplatFile | None, setup: Setup, notify: Callable[[str], None]
) -> SplatMethod:
    options, plan = setup.options, setup.plan
    if init is None:
        most = max(1, int(SEEDED_SHARE * plan.max_gaussians))
        points = starting_points(views, most, np.random.default_rng(options.seed))
        depth = typical_depth(list(views.cameras), points.positions)
        if depth is None:
            raise ImpastoError(
                "No camera of the capture sees any of its points, or its photos are all "
                "transparent. Check that the poses, points and photos belong together."
            )
        gaussians = gaussians_at(points, depth, options.sh_degree)
    else:
        gaussians = _adapted(init, setup, notify)
        depth = typical_depth(list(views.cameras), gaussians.means.double().numpy())
        if depth is None:
            raise ImpastoError(
                f"No camera of the capture sees any Gaussian of {options.init}. "
                "--init needs a scene in the capture's own coordinates."
            )
    order = morton_order(gaussians.means)
    table = RowTable.of(Gaussians._make(array[order].to(setup.device) for array in gaussians))
    antialiased = options.antialiased or (init is not None and init.antialiased)
    beginning = Beginning(len(table), depth, antialiased, trained=init is not None)
    return SplatMethod(table, beginning, setup)


def _adapted(init: SplatFile, setup: Setup, notify: Callable[[str], None]) -> Gaussians:
    """In the run's frame, at its SH degree, and within its count."""
    options, plan, frame = setup.options, setup.plan, setup.frame
    gaussians = sound_rows(init.gaussians)
    for note in init.notes:
        notify(note)
    if dropped := len(init.gaussians.means) - len(gaussians.means):
        notify(f"Left out {dropped:,} Gaussians of {options.init} that are not finite.")
    if len(gaussians.means) > plan.max_gaussians:
        notify(f"Keeping the {plan.max_gaussians:,} most opaque Gaussians of {options.init}.")
        gaussians = take_rows(gaussians, gaussians.opacity_logits.topk(plan.max_gaussians).indices)
    if sh_degree_of(gaussians) > options.sh_degree:
        notify(f"Dropping the SH of {options.init} above degree {options.sh_degree}.")
    turn = np.eye(3) if init.rotation is None else init.rotation
    moved = transformed(gaussians, turn, np.subtract(init.offset, frame.origin))
    return with_sh_degree(moved, options.sh_degree)
