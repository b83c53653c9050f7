"""Writes rendered frames as an H.264 MP4, or as numbered pictures."""

import re
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from torch import Tensor

from impasto.core.atomic import atomic_write, writing
from impasto.core.errors import ImpastoError
from impasto.export.target import check_absent
from impasto.train.pictures import as_pixels, save_picture

VIDEO_SUFFIX = ".mp4"
_FRAME_NAME = re.compile(r"frame_\d{5,}\.png")
_BT709 = 1  # its number in ITU-T H.273, for primaries and matrix alike
_SRGB = 13


def is_video(path: Path) -> bool:
    return path.suffix.lower() == VIDEO_SUFFIX


def check_target(path: Path, *, overwrite: bool) -> None:
    if is_video(path) or (path.is_dir() and _old_frames(path)):
        check_absent([path], overwrite=overwrite)
    elif not path.is_dir() and (path.exists() or re.fullmatch(r"\.[A-Za-z]\w{1,3}", path.suffix)):
        raise ImpastoError(f"Cannot render to {path}. Name an .mp4 file, or a folder for frames.")


def write_frames(folder: Path, images: Iterable[Tensor]) -> None:
    written = set()
    for index, image in enumerate(images):
        save_picture(path := folder / f"frame_{index:05}.png", image)
        written.add(path)
    with writing(folder):
        for path in set(_old_frames(folder)) - written:
            path.unlink()


def write_video(path: Path, images: Iterable[Tensor], size: tuple[int, int], fps: float) -> None:
    """Both sides of `size` are even."""
    with atomic_write(path) as file:
        # By name, because moving the index to the front, for streaming, opens the file again.
        name, rate = str(Path(file.name).absolute()), Fraction(fps).limit_denominator(1001)
        with av.open(name, "w", "mp4", container_options={"movflags": "faststart"}) as container:
            stream = container.add_stream("libx264", rate, {"crf": "18", "preset": "veryfast"})
            (stream.width, stream.height), stream.pix_fmt = size, "yuv420p"
            codec = stream.codec_context
            codec.colorspace, codec.color_primaries, codec.color_trc = _BT709, _BT709, _SRGB
            for image in images:
                frame = av.VideoFrame.from_ndarray(as_pixels(image), "rgb24")
                frame = frame.reformat(
                    format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
                )
                container.mux(stream.encode(frame))
            container.mux(stream.encode())


def _old_frames(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _FRAME_NAME.fullmatch(path.name)]
