"""The colour that a ray sees: diffuse light, highlights and one faded reflection."""

from typing import NamedTuple

import numpy as np

from impasto.demo import tracer
from impasto.demo.scene import WORLD_FROM_UPRIGHT, WORLD_UP, DemoScene
from impasto.demo.vectors import (
    Floats,
    Indices,
    column,
    dot,
    mix,
    pick,
    smoothstep,
    transform,
    unit,
)

_LIFT = 4e-3  # keeps a ray from hitting the surface that it leaves
_REFLECTION_REACH = 0.9  # reflections fade out over this distance, as on a satin finish


class _Surfaces(NamedTuple):
    points: Floats
    normals: Floats
    albedo: Floats
    gloss: Floats  # [N]
    shininess: Floats  # [N]


def look(scene: DemoScene, origins: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """The linear colours [3, N] that rays see, and the points [3, N] at which they end."""
    reach = tracer.distances_to_dome(scene, origins, directions)
    hits = tracer.first_hits(scene, origins, directions, reach)
    points = origins + hits.distances * directions
    colours = np.empty_like(points)
    missed = np.flatnonzero(hits.bodies == tracer.MISS)
    colours[:, missed] = scene.dome.albedo(transform(WORLD_FROM_UPRIGHT.T, pick(points, missed)))
    rays, surfaces = _surfaces(scene, points, hits)
    colours[:, rays] = _shade(scene, surfaces, pick(directions, rays))
    return colours, points


def _surfaces(scene: DemoScene, points: Floats, hits: tracer.Hits) -> tuple[Indices, _Surfaces]:
    """The rays that hit a body, grouped by body, and what each of them found."""
    groups = [np.flatnonzero(hits.bodies == index) for index in range(len(scene.bodies))]
    parts = []
    for body, rays in zip(scene.bodies, groups, strict=True):
        world = pick(points, rays)
        local, ones = body.to_local(world), np.ones(len(rays), dtype=np.float32)
        material, normals = body.material, tracer.normals_at(body, local)
        finish = material.gloss * ones, material.shininess * ones
        parts.append(_Surfaces(world + _LIFT * normals, normals, material.albedo(local), *finish))
    fields = (np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))
    return np.concatenate(groups), _Surfaces(*fields)


def _shade(scene: DemoScene, surfaces: _Surfaces, directions: Floats) -> Floats:
    points, normals, albedo, gloss, shininess = surfaces
    openness = tracer.openness(scene, points, normals)
    diffuse = _ambient(scene, normals) * openness
    highlights = np.zeros_like(diffuse)
    for light in scene.lights:
        facing = np.maximum(dot(normals, light.towards), 0)
        # Occlusion stands in for the shadows of a lamp that casts none.
        seen = openness if light.softness is None else tracer.visibility(scene, points, light)
        arriving = light.colour * (facing * seen)
        alignment = dot(normals, unit(light.towards - directions))
        diffuse += arriving
        highlights += arriving * np.exp(np.maximum(2 * shininess * (alignment - 1), -30))

    incidence = dot(normals, directions)
    grazing = np.clip(1 + incidence, 0, 1)
    fresnel = gloss * (0.07 + 0.55 * np.square(grazing * grazing))
    reflected = _reflection(scene, points, directions - 2 * incidence * normals) * openness
    highlights *= gloss * shininess / 90  # a tighter highlight is a brighter one
    colours: Floats = mix(albedo * diffuse, reflected, fresnel) + highlights
    return colours


def _ambient(scene: DemoScene, normals: Floats) -> Floats:
    return mix(scene.bounce, scene.sky, 0.5 + 0.5 * dot(normals, column(WORLD_UP)))


def _reflection(scene: DemoScene, origins: Floats, directions: Floats) -> Floats:
    """Nearby bodies, lit without shadows, fading into the ambient light."""
    reach = np.full_like(origins[0], _REFLECTION_REACH)
    hits = tracer.first_hits(scene, origins, directions, reach)
    rays, surfaces = _surfaces(scene, origins + hits.distances * directions, hits)
    lighting = _ambient(scene, surfaces.normals)
    for light in scene.lights:
        lighting += light.colour * np.maximum(dot(surfaces.normals, light.towards), 0)
    colours = 0.6 * _ambient(scene, directions)
    nearness = smoothstep(_REFLECTION_REACH, 0, hits.distances[rays])
    colours[:, rays] = mix(pick(colours, rays), surfaces.albedo * lighting, nearness)
    return colours
