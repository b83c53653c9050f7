"""The demo's subject, and the cameras that circle it."""

import math

from impasto.core.camera import Camera
from impasto.demo import materials, shapes
from impasto.demo.materials import Material
from impasto.demo.scene import WORLD_UP, Body, DemoScene, Light, in_world, placed
from impasto.demo.vectors import column, unit

PEAR, PLUM = 8, 9  # among the bodies
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def still_life() -> DemoScene:
    orange = Material(materials.peel("f79a1e", "e8701a"), gloss=0.35, shininess=25)
    apple = Material(materials.peel("e0682e", "a3161d"), gloss=0.7)
    plum = Material(materials.peel("7a3470", "35204f"), gloss=0.7)
    bodies = (
        placed(shapes.vase(), Material(materials.delft, 1.0, 110), (-0.1, 0.3, 0)),
        placed(shapes.bowl(), Material(materials.striped_glaze, 0.9, 90), (0.92, -0.12, 0)),
        placed(shapes.ball(0.2), orange, (1.11, -0.02, 0.35)),
        placed(shapes.ball(0.19), apple, (0.735, 0.045, 0.355)),
        placed(shapes.ball(0.18), orange, (0.85, -0.33, 0.33), turn=100),
        _book("8c2332", 1.0, 0.72, 0.17, at=(-1.02, -0.28, 0.085), turn=-18),
        _book("1f5a4c", 0.84, 0.6, 0.13, at=(-1.02, -0.26, 0.235), turn=8),
        placed(shapes.ball(0.28), Material(materials.marble, 1.0, 110), (-1.02, -0.26, 0.58)),
        placed(shapes.pear(), Material(materials.pear_skin, 0.4, 30), (-0.02, -0.85, 0), turn=-20),
        placed(shapes.ball(0.125), plum, (0.42, -1.08, 0.125)),
        placed(
            shapes.ring(0.25, 0.095),
            Material(materials.barber_paint, 0.7),
            (0.075, 0.91, 0.307),
            turn=-16,
            tilt=122,
        ),
        placed(shapes.ball(0.19), apple, (-0.8, 0.92, 0.19), turn=70, tilt=15),
        placed(shapes.slab(2.0, 0.14), Material(materials.planks, 0.65, 20), (0, 0, 0), turn=25),
    )
    lights = (
        Light(unit(in_world(-0.7, -0.5, 0.75)), column([1.5, 1.32, 1.06]), softness=0.11),
        Light(unit(in_world(0.6, 0.75, 0.25)), column([0.32, 0.36, 0.44])),
    )
    return DemoScene(
        bodies,
        lights,
        sky=column([0.17, 0.21, 0.29]),
        bounce=column([0.42, 0.3, 0.2]),
        dome=Material(materials.brushwork, gloss=0.0),
        dome_radius=6.0,
    )


def focal_length(width: int, height: int) -> float:
    return min(1.15 * width, 1.55 * height)


def orbit(views: int, width: int, height: int) -> list[Camera]:
    """One turn round the table, at heights and distances that never repeat."""
    focal = focal_length(width, height)
    target = in_world(0, 0, 0.48)[:, 0]
    cameras = []
    for index in range(views):
        azimuth = 2 * math.pi * index / views
        elevation = math.radians(7 + 36 * ((0.35 + index * _GOLDEN_RATIO) % 1))
        distance = 3.9 + 0.6 * ((0.2 + index * math.sqrt(2)) % 1)
        away = in_world(math.sin(azimuth), -math.cos(azimuth), math.tan(elevation))
        eye = target + distance * unit(away)[:, 0]
        cameras.append(Camera.looking_at(eye, target, WORLD_UP, focal, width, height))
    return cameras


def _book(
    cover: str,
    length: float,
    width: float,
    height: float,
    at: tuple[float, float, float],
    turn: float,
) -> Body:
    material = Material(materials.book(cover, length, width, height), gloss=0.15, shininess=15)
    return placed(shapes.block(length, width, height, rounding=0.02), material, at, turn)
