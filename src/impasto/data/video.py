"""Decodes a video's frames as a player would show them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from impasto.core.errors import ImpastoError
from impasto.data.files import reading
from impasto.data.hdr import TRANSFERS, to_srgb
from impasto.data.limits import MAX_IMAGE_PIXELS, MAX_VIDEO_SECONDS, require_at_most

# Not playlists and the like, which would have FFmpeg open whatever they name.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg"
_USUAL_RATE = 30
# PyAV 18 refuses metadata that is not UTF-8 unless told otherwise. Later ones accept it, and have
# no such argument.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}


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
            self._stretch = float(stream.sample_aspect_ratio or 1)
            require_at_most(MAX_VIDEO_SECONDS, self.seconds, "seconds", path)
            require_at_most(MAX_IMAGE_PIXELS, stream.width * stream.height, "pixels", path)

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
        """Each frame with its time in seconds, which need not come at even intervals."""
        with self._open() as container:
            stream, time = container.streams.best("video"), 0.0
            stream.thread_type = "AUTO"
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
        if frame.color_trc in TRANSFERS:
            signal = self._scaled(frame, side, "rgb48le", "LANCZOS").astype(np.float32) / 65535
            pixels = to_srgb(signal, frame.color_trc)
        else:
            pixels = self._scaled(frame, side, "rgb24", "LANCZOS")
        return Image.fromarray(np.rot90(pixels, round(frame.rotation / 90)))

    def _scaled(self, frame: av.VideoFrame, side: int, layout: str, method: str) -> NDArray[Any]:
        width, height = frame.width * self._stretch, frame.height
        scale = min(1.0, side / max(width, height))
        width, height = max(1, round(scale * width)), max(1, round(scale * height))
        return (
            self._scalers[layout]
            .reformat(frame, width, height, layout, interpolation=method)
            .to_ndarray()
        )
