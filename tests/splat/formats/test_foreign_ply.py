"""PLY files as other trainers write them, and as editors save them."""

import numpy as np
import pytest
import torch
from plyfile import PlyData, PlyElement

from impasto import ImpastoError, TrainOptions, VideoOptions, api
from impasto.cli.main import run as command
from impasto.core.framing import USUAL_UP, Framing
from impasto.data.poses.point_cloud import read_point_cloud
from impasto.splat.formats import ply
from impasto.splat.formats.file import SplatFile
from impasto.splat.formats.table import read_splat_file
from impasto.train.events import Notice
from support.scenes import random_gaussians
from support.splat_files import write_splats

GAUSSIANS = random_gaussians(200, degree=0)
ROWS = ply.vertices(GAUSSIANS)
SCALES = ["scale_0", "scale_1", "scale_2"]


def write(path, changes=None, others=(), **options):
    """A change of None takes the field out."""
    fields = {name: ROWS[name] for name in ROWS.dtype.names} | (changes or {})
    fields = {n: np.broadcast_to(v, len(ROWS)) for n, v in fields.items() if v is not None}
    rows = np.rec.fromarrays(list(fields.values()), names=list(fields))
    PlyData([PlyElement.describe(rows, "vertex"), *others], **options).write(path)
    return path


@pytest.mark.parametrize(
    ("odd", "twin", "comments"),
    [
        ({"opacity": np.inf}, {"opacity": 20.0}, []),
        ({"opacity": -np.inf}, {"opacity": -20.0}, []),
        ({"scale_2": -np.inf}, {"scale_2": -20.0}, []),
        ({"scale_2": None}, {"scale_2": -20.0}, []),
        ({"scale_2": 0.0}, {"scale_2": -20.0}, ["SplatRenderMode: 2dgs"]),
        ({"opacity": None, "opacity_linear": 1.3}, {"opacity": 20.0}, []),
        ({"opacity_linear": 0.5}, {"opacity": 0.0}, []),
    ],
    ids=str,
)
def test_opaque_and_flat_gaussians_are_kept(tmp_path, odd, twin, comments):
    found = read_splat_file(write(tmp_path / "a.ply", odd, comments=comments))
    wanted = read_splat_file(write(tmp_path / "b.ply", twin))
    assert all(map(torch.equal, found.gaussians, wanted.gaussians)) and found.notes == ()


def test_a_compressed_ply_of_flat_gaussians_is_kept(tmp_path):
    data = PlyData.read(write_splats(tmp_path / "a.compressed.ply", SplatFile(GAUSSIANS)), False)
    data["chunk"].data["min_scale_z"] = data["chunk"].data["max_scale_z"] = -np.inf
    data.write(tmp_path / "b.ply")
    assert read_splat_file(tmp_path / "b.ply").gaussians.log_scales[:, 2].tolist() == [-20] * 200


def test_opaque_flat_gaussians_export_and_start_a_run(capture, tmp_path):
    path = write(tmp_path / "a.ply", {"opacity": np.inf, "scale_2": None})
    assert api.export(path, tmp_path / "a.spz").gaussians == 200
    run = api.train(capture, tmp_path / "run", TrainOptions(steps=3, init=path)).folder
    found = api.load_scene(run).gaussians()
    assert len(found.means) >= 200 and all(array.isfinite().all() for array in found)


@pytest.mark.parametrize("scales_too", [False, True])
def test_activated_values_are_recognised(tmp_path, scales_too):
    changes = {"opacity": GAUSSIANS.opacity_logits.sigmoid().numpy()}
    changes |= {name: np.exp(ROWS[name]) for name in SCALES if scales_too}
    file = read_splat_file(write(tmp_path / "a.ply", changes))
    torch.testing.assert_close(file.gaussians, GAUSSIANS, atol=1e-3, rtol=0)
    assert "after activation" in file.notes[0] and ("scales" in file.notes[0]) == scales_too


def test_our_own_values_are_never_taken_for_activated_ones(tmp_path):
    large = GAUSSIANS._replace(
        opacity_logits=torch.full((200,), 0.5), log_scales=torch.ones(200, 3)
    )
    file = SplatFile(large, framing=Framing.of_ball(np.zeros(3), 1, USUAL_UP))
    back = read_splat_file(write_splats(tmp_path / "a.ply", file))
    assert all(map(torch.equal, back.gaussians, large))


def test_sh_of_degree_4_are_cut_to_3(tmp_path):
    file = read_splat_file(write(tmp_path / "a.ply", {f"f_rest_{i}": float(i) for i in range(72)}))
    assert file.gaussians.sh[0, [1, 15]].tolist() == [[0, 24, 48], [14, 38, 62]]
    assert file.gaussians.sh.shape[1] == 16 and "degree 4" in file.notes[0]


@pytest.mark.parametrize("flag", [0, 1])
def test_postshots_anti_aliasing_is_read(tmp_path, flag):
    path = write(tmp_path / "a.ply", comments=[f"postshot.anti_aliasing={flag}"])
    assert read_splat_file(path).antialiased == bool(flag)


def test_the_capture_transform_that_old_files_hold_is_read(tmp_path):
    comments = ["impasto offset: 5000000.0 -0.1 0.0", "impasto rotation: 0 1 0 0 0 1 1 0 0"]
    file = read_splat_file(write(tmp_path / "a.ply", comments=comments))
    assert file.offset == (5e6, -0.1, 0) and file.rotation.argmax(axis=1).tolist() == [1, 2, 0]


def test_geo_referenced_positions_keep_their_detail(tmp_path):
    file = read_splat_file(write(tmp_path / "a.ply", {"y": ROWS["y"].astype(float) + 5e6}))
    found = file.gaussians.means.double().numpy() + file.offset - [0, 5e6, 0]
    np.testing.assert_allclose(found, GAUSSIANS.means, atol=1e-5)


@pytest.mark.parametrize(("faces", "kind"), [(0, "a point cloud"), (1, "a mesh")])
def test_only_what_has_faces_is_called_a_mesh(tmp_path, faces, kind):
    triangles = np.zeros(faces, [("vertex_indices", "i4", 3)])
    points = dict.fromkeys(ROWS.dtype.names[3:])
    path = write(tmp_path / "a.ply", points, [PlyElement.describe(triangles, "face")])
    with pytest.raises(ImpastoError, match=f"it is {kind}[.,]"):
        read_splat_file(path)


def test_rows_that_are_left_out_are_mentioned_once(tmp_path, capsys):
    path = write(tmp_path / "a.ply", {"x": np.where(np.arange(200) < 7, np.nan, ROWS["x"])})
    events, video = [], VideoOptions(seconds=0.01, resolution=16)
    api.render(path, tmp_path / "frames", video, listener=events.append)
    assert sum(isinstance(e, Notice) and "Left out 7 " in e.text for e in events) == 1
    assert command(["export", str(path), str(tmp_path / "a.spz")]) == 0
    assert "".join(capsys.readouterr()).count("Left out 7 ") == 1


def test_an_export_that_keeps_nothing_fails(tmp_path):
    write_splats(tmp_path / "empty.ply", SplatFile(random_gaussians(0)))
    for path in (tmp_path / "empty.ply", write(tmp_path / "a.ply", {"x": np.nan})):
        assert command(["export", str(path), str(tmp_path / "a.spz")]) == 1
        assert not (tmp_path / "a.spz").exists()


HEADER_EDITS = {
    "accent": lambda head: head.replace(b"element", "comment made by José\nelement".encode()),
    "latin-1": lambda head: head.replace(b"element", b"comment Jos\xe9, end_header\nelement"),
    "BOM": lambda head: b"\xef\xbb\xbf" + head,
    "spaces": lambda head: head.replace(b"\n", b" \t\n"),
    "no-break spaces": lambda head: head.replace(b"float ", "float\xa0".encode()),
    "CRLF": lambda head: head.replace(b"\n", b" \r\n"),
}


def assert_same_positions(path):
    assert torch.equal(read_splat_file(path).gaussians.means, GAUSSIANS.means)
    assert np.array_equal(read_point_cloud(path).positions, GAUSSIANS.means)


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("edit", HEADER_EDITS.values(), ids=HEADER_EDITS)
def test_an_edited_header_is_read(tmp_path, edit, text):
    path = write(tmp_path / "a.ply", text=text)
    head, end, body = path.read_bytes().partition(b"end_header\n")
    path.write_bytes(edit(head + end) + body + b"\n")
    assert_same_positions(path)
    part = read_splat_file(path, choose=lambda _: torch.tensor([3, 199]))
    assert torch.equal(part.gaussians.means, GAUSSIANS.means[[3, 199]])


def test_text_in_utf_16_with_blank_lines_is_read(tmp_path):
    path = write(tmp_path / "a.ply", text=True)
    path.write_text(path.read_text().replace("\n", "\n\n"), "utf-16", newline="\r\n")
    assert_same_positions(path)


@pytest.mark.parametrize("read", [read_splat_file, read_point_cloud])
@pytest.mark.parametrize(
    ("text", "old", "new", "cause"),
    [
        (False, b"vertex 200", b"vertex 199", "more rows than the 199"),
        (True, b"vertex 200", b"vertex 199", "200 rows, more than the 199"),
        (True, b"0.", b"0,", "commas"),
    ],
)
def test_rows_that_cannot_be_trusted_are_refused(tmp_path, read, text, old, new, cause):
    path = write(tmp_path / "a.ply", text=text)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(ImpastoError, match=cause):
        read(path)
