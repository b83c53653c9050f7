"""A box or a sphere that the user drags, and the fields that give lengths in the scene's unit."""

import math
from itertools import combinations, product
from typing import Any

import numpy as np
import viser

from impasto.core.camera import Array
from impasto.core.trim import Box
from impasto.viewer.coordinates import DISTANCE
from impasto.viewer.state import Job, ViewerState, set_value

YELLOW = (255, 220, 60)
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = np.array([pair for pair in combinations(_CORNERS, 2) if (pair[0] != pair[1]).sum() == 1])
_TURNS = np.linspace(0, 2 * np.pi, 49)
_CIRCLE = np.column_stack([np.cos(_TURNS), np.sin(_TURNS), 0 * _TURNS]) / 2
_CIRCLES = np.vstack([np.roll(np.stack([_CIRCLE[:-1], _CIRCLE[1:]], 1), n, 2) for n in range(3)])


class Lengths:
    """One number or three. They stay the same lengths when the user sets the scale."""

    def __init__(self, gui: viser.GuiApi, state: ViewerState, label: str, first: Array) -> None:
        self._state, self._label, self._unit = state, label, 1.0
        hint = "Along its red, green and blue arrows"
        self.field: Any = (
            gui.add_number(label, float(first[0]))
            if len(first) == 1
            else gui.add_vector3(label, first, hint=hint)
        )
        self._least = 0.003 * DISTANCE / state.coordinates.scale
        self._relabel(first)
        state.on_edit.append(lambda: self._relabel(self.value))

    @property
    def value(self) -> Array:
        """In the scene's units."""
        typed = np.nan_to_num(np.atleast_1d(self.field.value) / self._unit)
        lengths: Array = np.clip(typed, self._least, 1e9 * self._least)
        return lengths

    def _relabel(self, lengths: Array) -> None:
        unit = self._state.unit
        self._unit, digits = unit.length, -math.floor(math.log10(self._least * unit.length))
        self.field.label = f"{self._label} ({unit.name})"
        self.field.step, self.field.precision = 10.0 ** (1 - digits), max(0, digits)
        shown = (lengths * unit.length).tolist()
        set_value(self.field, tuple(shown) if len(shown) > 1 else shown[0])


class ShapeHandle:
    def __init__(
        self, server: viser.ViserServer, state: ViewerState, name: str, box: Box, moved: Job
    ) -> None:
        self._state, self._name, coordinates = state, name, state.coordinates
        self._gizmo = server.scene.add_transform_controls(
            f"/{name}",
            scale=0.15 * DISTANCE,
            disable_sliders=True,
            depth_test=False,
            wxyz=coordinates.wxyz_of(box.axes),
            position=coordinates.from_scene(box.centre),
            visible=False,
        )
        self._outline = server.scene.add_line_segments(
            f"/{name}/outline", _EDGES, YELLOW, thickness=2, thickness_units="screen"
        )
        self._gizmo.on_update(state.later(moved))

    def box(self, size: Array) -> Box:
        coordinates, gizmo = self._state.coordinates, self._gizmo
        return Box(coordinates.to_scene(gizmo.position), coordinates.axes_of(gizmo.wxyz), size)

    def move_to(self, point: Array) -> None:
        self._gizmo.position = self._state.coordinates.from_scene(point)

    def draw(self, size: Array, *, visible: bool) -> None:
        """With one number for its size, it is a sphere of that diameter."""
        self._gizmo.visible = visible
        (self._state.handles.add if visible else self._state.handles.discard)(self._name)
        lines = _EDGES if len(size) == 3 else _CIRCLES
        self._outline.points = (lines * size * self._state.coordinates.scale).astype(np.float32)
