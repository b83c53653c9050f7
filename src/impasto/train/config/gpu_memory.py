"""The memory that training Gaussians takes on a GPU, counted from the arrays that it makes."""

import math

from impasto.core.arrays.splats import POOLED_WIDTH
from impasto.core.gaussians import sh_count
from impasto.run.config import Config
from impasto.splat.render.whole_views import views_at_once

_USABLE = 0.8  # of the free memory; the allocator leaves gaps between arrays that keep growing
_AT_REST = 800_000_000  # kernels that load late, cuBLAS, and the distances behind the size limits

# Bytes for each Gaussian.
_STATISTICS = 56  # its id, its size limits and density control's statistics
_CHOOSING = 150  # the weights, random numbers, sources and sort of a refinement
_PROJECTED = 100  # geometry for every row, and the sort by depth
_SPLAT = 100  # its row, its splat and that one's gradient, for each view of a batch
_SLICE = 130  # of one that moves, and its gradient, for each view too
_NEIGHBOURS = 1000  # the search for those of one that moves
_PLANE = 150  # a second splat, its plane, and their gradients
_CURVATURE = 180  # its splat's block, for Levenberg-Marquardt

# Bytes for each tile entry: 38 for its key, its splat and their sort, and 20 of checkpoints.
_ENTRY = 58
# These two are estimates. Entries come from every splat, and more from those that are large.
_ENTRIES_A_GAUSSIAN, _ENTRIES_A_PIXEL = 3, 3
# The image, its target, the loss's slopes and gradient, and the photos that are on their way.
_BYTES_A_PIXEL = 110 + _ENTRY * _ENTRIES_A_PIXEL
_SURFACE_BYTES_A_PIXEL = 500  # an estimate: 13 planes, each loss's gradient of them, and its graph

# In copies of the parameters: the solver's vectors, and a first level with all that training needs.
_LM_COPIES, _ELASTIC_COPIES = 12, 4.6


def bytes_a_gaussian(config: Config, ranks: int = 1) -> int:
    """At the peak of a step or of a refinement, whichever is higher."""
    assert config.splat is not None
    splat, moving, views = config.splat, config.method == "dynamic", config.batch_size
    parameters = 4 * ((17 if moving else 11) + 3 * sh_count(splat.sh_degree))
    pooled = splat.optimizer.pools(splat.sh_degree)
    moments = parameters + pooled * 4 * (POOLED_WIDTH - 3 * sh_count(splat.sh_degree))
    table = parameters + 2 * moments + _STATISTICS
    drawing = _PROJECTED + _ENTRY * _ENTRIES_A_GAUSSIAN + views * (_SPLAT + _SLICE * moving)
    drawing += _PLANE * _has_surface(config)
    if views_at_once(views, ranks) > 1:  # a rank then blends every rank's splats
        drawing += ranks * _SPLAT + (ranks - 1) * (_PROJECTED + _ENTRY * _ENTRIES_A_GAUSSIAN)
    peaks = [
        table + drawing + parameters * (views + (views > 1)),  # the views' gradients, and their sum
        2 * table + _CHOOSING + _NEIGHBOURS * moving,  # old rows stay until the new are whole
    ]
    if splat.lm is not None:
        peaks.append(_LM_COPIES * parameters + _STATISTICS + drawing + _CURVATURE)
    if splat.elastic is not None:
        copies = round(_ELASTIC_COPIES + sum(splat.elastic.floors))
        peaks.append(copies * parameters + table + drawing)
    return max(peaks)


def spare_bytes(
    memory: int, config: Config, pixels: int = 0, gaussians: int = 0, ranks: int = 1
) -> int:
    """What a rank has left of `memory`, with that many pixels in a view. It may be negative."""
    cache = 1_000_000 * config.splat.lm.cache_mb if config.splat and config.splat.lm else 0
    needed = _AT_REST + cache + _bytes_a_pixel(config) * pixels
    needed += bytes_a_gaussian(config, ranks) * gaussians
    return math.floor(_USABLE * memory) - needed


def most_pixels(memory: int, config: Config) -> int:
    """Of one view, so that at least half of the memory is left for Gaussians."""
    return max(0, spare_bytes(memory, config)) // 2 // _bytes_a_pixel(config)


def most_gaussians(memory: int, config: Config, pixels: int, ranks: int = 1) -> int:
    return max(0, spare_bytes(memory, config, pixels)) // bytes_a_gaussian(config, ranks)


def _has_surface(config: Config) -> bool:
    return config.splat is not None and config.splat.losses.get("normal") is not None


def _bytes_a_pixel(config: Config) -> int:
    return _BYTES_A_PIXEL + _SURFACE_BYTES_A_PIXEL * _has_surface(config)
