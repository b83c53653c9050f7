from .cache import cache
from .compare import compare
from .demo import demo
from .doctor import doctor
from .embed import embed
from .evaluate import evaluate
from .export import (
    export,
    export_field,
    export_mesh,
    export_points,
    export_sequence,
    export_site,
)
from .load import load_capture, load_config, load_scene
from .prepare import prepare
from .query import query
from .render import render
from .train import resolve_config, train
from .view import open_viewer, view

__all__ = [
    "cache",
    "compare",
    "demo",
    "doctor",
    "embed",
    "evaluate",
    "export",
    "export_field",
    "export_mesh",
    "export_points",
    "export_sequence",
    "export_site",
    "load_capture",
    "load_config",
    "load_scene",
    "open_viewer",
    "prepare",
    "query",
    "render",
    "resolve_config",
    "train",
    "view",
]
