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
class KernelParameter:
    name: str
    kind: str  # the C++ type, or the type pointed to
    pointer: bool
    constant: bool


@dataclass(frozen=True)
class Signature:
    name: str
    file: str
    threads: int  # in a block
    parameters: tuple[KernelParameter, ...]


def _texts(folder: Path, pattern: str) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(folder.rglob(pattern))
    }


@cache
def programs() -> dict[str, str]:
    """The .cu files, by their paths under kernels/."""
    return _texts(KERNELS, "*.cu")


@cache
def headers() -> dict[str, str]:
    """The headers, by the names that #include gives them."""
    return _texts(KERNELS, "*.h") | _texts(MATH, "*.h")


@cache
def signatures() -> dict[str, Signature]:
    return {
        name: Signature(name, file, int(threads), tuple(map(_parameter, parameters.split(","))))
        for file, text in programs().items()
        for threads, name, parameters in _DECLARATION.findall(text)
    }


def _parameter(text: str) -> KernelParameter:
    match = _PARAMETER.fullmatch(" ".join(text.split()))
    if match is None:
        raise ValueError(f"cannot read the kernel parameter {text!r}")
    constant, kind, pointer, name = match.groups()
    return KernelParameter(name, kind, bool(pointer), bool(constant))
