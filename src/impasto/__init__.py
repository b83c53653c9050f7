"""impasto: Gaussian splats from photos, fast on an ordinary CPU.

`impasto.api` has the commands as functions. The names here are imported on first use, since most
need torch and the command line should start without it.
"""

from typing import TYPE_CHECKING

from impasto.core.lazy import on_first_use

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

if not TYPE_CHECKING:  # or a checker would accept any name
    __getattr__, __dir__ = on_first_use(__name__, _HOMES)
