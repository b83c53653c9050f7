"""The kernel interfaces, one for each family. Every backend must agree with the reference."""

from typing import Protocol

from impasto.ops.interfaces.codes import CodeKernels
from impasto.ops.interfaces.curvature import CurvatureKernels
from impasto.ops.interfaces.field import FieldKernels
from impasto.ops.interfaces.slicing import SlicingKernels
from impasto.ops.interfaces.splat import SplatKernels
from impasto.ops.interfaces.splitting import SplittingKernels
from impasto.ops.interfaces.surface import SurfaceKernels

__all__ = [
    "CodeKernels",
    "CurvatureKernels",
    "FieldKernels",
    "Kernels",
    "SlicingKernels",
    "SplatKernels",
    "SplittingKernels",
    "SurfaceKernels",
]


class Kernels(
    SplatKernels,
    CodeKernels,
    CurvatureKernels,
    SplittingKernels,
    SurfaceKernels,
    SlicingKernels,
    FieldKernels,
    Protocol,
):
    """Lists of rows are int64 and strictly increasing. No kernel records an autograd graph."""

    @property
    def name(self) -> str: ...
