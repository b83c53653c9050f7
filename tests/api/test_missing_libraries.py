"""What needs a library that is not installed says so in one line."""

import re
import sys
import tomllib
from pathlib import Path

import pytest
from PIL import Image

from impasto import ImpastoError, api
from impasto.core.system.libraries import LIBRARIES
from impasto.data.depth.files import read_values
from impasto.data.images import decoding as images

PACKAGES = {
    "cv2": "opencv-python-headless",
    "pillow_heif": "pillow-heif",
    "OpenEXR": '"impasto[depth]"',
    "lzfse": '"impasto[depth]"',
}


def heif(folder):
    (folder / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(16))
    images._register_heif.cache_clear()
    images.read_header(folder / "a.heic")


def video(folder):
    (folder / "a.mp4").write_bytes(bytes(100))
    api.prepare(folder / "a.mp4", folder / "project")


def photos(folder):
    (folder / "photos").mkdir()
    for index in range(3):
        Image.effect_noise((64, 48), 40 + index).save(folder / "photos" / f"{index}.png")
    api.prepare(folder / "photos", folder / "project")


@pytest.mark.parametrize(
    ("module", "use"),
    [
        ("av", video),
        ("av", lambda folder: api.render(folder, folder / "a.mp4")),
        ("pillow_heif", heif),
        ("OpenEXR", lambda folder: read_values(folder / "a.exr", portrait=False)),
        ("lzfse", lambda folder: read_values(folder / "a.depth", portrait=False)),
        ("pycolmap", photos),
        ("cv2", photos),
        ("trimesh", lambda folder: api.export_mesh(folder, folder / "a.obj")),
        ("viser", api.view),
        ("websockets", api.view),
    ],
)
def test_the_message_names_the_package(module, use, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    package = re.escape(PACKAGES.get(module, module))
    with pytest.raises(ImpastoError, match=rf"^[^\n]*`pip install {package}`\.$"):
        use(tmp_path)


def test_each_remedy_would_install_its_package():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    lists = {None: project["dependencies"], **project["optional-dependencies"]}
    for package, _, extra in LIBRARIES.values():
        assert package.lower() in [re.match(r"[\w-]+", each)[0] for each in lists[extra]]
    assert {library.extra for library in LIBRARIES.values()} == lists.keys() - {"dev"}
