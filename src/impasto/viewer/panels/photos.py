"""The capture's cameras in one client: their frustums, and their photos beside the scene."""

from collections.abc import Callable
from functools import partial

import numpy as np
import viser

from impasto.core.camera import Camera, spread_indices
from impasto.core.files.naming import printable
from impasto.core.framing import field_of_view
from impasto.core.timing import fraction_of
from impasto.core.view import View
from impasto.viewer.coordinates import DISTANCE
from impasto.viewer.state import Client, ViewerState, set_value, tell

MOST_FRUSTUMS = 300
_TRAINED, _HELD_OUT = (70, 150, 255), (255, 150, 40)
_RESOLUTION = 1600
_AT_THE_PHOTO = 0.01  # in radians, and of the distance to the subject
_IN_THE_WAY = 0.15  # of that distance; a closer frustum would fill the view and take every click


class PhotosPanel:
    def __init__(
        self, client: Client, state: ViewerState, stop_at: Callable[[float], None]
    ) -> None:
        self._state, self._cameras, self._stop_at = state, state.opened.cameras(), stop_at
        self._photo: View | None = None
        self._frustums = client.scene.add_frame("/cameras", show_axes=False, visible=False)
        self._nodes: list[viser.CameraFrustumHandle] = []
        gui, opened = client.gui, state.opened
        self._labels = {
            printable(
                f"{index + 1}. {photo.name}{' (held out)' * opened.is_held_out(index)}"
            ): index
            for index, photo in enumerate(opened.photos)
        }
        with gui.add_folder("Photos", order=2, visible=bool(self._cameras)):
            self._shown = gui.add_checkbox("Cameras", False, hint="Click one to go there")
            self._chosen = gui.add_dropdown("Go to", ["", *self._labels])
            self._wipe = gui.add_slider("Photo | render", 0.0, 1.0, 0.01, 0.5, visible=False)
        self._shown.on_update(state.later(self._add_frustums))
        self._chosen.on_update(state.later(self._go_to_chosen))
        self._wipe.on_update(state.later(lambda client: None))

    @property
    def wipe(self) -> float:
        return self._wipe.value

    def photo_at(self, camera: Camera) -> View | None:
        """The photo that was last gone to, for as long as the camera stays there and then."""
        photo = self._photo
        if photo is not None:
            off = (
                np.linalg.norm(camera.eye - photo.camera.eye)
                * self._state.coordinates.scale
                / DISTANCE
            )
            turned = np.linalg.norm(camera.rotation[2] - photo.camera.rotation[2])
            times = self._state.scene.time_range
            later = abs(fraction_of(times, camera.time) - fraction_of(times, photo.camera.time))
            photo = photo if off + turned < _AT_THE_PHOTO and later < 1e-6 else None
        if photo is None and self._wipe.visible:  # so that the same photo can be chosen again
            set_value(self._chosen, "")
        self._wipe.visible = photo is not None
        self._frustums.visible = self._shown.value and photo is None
        if self._frustums.visible and self._nodes:
            eye = self._state.coordinates.from_scene(camera.eye)
            gaps = np.linalg.norm([node.position for node in self._nodes] - eye, axis=1)
            for node, gap in zip(self._nodes, gaps.tolist(), strict=True):
                node.visible = gap > _IN_THE_WAY * DISTANCE
        return photo

    def _add_frustums(self, client: Client) -> None:
        if self._nodes:
            return
        coordinates = self._state.coordinates
        for index in spread_indices(len(self._cameras), MOST_FRUSTUMS):
            camera = self._cameras[index]
            node = client.scene.add_camera_frustum(
                f"/cameras/{index}",
                field_of_view(camera),
                camera.width / camera.height,
                scale=0.02 * DISTANCE,
                thickness=1.5,
                thickness_units="screen",
                color=_HELD_OUT if self._state.opened.is_held_out(index) else _TRAINED,
                wxyz=coordinates.wxyz_of(camera.rotation),
                position=coordinates.from_scene(camera.eye),
                cast_shadow=False,
                variant="filled",  # so that a click need not hit a line
            )
            node.on_click(self._state.later(partial(self._go_to, index)))
            self._nodes.append(node)

    def _go_to_chosen(self, client: Client) -> None:
        if (index := self._labels.get(self._chosen.value)) is not None:
            self._go_to(index, client)

    def _go_to(self, index: int, client: Client) -> None:
        self._state.coordinates.move(client, self._cameras[index])
        self._stop_at(self._cameras[index].time)
        set_value(self._chosen, list(self._labels)[index])
        self._photo = self._state.opened.photo(index, _RESOLUTION)
        if self._photo.camera.width < self._cameras[index].within(_RESOLUTION).width:
            tell(
                client,
                "That photo is no longer where it was, so this is its thumbnail.",
                title="Note",
            )
