"""Tells sky from surface in a depth map, where the Gaussians have confused the two.

Along a skyline, near Gaussians take the sky's colour. On a plain pale wall, the sky's own Gaussians
show through and look just as good.
"""

import numpy as np
import scipy
import torch
from torch import Tensor

from impasto.export.surface.depth_maps import DepthMap

SKY_FROM = 10.0  # distances to the subject, beyond which the sky's shell lies
LIKENESS, FRINGE = 0.08, 0.03  # in colour to the nearest sky; of the picture's longer side
_BLEND = 2  # pixels


def with_sky_mended(depth_map: DepthMap, colours: Tensor, distance: float) -> DepthMap:
    """A fringe goes back to the sky, and a patch of sky with surface all round it has no depth."""
    planes, image = depth_map.planes.numpy().copy(), colours.numpy()
    far, edges = (
        (planes[0] > 0) & (planes[0] * SKY_FROM * distance < 1),
        np.ones(planes[0].shape, bool),
    )
    edges[1:-1, 1:-1] = False
    sky = scipy.ndimage.binary_propagation(far & edges, mask=far)
    planes[:, far & ~sky] = np.nan
    # Its own edge is a blend, so its colour is taken from further in.
    if (clear := scipy.ndimage.binary_erosion(sky, iterations=_BLEND, border_value=1)).any():
        gaps, (y, x) = scipy.ndimage.distance_transform_edt(~clear, return_indices=True)
        like = (np.abs(image - image[:, y, x]).max(axis=0) < LIKENESS) & (
            gaps < _BLEND + FRINGE * max(far.shape)
        )
        fringe = scipy.ndimage.binary_dilation(
            scipy.ndimage.binary_propagation(sky, mask=like | sky)
        )
        planes[:, fringe] = planes[:, y[fringe], x[fringe]]
    return DepthMap(depth_map.camera, torch.from_numpy(planes))
