"""Every method with every option and command works, or is refused at once with the reason.

Each run has masks, and is interrupted and resumed. viewer/ has the pages.
"""

import signal

import pytest
from PIL import Image

from impasto.cli.console import INTERRUPTED
from impasto.cli.main import run as impasto
from impasto.cli.progress import ProgressDisplay
from impasto.demo.moving_capture import make_moving_capture
from impasto.run.folder import Run
from impasto.train.events import Stepped
from support.storing import RUNS, capture_of

pytestmark = [pytest.mark.usefixtures("small_batches"), pytest.mark.exhaustive]
STILL, GAUSSIANS, FIELDS = "hold still", "is for Gaussians", "--method nerf"
# Each option's refusal by --method splat, dynamic and nerf.
OPTIONS = {
    "--elastic": (None, STILL, GAUSSIANS),
    "--optimizer lm": (None, STILL, GAUSSIANS),
    "--elastic --optimizer lm": ("--elastic", STILL, GAUSSIANS),
    "--elastic --density mcmc --exposure --refine-poses --batch-size 2": (None, STILL, GAUSSIANS),
    "--optimizer lm --density steep --antialiased --refine-poses": (None, STILL, GAUSSIANS),
    "--density mcmc": (None, STILL, GAUSSIANS),
    "--density steep": (None, STILL, GAUSSIANS),
    "--antialiased --exposure --refine-poses": (None, None, GAUSSIANS),
    "--surface --elastic --refine-poses --batch-size 2": (None, STILL, GAUSSIANS),
    "--surface --density mcmc --max-gaussians 900": (None, STILL, GAUSSIANS),
    "--surface --init {stored}/splat": (None, "is dynamic", GAUSSIANS),
    "--surface --optimizer lm": ("normal has none", STILL, GAUSSIANS),
    "--max-gaussians 50": (None, None, GAUSSIANS),
    "--preset 3dgs --optimizer lm": (None, STILL, GAUSSIANS),
    "--preset 3dgs --elastic --exposure": (None, STILL, GAUSSIANS),
    "--init {stored}/splat": (None, None, GAUSSIANS),
    "--init {stored}/scene.i4d": (None, None, GAUSSIANS),
    "--init {stored}/nerf": ("radiance field", "radiance field", GAUSSIANS),
    "--batch-size 2 --sh-degree 0 --background red --view --port 0": (None, None, None),
    "--compact --hash-bits 6": (FIELDS, FIELDS, None),
    "--cells 2 --compact --hash-bits 7": (FIELDS, FIELDS, None),
    "--boxes 3 --hash-bits 6": (FIELDS, FIELDS, None),
}
# The same with two workers, each of which takes seconds to start.
SHARED_OPTIONS = {
    "--elastic": ("worker", STILL, GAUSSIANS),
    "--optimizer lm": ("worker", STILL, GAUSSIANS),
    "--density mcmc": (None, STILL, GAUSSIANS),
    "--density steep --surface": (None, STILL, GAUSSIANS),
    "--antialiased --exposure --refine-poses --init {stored}/scene.i4d": (None, None, GAUSSIANS),
    "--preset 3dgs --set splat.refine.every=3": (None, STILL, "no settings under `splat`"),
    "--compact --hash-bits 6 --batch-size 2": (FIELDS, FIELDS, None),
    "--cells 2": (FIELDS, FIELDS, "--cells"),
}
# What each leaves in a finished run and its first shard.
EFFECTS = {
    "--elastic": lambda run, state: "elastic.1.means" in state.tensors,
    "--optimizer lm": lambda run, state: sum(map(state.values["lm"].get, ("passes", "iterations"))),
    "--density mcmc": lambda run, state: "buffers.absgrad" not in state.tensors,
    "--density steep": lambda run, state: (
        "lm" in state.values or "buffers.splitting" in state.tensors
    ),
    "--surface": lambda run, state: run.config.splat.losses["patch"],
    "--antialiased": lambda run, state: state.values["initial"]["antialiased"],
    "--exposure": lambda run, state: state.tensors["parts.corrections.exposure.state"][0].any(),
    "--refine-poses": lambda run, state: state.tensors["parts.corrections.pose.state"][0].any(),
    "--max-gaussians 50": lambda run, state: len(state.tensors["ids"]) <= 50,
    "--init": lambda run, state: state.values["initial"]["trained"],
    "--batch-size 2": lambda run, state: run.config.batch_size == 2,
    "--sh-degree 0": lambda run, state: (
        state.tensors["sh"].shape[1] == 1
        if run.config.splat
        else not state.values["architecture"]["sh_degree"]
    ),
    "--background red": lambda run, state: run.config.data.background == (1, 0, 0),
    "--compact": lambda run, state: len(state.tensors["cell0.logits"]) > 0,
    "--hash-bits 6": lambda run, state: len(state.tensors["cell0.table"]) < 20_000,
    "--cells 2": lambda run, state: len(state.values["architecture"]["sites"]) == 2,
    "--boxes 3": lambda run, state: "cell2.table" in state.tensors,
    "--preset 3dgs": lambda run, state: "largest_log_scales" not in state.tensors,
}
NOT_SPLATS, NOT_FIELDS = "is a radiance field", "made of Gaussians"
# Each command's refusal for still Gaussians, moving ones, and fields.
COMMANDS = {
    "eval {run} --data {capture}": (None, None, None),
    "eval {run} --data {capture} --keep 0.5": (None, None, NOT_SPLATS),
    "render {run} {out} --seconds 1 --fps 2 --resolution 16": (None, None, None),
    "render {run} {out} --seconds 1 --fps 2 --resolution 16 --layer depth": (None, None, None),
    "render {run} {out}.mp4 --seconds 1 --fps 2 --resolution 16 --layer normal": (None, None, None),
    "render {run} {out}.png --ortho --resolution 16": (None, None, NOT_SPLATS),
    "export {run} {out}.glb --texture": 3 * ("Add --mesh",),
    "export {run} {out}.ply --upright": (None, None, NOT_SPLATS),
    "export {run} {out}.spz --keep 0.5": (None, None, NOT_SPLATS),
    "export {run} {out}.sog --sh-degree 0": (None, None, NOT_SPLATS),
    "export {run} {out}.compressed.ply --max-size 4kB": (None, None, NOT_SPLATS),
    "export {run} {out}.i4d": ("move", None, NOT_SPLATS),
    "export {run} {out}.ply --points --mesh-detail 32": (None, None, None),
    "export {run} {out}.html": (None, None, NOT_SPLATS),
    "export {run} {out}.glb --time 0.5": ("does not move", None, "does not move"),
    "export {run} {out}.splat --sequence 2": ("does not move", None, "does not move"),
    "export {run} {out}.nerf": (NOT_FIELDS, NOT_FIELDS, None),
    "query {run} chair": ("no language field", STILL, STILL),
    "export {run} {out}.spz --remove chair": ("no language field", STILL, STILL),
}


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    make_moving_capture(folder := tmp_path_factory.mktemp("masked"), moments=2, width=16, height=12)
    name = min((folder / "images").rglob("*.png")).relative_to(folder / "images")
    (folder / "masks" / name).parent.mkdir(parents=True)
    Image.linear_gradient("L").resize((16, 12)).save(folder / "masks" / name)
    return folder


def assert_works_unless(reason, words, capsys, success=0, **names):
    status = impasto([word.format(**names) for word in words.split()])
    printed = capsys.readouterr().err
    assert status == (1 if reason else success) and (reason or "") in printed, (words, printed)


@pytest.fixture
def interrupted_at_step_5(monkeypatch):
    show = ProgressDisplay.__call__

    def interrupting(display, event):
        show(display, event)
        if isinstance(event, Stepped) and event.step == 5:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(ProgressDisplay, "__call__", interrupting)


@pytest.mark.usefixtures("interrupted_at_step_5")
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(("kind", "method"), list(enumerate(["splat", "dynamic", "nerf"])))
def test_a_method_with_each_option(stored, masked, tmp_path, capsys, kind, method, workers):
    for number, (flags, reasons) in enumerate(
        (OPTIONS if workers == 1 else SHARED_OPTIONS).items()
    ):
        words = (
            f"train {{data}} --out {{out}} --method {method} --steps 12 --workers {workers} {flags}"
        )
        names = {"data": masked, "out": tmp_path / str(number), "stored": stored}
        assert_works_unless(reasons[kind], words, capsys, INTERRUPTED, **names)
        assert names["out"].exists() == (reasons[kind] is None)
        if reasons[kind] is None:
            assert_works_unless(None, "train {data} --out {out} --resume", capsys, **names)
            assert Run.open(names["out"]).load_shards()[1].step == 12
            for flag in (flag for flag in EFFECTS if flag in flags):
                run = Run.open(names["out"])
                assert EFFECTS[flag](run, run.load_shards()[0][0]), (method, flags, flag)


@pytest.mark.parametrize(
    "name", [name for name in RUNS if name not in ("embedded", "mcmc", "steep", "3dgs")]
)
def test_a_run_with_each_command(stored, tmp_path, capsys, name):
    kind, where = (
        ["splat", "dynamic", "nerf"].index(RUNS[name].method),
        {"run": stored / name, "capture": capture_of(stored, name)},
    )
    for number, (words, reasons) in enumerate(COMMANDS.items()):
        assert_works_unless(reasons[kind], words, capsys, out=tmp_path / str(number), **where)


# Options whose only trace is in what is learned, with their refusals as in OPTIONS.
CHANGING = {
    "--no-exposure": (None, None, None),
    "--seed 1": (None, None, None),
    "--set data.random_background=never": (None, None, None),
    "--config {config}": (None, None, None),
    "--plugin {plugin}": (None, STILL, GAUSSIANS),
    "--density vanilla": (None, STILL, GAUSSIANS),
}
PLUGIN = """
from impasto.plugin import Regularizer

class Shrink(Regularizer):
    name = "shrink"

    weight: float = 100.0

    def forward(self, gaussians):
        return gaussians.log_scales.sum(dim=1)
"""


@pytest.mark.usefixtures("interrupted_at_step_5")
@pytest.mark.parametrize(("kind", "method"), list(enumerate(["splat", "dynamic", "nerf"])))
def test_an_option_changes_what_is_learned_and_outlasts_a_resume(
    masked, tmp_path, capsys, kind, method
):
    names = {"data": masked, "config": tmp_path / "config.json", "plugin": tmp_path / "shrink.py"}
    names["config"].write_text('{"data": {"background": [0, 1, 0]}}')
    names["plugin"].write_text(PLUGIN)

    def learned(flags, reason=None):
        out, train = tmp_path / "run", "train {data} --out {out}"
        words = f"{train} --overwrite --method {method} --steps 12 {flags}"
        assert_works_unless(reason, words, capsys, INTERRUPTED, out=out, **names)
        if reason is not None:
            return None
        again = flags if "--plugin" in flags else ""
        assert_works_unless(None, f"{train} --resume {again}", capsys, out=out, **names)
        tensors = Run.open(out).load_shards()[0][0].tensors
        return tensors["cell0.table" if method == "nerf" else "log_scales"].numpy().tobytes()

    usual = learned("")
    assert learned("") == usual
    assert [flags for flags, why in CHANGING.items() if learned(flags, why[kind]) == usual] == []
