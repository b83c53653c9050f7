"""PlayCanvas's streamed SOG, version 1: a tree over space, whose leaves have levels of detail."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor

from impasto.core.files.schema import convert
from impasto.core.files.sidecar import STREAMED_INDEX
from impasto.core.gaussians import Gaussians, concatenated, take_rows
from impasto.ops.reference.projection import factored
from impasto.splat.formats import quantising as q
from impasto.splat.formats import sog_reader, sog_writer
from impasto.splat.formats.file import FormatError, Packing, SplatFile, check_count, path_beside
from impasto.splat.sky.distance import is_distant

INDEX = STREAMED_INDEX
LEAF, CHUNK = 32_768, 262_144  # Gaussians, at most, in a leaf's finest level and in a file
_BYTES_A_GAUSSIAN = 24
_MOST_INDEX_BYTES = 200_000_000

Node = dict[str, Any]


class _Run(Struct):
    file: int
    offset: int
    count: int


class _Node(Struct):
    children: "list[_Node]" = []
    lods: dict[str, _Run] = {}


class _Index(Struct):
    filenames: list[str]
    tree: _Node
    version: int = 1
    environment: str | None = None


def read(path: Path, packing: Packing) -> SplatFile:
    """The finest level, and the environment."""
    if path.stat().st_size > _MOST_INDEX_BYTES:
        raise FormatError(f"it is over {_MOST_INDEX_BYTES:,} bytes long")
    index = convert(json.loads(path.read_bytes()), _Index)
    if index.version != 1:
        raise FormatError(f"it is streamed SOG version {index.version}, and impasto reads 1")
    runs: dict[int, list[_Run]] = {}
    nodes = [index.tree]
    while nodes:
        nodes += reversed((node := nodes.pop()).children)
        if run := node.lods.get("0"):
            runs.setdefault(run.file, []).append(run)
    check_count(sum(abs(run.count) for own in runs.values() for run in own), _BYTES_A_GAUSSIAN)
    parts = [_taken(path, index.filenames, number, own) for number, own in sorted(runs.items())]
    if index.environment is not None:
        parts.append(sog_reader.read_loose(path_beside(path, index.environment), packing))
    if not parts:
        raise FormatError("it lists no Gaussians")
    return replace(parts[0], gaussians=concatenated([part.gaussians for part in parts]))


def _taken(path: Path, names: Sequence[str], number: int, runs: Sequence[_Run]) -> SplatFile:
    if not 0 <= number < len(names):
        raise FormatError(f"it refers to file {number}, and lists {len(names)}")
    chunk = sog_reader.read_loose(path_beside(path, names[number]), Packing())
    if not all(0 <= r.offset <= r.offset + r.count <= len(chunk.gaussians.means) for r in runs):
        raise FormatError(f"it claims more Gaussians than {names[number]!r:.100} has")
    return chunk.of_rows(torch.cat([run.offset + torch.arange(run.count) for run in runs]))


class Writer:
    """Takes the levels from the finest on, so that only one need be in memory."""

    def __init__(self, means: Tensor) -> None:
        """The tree halves these points again and again, each time across their longest side.

        Node n has the children 2n and 2n + 1.
        """
        self._depth = max(0, math.ceil(math.log2(max(1, len(means)) / LEAF)))
        self._axes = torch.zeros(1 << self._depth, dtype=torch.int64)
        self._cuts, parts = torch.zeros(1 << self._depth), {1: means.cpu()}
        for node in range(1, 1 << self._depth):
            if len(points := parts.pop(node)):
                sample = points[:: 1 + len(points) // 10_000]
                self._axes[node] = (sample.quantile(0.95, 0) - sample.quantile(0.05, 0)).argmax()
                self._cuts[node] = points[:, self._axes[node]].median()
            above = points[:, self._axes[node]] > self._cuts[node]
            parts |= {2 * node: points[~above], 2 * node + 1: points[above]}
        # The last leaf is for the sky, which would otherwise stretch the bounds of all the others.
        self._leaves: list[dict[str, Any]] = [{} for _ in range(len(self._axes) + 1)]
        self._bounds = np.tile([[np.inf], [-np.inf]], (len(self._leaves), 1, 3))
        self._counts: list[int] = []
        self._filenames: list[str] = []

    def level(self, file: SplatFile, packing: Packing) -> Iterator[tuple[str, bytes]]:
        """Its files, each with its name."""
        means, number = file.gaussians.means, len(self._counts)
        nodes = torch.ones(len(means), dtype=torch.int64)
        for _ in range(self._depth):
            nodes = 2 * nodes + (means.gather(1, self._axes[nodes, None])[:, 0] > self._cuts[nodes])
        leaves = torch.where(is_distant(means), len(self._axes), nodes - len(self._axes))
        self._counts.append(len(means))
        for chunk, group in enumerate(
            _grouped(leaves.argsort(stable=True).split(leaves.bincount().tolist()))
        ):
            ordered: list[Tensor] = []
            for leaf, rows in group:
                self._enclose(leaf, own := take_rows(file.gaussians, rows))
                place = {"file": len(self._filenames), "offset": sum(map(len, ordered))}
                self._leaves[leaf][str(number)] = {**place, "count": len(rows)}
                ordered.append(rows[q.space_order(own)])
            self._filenames.append(f"{number}_{chunk}/{sog_writer.META}")
            files = sog_writer.files_of(sog_writer.quantised(file, packing, torch.cat(ordered)))
            yield from ((f"{number}_{chunk}/{name}", content) for name, content in files.items())

    def index(self, asset: dict[str, Any]) -> bytes:
        fields = {"version": 1, "asset": asset, "count": sum(self._counts), "counts": self._counts}
        fields |= {"lodLevels": len(self._counts), "filenames": self._filenames}
        fields["tree"] = _joined(self._node(1), self._node(2 * len(self._axes)))
        return json.dumps(fields, separators=(",", ":")).encode()

    def _enclose(self, leaf: int, gaussians: Gaussians) -> None:
        reach = 2 * factored(gaussians).factors.norm(dim=2)
        low, high = self._bounds[leaf]
        np.minimum(low, (gaussians.means - reach).amin(dim=0).numpy(), out=low)
        np.maximum(high, (gaussians.means + reach).amax(dim=0).numpy(), out=high)

    def _node(self, node: int) -> Node | None:
        """None if it is empty."""
        if (leaf := node - len(self._axes)) < 0:
            return _joined(self._node(2 * node), self._node(2 * node + 1))
        low, high = ([float(f"{x:.7g}") for x in corner] for corner in self._bounds[leaf])
        lods = self._leaves[leaf]
        return {"bound": {"min": low, "max": high}, "lods": lods} if lods else None


def _joined(first: Node | None, second: Node | None) -> Node | None:
    if first is None or second is None:
        return first or second
    picks = ("min", min), ("max", max)
    bound = {key: [*map(pick, first["bound"][key], second["bound"][key])] for key, pick in picks}
    return {"bound": bound, "children": [first, second]}


def _grouped(runs: Iterable[Tensor]) -> list[list[tuple[int, Tensor]]]:
    """The leaves that have any rows, in files of consecutive ones."""
    groups: list[list[tuple[int, Tensor]]] = []
    for leaf, run in enumerate(runs):
        if len(run):
            if not groups or len(run) + sum(len(other) for _, other in groups[-1]) > CHUNK:
                groups.append([])
            groups[-1].append((leaf, run))
    return groups
