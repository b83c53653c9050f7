"""A selector, which ranks the Gaussians, and a field over Gaussians and sizes, which changes them.

Both are tables, with a level for each band of sizes. So taking a size costs nothing, and a
step has none of FlexGS's planes or networks to evaluate.
"""

from collections.abc import Sequence

from impasto.core.gaussians import Gaussians, count_kept

# The least fraction that each level serves. It serves those up to the one before, and has a row
# for each Gaussian of that size, from the most needed.
FLOORS = (0.7, 0.5, 0.35, 0.25, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01)


def level_size(total: int, number: int) -> int:
    """The fewest rows that a level serves. Level 0 is the whole model."""
    return min(total, max(1, count_kept(total, (1, *FLOORS)[number])))


def first_rows(gaussians: Gaussians, count: int) -> Gaussians:
    return Gaussians._make(array[:count] for array in gaussians)


def at_size(whole: Gaussians, levels: Sequence[Gaussians], count: int) -> Gaussians:
    """Exactly `count` Gaussians. Below its last level, a model is only pruned."""
    larger = (level for level in reversed(levels) if len(level.means) > count)
    return first_rows(next(larger, whole), count)
