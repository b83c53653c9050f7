import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates


def equirectangular(height=128, seed=0):
    """The view from the middle of a cloud of colours, as uint8 [H, 2H, 3]."""
    cloud = gaussian_filter(np.random.default_rng(seed).normal(size=(3, 32, 32, 32)), (0, 1, 1, 1))
    down, around = (np.indices((height, 2 * height)) + 0.5) * np.pi / height
    rays = np.stack([np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)])
    planes = [map_coordinates(part, 16 + 12 * rays, order=1) for part in cloud]
    return (128 + 400 * np.dstack(planes)).clip(0, 255).astype(np.uint8)
