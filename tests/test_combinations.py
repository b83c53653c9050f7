"""Every method with every option and command works, or is refused at once with the reason.

train/test_workers.py has the workers, and viewer/ the pages.
"""

import shutil

import pytest
from PIL import Image

from impasto.cli.main import run as impasto
from impasto.data.demo.filming import make_moving_capture
from support.storing import RUNS, STORED, capture_of

pytestmark = pytest.mark.usefixtures("small_batches")
STILL, GAUSSIANS, FIELDS = "hold still", "is for Gaussians", "--method nerf"
# Each option's refusal by --method splat, dynamic and nerf.
OPTIONS = {
    "--elastic": (None, STILL, GAUSSIANS),
    "--optimizer lm": (None, STILL, GAUSSIANS),
    "--density mcmc": (None, STILL, GAUSSIANS),
    "--density steep": (None, STILL, GAUSSIANS),
    "--antialiased --exposure --refine-poses": (None, None, GAUSSIANS),
    "--max-gaussians 50": (None, None, GAUSSIANS),
    "--init {stored}/splat": (None, None, GAUSSIANS),
    "--init {stored}/scene.i4d": (None, None, GAUSSIANS),
    "--init {stored}/nerf": ("radiance field", "radiance field", GAUSSIANS),
    "--batch-size 2 --sh-degree 0 --background red --view --port 0": (None, None, None),
    "--compact --hash-bits 6": (FIELDS, FIELDS, None),
    "--cells 2 --compact --hash-bits 7": (FIELDS, FIELDS, None),
    "--boxes 3 --hash-bits 6": (FIELDS, FIELDS, None),
}
NOT_SPLATS, NOT_FIELDS = "is a radiance field", "made of Gaussians"
# Each command's refusal for still Gaussians, moving ones, and fields.
COMMANDS = {
    "eval {run} --data {capture}": (None, None, None),
    "eval {run} --data {capture} --keep 0.5": (None, None, NOT_SPLATS),
    "render {run} {out} --seconds 1 --fps 2 --resolution 16": (None, None, None),
    "export {run} {out}.ply --upright": (None, None, NOT_SPLATS),
    "export {run} {out}.spz --keep 0.5": (None, None, NOT_SPLATS),
    "export {run} {out}.html": (None, None, NOT_SPLATS),
    "export {run} {out}.glb --time 0.5": ("does not move", None, "does not move"),
    "export {run} {out}.splat --sequence 2": ("does not move", None, "does not move"),
    "export {run} {out}.nerf": (NOT_FIELDS, NOT_FIELDS, None),
    "query {run} chair": ("no language field", STILL, STILL),
    "export {run} {out}.spz --remove chair": ("no language field", STILL, STILL),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(max(STORED.glob("*.tar.xz")), folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    make_moving_capture(folder := tmp_path_factory.mktemp("masked"), moments=2, width=16, height=12)
    name = min((folder / "images").rglob("*.png")).relative_to(folder / "images")
    (folder / "masks" / name).parent.mkdir(parents=True)
    Image.linear_gradient("L").resize((16, 12)).save(folder / "masks" / name)
    return folder


def assert_works_unless(reason, words, capsys, **names):
    status = impasto([word.format(**names) for word in words.split()])
    printed = capsys.readouterr().err
    assert status == (reason is not None) and (reason or "") in printed, (words, printed)


@pytest.mark.parametrize(("kind", "method"), list(enumerate(["splat", "dynamic", "nerf"])))
def test_a_method_with_each_option(stored, masked, tmp_path, capsys, kind, method):
    for number, (flags, reasons) in enumerate(OPTIONS.items()):
        words, out = (
            f"train {{data}} --out {{out}} --method {method} --steps 12 {flags}",
            tmp_path / str(number),
        )
        assert_works_unless(reasons[kind], words, capsys, data=masked, out=out, stored=stored)
        assert out.exists() == (reasons[kind] is None)


@pytest.mark.parametrize(
    "name", [name for name in RUNS if name not in ("embedded", "mcmc", "steep")]
)
def test_a_run_with_each_command(stored, tmp_path, capsys, name):
    kind, where = (
        ["splat", "dynamic", "nerf"].index(RUNS[name].method),
        {"run": stored / name, "capture": capture_of(stored, name)},
    )
    for number, (words, reasons) in enumerate(COMMANDS.items()):
        assert_works_unless(reasons[kind], words, capsys, out=tmp_path / str(number), **where)
