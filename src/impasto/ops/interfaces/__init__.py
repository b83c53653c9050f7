"""The kernel interfaces, one for each family. Every backend must agree with the reference."""

from typing import Protocol

from impasto.ops.interfaces.codes import CodeKernels
from impasto.ops.interfaces.curvature import CurvatureKernels
from impasto.ops.interfaces.field import FieldKernels
from impasto.ops.interfaces.slicing import SlicingKernels
from impasto.ops.interfaces.splat import SplatKernels
from impasto.ops.interfaces.splitting import SplittingKernels

__all__ = [
    "CodeKernels",
    "CurvatureKernels",
    "FieldKernels",
    "Kernels",
    "SlicingKernels",
    "SplatKernels",
    "SplittingKernels",
]


class Kernels(
    SplatKernels,
    CodeKernels,
    CurvatureKernels,
    SplittingKernels,
    SlicingKernels,
    FieldKernels,
    Protocol,
):
    """Lists of rows are int64 and strictly increasing. No kernel records an autograd graph."""

    @property
    def name(self) -> str: ...
