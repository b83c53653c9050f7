from .core.camera import Camera
from .core.errors import ImpastoError
from .core.gaussians import Gaussians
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
from .run.config import Config

__all__ = [
    "Camera",
    "Config",
    "EmbedOptions",
    "ExportOptions",
    "Gaussians",
    "ImpastoError",
    "PrepareOptions",
    "RenderOptions",
    "ServerOptions",
    "TrainOptions",
    "VideoOptions",
    "rasterize",
]
