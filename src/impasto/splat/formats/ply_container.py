"""What the standard and the compressed PLY share: elements, and comments in the header."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import DTypeLike, NDArray

from impasto.core.camera import Array
from impasto.core.files.ply import Ply, encode_ply, fields_of
from impasto.core.gaussians import Gaussians, sh_count
from impasto.splat.formats.file import (
    NO_OFFSET,
    FormatError,
    SplatFile,
    degree_notes,
    finite_numbers,
    framing_of,
)

_MIP = "SplatRenderMode: mip"
_ANTIALIASED = {_MIP.lower(), "antialiased 1", "postshot.anti_aliasing=1"}
FRAMING = "impasto eye, target and up:"
_OFFSET, _ROTATION = "impasto offset:", "impasto rotation:"  # only in files from 0.1.0
_MOST_DEGREE = 4
_Z_UP = "vertical axis: z"  # nerfstudio's


def records(table: NDArray[Any], names: Sequence[str], kind: str) -> NDArray[Any]:
    return np.ascontiguousarray(table, kind).view([(name, kind) for name in names])[:, 0]


def columns(element: NDArray[Any], names: Sequence[str], kind: DTypeLike) -> NDArray[Any]:
    for name in names:
        if name not in fields_of(element):
            raise FormatError(f"it has no {name}")
    if not names or not len(element):
        return np.zeros((len(element), len(names)), kind)
    every = fields_of(element)
    if all(element.dtype[name] == kind for name in every):  # much quicker, and the usual case
        table = np.asarray(element).view(kind).reshape(len(element), len(every))
        return table.take([every.index(name) for name in names], axis=1)
    return np.array(structured_to_unstructured(element[list(names)], kind))


def rest_names(element: NDArray[Any]) -> list[str]:
    return [f"f_rest_{index}" for index in range(_rest_count(_degree_of(element)))]


def _rest_count(degree: int) -> int:
    return 3 * (sh_count(degree) - 1)


def _degree_of(element: NDArray[Any]) -> int:
    count = sum(name.startswith("f_rest_") for name in fields_of(element))
    counts = [_rest_count(degree) for degree in range(_MOST_DEGREE + 1)]
    if count not in counts:
        raise FormatError(f"it has {count} f_rest fields, and SH need 0, 9, 24, 45 or 72")
    return counts.index(count)


def sh_from(constant: NDArray[Any], rest: NDArray[Any]) -> NDArray[Any]:
    """`rest` is all red, then green, then blue."""
    varying = rest.reshape(len(rest), 3, rest.shape[1] // 3).transpose(0, 2, 1)
    return np.concatenate([constant, varying], axis=1)


def assemble(file: SplatFile, **elements: NDArray[Any]) -> bytes:
    comments = [_MIP] if file.antialiased else []
    if file.framing is not None:
        view = np.array(astuple(file.framing), np.float32).ravel()
        comments.append(" ".join([FRAMING, *map(str, view)]))
    return encode_ply(elements, comments)


def comments_of(ply: Ply) -> list[str]:
    return [comment.lower() for comment in ply.comments]


def with_comments(ply: Ply, gaussians: Gaussians) -> SplatFile:
    comments = comments_of(ply)
    offset, framing = _numbers(comments, _OFFSET, 3), None
    with suppress(FormatError):  # it is only a hint
        framing = framing_of(_numbers(comments, FRAMING, 3, 3))
    return SplatFile(
        gaussians,
        bool(_ANTIALIASED.intersection(comments)),
        NO_OFFSET if offset is None else tuple(offset.tolist()),
        framing,
        np.eye(3)[2] if _Z_UP in comments else None,
        _numbers(comments, _ROTATION, 3, 3),
        degree_notes(_degree_of(ply.elements["sh" if "sh" in ply.elements else "vertex"])),
    )


def _numbers(comments: list[str], key: str, *shape: int) -> Array | None:
    comment = next((comment for comment in comments if comment.startswith(key)), None)
    if comment is None:
        return None
    try:
        return finite_numbers(comment.removeprefix(key).split(), *shape)
    except ValueError as error:
        raise FormatError(f"it has a damaged comment, {comment!r:.80}") from error
