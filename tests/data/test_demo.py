import numpy as np
import pytest

from impasto.core.errors import ImpastoError
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.demo import tracer
from impasto.demo.photograph import photograph
from impasto.demo.scene import in_world
from impasto.demo.shading import look
from impasto.demo.still_capture import make_demo_capture
from impasto.demo.still_life import orbit, still_life
from impasto.demo.vectors import unit

SCENE = still_life()


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    make_demo_capture(folder, views=4, width=96, height=72)
    return read_capture(folder)


def test_cameras_come_back_as_they_were_written(capture):
    assert capture.warnings == ()
    for photo, camera in zip(capture.train, orbit(4, 96, 72), strict=True):
        np.testing.assert_allclose(
            photo.camera.camera_from_world, camera.camera_from_world, atol=1e-9
        )
        assert (photo.camera.fx, photo.camera.cy) == (camera.fx, 36)
        assert camera.rotation[1, 1] > 0.7  # down in the picture is +y


def test_seeds_lie_near_the_true_surfaces(capture):
    errors = np.abs(SCENE.distance(capture.seeds.positions.T.astype(np.float32)))
    assert len(errors) > 3000
    assert 1e-3 < np.median(errors) < 0.01
    assert errors.max() < 0.08


def test_seeds_have_the_colour_of_the_photo_that_saw_them(capture):
    view = PhotoViews(capture.train).view(0)
    first = slice(len(capture.seeds.positions) // 4)
    pixels, _, inside = view.camera.pixels_of(capture.seeds.positions[first])
    x, y = pixels[inside].astype(int).T
    errors = view.pixels.numpy()[:, y, x].T.astype(int) - capture.seeds.colours[first][inside]
    assert inside.mean() > 0.95
    assert np.median(np.abs(errors)) < 6


def test_output_repeats_exactly(tmp_path):
    for name in "ab":
        make_demo_capture(tmp_path / name, views=2, width=17, height=9)
    files = sorted(tmp_path.glob("a/**/*.*"))
    assert len(files) == 5
    for path in files:
        assert path.read_bytes() == (tmp_path / "b" / path.relative_to(tmp_path / "a")).read_bytes()


def test_a_single_pixel_renders():
    assert photograph(SCENE, orbit(1, 1, 1)).shape == (1, 1, 1, 3)


def test_an_empty_request_is_refused(tmp_path):
    with pytest.raises(ImpastoError, match="positive"):
        make_demo_capture(tmp_path, views=0)


def test_rays_stop_at_the_first_surface():
    camera = orbit(5, 40, 30)[2]
    pixels = np.random.default_rng(0).random((1500, 2)) * [40, 30]
    directions = unit(camera.rays_through(pixels).T).astype(np.float32)
    origins = np.broadcast_to(camera.eye[:, None], directions.shape).astype(np.float32)
    colours, points = look(SCENE, origins, directions)
    assert (colours >= 0).all()
    assert np.abs(SCENE.distance(points)).max() < 5e-3
    for share in np.linspace(0, 1, 60):
        assert SCENE.distance(origins + share * (points - origins)).min() > -5e-3


@pytest.mark.parametrize("shape", [body.shape for body in SCENE.bodies])
def test_shapes_stay_within_their_bounds(shape):
    low, high = [-shape.radius] * 2 + [shape.bottom], [shape.radius] * 2 + [shape.top]
    points = np.random.default_rng(0).uniform(np.subtract(low, 0.1), np.add(high, 0.1), (50_000, 3))
    x, y, z = points[shape.distance(points.T.astype(np.float32)) < 0].T
    assert np.hypot(x, y).max() <= shape.radius
    assert shape.bottom <= z.min() < z.max() <= shape.top


def test_the_vase_casts_a_shadow_with_a_soft_edge():
    light = SCENE.lights[0]
    belly = SCENE.bodies[0].position + in_world(0, 0, 0.9)
    behind = belly - light.towards * (0.89 / -light.towards[1])
    seen = tracer.visibility(SCENE, behind + in_world(-0.6, 0.8, 0) * np.linspace(0, 1, 50), light)
    assert (seen[0], seen[-1]) == (0, 1)
    assert ((seen > 0.1) & (seen < 0.9)).sum() >= 3
