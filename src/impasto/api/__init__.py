"""The commands as typed Python functions. They print nothing, and raise ImpastoError."""

from typing import TYPE_CHECKING

from impasto.core.lazy import on_first_use

if TYPE_CHECKING:
    from impasto.api.demonstrating import demo
    from impasto.api.diagnosing import doctor
    from impasto.api.embedding import embed
    from impasto.api.evaluating import evaluate
    from impasto.api.exporting import (
        export,
        export_field,
        export_mesh,
        export_points,
        export_sequence,
    )
    from impasto.api.loading import load_scene
    from impasto.api.preparing import prepare
    from impasto.api.querying import query
    from impasto.api.rendering import render
    from impasto.api.training import train
    from impasto.api.viewing import open_viewer, view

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

_HOMES = {
    "demo": "demonstrating",
    "doctor": "diagnosing",
    "embed": "embedding",
    "evaluate": "evaluating",
    "export": "exporting",
    "export_field": "exporting",
    "export_mesh": "exporting",
    "export_points": "exporting",
    "export_sequence": "exporting",
    "load_scene": "loading",
    "open_viewer": "viewing",
    "prepare": "preparing",
    "query": "querying",
    "render": "rendering",
    "train": "training",
    "view": "viewing",
}

if not TYPE_CHECKING:  # or a checker would accept any name
    __getattr__, __dir__ = on_first_use(__name__, _HOMES)
