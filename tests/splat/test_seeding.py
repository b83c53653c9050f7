import numpy as np
import pytest
from PIL import Image

from impasto.core.gaussians import SH_CONSTANT
from impasto.core.view import SeedPoints
from impasto.data.capture import Photo
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.demo.photograph import photograph, sample_seeds
from impasto.demo.still_life import orbit, still_life
from impasto.ops.reference.projection import rotation_matrices
from impasto.splat.config import SeedingConfig
from impasto.splat.seeding.points import gaussians_at, starting_points


def points_for(capture, seeds_of):
    read = read_capture(capture)
    views = PhotoViews(read.train, seeds_of(read.seeds))
    return views, starting_points(views, 10**6, np.random.default_rng(0)).positions


def test_parts_of_the_photos_with_no_points_get_some(capture):
    def left_half(seeds):
        kept = seeds.positions[:, 0] < 0
        return SeedPoints(seeds.positions[kept], seeds.colours[kept])

    views, positions = points_for(capture, left_half)
    for camera in views.cameras:
        pixels, _, inside = camera.pixels_of(positions)
        assert np.histogram2d(*pixels[inside].T, bins=(8, 6), range=[(0, 64), (0, 48)])[0].all()


def test_with_no_points_the_photos_give_some_near_the_surfaces(capture):
    views, positions = points_for(capture, lambda seeds: None)
    camera, random = views.cameras[0], np.random.default_rng(0)
    rays = camera.rays_through(random.random((2000, 2)) * [64, 48])
    guesses = camera.eye + rays * 4.2 * 2.5 ** random.uniform(-1, 1, (2000, 1))
    found, guessed = (
        np.median(np.abs(still_life().distance(points.T.astype(np.float32))))
        for points in (positions, guesses)
    )
    assert found < guessed / 3


@pytest.mark.parametrize("step", [0.12, 0.4])
def test_cameras_that_all_face_forward_find_the_subjects_distance(tmp_path, step):
    first, photos = orbit(1, 128, 96)[0], []
    for index in range(9):
        camera = first.relative_to(
            step * np.array([index % 3 - 1, index // 3 - 1]) @ first.rotation[:2]
        )
        Image.fromarray(photograph(still_life(), [camera])[0]).save(tmp_path / f"{index}.png")
        photos.append(Photo(str(index), tmp_path / f"{index}.png", camera))
    found = starting_points(PhotoViews(photos), 10**6, np.random.default_rng(0))
    truth = sample_seeds(still_life(), [first], 500)
    ours, theirs = (np.median(first.pixels_of(points.positions)[1]) for points in (found, truth))
    assert ours == pytest.approx(theirs, rel=0.25)


def test_the_first_gaussians_lie_in_the_surface_of_their_points():
    normal, random = np.array([2.0, -1, -2]) / 3, np.random.default_rng(0)
    points = random.normal(size=(200, 3))
    points -= np.outer(points @ normal, normal)
    gaussians = gaussians_at(
        SeedPoints(points, np.full((200, 3), 255, np.uint8)), 50.0, 1, SeedingConfig()
    )
    across = rotation_matrices(gaussians.quats)[:, :, 2].numpy()
    assert np.abs(across @ normal) == pytest.approx(1, abs=1e-5)
    assert 0.5 + SH_CONSTANT * gaussians.sh[:, 0].numpy() == pytest.approx(1)
