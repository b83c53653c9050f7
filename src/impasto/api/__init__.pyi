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
)
from .load import load_scene
from .prepare import prepare
from .query import query
from .render import render
from .train import train
from .view import open_viewer, view

__all__ = [
    "demo",
    "doctor",
    "embed",
    "evaluate",
    "export",
    "export_field",
    "export_mesh",
    "export_points",
    "export_sequence",
    "load_scene",
    "open_viewer",
    "prepare",
    "query",
    "render",
    "train",
    "view",
]
