"""The kernels in plain torch, in any float type, with gradients from autograd.

This defines what is right. It takes memory in proportion to pixels times splats, and is for tests.
"""

from impasto.ops.reference.fields import ReferenceFieldKernels
from impasto.ops.reference.methods import ReferenceMethodKernels
from impasto.ops.reference.pipeline import ReferenceTiles

__all__ = ["ReferenceKernels", "ReferenceTiles"]


class ReferenceKernels(ReferenceMethodKernels, ReferenceFieldKernels):
    name = "reference"
