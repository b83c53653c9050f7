import pytest
from PIL import Image

from impasto.core.errors import ImpastoError
from impasto.data.prepare.source import find_source

FILES = {
    "Record3D": ("metadata.json", '{"dh":256,"frameTimestamps":[0]}'),
    "Polycam": ("keyframes/cameras/17.json", '{"fx": 700, "t_00": 1}'),
    "Metashape": ("cameras.xml", '<document version="2.0.0">\n<chunk><sensors>'),
    "RealityCapture": ("photos/a.xmp", "<xcr:Rotation>1 0 0</xcr:Rotation>"),
    "Meshroom": ("cameras.sfm", '{"views": []}'),
    "OpenSfM": ("opensfm/reconstruction.json", '[{"cameras": {}, "shots": {}}]'),
    "VisualSFM": ("model.nvm", "NVM_V3\n"),
}


@pytest.mark.parametrize("maker", FILES)
def test_poses_that_cannot_be_read_are_named_as_unused(tmp_path, maker):
    Image.new("RGB", (8, 6)).save(tmp_path / "a.png")
    path = tmp_path / FILES[maker][0]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("a file of that name, about something else")
    assert find_source(tmp_path).notes == ()
    path.write_text(FILES[maker][1])
    (note,) = find_source(tmp_path).notes
    assert note.startswith(f"{path} holds {maker} poses") and "not used" in note
    with pytest.raises(ImpastoError, match=f"holds {maker} poses"):
        find_source(path)
