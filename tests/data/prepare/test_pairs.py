import numpy as np

from impasto.data.sfm import pairs
from impasto.data.sfm.job import RawPhoto, with_offsets
from impasto.data.sfm.matching import match, principal_axes


def photo(name, **clues):
    return RawPhoto(name, 4, 3, "", **clues)


def descriptors(random, count):
    vectors = random.random((count, 128)) ** 4
    return (512 * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.uint8)


def test_neighbours_in_time_go_by_the_clock_or_else_by_number():
    names = ["a10.jpg", "a9.jpg", "a100.jpg"]
    assert pairs.neighbours_in_time([photo(name) for name in names], 1) == {(0, 1), (0, 2)}
    timed = [photo(name, taken=time) for name, time in zip(names, (1, 3, 2), strict=True)]
    assert pairs.neighbours_in_time(timed, 1) == {(0, 2), (1, 2)}


def test_neighbours_on_the_map_reach_over_the_date_line():
    places = [[10, 179.999], [10, 170], None, [10, -179.999], [10, 170.001]]
    photos = with_offsets([photo("a", place=place) for place in places])
    assert pairs.neighbours_on_the_map(photos, 1) == {(0, 3), (1, 4)}


def test_look_alikes_share_features_and_their_number_is_linear():
    random = np.random.default_rng(0)
    world, places = descriptors(random, 6000), random.permutation(100)
    seen = [world.take(range(60 * place, 60 * place + 300), 0, mode="wrap") for place in places]
    found = pairs.similar_images(pairs.global_descriptors(seen), 4, range(100))
    assert 200 <= len(found) <= 400
    assert all(
        min((places[a] - places[b]) % 100, (places[b] - places[a]) % 100) < 5 for a, b in found
    )


def test_matches_are_mutual_and_unambiguous():
    random = np.random.default_rng(0)
    first = descriptors(random, 900)
    second = np.vstack([descriptors(random, 700), first[:600][::-1], first[:100]])
    axes = principal_axes([first, second])
    assert match(first, second, axes).tolist() == [[row, 1299 - row] for row in range(100, 600)]
    assert match(first, second[:0], axes).shape == (0, 2)
