import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from impasto import ExportOptions, ImpastoError, TrainOptions, api
from impasto.core.edits import Edits
from impasto.core.framing import golden_spiral
from impasto.core.trim import Box, Cut, Sphere
from impasto.core.world_frame import as_vector
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.picking import object_at
from impasto.splat.formats.table import read_splat_file
from impasto.viewer.state import ViewerState
from support.scenes import noise, random_gaussians
from support.storing import STORED

FLAT = np.column_stack([np.eye(3), [0, 0, 2]])
CUTS = [
    Cut.of_box(
        Box(np.zeros(3), Rotation.from_rotvec([1, 2, 3]).as_matrix(), np.array([1, 2, 3.0]))
    ),
    Cut.of_box(Sphere.of(np.ones(3), 1.5)),
    Cut.of("polygon", FLAT, [(0, 0), (1, 0), (0.2, 0.2), (0, 1)]),
    Cut.of("voxels", FLAT, [(0, 0, 2), (1, 0, 1)]),
]


def test_each_shape_holds_what_it_should():
    points = torch.tensor(
        [[0.2, 0.2, 0], [0.7, 0.7, 0], [-0.2, -0.2, -4], [1.5, 0.5, -0.5], [torch.nan, 0, 0]]
    )
    assert [cut.contains(points).tolist() for cut in CUTS[1:]] == [
        [False, True, False, False, False],
        [True, False, False, False, False],
        [True, True, False, True, False],
    ]


def test_edits_move_with_their_scene():
    points, turn = noise(0, 2000, 3).double(), Rotation.from_rotvec([0, 1, 2]).as_matrix()
    moved = Edits(cuts=tuple(CUTS), metres=3.0, origin=(1, 0, 0)).moved(2, turn, np.ones(3))
    for old, new in zip(CUTS, moved.cuts, strict=True):
        inside = old.contains(points)
        assert inside.any() and torch.equal(
            new.contains(2 * points @ torch.tensor(turn).T + 1), inside
        )
    assert moved.metres == 1.5 and moved.origin == pytest.approx(2 * turn[:, 0] + 1)


def test_a_click_takes_a_ball_and_neither_its_table_nor_its_neighbour():
    ball = 0.3 * golden_spiral(np.linspace(-1, 1, 3000)) + [0, 0, 0.3]
    table = np.column_stack(
        [np.random.default_rng(0).uniform(-2, 2, (40_000, 2)), np.zeros(40_000)]
    )
    means = torch.tensor(np.vstack([ball, ball + np.array([0.9, 0, 0]), table])).float()
    gaussians = random_gaussians(len(means))._replace(
        means=means, opacity_logits=torch.ones(len(means))
    )
    inside = object_at(gaussians, np.array([0, -0.3, 0.3]), 1.0, np.eye(3)).contains(means)
    assert inside[:3000].float().mean() > 0.85 and not inside[3000:].any()


@pytest.mark.parametrize("name", ["splat", "elastic", "dynamic", "sharded"])
def test_a_cut_reaches_every_kind_of_run(tmp_path, name):
    shutil.unpack_archive(max(STORED.glob("*.tar.xz")), tmp_path, filter="data")

    def count(cuts, **options):
        Run.open(tmp_path / name).save_edits(Edits(cuts=cuts))
        return api.export(
            tmp_path / name, tmp_path / "a.ply", ExportOptions(**options), overwrite=True
        ).gaussians

    whole, left, kept = count(()), count((CUTS[0],)), count((replace(CUTS[0], keep=True),))
    assert 0 < kept < whole == left + kept == count((CUTS[0],), trim=False)


def test_init_carries_edits_over(capture, run, tmp_path):
    edits = Edits(cuts=(CUTS[1],), metres=2.0)
    Run.open(shutil.copytree(run, tmp_path / "a")).save_edits(edits)
    api.train(capture, tmp_path / "b", TrainOptions(steps=2, init=tmp_path / "a"))
    assert Run.open(tmp_path / "b").load_edits().metres == pytest.approx(2)
    made = api.export(tmp_path / "b", tmp_path / "b.ply")
    assert not CUTS[1].contains(read_splat_file(made.path).gaussians.means).any()


@pytest.mark.parametrize(
    "text", ['{"cut": []}', '{"up": [0, 0, 0]}', '{"version": 2}', "[", '{"metres": 0}']
)
def test_damaged_edits_are_named(run, tmp_path, text):
    (shutil.copytree(run, tmp_path / "a") / "edits.json").write_text(text)
    with pytest.raises(ImpastoError, match=r"edits\.json"):
        api.export(tmp_path / "a", tmp_path / "a.ply")


def test_edits_change_no_score(capture, run, tmp_path):
    Run.open(shutil.copytree(run, tmp_path / "a")).save_edits(Edits(up=(1, 0, 0), origin=(1, 2, 3)))
    ours, theirs = (api.evaluate(own, keep=0.5, sheets=False).psnr for own in (tmp_path / "a", run))
    assert ours == theirs


def test_neither_another_viewer_nor_another_up_loses_an_edit(run, tmp_path):
    Run.open(folder := shutil.copytree(run, tmp_path / "a")).save_edits(Edits(up=(1, 0, 0)))
    first, second = (ViewerState(OpenedScene.open(folder, up=up), print) for up in ("y", None))
    assert first.opened.framing.up.tolist() == [0, 1, 0]
    first.edit(cuts=(CUTS[1],))
    with pytest.raises(ImpastoError, match="Another viewer"):
        second.edit(metres=2.0)
    second.edit(metres=2.0)
    assert Run.open(folder).load_edits() == Edits(cuts=(CUTS[1],), up=(1, 0, 0), metres=2.0)


def test_a_first_view_gives_way_if_it_shows_nothing_of_a_part(run, tmp_path):
    framing = OpenedScene.open(run).framing
    away = as_vector(framing.eye), as_vector(2 * framing.eye - framing.target)
    Run.open(folder := shutil.copytree(run, tmp_path / "a")).save_edits(Edits(first_view=away))
    whole, part = (
        read_splat_file(
            api.export(folder, tmp_path / f"{s}.ply", ExportOptions(subject=s)).path
        ).framing
        for s in (False, True)
    )
    assert whole.target == pytest.approx(away[1], abs=1e-4)
    assert np.linalg.norm(part.target - framing.target) < 0.5 * framing.distance
