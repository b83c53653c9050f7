"""SIFT features of photos."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from impasto.data.poses.colmap_library import pycolmap
from impasto.data.sfm.job import IMAGES, MASKS, RawPhoto

LEAST_CONTRAST = 0.004  # COLMAP's own threshold finds too little on plain surfaces
_BATCH = 8  # photos for each thread


@dataclass(frozen=True)
class Detail:
    side: int  # pixels on the longer side of SIFT's finest octave, at most
    enlargement: float  # at most; SIFT finds several times as much in a small photo once enlarged
    count: int

    def size_for(self, photo: RawPhoto) -> tuple[int, int]:
        scale = min(self.enlargement, self.side / max(photo.width, photo.height))
        return max(1, round(scale * photo.width)), max(1, round(scale * photo.height))


class Features(NamedTuple):
    positions: NDArray[np.float32]  # [N, 2], in the photo's own pixels
    descriptors: NDArray[np.uint8]  # [N, 128], of length 512
    colours: NDArray[np.uint8]  # [N, 3]


def find_features(
    project: Path, photos: Sequence[RawPhoto], detail: Detail, work: Path, threads: int
) -> Iterator[Features]:
    for start in range(0, len(photos), _BATCH * threads):
        with tempfile.TemporaryDirectory(dir=work) as folder:
            batch = photos[start : start + _BATCH * threads]
            yield from _find_in_batch(project, batch, detail, Path(folder), threads)


def _find_in_batch(
    project: Path, photos: Sequence[RawPhoto], detail: Detail, folder: Path, threads: int
) -> list[Features]:
    """By way of files, because pycolmap's extractor for arrays holds the interpreter's lock."""
    names, path = [f"{index}.pgm" for index in range(len(photos))], folder / "features.db"

    def write_grey(photo: RawPhoto, name: str) -> NDArray[np.uint8]:
        with Image.open(project / IMAGES / photo.name) as file:
            grey = file.convert("L").resize(detail.size_for(photo), Image.Resampling.BICUBIC)
            pixels = np.array(file.convert("RGBA"))
        grey.save(folder / name)
        if (mask := project / MASKS / f"{photo.name}.png").exists():
            with Image.open(mask) as file:
                pixels[..., 3] &= np.asarray(file)
        return pixels

    with ThreadPoolExecutor(threads) as pool:
        pictures = list(pool.map(write_grey, photos, names))
    sift = pycolmap.SiftExtractionOptions(
        first_octave=0, num_octaves=5, max_num_features=detail.count, peak_threshold=LEAST_CONTRAST
    )
    options = pycolmap.FeatureExtractionOptions(num_threads=threads, sift=sift)
    pycolmap.extract_features(
        path, folder, names, extraction_options=options, device=pycolmap.Device.cpu
    )
    found = []
    with pycolmap.Database.open(path) as database:
        ids = {image.name: image.image_id for image in database.read_all_images()}
        for photo, name, pixels in zip(photos, names, pictures, strict=True):
            image_id, size = ids[name], (photo.width, photo.height)
            positions = database.read_keypoints(image_id)[:, :2] * size / detail.size_for(photo)
            x, y = np.clip(positions, 0, np.subtract(size, 1)).astype(int).T
            # They come from fine to coarse, and COLMAP's own limit is only a rough one.
            rows = np.flatnonzero(pixels[y, x, 3] > 127)[-detail.count :]
            descriptors, colours = database.read_descriptors(image_id).data, pixels[y, x, :3]
            found.append(Features(positions[rows].astype("f4"), descriptors[rows], colours[rows]))
    return found
