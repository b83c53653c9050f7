"""impasto: Gaussian splats from photos, fast on an ordinary CPU.

`impasto.api` has the commands as functions. The names here are imported on first use, since most
need torch and the command line should start without it.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from impasto.core.camera import Camera
    from impasto.core.errors import ImpastoError
    from impasto.core.options import (
        EmbedOptions,
        ExportOptions,
        PrepareOptions,
        ServerOptions,
        TrainOptions,
        VideoOptions,
    )
    from impasto.core.protocols import RenderOptions
    from impasto.ops.rasterize import rasterize

__all__ = [
    "Camera",
    "EmbedOptions",
    "ExportOptions",
    "ImpastoError",
    "PrepareOptions",
    "RenderOptions",
    "ServerOptions",
    "TrainOptions",
    "VideoOptions",
    "rasterize",
]

_HOMES = {
    "Camera": "core.camera",
    "EmbedOptions": "core.options",
    "ExportOptions": "core.options",
    "ImpastoError": "core.errors",
    "PrepareOptions": "core.options",
    "RenderOptions": "core.protocols",
    "ServerOptions": "core.options",
    "TrainOptions": "core.options",
    "VideoOptions": "core.options",
    "rasterize": "ops.rasterize",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'impasto' has no attribute {name!r}")
    return getattr(importlib.import_module(f"impasto.{_HOMES[name]}"), name)
