"""Procedural materials. Each gives a linear colour to points in its shape's frame, z up."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from impasto.demo.vectors import (
    Floats,
    colour,
    column,
    dot,
    hypot,
    mix,
    pick,
    smoothstep,
    transform,
    unit,
)

# Unlike a Generator's, RandomState's stream is the same in every version of NumPy.
_RANDOM = np.random.RandomState(7).random_sample(4096).astype(np.float32)
_WAVE_DIRECTIONS = unit(_RANDOM[:192].reshape(3, 64) - 0.5).T


@dataclass(frozen=True)
class Material:
    albedo: Callable[[Floats], Floats]
    gloss: float  # 0 for chalk, 1 for a glaze
    shininess: float = 60.0  # the highlight's exponent


def waves(points: Floats, frequency: float, count: int = 8, growth: float = 1.25) -> Floats:
    """Smooth noise [N], mostly within ±1: a sum of ever shorter and fainter plane waves."""
    scales = growth ** np.arange(count, dtype=np.float32)[:, None]
    phases = transform(_WAVE_DIRECTIONS[:count] * scales * frequency, points)
    phases += 40 * _RANDOM[200 : 200 + count, None]
    weights = scales.T**-0.7
    noise: Floats = transform(weights / np.sqrt(2 * (weights**2).sum()), np.sin(phases))[0]
    return noise


def planks(points: Floats) -> Floats:
    across = points[1] / 0.62 + 0.5
    plank = np.floor(across)
    noise = _hash_noise(plank)
    shifted = points * column([0.13, 1, 1]) + 9 * noise
    growth = 52 * points[1] + 11 * waves(shifted, 4.0, 7)
    rings = (0.5 + 0.5 * np.sin(growth + 0.6 * np.sin(growth))) ** 2
    fibres = waves(shifted * column([0.4, 1, 1]), 45.0, 5)
    darkness = 0.12 + 0.3 * rings + 0.17 * fibres + 0.35 * noise
    seam = smoothstep(0.47, 0.5, np.abs(across - plank - 0.5))
    return mix(colour("b9834f"), colour("5c331c"), darkness.clip(0, 1)) * (1 - 0.7 * seam)


def marble(points: Floats) -> Floats:
    swirl = waves(points, 5.0, 12)
    broad = np.abs(np.sin(7 * points[0] + 5 * points[2] + 2.0 * swirl))
    fine = np.abs(np.sin(9 * points[1] - 6 * points[2] + 3.0 * swirl))
    stone = mix(colour("f3efe6"), colour("b4c0bf"), smoothstep(0.9, 0.0, broad))
    stone = mix(stone, colour("b98d4a"), 0.7 * smoothstep(0.2, 0.0, fine))
    return mix(stone, colour("34494f"), 0.9 * smoothstep(0.25, 0.0, broad))


def delft(points: Floats) -> Floats:
    """Cobalt on white: a lattice of petals round the belly, between stripes."""
    angle, z = np.arctan2(points[1], points[0]), points[2]
    lattice = np.abs(np.cos(6 * angle) + np.cos((z - 0.66) * (math.pi / 0.13)))
    petals = np.maximum(smoothstep(0.42, 0.2, lattice), smoothstep(1.5, 1.7, lattice))
    from_belly = np.abs(z - 0.66)
    stripes = smoothstep(-0.3, 0.3, np.sin((from_belly - 0.26) * 62))
    pattern = mix(petals, stripes, smoothstep(0.25, 0.27, from_belly))
    pattern = mix(pattern, smoothstep(0.7, 0.6, z), smoothstep(0.51, 0.53, from_belly))
    pattern += smoothstep(0.3, 0.6, np.cos(8 * angle)) * smoothstep(0.11, 0.08, np.abs(z - 1.33))
    cobalt = mix(colour("17357f"), colour("2f63b8"), smoothstep(-1, 1, waves(points, 9.0, 5)))
    return mix(mix(colour("f2eee2"), cobalt, pattern), colour("dba640"), smoothstep(1.48, 1.5, z))


def striped_glaze(points: Floats) -> Floats:
    angle, z = np.arctan2(points[1], points[0]), points[2]
    stripes = smoothstep(-0.35, 0.35, np.sin(14 * angle + 9 * z))
    outside = mix(colour("f1e6cf"), colour("148a86"), stripes)
    inner = smoothstep(0.61, 0.59, hypot(hypot(points[0], points[1]), z - 0.66))
    return mix(mix(outside, colour("e9e2cf"), inner), colour("0f6a6c"), smoothstep(0.35, 0.37, z))


def peel(light: str, dark: str) -> Callable[[Floats], Floats]:
    def albedo(points: Floats) -> Floats:
        blush = waves(points, 6.0, 4) + 0.5 * waves(points * column([1, 1, 0.25]), 40.0, 5)
        return mix(colour(light), colour(dark), smoothstep(-0.9, 0.9, blush))

    return albedo


def pear_skin(points: Floats) -> Floats:
    skin = mix(colour("a9b838"), colour("e2c444"), smoothstep(-0.8, 0.8, waves(points, 6.0, 5)))
    skin = mix(skin, colour("cf5a2a"), 0.8 * smoothstep(0.02, 0.3, points[0]))
    skin = mix(skin, colour("7d6a26"), 0.5 * smoothstep(0.5, 1.1, waves(points, 70.0, 8, 1.05)))
    return mix(skin, colour("4a2f1a"), smoothstep(0.62, 0.645, points[2]))


def barber_paint(points: Floats) -> Floats:
    """Bands that wind round a ring of radius 0.25."""
    around = np.arctan2(points[1], points[0])
    through = np.arctan2(points[2], hypot(points[0], points[1]) - 0.25)
    bands = smoothstep(-0.25, 0.25, np.sin(7 * around + through))
    return mix(colour("f4e8d0"), colour("d2452f"), bands)


def book(cover: str, length: float, width: float, height: float) -> Callable[[Floats], Floats]:
    """Cloth and gilt on a block, with the spine towards -y and pages on the other sides."""

    def albedo(points: Floats) -> Floats:
        x, y, z = np.abs(points)
        inset = np.minimum(length / 2 - x, width / 2 - y)
        frame = smoothstep(0.018, 0.008, np.abs(inset - 0.08))
        lozenge = smoothstep(0.025, 0.012, np.abs(0.7 * x + y - 0.15))
        spine = smoothstep(0.04, 0.03, points[1] + width / 2)
        ribs = spine * smoothstep(0.02, 0.01, np.abs(np.abs(x - 0.32 * length) - 0.035))
        cloth = colour(cover) * (1 + 0.2 * waves(points, 30.0, 6))
        binding = mix(cloth, colour("e0b455"), frame + lozenge + ribs)
        pages = colour("eee2c4") * (0.88 + 0.12 * np.sin(170 * z))
        edge = smoothstep(0.02, 0.03, height / 2 - z) * (1 - spine)
        return mix(binding, pages, edge)

    return albedo


_NIGHT = np.hstack(
    [
        colour(code)
        for code in ("131f3c", "182c52", "1c3d68", "215579", "2f7187", "5a9598", "a9b48f", "dcb968")
    ]
)


def brushwork(points: Floats) -> Floats:
    """Layers of thick strokes that swirl round a dome."""
    towards = unit(points)
    longitude = np.arctan2(towards[1], towards[0]) / (2 * math.pi)
    latitude = towards[2] + 0.055 * waves(towards, 8.0, 4)
    tone = 0.27 + 0.16 * waves(towards * column([1, 1, 2]), 4.0, 4) + 0.3 * towards[2]
    paint = _night_colour(tone - 0.06)
    for rows, dabs in ((27, 37), (38, 53)):
        row = np.floor(latitude * rows)
        across = 2 * (latitude * rows - row) - 1
        position = longitude * dabs + _hash_noise(row + rows)
        dab = np.floor(position)
        along = 2 * (position - dab) - 1
        noise = _hash_noise(61 * row + np.where(dab < 0, dab + dabs, dab) + 7 * rows)
        offset = np.stack([along * along, across, np.zeros_like(along)])
        cover = smoothstep(1.0, 0.5, dot(offset, offset))
        relief = 1 + 0.16 * across + 0.06 * np.sin(7 * across + 40 * noise)
        stroke = _night_colour(tone + 0.26 * (noise - 0.5) + 0.3 * noise**16) * relief
        paint = mix(paint, stroke, cover)
    return paint


def _night_colour(tone: Floats) -> Floats:
    position = tone.clip(0, 0.999) * (_NIGHT.shape[1] - 1)
    below = np.floor(position)
    index = below.astype(np.intp)
    return mix(pick(_NIGHT, index), pick(_NIGHT, index + 1), position - below)


def _hash_noise(whole_numbers: Floats) -> Floats:
    """A fixed random number in [0, 1) for each whole number."""
    return pick(_RANDOM, whole_numbers.astype(np.intp) & (len(_RANDOM) - 1))
