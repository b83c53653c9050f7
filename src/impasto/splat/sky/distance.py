"""Tells a shell from the scene inside it by place alone, so that it works on any file."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_MEDIANS = 15  # the shell lies at least 20 typical depths out
_STRAYS = 8  # a backdrop has at least twice as many Gaussians
_SAMPLE = 20_000
_LOPSIDED = 0.3  # the length of a mean of unit vectors


def is_distant(means: Tensor) -> Tensor:
    """bool [N]. In a scene with no shell, only a few strays are."""
    return _distant(_offsets(means).norm(dim=1))


def backdrop_rows(means: Tensor) -> Tensor:
    """Those of the closed sphere behind the shell, if there is one."""
    if len(means) <= _STRAYS:
        return means.new_zeros(0, dtype=torch.int64)
    offsets = _offsets(means)
    distances = offsets.norm(dim=1)
    rows: Tensor = (_distant(distances) & (distances > 0.92 * _furthest(distances))).nonzero()[:, 0]
    closed = len(rows) > _STRAYS and normalize(offsets[rows]).mean(dim=0).norm() < _LOPSIDED
    return rows if closed else rows[:0]


def _offsets(means: Tensor) -> Tensor:
    return (means - _sample(means).nanmedian(dim=0).values).nan_to_num(0, 0, 0)


def _distant(distances: Tensor) -> Tensor:
    return distances > (_MEDIANS * _sample(distances).median()).maximum(_furthest(distances) / 2)


def _furthest(distances: Tensor) -> Tensor:
    return distances.topk(min(_STRAYS, len(distances))).values[-1]


def _sample(values: Tensor) -> Tensor:
    return values[:: 1 + len(values) // _SAMPLE]
