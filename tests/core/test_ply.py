from contextlib import suppress

import numpy as np
import pytest
from plyfile import PlyData, PlyElement

from impasto.core.files.ply import encode_ply, read_ply

PLAIN = [(kind, kind) for kind in ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")]
ENCODINGS = [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}]


def points(count=5):
    return np.array([tuple(range(row, row + 8)) for row in range(count)], PLAIN)


def with_lists(path, **encoding):
    """As OpenMVS writes a dense cloud, with a list in the middle of each vertex."""
    rows = [(row, np.arange(row, dtype="u4"), 2 * row) for row in range(4)]
    # Beside a list, plyfile writes wider numbers in the machine's own byte order.
    vertices = np.array(rows, [("x", "i1"), ("views", "O"), ("red", "u1")])
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", (3,))])
    named = {"face": faces, "vertex": vertices, "empty": points(0), "last": points()}
    PlyData([PlyElement.describe(rows, n) for n, rows in named.items()], **encoding).write(path)
    return path


def test_another_reader_gets_what_was_written(tmp_path):
    (path := tmp_path / "a.ply").write_bytes(encode_ply({"vertex": points()}, ["made here"]))
    theirs = PlyData.read(path)
    assert theirs.comments == ["made here"] and np.array_equal(theirs["vertex"].data, points())


@pytest.mark.parametrize("encoding", ENCODINGS, ids=str)
def test_lists_are_passed_over(tmp_path, encoding):
    elements = read_ply(with_lists(tmp_path / "a.ply", **encoding), 100).elements
    assert elements["vertex"].tolist() == [(row, 2 * row) for row in range(4)]
    assert elements["last"].tolist() == points().tolist() and len(elements["empty"]) == 0


@pytest.mark.parametrize("encoding", ENCODINGS, ids=str)
def test_damage_anywhere_is_a_value_error_at_worst(tmp_path, encoding):
    whole, random = (
        with_lists(path := tmp_path / "a.ply", **encoding).read_bytes(),
        np.random.default_rng(0),
    )
    for end in range(len(whole) - 4):
        path.write_bytes(whole[:end])
        with pytest.raises(ValueError):
            read_ply(path, 100)
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + random.bytes(1) + whole[place + 1 :])
        with suppress(ValueError):
            read_ply(path, 100)
