"""No option is silently ignored: it changes what a command writes, or is refused, or gets a note.

test_combinations.py has the options of training.
"""

import json
import shutil
from dataclasses import fields

import pytest

from impasto import ExportOptions, VideoOptions
from impasto.cli.main import run as impasto
from impasto.core.options import flag
from impasto.run.folder import Run

PARTS = [
    "--box -9 -9 -9 0 9 9",
    "--sphere 0 0 0 0.7",
    "--subject",
    "--select chair",
    "--remove chair",
    "--select-like 0 0.5 0.5",
    "--remove-like 0 0.5 0.5",
    "--level part",
    "--time 0.2",
    "--background red",
    "--up x",
    "--spz-axes ply",
]
OF_EXPORT = [
    *PARTS,
    "--keep 0.5",
    "--sh-degree 0",
    "--upright",
    "--scale 2",
    "--rotate 10 0 0",
    "--origin 1 0 0",
    "--mesh-detail 24",
    "--texture",
    "--faces 100",
    "--first-view {photo}",
    "--title Mine",
    "--tour {path}",
]
OF_RENDER = [
    *PARTS,
    "--path {path}",
    "--seconds 2",
    "--fps 4",
    "--resolution 20",
    "--size 20x20",
    "--fov 20",
    "--arc 90",
    "--elevation 70",
    "--still-camera",
    "--layer depth",
    "--background transparent",
    "--ortho",
]
# A mesh takes the others as points do.
OF_MESHES = ["--texture", "--faces 100", "--keep 0.5", "--sh-degree 0", "--scale 2", "--title Mine"]
COMMANDS = {
    "export {run} {out}/a.ply": OF_EXPORT,
    "export {run} {out}/a.spz": OF_EXPORT,
    "export {run} {out}/a.i4d": OF_EXPORT,
    "export {run} {out}/a.html": OF_EXPORT,
    "export {run} {out}/a.nerf": OF_EXPORT,
    "export {run} {out}/a/lod-meta.json": OF_EXPORT,
    "export {run} {out}/a.ply --sequence 2": OF_EXPORT,
    "export {run} {out}/a.ply --points --mesh-detail 16": OF_EXPORT,
    "export {run} {out}/a.obj --mesh --mesh-detail 16": OF_MESHES,
    "render {run} {out}/a --seconds 1 --fps 3 --resolution 16": OF_RENDER,
    "render {run} {out}/a.png --ortho --resolution 16": OF_RENDER,
}
# Each asks for what the result is already, in a command that has these words.
ALREADY_SO = {
    "--upright": ".html",
    "--up x": "lod-meta.json --points",  # which keep the capture's coordinates, whichever is up
    "--background transparent": "--ortho",
    "--ortho": "--ortho",
}
# The stored field has nothing empty in view, and a mesh of under 100 faces.
UNSEEN_IN_THE_FIELD = "--background red", "--faces 100"


def test_every_option_is_tried():
    for options, tried in ((ExportOptions, OF_EXPORT), (VideoOptions, OF_RENDER)):
        untried = {flag(field.name) for field in fields(options)} - {t.split()[0] for t in tried}
        assert untried <= {"--trim", "--max-size"}  # which export/ tries, on runs that suit them


@pytest.mark.exhaustive
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("method", ["splat", "dynamic", "nerf"])
def test_no_option_is_silently_ignored(stored, tmp_path, capsys, method, command):
    run, out, path = stored / method, tmp_path / "out", tmp_path / "path.json"
    poses = [[1, 0, 0, x, 0, 1, 0, 0, 0, 0, 1, 4, 0, 0, 0, 1] for x in (0, 1)]
    frames = [{"camera_to_world": pose, "fov": 50} for pose in poses]
    size = {"render_width": 16, "render_height": 16, "fps": 2, "seconds": 1}
    path.write_text(json.dumps({"impasto": 1, **size, "camera_path": frames}))
    names = {"run": run, "out": out, "path": path, "photo": Run.open(run).manifest.train[3].name}

    def written(words):
        shutil.rmtree(out, ignore_errors=True)
        status = impasto([word.format(**names) for word in words.split()])
        files = {file: file.read_bytes() for file in out.rglob("*") if file.is_file()}
        assert bool(files) != bool(status), words
        return files

    if not (usual := written(command)):
        assert "i4d" in command or "sequence" in command or "nerf" in f"{command} {method}"
        return
    for option in COMMANDS[command]:
        needless = any(word in command for word in ALREADY_SO.get(option, "").split())
        if needless or (method == "nerf" and option in UNSEEN_IN_THE_FIELD):
            continue
        capsys.readouterr()
        changed = written(f"{command} {option}") != usual
        assert changed or f"{option.split()[0]} does nothing" in capsys.readouterr().err, option


@pytest.mark.parametrize("optimizer", ["adam", "lm"])
def test_a_cache_for_lm_gets_a_note_without_it(stored, tmp_path, capsys, optimizer):
    flags = f"--steps 2 --optimizer {optimizer} --lm-cache 1"
    assert impasto(["train", str(stored / "still"), "--out", str(tmp_path), *flags.split()]) == 0
    assert ("--lm-cache does nothing" in capsys.readouterr().err) == (optimizer == "adam")
