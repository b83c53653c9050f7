"""What a frame shows."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from impasto.core.protocols import VELOCITY, Render, RenderOptions, Scene
from impasto.core.view import View
from impasto.data.images.decoding import resize
from impasto.run.viewing.highlights import heat_map, spotlight

# From far to near.
_DEPTH_COLOURS = np.array(
    [[20, 10, 60], [110, 30, 130], [215, 70, 90], [250, 160, 50], [255, 250, 200]]
)
_DEPTH_TABLE = torch.from_numpy(
    np.array([np.interp(np.linspace(0, 4, 256), range(5), c) for c in _DEPTH_COLOURS.T]) / 255
).float()
_MARGIN = 0.1  # the grey around a photo


def _depth(render: Render) -> Tensor:
    """Nearness, over the range that this frame holds."""
    nearness = 1 / render.depth.clamp(min=1e-20)
    sample = nearness[::4, ::4][render.alpha[::4, ::4] > 0.5]
    if len(sample) == 0:
        return torch.zeros_like(render.colour)
    far, near = np.quantile(sample.numpy(force=True), [0.02, 0.98]).tolist()
    levels = ((nearness - far) / max(near - far, 1e-3 * near)).clamp(0, 1).mul(255).long()
    return _DEPTH_TABLE.to(nearness)[:, levels] * render.alpha


def _velocity(render: Render) -> Tensor:
    """Grey stands still. Red, green and blue rise with motion right, down and away."""
    velocities = render.layers.get(VELOCITY, torch.zeros_like(render.colour))
    return render.alpha * (0.5 + 0.5 * (velocities / render.depth.clamp(min=1e-20)).tanh())


MOVING_MODE = "Velocity"
MODES: dict[str, Callable[[Render], Tensor]] = {
    "Colour": lambda render: render.colour,
    "Depth": _depth,
    "Alpha": lambda render: render.alpha.expand(3, -1, -1),
    MOVING_MODE: _velocity,
}
HIGHLIGHTS = {"Mask": spotlight, "Heat map": heat_map}  # in place of colour, after a search


def comparison(
    scene: Scene, photo: View, options: RenderOptions, mode: str, wipe: float, size: tuple[int, int]
) -> Tensor:
    """The photo up to `wipe` of the way across, then the render from its camera, within `size`."""
    camera = photo.camera
    camera = camera.downscaled(max(camera.width / size[0], camera.height / size[1]))
    picture = (MODES | HIGHLIGHTS)[mode](scene.render(camera, options)).cpu().clone()
    fitted = View(photo.name, camera, resize(photo.pixels, (camera.width, camera.height)))
    edge = round(min(1.0, max(0.0, wipe)) * camera.width)
    picture[..., :edge] = fitted.over(options.background)[..., :edge]
    if 0 < edge < camera.width:
        picture[..., edge] = 1
    across, down = size[0] - camera.width, size[1] - camera.height
    margins = across // 2, across - across // 2, down // 2, down - down // 2
    return torch.nn.functional.pad(picture, margins, value=_MARGIN)
