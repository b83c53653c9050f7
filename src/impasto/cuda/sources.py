"""The kernels' source text, and the signatures that it declares."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

KERNELS = Path(__file__).parent / "kernels"
MATH = Path(__file__).parents[1] / "core" / "math"

_DECLARATION = re.compile(r"^IMPASTO_KERNEL\((\d+)(?:, \d+)?\)\s+(\w+)\(([^)]*)\)", re.MULTILINE)
_PARAMETER = re.compile(r"(const )?(\w+)(\*)? (\w+)")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # the C++ type, or the type pointed to
    pointer: bool
    constant: bool


@dataclass(frozen=True)
class Signature:
    name: str
    file: str
    threads: int  # in a block
    parameters: tuple[Parameter, ...]


def _texts(*patterns: tuple[Path, str]) -> dict[str, str]:
    paths = sorted(path for folder, pattern in patterns for path in folder.glob(pattern))
    return {path.name: path.read_text(encoding="utf-8") for path in paths}


@cache
def programs() -> dict[str, str]:
    """The .cu files, by name."""
    return _texts((KERNELS, "*.cu"))


@cache
def headers() -> dict[str, str]:
    return _texts((KERNELS, "*.h"), (MATH, "*.h"))


@cache
def signatures() -> dict[str, Signature]:
    return {
        name: Signature(name, file, int(threads), tuple(map(_parameter, parameters.split(","))))
        for file, text in programs().items()
        for threads, name, parameters in _DECLARATION.findall(text)
    }


def _parameter(text: str) -> Parameter:
    match = _PARAMETER.fullmatch(" ".join(text.split()))
    if match is None:
        raise ValueError(f"cannot read the kernel parameter {text!r}")
    constant, kind, pointer, name = match.groups()
    return Parameter(name, kind, bool(pointer), bool(constant))
