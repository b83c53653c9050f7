"""PlayCanvas's SOG, version 2: lossless WebP images of indices into codebooks, in a ZIP."""

import io
import json
import math
import zipfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from impasto.core.gaussians import sh_degree_of, take_rows
from impasto.splat.formats import quantising as q
from impasto.splat.formats.file import Packing, SplatFile
from impasto.splat.formats.palette import centres_of, cluster, scalar_codebook
from impasto.splat.pruning.importance import ShUsage

META = "meta.json"
PALETTE_WIDTH = 64  # entries in a row of its image
FIRST_QUAT_ALPHA = 252
_MOST_ENTRIES = 65536


class _Steps(NamedTuple):
    scale: float
    turn: int
    opacity: int
    colour: float
    sh: float
    rows_an_entry: int  # of the palette


_BY_COARSENESS = (
    _Steps(0.03, 1, 1, 0.015, 0.02, 4),
    _Steps(0.12, 4, 8, 0.05, 0.03, 2),
    _Steps(0.18, 6, 12, 0.08, 0.045, 6),
    _Steps(0.3, 8, 16, 0.11, 0.05, 24),
)


def encode(file: SplatFile, packing: Packing) -> bytes:
    order, level = q.space_order(file.gaussians), packing.coarseness
    means, log_scales, quats, opacities, sh = q.arrays_of(take_rows(file.gaussians, order))
    usage = ShUsage.unknown(len(means)) if packing.usage is None else packing.usage().of_rows(order)
    step = _BY_COARSENESS[level]
    meta: dict[str, Any] = {"version": 2, "asset": {"generator": "impasto"}, "count": len(means)}
    if file.antialiased:
        meta["model"] = "antialiased"
    images: dict[str, q.Bytes] = {}

    def add(
        key: str, pictures: dict[str, q.Bytes], levels: q.Floats | None = None, **more: Any
    ) -> None:
        files = {f"{name}.webp": pixels for name, pixels in pictures.items()}
        images.update(files)
        meta[key] = {**more, "files": list(files)}
        if levels is not None:
            padded = np.pad(levels, (0, 256 - len(levels)), "edge")
            meta[key]["codebook"] = [float(f"{value:.6g}") for value in padded]

    low, high, places = _positions(means, q.position_step(log_scales, level))
    halves = {"means_l": _laid_out(places & 255), "means_u": _laid_out(places >> 8)}
    add("means", halves, mins=low.tolist(), maxs=high.tolist())
    levels, indices = scalar_codebook(log_scales, step.scale)
    add("scales", {"scales": _laid_out(indices)}, levels)
    largest, others = q.smallest_three(quats)
    turns = q.to_bytes(127.5 * others + 127.5, step.turn)
    add("quats", {"quats": _laid_out(np.column_stack([turns, FIRST_QUAT_ALPHA + largest]))})
    colours = sh[:, 0]
    if sh.shape[1] > 1 and len(sh):
        levels, entries, labels = _palette(sh[:, 1:], usage, step)
        lost = torch.from_numpy(sh[:, 1:] - levels.astype(np.float32)[entries][labels])
        colours = colours + usage.as_constant(lost).numpy()
        rows = np.pad(entries, ((0, -len(entries) % PALETTE_WIDTH), (0, 0), (0, 0)))
        pictures = {
            "shN_centroids": rows.reshape(-1, PALETTE_WIDTH * entries.shape[1], 3),
            "shN_labels": _laid_out(np.column_stack([labels & 255, labels >> 8, 0 * labels])),
        }
        add("shN", pictures, levels, count=len(entries), bands=sh_degree_of(file.gaussians))
    levels, indices = scalar_codebook(colours, step.colour)
    alphas = q.to_bytes(255 * opacities, step.opacity)
    add("sh0", {"sh0": _laid_out(np.column_stack([indices, alphas]))}, levels)
    return _zipped(meta, images)


def _positions(means: q.Floats, step: float) -> tuple[q.Floats, q.Floats, Any]:
    """Viewers take the range for the scene's box, so it is the true one, and precision that is not
    needed is saved as low bits of zero."""
    logs = np.sign(means) * np.log1p(np.abs(means.astype(np.float64)))
    if len(logs) == 0:
        return np.zeros(3), np.ones(3), np.zeros((0, 3), int)
    low, stretch = logs.min(axis=0), 1 + np.quantile(np.abs(means), 0.9, axis=0)
    high = np.maximum(logs.max(axis=0), low + 1e-6)
    spare_bits = np.log2(65535 * step / stretch / (high - low)).round().clip(0, 12)
    places = np.rint(65535 * q.fractions(logs, low, high) / 2**spare_bits) * 2**spare_bits
    return low, high, places.clip(max=65535).astype(int)


def _palette(rest: q.Floats, usage: ShUsage, step: _Steps) -> tuple[q.Floats, q.Bytes, Any]:
    """Its codebook, its entries [K, coefficients, 3] as indices into that, and each row's entry."""
    points, weights = torch.from_numpy(rest).contiguous(), usage.weights_above_zero()
    size = min(_MOST_ENTRIES, max(PALETTE_WIDTH, len(rest) // step.rows_an_entry))
    labels = cluster(usage.as_seen(points).flatten(1), weights, size)
    count = int(labels.max()) + 1
    centres = centres_of(points.flatten(1), weights, labels, count).numpy()
    levels, entries = scalar_codebook(centres, step.sh)
    return levels, entries.reshape(count, -1, 3), labels.numpy()


def _laid_out(values: Any) -> q.Bytes:
    """[N, C] as a nearly square image with sides that are multiples of four."""
    width = 4 * max(1, math.ceil(math.sqrt(len(values)) / 4))
    pixels = np.zeros(
        (4 * max(1, math.ceil(len(values) / width / 4)), width, values.shape[1]), np.uint8
    )
    pixels.reshape(-1, values.shape[1])[: len(values)] = values
    return pixels


def _zipped(meta: dict[str, Any], images: dict[str, q.Bytes]) -> bytes:
    def webp(pixels: q.Bytes) -> bytes:
        stream = io.BytesIO()
        # Without `exact`, colours under an alpha of zero are lost.
        Image.fromarray(pixels).save(
            stream, "WEBP", lossless=True, exact=True, method=3, quality=50
        )
        return stream.getvalue()

    stream = io.BytesIO()
    with (
        zipfile.ZipFile(stream, "w") as archive,
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
    ):
        for name, content in zip(images, pool.map(webp, images.values()), strict=True):
            archive.writestr(zipfile.ZipInfo(name), content)
        archive.writestr(zipfile.ZipInfo(META), json.dumps(meta, separators=(",", ":")))
    return stream.getvalue()
