import numpy as np
import pytest
from PIL import Image

from impasto import ExportOptions, ImpastoError, VideoOptions, api
from impasto.core.files.sidecar import CaptureTransform, write_sidecar
from impasto.core.framing import Framing
from impasto.splat.formats.file import SplatFile
from impasto.splat.seeding.discs import discs
from support.splat_files import write_splats


@pytest.fixture
def field(tmp_path):
    """Grey ground at z = 0, from −4 to 4, with a red roof 0.5 above (2, 1). The eye is 6 up."""
    spots = np.indices((81, 81)).reshape(2, -1).T / 10 - 4
    roof = np.abs(spots - [2, 1]).max(axis=1) < 0.45
    means, colours = np.column_stack([spots, 0.5 * roof]), np.where(roof[:, None], [1, 0, 0], 0.5)
    sizes, turns = np.tile([0.07, 0.07, 1e-4], (len(means), 1)), np.eye(4)[[0] * len(means)]
    framing = Framing(np.array([0, -0.6, 6]), np.zeros(3), np.array([0, 0, 1.0]))
    file = SplatFile(discs(means, sizes, turns, 0.98, colours, 0), framing=framing)
    return write_splats(tmp_path / "field.ply", file)


def test_an_orthophoto_is_true_to_its_world_file_and_its_scale_bar(field, tmp_path):
    made = api.render(field, tmp_path / "map.png", VideoOptions(ortho=True, resolution=300))
    step, _, _, down, left, top = np.loadtxt(made.world_file)
    image = np.array(Image.open(made.path)).astype(int)
    y, x = np.nonzero(image[: made.height, :, 0] - image[: made.height, :, 1] > 128)
    assert step == -down == pytest.approx(made.pixel_step.length)
    assert [left + step * x.mean(), top + down * y.mean()] == pytest.approx([2, 1], abs=step / 2)
    bar = image[(made.height + len(image)) // 2, :, 0]
    assert np.argmax(bar[np.argmin(bar) :] > 0) * step == pytest.approx(2, abs=step)
    assert image[0, 0, 3] == 0

    heights = api.render(
        field, tmp_path / "up.png", VideoOptions(ortho=True, resolution=300, layer="depth")
    )
    levels = np.array(Image.open(heights.path)).astype(int)
    rise = np.median(levels[y, x]) - np.median(levels[levels > 0])
    assert rise * heights.depth_step.length == pytest.approx(0.5, abs=0.005)
    with pytest.raises(ImpastoError, match="already exists"):
        api.render(field, tmp_path / "map.png", VideoOptions(ortho=True))


def test_a_small_part_of_a_turned_file_keeps_its_place_on_the_map(field, tmp_path):
    write_sidecar(field, CaptureTransform((5e5, 4e6, 100)))
    turned = api.export(field, tmp_path / "turned.ply", ExportOptions(upright=True)).path
    options = VideoOptions(ortho=True, resolution=64, sphere=(5e5 + 2, 4e6 + 1, 100.5, 0.3))
    made = api.render(turned, tmp_path / "map.png", options)
    (along, down, first) = np.loadtxt(made.world_file).reshape(3, 2)
    middle = first + along * (made.width - 1) / 2 + down * (made.height - 1) / 2
    assert middle - [5e5, 4e6] == pytest.approx([2, 1], abs=0.05) and along[0] == pytest.approx(
        -down[1]
    )


def test_frames_hold_depth_in_their_unit_and_normals_as_opengl_has_them(field, tmp_path):
    def middle(layer):
        options = VideoOptions(layer=layer, elevation=30, seconds=1, fps=1, size="65x65")
        made = api.render(field, tmp_path / layer, options)
        return np.array(Image.open(tmp_path / layer / "frame_00000.png"))[32, 32], made.depth_step

    level, step = middle("depth")
    assert level * step.length == pytest.approx(np.hypot(0.6, 6), abs=0.005)
    assert middle("normal")[0] / 127.5 - 1 == pytest.approx([0, 0.866, 0.5], abs=0.01)


@pytest.mark.parametrize("other", [{"arc": 0}, {"layer": "depth", "background": "red"}])
def test_what_would_be_ignored_is_refused(other):
    with pytest.raises(ImpastoError, match="Leave out"):
        VideoOptions(ortho=True, **other)
