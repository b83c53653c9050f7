"""What a frame shows."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.protocols import NORMAL, VELOCITY, Render, RenderOptions, Scene
from impasto.core.view import View
from impasto.data.images.decoding import resize
from impasto.run.viewing.highlights import heat_map, spotlight
from impasto.run.viewing.layers import depth_picture, nearness_range, normal_picture

_SELECTED = (1.0, 0.2, 0.8)
_MARGIN = 0.1  # the grey around a photo


def _depth(render: Render) -> Tensor:
    """Nearness, over the range that this frame holds."""
    solid = render.depth * (render.alpha > 0.5)
    return depth_picture(render.depth, *nearness_range(solid)) * render.alpha


def _velocity(render: Render) -> Tensor:
    """Grey stands still. Red, green and blue rise with motion right, down and away."""
    velocities = render.layers.get(VELOCITY, torch.zeros_like(render.colour))
    return render.alpha * (0.5 + 0.5 * (velocities / render.depth.clamp(min=1e-20)).tanh())


MOVING_MODE, NORMAL_MODE = "Velocity", "Normals"
OF_RENDERS: dict[str, Callable[[Render], Tensor]] = {
    "Colour": lambda render: render.colour,
    "Depth": _depth,
    "Alpha": lambda render: render.alpha.expand(3, -1, -1),
    MOVING_MODE: _velocity,
}
HIGHLIGHTS = {"Mask": spotlight, "Heat map": heat_map}  # in place of colour, after a search
MODES = "Colour", "Depth", NORMAL_MODE, "Alpha", MOVING_MODE


def picture_of(scene: Scene, camera: Camera, options: RenderOptions, mode: str) -> Tensor:
    if mode == NORMAL_MODE:
        return normal_picture(scene.render(camera, replace(options, layers=(NORMAL,))), camera)
    return (OF_RENDERS | HIGHLIGHTS)[mode](scene.render(camera, options))


def tinted(picture: Tensor, selected: Render) -> Tensor:
    """Even where the selection is hidden, since that would go too."""
    return picture.lerp(picture.new_tensor(_SELECTED)[:, None, None], 0.55 * selected.alpha)


def comparison(
    scene: Scene, photo: View, options: RenderOptions, mode: str, wipe: float, size: tuple[int, int]
) -> Tensor:
    """The photo up to `wipe` of the way across, then the render from its camera, within `size`."""
    camera = photo.camera
    camera = camera.downscaled(max(camera.width / size[0], camera.height / size[1]))
    picture = picture_of(scene, camera, options, mode).cpu().clone()
    fitted = View(photo.name, camera, resize(photo.pixels, (camera.width, camera.height)))
    edge = round(min(1.0, max(0.0, wipe)) * camera.width)
    picture[..., :edge] = fitted.over(options.background)[..., :edge]
    if 0 < edge < camera.width:
        picture[..., edge] = 1
    across, down = size[0] - camera.width, size[1] - camera.height
    margins = across // 2, across - across // 2, down // 2, down - down // 2
    return torch.nn.functional.pad(picture, margins, value=_MARGIN)
