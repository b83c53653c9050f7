"""Splat files written straight from Gaussians, with no scene around them."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree

from impasto.splat.formats import i4d, sog_reader
from impasto.splat.formats.file import Packing, sound_rows
from impasto.splat.formats.table import FORMATS


def write_splats(path, file, **packing):
    kind = next(kind for suffix, kind in FORMATS.items() if path.name.endswith(suffix))
    path.write_bytes(
        kind.encode(replace(file, gaussians=sound_rows(file.gaussians)), Packing(**packing))
    )
    return path


def worst_differences(ours, theirs):
    """Of means, log scales, rotations in radians, opacities, and constant and varying SH.

    Rows are paired by position, since formats reorder them.
    """
    rows = KDTree(theirs.means).query(ours.means)[1]
    assert sorted(rows) == list(range(len(theirs.means)))
    means, scales, quats, logits, sh = (array[rows] for array in theirs)
    cosines = torch.cosine_similarity(ours.quats.double(), quats.double()).abs().clamp(max=1)
    shared = min(sh.shape[1], ours.sh.shape[1])
    differences = [
        ours.means - means,
        ours.log_scales - scales,
        2 * cosines.acos(),
        ours.opacity_logits.sigmoid() - logits.sigmoid(),
        ours.sh[:, 0] - sh[:, 0],
        ours.sh[:, 1:shared] - sh[:, 1:shared],
    ]
    return np.array([difference.abs().numpy().max(initial=0) for difference in differences])


def read_page(path):
    content = base64.b64decode(
        b"".join(re.findall(rb'class="splats"[^>]*>([^<]*)', path.read_bytes()))
    )
    return (i4d.decode if content.startswith(i4d.MAGIC) else sog_reader.decode)(io.BytesIO(content))
