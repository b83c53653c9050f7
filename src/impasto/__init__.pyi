from .core.camera import Camera
from .core.errors import ImpastoError
from .core.options import (
    EmbedOptions,
    ExportOptions,
    PrepareOptions,
    ServerOptions,
    TrainOptions,
    VideoOptions,
)
from .core.protocols import RenderOptions
from .ops.rasterize import rasterize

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
