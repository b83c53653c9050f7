"""Passes tensors' memory to an extension module."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from impasto.cpu.spinning import SpinControl

_SPIN_CONTROL = SpinControl()


class CpuCaller:
    _module: ModuleType

    def _run(self, kernel: str, *arguments: object) -> Any:
        threads = torch.get_num_threads()
        _SPIN_CONTROL.update(threads, self._module.start_team)
        return getattr(self._module, kernel)(*arguments, threads)


def array(tensor: Tensor | None) -> NDArray[Any] | None:
    """For inputs and fresh outputs: a tensor that is not contiguous is copied."""
    return None if tensor is None else tensor.contiguous().numpy(force=tensor.requires_grad)


def arrays(tensors: Iterable[Tensor | None]) -> list[NDArray[Any] | None]:
    return [array(tensor) for tensor in tensors]


def in_place(tensors: Iterable[Tensor]) -> list[NDArray[Any]]:
    """Never copies, so the module refuses a tensor that is not contiguous."""
    return [tensor.numpy(force=tensor.requires_grad) for tensor in tensors]


def empty(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.empty(shape, dtype=dtype, device="cpu")
