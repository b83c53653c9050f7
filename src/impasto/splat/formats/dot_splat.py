"""The .splat of antimatter15's viewer: 32 bytes a Gaussian, with no header and no higher SH."""

from pathlib import Path

import numpy as np

from impasto.splat.formats import quantising as q
from impasto.splat.formats.file import FormatError, Packing, SplatFile, check_count, gaussians_of

_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("quat", "u1", 4)])
_MOST_IMPLAUSIBLE = 0.1  # of the rows; with no header, that is the only sign of another format


def encode(file: SplatFile, packing: Packing) -> bytes:
    means, log_scales, quats, opacities, sh = q.arrays_of(file.gaussians)
    rows = np.zeros(len(means), _ROW)
    rows["mean"], rows["scale"] = means, np.exp(log_scales)
    rows["rgba"] = q.to_bytes(255 * np.column_stack([q.colours_of(sh), opacities]))
    rows["quat"] = q.to_bytes(128 * quats + 128)
    # The largest and most opaque first, for viewers that draw while they load.
    return rows[np.argsort(-np.exp(log_scales.sum(axis=1)) * opacities, kind="stable")].tobytes()


def read(path: Path, packing: Packing) -> SplatFile:
    count, extra = divmod(path.stat().st_size, _ROW.itemsize)
    if extra:
        raise FormatError(f"it is cut short, as its size is no multiple of {_ROW.itemsize} bytes")
    check_count(count, _ROW.itemsize)
    rows = np.fromfile(path, _ROW)
    quats, rgba = (rows["quat"] - 128.0) / 128, rows["rgba"] / 255
    plausible = (np.abs(np.linalg.norm(quats, axis=1) - 1) < 0.1) & (rows["scale"] >= 0).all(axis=1)
    if (~plausible).sum() > _MOST_IMPLAUSIBLE * count:
        raise FormatError("its bytes are not those of a .splat file")
    scales, sh = q.log_scales_of(rows["scale"]), q.constant_sh(rgba[:, :3])
    return SplatFile(gaussians_of(rows["mean"], scales, quats, q.logits_of(rgba[:, 3]), sh))
