"""Makes the second device run out of memory."""

import math
import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from support.device.second_device import OnDevice


class Scarcity(TorchDispatchMode):
    """Enter it inside a SecondDevice. It counts the arrays that are made there from then on.

    An allocation fails if `fails` holds for its number, or if it would take `used` past `cap`.
    """

    def __init__(self, fails=lambda number: False, cap=math.inf):
        super().__init__()
        self.fails, self.cap = fails, cap
        self.allocations = self.failures = self.used = self.peak = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if any(returned.alias_info for returned in func._schema.returns):
            return result  # a view, or an argument that was changed in place
        for array in tree_leaves(result):
            if isinstance(array, OnDevice) and func is not torch.ops.aten._unsafe_view.default:
                self._allocate(array.memory.untyped_storage())
        return result

    def _allocate(self, storage):
        number, size = self.allocations, storage.nbytes()
        self.allocations += 1
        if self.fails(number) or self.used + size > self.cap:
            self.failures += 1
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
        self.used += size
        self.peak = max(self.peak, self.used)
        weakref.finalize(storage, self._free, size)

    def _free(self, size):
        self.used -= size
