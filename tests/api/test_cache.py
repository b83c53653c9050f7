from zipfile import ZipFile

import pytest

from impasto import api
from impasto.cli.main import run as impasto
from impasto.cuda.cache import cached
from impasto.data.prepare.adjusting import ADJUSTED
from impasto.data.prepare.cached import PROJECTS
from impasto.export.site import PACKAGE

KEY = "0123456789abcdef01234567"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_clearing_deletes_what_impasto_can_make_again_and_nothing_else(
    capture, folder, tmp_path, capsys
):
    with ZipFile(tmp_path / "capture.zip", "w") as archive:
        for path in capture.rglob("*.*"):
            archive.write(path, path.relative_to(capture))
    api.load_capture(tmp_path / "capture.zip")
    cached(["source"], lambda: b"image")
    ours = [f"{PROJECTS}/{KEY}/images/a.jpg", f"{ADJUSTED}/{KEY}.npz", PACKAGE]
    mine = [f"{PROJECTS}/mine/a.jpg", "notes.kernel", f"{KEY}.tuning.json", "holiday.tgz"]
    for name in ours + mine:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(100))

    assert impasto(["cache"]) == 0 and str(folder) in capsys.readouterr().out
    sizes = api.cache().sizes
    assert sizes["Posed photos"] == 100 and all(sizes.values())
    assert api.cache(clear=True).sizes == sizes
    assert {path for path in folder.rglob("*") if path.is_file()} == {folder / n for n in mine}
