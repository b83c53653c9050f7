"""A capture of a patterned wall on patterned ground, under a sky."""

import numpy as np
from PIL import Image

from impasto.core.camera import Camera
from impasto.core.view import SeedPoints
from impasto.demo.colmap_writer import write_text_model

WALL, HEIGHT, SKY = 6.0, 2.0, (0.45, 0.65, 0.95)


def trace(camera):
    """The colour of each pixel, its point, and whether it is sky."""
    rays = camera.rays_through(camera.pixel_centres())
    reach = (WALL - camera.eye[1]) / rays[:, 1]
    sky = camera.eye[2] + reach * rays[:, 2] > HEIGHT
    reach = np.minimum(reach, camera.eye[2] / (-rays[:, 2]).clip(1e-9))
    points = camera.eye + reach[:, None] * rays
    x, y, z = 3 * points.T
    pattern = np.column_stack(
        [np.sin(x) * np.sin(y + z), np.sin(1.7 * x + y - z), np.sin(2 * z + y)]
    )
    return np.where(sky[:, None], SKY, (0.5, 0.4, 0.2) + 0.18 * pattern), points, sky


def with_smoke_and_a_branch(camera, colours):
    """A pale puff before the wall, and a dark line, a pixel thick, before the sky."""
    rays = camera.rays_through(camera.pixel_centres())
    units = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    misses = np.linalg.norm(np.cross(units, (0, 3.5, 1.1) - camera.eye), axis=1)
    smoke = 0.45 * np.exp(-0.5 * (misses / 0.35) ** 2)[:, None]
    x, _, z = (camera.eye + (4.5 - camera.eye[1]) / rays[:, 1:2] * rays).T
    branch = (np.exp(-0.5 * ((x - 0.3 * z) / 0.04) ** 2) * (z > 1.7))[:, None]
    return colours * (1 - branch) * (1 - smoke) + 0.9 * smoke


def outdoor_capture(folder, views=10, smoky=False):
    (folder / "images").mkdir(parents=True)
    cameras, found, random = {}, [], np.random.default_rng(0)
    for index, x in enumerate(np.linspace(-2, 2, views)):
        camera = Camera.looking_at(
            (x, 0, 1 + index % 2 / 3), (x / 2, WALL, 1.5), (0, 0, 1), 60, 72, 48
        )
        colours, points, sky = trace(camera)
        colours = with_smoke_and_a_branch(camera, colours) if smoky else colours
        levels = (255 * colours).round().astype("u1")
        Image.fromarray(levels.reshape(48, 72, 3)).save(folder / "images" / f"{index:02}.png")
        cameras[f"{index:02}.png"], chosen = camera, random.choice(np.flatnonzero(~sky), 50)
        found.append((points[chosen], levels[chosen]))
    if smoky:  # structure from motion finds a few points on a branch, and none on smoke
        heights = np.linspace(1.8, 3.2, 6)
        found.append((np.column_stack([0.3 * heights, [4.5] * 6, heights]), np.zeros((6, 3), "u1")))
    seeds = SeedPoints(*map(np.concatenate, zip(*found, strict=True)))
    write_text_model(folder / "sparse/0", cameras, seeds)
    return folder
