import numpy as np
import pytest
import torch
from gsplat import export_splats
from plyfile import PlyData, PlyElement

from impasto.core.errors import ImpastoError
from impasto.splat.formats.file import SplatFile
from impasto.splat.formats.table import read_splat_file
from support.scenes import random_gaussians
from support.splat_files import write_splats

FIELDS = ["x", "y", "z", "f_dc_0", "f_dc_1", "f_dc_2", "opacity", "scale_0", "scale_1", "scale_2"]
FIELDS += ["rot_0", "rot_1", "rot_2", "rot_3"]


def write_fields(path, names, kind="f4", **options):
    """Two vertices, in which each field holds its place among the sorted names."""
    row = tuple(sorted(names).index(name) for name in names)
    vertices = np.array([row, row], [(name, kind) for name in names])
    PlyData([PlyElement.describe(vertices, "vertex")], **options).write(path)
    return path


@pytest.mark.parametrize("count", [0, 1, 50])
@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_a_round_trip_keeps_every_bit(tmp_path, degree, count):
    file = SplatFile(random_gaussians(count, degree=degree), True)
    write_splats(tmp_path / "a.ply", file)
    back = read_splat_file(tmp_path / "a.ply")
    assert all(map(torch.equal, back.gaussians, file.gaussians))
    assert back.antialiased


def test_the_layout_is_the_standard_one(tmp_path):
    gaussians = random_gaussians(3)
    write_splats(tmp_path / "a.ply", SplatFile(gaussians))
    header, body = (tmp_path / "a.ply").read_bytes().split(b"end_header\n")
    assert header.startswith(b"ply\nformat binary_little_endian 1.0\nelement vertex 3\n")
    rest = [f"f_rest_{i}" for i in range(45)]
    names = [*FIELDS[:3], "nx", "ny", "nz", *FIELDS[3:6], *rest, *FIELDS[6:]]
    assert header.decode().splitlines()[3:] == [f"property float {name}" for name in names]
    table = np.frombuffer(body, "<f4").reshape(3, 62)
    assert table[2, 9 + 15 + 4] == gaussians.sh[2, 5, 1]  # green, fifth varying coefficient


def test_a_file_from_gsplat_is_read_right(tmp_path):
    g = random_gaussians(20)
    arrays = g.means, g.log_scales, g.quats, g.opacity_logits, g.sh[:, :1], g.sh[:, 1:]
    (tmp_path / "a.ply").write_bytes(export_splats(*arrays, format="ply"))
    file = read_splat_file(tmp_path / "a.ply")
    assert all(map(torch.equal, file.gaussians, g)) and not file.antialiased


@pytest.mark.parametrize("options", [{"text": True}, {"byte_order": ">"}, {"kind": "f8"}])
def test_fields_are_found_by_name_in_any_encoding(tmp_path, options):
    names = [*reversed(FIELDS), "confidence"]
    file = read_splat_file(
        write_fields(tmp_path / "a.ply", names, comments=["antialiased 1"], **options)
    )
    assert file.gaussians.means.tolist() == [[12, 13, 14]] * 2
    assert file.gaussians.quats[1].tolist() == [5, 6, 7, 8]
    assert file.antialiased


def test_nothing_unsound_is_written(tmp_path):
    gaussians = random_gaussians(6)
    gaussians.sh[0, 9, 1], gaussians.opacity_logits[2], gaussians.quats[5] = np.nan, np.inf, 0
    write_splats(tmp_path / "a.ply", SplatFile(gaussians))
    assert torch.equal(
        read_splat_file(tmp_path / "a.ply").gaussians.means, gaussians.means[[1, 3, 4]]
    )


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["x", "y", "z", "red"], "it is a point cloud"),
        ([name for name in FIELDS if name != "scale_1"], "no scale_1"),
        ([*FIELDS, "f_rest_0"], "has 1 f_rest fields"),
    ],
)
def test_other_kinds_of_ply_are_refused(tmp_path, names, message):
    with pytest.raises(ImpastoError, match=message):
        read_splat_file(write_fields(tmp_path / "a.ply", names))


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:40],
        lambda data: data[:-20],
        lambda data: b"\xff\xd8" + data,
        lambda data: data.replace(b"vertex 2", b"vertex 900000000000000"),
        lambda data: data.replace(b"vertex 2", b"vertex -2"),
    ],
)
def test_damaged_files_are_refused_by_name(tmp_path, damage, text):
    path = write_fields(tmp_path / "a.ply", FIELDS, text=text)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ImpastoError, match=r"a\.ply"):
        read_splat_file(path)


@pytest.mark.parametrize("name", ["a.ply", "a.compressed.ply", "a.spz"])
@pytest.mark.parametrize("rows", [[], [3, 15, 16, 49]])
def test_chosen_rows_are_those_of_the_whole_file(tmp_path, monkeypatch, name, rows):
    monkeypatch.setattr("impasto.core.files.ply._ROWS_AT_ONCE", 16)
    write_splats(tmp_path / name, SplatFile(random_gaussians(50), True))
    whole, rows = read_splat_file(tmp_path / name), torch.tensor(rows, dtype=torch.int64)
    part = read_splat_file(tmp_path / name, choose={50: rows}.__getitem__)
    assert all(map(torch.equal, part.gaussians, whole.of_rows(rows).gaussians))
    assert part.antialiased
