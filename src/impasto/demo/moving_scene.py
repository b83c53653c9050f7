"""The still life disturbed, and the fixed cameras that film it. Time runs from 0 to 1."""

import math
from dataclasses import replace

from impasto.core.camera import Camera
from impasto.demo import materials, shapes
from impasto.demo.materials import Material
from impasto.demo.scene import WORLD_UP, DemoScene, in_world, placed
from impasto.demo.still_life import PEAR, PLUM, focal_length, still_life
from impasto.demo.vectors import unit

KNOCKED, APPEARS = 0.55, 0.35
_ROLLER_RADIUS = 0.17
# In degrees round and above the table. The first, which is held out, stands among the others.
_GRID = [(turn + 4 * row, 12 + 12 * row) for row in range(3) for turn in (-28, -12, 4, 20)]
_PLACES = [(0, 24), *_GRID]


def moving_scene(time: float) -> DemoScene:
    """A ball rolls in and knocks the plum away at once. A lemon appears, and the pear rocks."""
    scene, after = still_life(), max(0.0, time - KNOCKED)
    bodies, rolled = list(scene.bodies), 1.1 * min(time, KNOCKED) + 0.15 * after
    pear, plum, rocking = bodies[PEAR], bodies[PLUM], 9 * math.sin(2 * math.pi * time)
    bodies[PEAR] = placed(pear.shape, pear.material, (-0.02, -0.85, 0), -20, rocking)
    flown = 0.75 * (1 - math.exp(-5 * after))
    bodies[PLUM] = placed(plum.shape, plum.material, (0.42 + flown, -1.3 + 0.35 * flown, 0.125))
    roller, turned = Material(materials.barber_paint, 0.7), math.degrees(rolled / _ROLLER_RADIUS)
    at = (-0.48 + rolled, -1.3, _ROLLER_RADIUS)
    bodies.append(placed(shapes.ball(_ROLLER_RADIUS), roller, at, turn=90, tilt=turned))
    if time >= APPEARS:
        lemon = Material(materials.peel("f5e23a", "d9b91c"), gloss=0.4, shininess=25)
        bodies.append(placed(shapes.ball(0.16), lemon, (-0.75, -1.05, 0.16)))
    return replace(scene, bodies=tuple(bodies))


def rig(width: int, height: int) -> list[Camera]:
    target, focal, cameras = in_world(0, -0.2, 0.4)[:, 0], focal_length(width, height), []
    for azimuth, elevation in (map(math.radians, place) for place in _PLACES):
        away = in_world(math.sin(azimuth), -math.cos(azimuth), math.tan(elevation))
        eye = target + 4.1 * unit(away)[:, 0]
        cameras.append(Camera.looking_at(eye, target, WORLD_UP, focal, width, height))
    return cameras
