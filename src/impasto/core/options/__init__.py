"""What a user can choose. Nothing here imports torch, so that `--help` is instant."""

from impasto.core.options.checks import MOST_CELLS, MOST_COMPACT_BITS, MOST_HASH_BITS, flag
from impasto.core.options.choices import (
    UP_AXES,
    BackendName,
    DeviceName,
    Example,
    LayerName,
    LevelName,
    MethodName,
    PresetName,
    SpzAxes,
    UpName,
)
from impasto.core.options.showing import (
    ExportOptions,
    Selection,
    ServerOptions,
    VideoOptions,
    check_level,
)
from impasto.core.options.training import WORKER_TIMEOUT, EmbedOptions, PrepareOptions, TrainOptions

__all__ = [
    "MOST_CELLS",
    "MOST_COMPACT_BITS",
    "MOST_HASH_BITS",
    "UP_AXES",
    "WORKER_TIMEOUT",
    "BackendName",
    "DeviceName",
    "EmbedOptions",
    "Example",
    "ExportOptions",
    "LayerName",
    "LevelName",
    "MethodName",
    "PrepareOptions",
    "PresetName",
    "Selection",
    "ServerOptions",
    "SpzAxes",
    "TrainOptions",
    "UpName",
    "VideoOptions",
    "check_level",
    "flag",
]
