"""Checks a launch's arguments against the kernel's signature, and lays them out for the driver."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from impasto.cuda.sources import KernelParameter, Signature

_ELEMENTS = {
    "byte": torch.uint8,
    "short": torch.int16,
    "int": torch.int32,
    "int64": torch.int64,
    "float": torch.float32,
    "double": torch.float64,
}
_INTEGERS = {"int": (ctypes.c_int32, 31), "int64": (ctypes.c_int64, 63)}
# Each of these structs is that many floats and nothing else.
STRUCT_FLOATS = {
    "RasterSettings": 21,
    "Rates": 64,
    "Betas": 2,
    "TargetSettings": 14,
    "Intrinsics": 6,
}


def pack(signature: Signature, arguments: Sequence[object], device: torch.device) -> list[Any]:
    """A ctypes value for each parameter."""
    if len(arguments) != len(signature.parameters):
        raise TypeError(
            f"{signature.name} takes {len(signature.parameters)} arguments, not {len(arguments)}"
        )
    packed = []
    for parameter, value in zip(signature.parameters, arguments, strict=True):
        try:
            packed.append(
                _pointer(parameter, value, device)
                if parameter.pointer
                else _value(parameter.kind, value)
            )
        except ValueError as error:
            raise ValueError(f"{signature.name}: {parameter.name} must be {error}") from None
    return packed


def _pointer(parameter: KernelParameter, value: object, device: torch.device) -> ctypes.c_void_p:
    if value is None:
        return ctypes.c_void_p()
    if not isinstance(value, Tensor) or value.dtype != _ELEMENTS[parameter.kind]:
        raise ValueError(f"a tensor of {_ELEMENTS[parameter.kind]}")
    if value.device != device:
        raise ValueError(f"on {device}, not on {value.device}")
    if not value.is_contiguous():
        raise ValueError("in one contiguous block")
    return ctypes.c_void_p(value.data_ptr())


def _value(kind: str, value: object) -> Any:
    if kind in _INTEGERS:
        integer, bits = _INTEGERS[kind]
        if not isinstance(value, int) or not -(1 << bits) <= value < 1 << bits:
            raise ValueError(f"an integer of {bits + 1} bits")
        return integer(value)
    if kind == "float":
        if not isinstance(value, int | float):
            raise ValueError("a number")
        return ctypes.c_float(value)
    if not isinstance(value, Sequence) or len(value) != STRUCT_FLOATS[kind]:
        raise ValueError(f"{STRUCT_FLOATS[kind]} numbers")
    return (ctypes.c_float * len(value))(*value)
