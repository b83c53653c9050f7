"""Decodes a video's frames as a player would show them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from impasto.core.errors import ImpastoError
from impasto.data.files import reading
from impasto.data.images import hdr, panoramas
from impasto.data.images.colour_space import SRGB, ColourSpace
from impasto.data.images.decoding import upright, within
from impasto.data.limits import MAX_IMAGE_PIXELS, MAX_VIDEO_SECONDS, require_at_most
from impasto.data.video_filters import deinterlaced, side_data

# Not playlists and the like, which would have FFmpeg open whatever they name.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg"
_USUAL_RATE = 30
# PyAV 18 refuses metadata that is not UTF-8 unless told otherwise. Later ones accept it, and have
# no such argument.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}

# FFmpeg's AVSphericalProjection. Its others are the pictures of ordinary lenses.
_PROJECTIONS = {
    0: panoramas.EQUIRECTANGULAR,
    1: "cube-map",
    2: panoramas.PARTIAL,
    3: "half-equirectangular",
    5: "immersive fisheye",
}
_360_SUFFIXES = (".360", ".insv", ".osv")  # GoPro's, Insta360's and DJI's, before stitching

# Colour matrices, by their numbers in ITU-T H.273.
_IDENTITY, _BT709, _BT601, _BT2020 = 0, 1, 5, 9
_USABLE_MATRICES = (_BT709, 4, _BT601, 6, 7, _BT2020)
_UNSTATED_MATRICES = (_IDENTITY, 2, 3)  # the first is a mistake on a frame that is not RGB
_RARE_MATRICES = {8: "YCgCo", 10: "constant-luminance BT.2020", 14: "ICtCp", 15: "Dolby's IPT"}


class Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._scalers: defaultdict[str, VideoReformatter] = defaultdict(VideoReformatter)
        self.damaged = False  # whether some of it could not be decoded
        with self._open() as container:
            if not container.streams.video:
                raise ImpastoError(f"{path} has no picture. Give a video, or a folder of photos.")
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise ImpastoError(
                    f"impasto has no decoder for {path}. Convert it to H.264 or HEVC."
                )
            self.seconds: float = (container.duration or 0) / av.time_base
            self.rate = float(stream.guessed_rate or _USUAL_RATE)  # frames a second
            self._stretch = float(stream.sample_aspect_ratio or 1)
            require_at_most(MAX_VIDEO_SECONDS, self.seconds, "seconds", path)
            codec = stream.codec_context
            require_at_most(MAX_IMAGE_PIXELS, codec.width * codec.height, "pixels", path)
            first = next(self._decode(container, stream), None)
        self._began = (first and first.time) or 0.0
        kinds = Type.DISPLAYMATRIX, Type.SPHERICAL
        display_matrix, mapping = (None, None) if first is None else side_data(first, *kinds)
        self._orientation = _orientation(display_matrix)
        kind = self._panorama(first, mapping)
        self.is_panorama = kind == panoramas.EQUIRECTANGULAR
        if (
            self.is_panorama
            and first
            and not panoramas.is_twice_as_wide(self._stretch * first.width, first.height)
        ):
            kind = panoramas.PARTIAL
        if kind not in (None, panoramas.EQUIRECTANGULAR):
            raise panoramas.refusal(path, f"{kind} video")

    def _panorama(self, first: av.VideoFrame | None, mapping: bytes | None) -> str | None:
        if mapping is not None:
            return _PROJECTIONS.get(int(np.frombuffer(mapping, np.intc, 1)[0]))
        if self.path.suffix.lower() in _360_SUFFIXES:
            return "unstitched 360°"
        if first and panoramas.looks_equirectangular(Image.fromarray(self.grey(first, 1024))):
            return panoramas.EQUIRECTANGULAR
        return None

    def _open(self) -> Any:
        if not self.path.is_file():
            raise ImpastoError(f"{self.path} is not a file. Give a video, or a folder of photos.")
        with reading(self.path):
            try:
                # An absolute path, which FFmpeg cannot take for an address.
                name, options = str(self.path.absolute()), {"format_whitelist": _CONTAINERS}
                return av.open(name, container_options=options, **_LENIENT)
            except (ValueError, EOFError, av.FFmpegError) as error:
                if isinstance(error, PermissionError):
                    raise
                raise ImpastoError(
                    f"{self.path} is not a video that impasto can read, or is cut short. Give a "
                    "whole MP4, MOV, MKV, WebM or AVI file, or a folder of photos."
                ) from error

    def frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """Each frame with its time in seconds, which need not come at even intervals.

        An interlaced frame gives one frame too, which shows the moment of its first field.
        """
        return deinterlaced(self._timed_frames())

    def sound(self, rate: int, seconds: float) -> NDArray[np.float32]:
        """In mono, for at most that long from the first frame. It is empty if there is none."""
        parts: list[NDArray[np.float32]] = [np.zeros(0, np.float32)]
        resampler, began = av.AudioResampler("flt", "mono", rate), None
        with self._open() as container, suppress(av.FFmpegError, ValueError):
            stream = container.streams.best("audio")
            for frame in container.decode(stream) if stream and stream.codec_context else ():
                began = (frame.time or 0.0) if began is None else began
                parts += [own.to_ndarray()[0] for own in resampler.resample(frame)]
                if (frame.time or 0.0) - began > seconds:
                    break
        late = round(
            np.clip((self._began if began is None else began) - self._began, -seconds, seconds)
            * rate
        )
        return np.pad(np.concatenate(parts), (max(0, late), 0))[
            max(0, -late) : round(seconds * rate)
        ]

    def _timed_frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        with self._open() as container:
            stream, time = container.streams.best("video"), 0.0
            stream.codec_context.thread_type = "AUTO"
            for frame in self._decode(container, stream):
                time = time + 1 / _USUAL_RATE if frame.time is None else frame.time
                if frame.is_corrupt:
                    self.damaged = True
                else:
                    yield time, frame

    def _decode(self, container: Any, stream: Any) -> Iterator[av.VideoFrame]:
        try:
            for packet in container.demux(stream):
                self.damaged |= packet.is_corrupt
                try:
                    yield from packet.decode()
                except av.InvalidDataError:
                    self.damaged = True
        except av.FFmpegError:
            self.damaged = True

    def grey(self, frame: av.VideoFrame, side: int) -> NDArray[Any]:
        """As stored, which is all that comparing frames needs."""
        return self._scaled(frame, side, "gray", "AREA")

    def picture(self, frame: av.VideoFrame, side: int) -> Image.Image:
        """Upright sRGB with square pixels, at most `side` of them along the longer side."""
        side *= panoramas.WIDTH_FACTOR if self.is_panorama else 1
        try:
            space = ColourSpace.of_code_points(frame.color_primaries, frame.color_trc)
        except ValueError as error:
            raise self._unconvertible(str(error)) from error
        if space == SRGB:
            pixels = self._scaled(frame, side, "rgb24", "LANCZOS")
        else:
            pixels = space.to_srgb(self._scaled(frame, side, "rgb48le", "LANCZOS"))
        return upright(Image.fromarray(pixels), self._orientation)

    def _scaled(self, frame: av.VideoFrame, side: int, layout: str, method: str) -> NDArray[Any]:
        width, height = within((frame.width * self._stretch, frame.height), side)
        matrix = self._matrix(frame)
        try:
            scaled = self._scalers[layout].reformat(
                frame, width, height, layout, matrix, matrix, interpolation=method
            )
        except av.FFmpegError as error:
            raise self._unconvertible(f"its pixels are stored as {frame.format.name}") from error
        return scaled.to_ndarray()

    def _matrix(self, frame: av.VideoFrame) -> int:
        """Where none is stated, players go by the size."""
        if frame.colorspace in _USABLE_MATRICES:
            return frame.colorspace
        if frame.colorspace not in _UNSTATED_MATRICES:
            name = _RARE_MATRICES.get(frame.colorspace, f"number {frame.colorspace} of H.273")
            raise self._unconvertible(f"its colour matrix is {name}")
        if frame.color_trc in hdr.TRANSFERS or frame.color_primaries == _BT2020:
            return _BT2020
        shorter, longer = sorted((frame.width, frame.height))
        return _BT709 if longer >= 1280 or shorter > 576 else _BT601

    def _unconvertible(self, cause: str) -> ImpastoError:
        return ImpastoError(
            f"Cannot convert the colours of {self.path}: {cause}. Export it again as H.264 or HEVC "
            "with BT.709 colours."
        )


def _orientation(display_matrix: bytes | None) -> int:
    """The nearest EXIF orientation. The matrix shows pixel (x, y) at (a·x + c·y, b·x + d·y)."""
    if display_matrix is None:
        return 1
    a, b, _, c, d = np.frombuffer(display_matrix, np.int32, 5).tolist()
    if abs(a) >= abs(b):
        return ((1, 4), (2, 3))[a < 0][d < 0]
    return ((5, 8), (6, 7))[c < 0][b < 0]
