"""Typed values to and from what JSON holds, through msgspec.

The text itself goes through the standard `json`. msgspec's own parser refuses a byte order mark,
UTF-16, and the lone surrogates that stand for bytes of a file's name that are not UTF-8.
"""

import sys
from dataclasses import asdict, is_dataclass
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

T = TypeVar("T")

# A NaN fails every bound.
Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
NonNegative = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
Finite3 = tuple[Finite, Finite, Finite]
Finite3x3 = tuple[Finite3, Finite3, Finite3]


def convert(fields: object, kind: type[T]) -> T:
    """Raises a ValueError that says which field is wrong. NumPy arrays become float64."""
    return msgspec.convert(fields, kind, strict=False, dec_hook=lambda _, a: np.array(a, float))


def to_builtins(value: object) -> Any:
    """Dataclasses become dicts, and NumPy's arrays and numbers become Python's."""
    # msgspec would leave out the fields that `convert` has left at their defaults.
    value = asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
    return msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())
