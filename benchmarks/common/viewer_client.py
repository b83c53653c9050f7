"""A stand-in for a browser, which speaks viser's protocol and draws nothing."""

import io
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import viser
import zstandard
from PIL import Image
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from impasto.core.camera import Camera, wxyz_of
from impasto.core.framing import FIELD_OF_VIEW
from impasto.viewer.coordinates import DISTANCE

MOVES_A_SECOND = 50  # as viser's page sends them


@dataclass(frozen=True)
class Frame:
    arrived: float  # by time.monotonic
    jpeg: bytes

    def open(self) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg))


class StandIn:
    def __init__(self, address: str, width: int = 1280, height: int = 720) -> None:
        self.frames: list[Frame] = []
        self.messages: list[dict[str, Any]] = []  # all the others
        self._size = {"image_width": width, "image_height": height}
        protocols: Any = [f"viser-v{viser.__version__}"]
        url = address.replace("http", "ws", 1)
        self._socket = connect(url, subprotocols=protocols, max_size=None, proxy=None)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.look(0)

    def send(self, kind: str, **fields: Any) -> None:
        self._socket.send(msgspec.msgpack.encode({"type": kind, **fields}))

    def look(self, angle: float, **changes: Any) -> None:
        """From a point on an orbit about the subject, which is at the origin of the stage."""
        eye = DISTANCE * np.array([0.87 * np.sin(angle), -0.87 * np.cos(angle), 0.5])
        rotation = Camera.looking_at(eye, (0, 0, 0), (0, 0, 1), 1, 1, 1).rotation
        fields = {
            "wxyz": wxyz_of(rotation.T).tolist(),
            "position": eye.tolist(),
            "fov": float(FIELD_OF_VIEW),
            "near": 0.01,
            "far": 1000.0,
            "look_at": [0.0, 0.0, 0.0],
            "up_direction": [0.0, 0.0, 1.0],
        }
        self.send("ViewerCameraMessage", **(fields | self._size | changes))

    def orbit(self, seconds: float) -> float:
        """Move for that long, or until the server goes. Returns the time of the last move."""
        began = moved = time.monotonic()
        with suppress(ConnectionClosed):
            while time.monotonic() - began < seconds:
                time.sleep(max(0.0, moved + 1 / MOVES_A_SECOND - time.monotonic()))
                moved = time.monotonic()
                self.look(moved)
        return moved

    def close(self) -> None:
        self._socket.close()
        self._reader.join()

    def vanish(self) -> None:
        """With no goodbye, as when a browser is killed."""
        self._socket.socket.shutdown(socket.SHUT_RDWR)
        self._reader.join()

    def _read(self) -> None:
        with suppress(ConnectionClosed):
            for packet in self._socket:
                assert isinstance(packet, bytes)
                whole, packed = np.frombuffer(packet[:16], "<u8").tolist()
                content = zstandard.decompress(packet[16 : 16 + packed], whole)
                for message in msgspec.msgpack.decode(content)["messages"]:
                    if message["type"] != "BackgroundImageMessage":
                        self.messages.append(message)
                    elif message["rgb_data"] is not None:
                        self.frames.append(Frame(time.monotonic(), message["rgb_data"]))
