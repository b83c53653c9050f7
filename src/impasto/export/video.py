"""Writes rendered frames as a video, or as numbered pictures."""

import io
import os
import re
import zlib
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image
from torch import Tensor

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import PARTIAL_SUFFIX, atomic_write, writing
from impasto.core.files.naming import some_of
from impasto.data.files import read_bytes
from impasto.data.images import png
from impasto.export.pictures import png_pixels
from impasto.export.target import check_absent
from impasto.run.pictures import as_pixels

# Each container's codec and options. Of the two, only WebM holds alpha.
_CODECS = {
    ".mp4": ("libx264", {"crf": "18", "preset": "veryfast"}),
    ".webm": ("libvpx-vp9", {"crf": "22", "b": "0", "deadline": "realtime", "cpu-used": "6"}),
}
_FRAME_NAME = re.compile(r"frame_\d{5,}\.png")
_PARTIAL_FRAME_NAME = re.compile(rf"\.{_FRAME_NAME.pattern}\.\d+{re.escape(PARTIAL_SUFFIX)}")
_BT709 = 1  # its number in ITU-T H.273, for primaries and matrix alike
_SRGB = 13


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _CODECS


def check_target(path: Path, *, overwrite: bool, transparent: bool = False) -> None:
    if transparent and path.suffix.lower() == ".mp4":
        raise ImpastoError("An .mp4 cannot be transparent. Name a .webm, or a folder for frames.")
    if is_video(path) and path.is_dir():
        raise ImpastoError(f"Cannot render to {path}, which is a folder. Choose another name.")
    if is_video(path) or (path.is_dir() and any(map(_is_ours, path.iterdir()))):
        check_absent([path], overwrite=overwrite)
    elif not path.is_dir() and (path.exists() or re.fullmatch(r"\.[A-Za-z]\w{1,3}", path.suffix)):
        raise ImpastoError(
            f"Cannot render to {path}. Name an .mp4 or .webm file, or a folder for frames."
        )


def check_frames(folder: Path, count: int) -> None:
    """Refuses, before any is rendered, if one of `count` frames would replace a user's file."""
    _check_replaceable([_frame_path(folder, index) for index in range(count)])


def write_frames(folder: Path, images: Iterable[Tensor]) -> None:
    """Replaces the frames that impasto rendered there before, and touches no other file."""
    written = set()
    for index, image in enumerate(images):
        _check_replaceable([path := _frame_path(folder, index)])  # a render can take hours
        content = io.BytesIO()
        Image.fromarray(png_pixels(image)).save(content, "PNG", compress_level=1)
        body = content.getvalue().removesuffix(png.END)
        with atomic_write(path) as file:
            file.write(body + _ending(path, body))
        written.add(path)
    with writing(folder):
        for path in set(folder.iterdir()) - written:
            if _is_ours(path) or _PARTIAL_FRAME_NAME.fullmatch(path.name):
                path.unlink()


def write_video(
    path: Path, images: Iterable[Tensor], size: tuple[int, int], fps: float, alpha: bool = False
) -> None:
    """Both sides of `size` are even. With `alpha`, images have it as a fourth plane."""
    suffix, layout = path.suffix.lower(), "yuva420p" if alpha else "yuv420p"
    (encoder, settings), flags = (
        _CODECS[suffix],
        {"movflags": "faststart"} if suffix == ".mp4" else {},
    )
    with atomic_write(path) as file:
        # By name, because moving the index to the front, for streaming, opens the file again.
        name, rate = str(Path(file.name).absolute()), Fraction(fps).limit_denominator(1001)
        with av.open(name, "w", suffix[1:], container_options=flags) as container:
            stream = container.add_stream(encoder, rate, {**settings})
            assert isinstance(stream, av.VideoStream)
            codec = stream.codec_context
            (codec.width, codec.height), codec.pix_fmt = size, layout
            codec.colorspace, codec.color_primaries, codec.color_trc = _BT709, _BT709, _SRGB
            for image in images:
                frame = av.VideoFrame.from_ndarray(as_pixels(image), "rgba" if alpha else "rgb24")
                frame = frame.reformat(
                    format=layout, dst_colorspace="ITU709", dst_color_range="MPEG"
                )
                container.mux(stream.encode(frame))
            container.mux(stream.encode())


def _frame_path(folder: Path, index: int) -> Path:
    return folder / f"frame_{index:05}.png"


def _check_replaceable(paths: Sequence[Path]) -> None:
    if names := [path.name for path in paths if os.path.lexists(path) and not _is_ours(path)]:
        raise ImpastoError(
            f"Cannot render to {paths[0].parent}: it holds {some_of(names)}, which impasto cannot "
            "tell from your own work and will not replace. Move that away, or name another folder."
        )


def _ending(path: Path, body: bytes) -> bytes:
    """Marks a frame as ours. The mark no longer fits once the user renames or edits it."""
    text = f"Software\0impasto, {path.name}, {zlib.crc32(body):08x}"
    return png.chunk(b"tEXt", text.encode()) + png.END


def _is_ours(path: Path) -> bool:
    if not _FRAME_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_file():
        return False
    content = read_bytes(path)
    return content.endswith(_ending(path, content[: -len(_ending(path, b""))]))
