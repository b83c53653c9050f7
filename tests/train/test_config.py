"""Settings: how their layers resolve, what is refused, and that a run keeps its own."""

import json
from dataclasses import FrozenInstanceError, fields, is_dataclass, replace

import numpy as np
import pytest

from impasto import ImpastoError, TrainOptions, api
from impasto.cli.main import run as impasto
from impasto.run.folder import CHECKPOINT, Run
from impasto.run.nested import flattened, value_at
from impasto.train.config.needs import check_needs
from impasto.train.config.request import Request
from impasto.train.events import Stepped
from support.defaults import changed_defaults
from support.resuming import stopping_at

SHORT = TrainOptions(steps=30, max_gaussians=500, test_every=8)


def resolved(overrides=None, preset="default", config=None, **options):
    return Request.of(TrainOptions(**options), preset, config, overrides).config


def printed(capsys, *words):
    assert impasto(["train", *map(str, words), "--print-config"]) == 0
    return json.loads(capsys.readouterr().out)


def test_each_layer_overrules_the_one_before():
    file = {
        "splat": {"optimizer": {"sh0_lr": 2, "shN_lr": 2}, "sh_degree": 1},
        "seed": 2,
        "steps": 2,
    }
    config = resolved({"seed": 4}, "3dgs", file, seed=3, sh_degree=2, time_budget=9)
    rates = config.splat.optimizer
    assert (rates.means_lr, rates.sh0_lr, config.splat.sh_degree, config.seed) == (1.6e-4, 2, 2, 4)
    assert (config.steps, config.time_budget) == (None, 9)
    with pytest.raises(FrozenInstanceError):
        rates.sh0_lr = 1


def test_a_strategy_brings_its_own_settings_and_leaves_the_last_ones():
    mcmc = resolved(config=resolved({"splat.strategy.split_shift": 2}), density="mcmc")
    assert mcmc == resolved({"splat.strategy": "mcmc"})
    assert mcmc.splat.strategy == {"name": "mcmc", "min_opacity": 0.005, "noise_lr": 5e5}
    assert [name for name, on in mcmc.splat.regularizers.items() if on] == ["mcmc", "overdraw"]


@pytest.mark.parametrize(("on", "off"), [({}, None), (True, False)])
def test_parts_are_switched(on, off):
    changes = {"splat.corrections.exposure": off, "splat.floaters": off, "splat.lm": on}
    config = resolved(changes)
    assert config == resolved({"splat.floaters": None}, exposure=False, optimizer="lm")
    assert config.splat.floaters is None and config.splat.corrections["pose"]["lr"] == 2e-4


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("splat.optimizer.mean_lr", "splat.optimizer.means_lr"),
        ("means_lr", "splat.optimizer.means_lr"),
        ("splat.optimiser.quats_lr", "splat.optimizer.quats_lr"),
        ("ssim_weight", "splat.losses.photometric.ssim_weight"),
        ("splat.losses.photometric.ssim", "splat.losses.photometric.ssim_weight"),
        ("splat.regularizers.overdrw", "splat.regularizers.overdraw"),
        ("splat.corrections.exposure.rl", "splat.corrections.exposure.lr"),
        ("splat.lm.solver_step", "splat.lm.solver_steps"),
        ("splat.strategy.split_shft", "splat.strategy.split_shift"),
        ("sed", "seed"),
    ],
)
def test_a_wrong_key_is_refused_with_the_nearest(wrong, right):
    for value in (None, {}):
        with pytest.raises(ImpastoError, match=rf"no setting {wrong}\. Did you mean {right}\?"):
            resolved({wrong: value})


@pytest.mark.parametrize(
    "options",
    [
        {"method": "dynamic"},
        {"method": "nerf"},
        {"elastic": True, "exposure": True, "optimizer": "lm"},
    ],
    ids=str,
)
@pytest.mark.exhaustive
def test_no_value_of_any_setting_escapes_as_another_error(options):
    config = resolved(**options)
    for key, usual in flattened(config.to_json()).items():
        assert resolved({key: usual}, config=config).to_json() | {"data": 0} == config.to_json() | {
            "data": 0
        }
        for value in ("many", [[]], {"a": 1}, float("nan"), -1e300):
            if (key, value) not in (("init", "many"), ("splat.elastic.fade", -1e300)):
                with pytest.raises(ImpastoError):
                    resolved({key: value}, config=config)


def test_a_wrong_value_is_named():
    with pytest.raises(ImpastoError, match=r"^splat\.refine\.every is 0, .* >= 1"):
        resolved({"splat.refine.every": 0})
    with pytest.raises(ImpastoError, match=r'^splat\.losses\.photometric\.weight is "a"'):
        resolved({"splat.losses.photometric.weight": "a"})
    with pytest.raises(ImpastoError, match="takes no settings under `nerf`"):
        resolved({"nerf.table_lr": 1})


@pytest.mark.parametrize(
    ("options", "backend", "workers", "message"),
    [
        ({"method": "dynamic", "density": "mcmc"}, "auto", 1, "strategy mcmc needs .* hold still"),
        ({"elastic": True, "optimizer": "lm"}, "auto", 1, "lm needs the end .* --elastic takes"),
        ({"optimizer": "lm"}, "gsplat", 1, "Gauss-Newton weights, but gsplat"),
        ({"elastic": True}, "auto", 3, "--elastic needs .* one process, but there are 3 workers"),
        ({"overrides": {"splat.strategy": "dynamic"}}, "auto", 1, "needs Gaussians that move"),
    ],
)
def test_what_a_part_needs_and_the_run_lacks_is_refused(options, backend, workers, message):
    with pytest.raises(ImpastoError, match=message):
        check_needs(resolved(**options), Request().registry, backend, workers)


def test_a_run_stores_every_setting_and_resumes_with_them(capture, tmp_path):
    def keys(config, prefix=""):
        for field in fields(config):
            value = getattr(config, field.name)
            yield from (
                keys(value, f"{prefix}{field.name}.")
                if is_dataclass(value)
                else [prefix + field.name]
            )

    options = replace(SHORT, exposure=True, optimizer="lm")
    whole = api.train(capture, tmp_path / "whole", options).folder
    run = api.train(capture, tmp_path / "run", options, **stopping_at(3)).folder
    stored = json.loads((run / "run.json").read_text())["config"]
    assert all(value_at(stored, key, ...) is not ... for key in keys(api.load_config(run)))
    assert stored["splat"]["corrections"]["exposure"]["betas"] == [0.5, 0.95]
    with changed_defaults({"splat.optimizer.means_lr": 1, "splat.corrections.exposure.lr": 1}):
        api.train(capture, run, resume=True)
    assert (run / CHECKPOINT).read_bytes() == (whole / CHECKPOINT).read_bytes()
    with pytest.raises(ImpastoError, match=r"began with splat\.optimizer\.means_lr=0\.00035, and"):
        api.train(capture, run, resume=True, overrides={"splat.optimizer.means_lr": 1})
    with pytest.raises(ImpastoError, match="--resume cannot change"):
        api.train(capture, run, resume=True, preset="3dgs")
    assert api.train(capture, run, options, resume=True, config=whole).finished


@pytest.mark.parametrize("extra", ["--preset 3dgs", "--method nerf --compact", "--background red"])
def test_the_printed_config_is_the_runs_and_either_repeats_it(capture, tmp_path, capsys, extra):
    words = [
        capture,
        "--steps",
        "8",
        "--test-every",
        "8",
        *extra.split(),
        "--set",
        "seed=3",
        "batch_size=2",
    ]
    (file := tmp_path / "config.json").write_text(json.dumps(printed(capsys, *words)), "utf-16")
    assert [*tmp_path.iterdir()] == [file]
    ways = {
        "a": words,
        "b": [capture, "--config", file],
        "c": [capture, "--config", tmp_path / "a"],
    }
    for name, given in ways.items():
        assert impasto(["train", *map(str, given), "--out", str(tmp_path / name)]) == 0
        stored = json.loads((tmp_path / name / "run.json").read_text())["config"]
        assert stored == json.loads(file.read_bytes()) and stored["batch_size"] == 2
    assert len({(tmp_path / name / CHECKPOINT).read_bytes() for name in ways}) == 1


def test_a_typed_option_overrules_a_file_even_at_its_default(capture, tmp_path, capsys):
    file = tmp_path / "config.json"
    file.write_text(json.dumps({"seed": 5, "splat.corrections.exposure": {}, "batch_size": 2}))
    config = printed(capsys, capture, "--config", file, "--seed=0", "--no-exposure")
    assert (config["seed"], config["batch_size"]) == (0, 2)
    assert config["splat"]["corrections"]["exposure"] is None


@pytest.mark.parametrize(
    "change",
    [
        "splat.optimizer.quats_lr=0",
        "splat.optimizer.sparse=false",
        "splat.optimizer.scene_scale=extent",
        "splat.losses.photometric.ssim_weight=0.9",
        "splat.losses.photometric.weight=0.1",
        "splat.regularizers.opacity.weight=1",
        "splat.regularizers.overdraw=null",
        "splat.regularizers.mcmc={}",
        "splat.seeding.orient=false",
        "splat.seeding.fill_gaps=false",
        "splat.size_limits=null",
        "splat.refine.every=5",
        "data.random_background=never",
    ],
)
@pytest.mark.exhaustive
def test_a_setting_changes_the_result(capture, tmp_path, change):
    means = []
    for name, extra in (("usual", []), ("changed", ["--set", change])):
        words = ["train", str(capture), "--out", str(tmp_path / name), "--steps", "12", *extra]
        assert impasto([*words, "--max-gaussians", "20000"]) == 0
        means.append(api.load_scene(tmp_path / name).gaussians().means)
    assert means[0].shape != means[1].shape or (means[0] != means[1]).any()


@pytest.mark.exhaustive
def test_the_papers_preset_grows_with_no_cap_resets_opacities_and_learns(capture, tmp_path):
    events, options = [], TrainOptions(steps=1000, test_every=8, sh_degree=0)
    api.train(capture, run := tmp_path / "run", options, preset="3dgs", **stopping_at(100))
    assert api.load_scene(run).gaussians().opacity_logits.sigmoid().max() < 0.02
    api.train(capture, run, resume=True, listener=events.append)
    counts = [event.figures["gaussians"] for event in events if isinstance(event, Stepped)]
    assert Run.open(run).config.splat.max_gaussians is None
    assert counts[0] < counts[299] == counts[-1] and api.evaluate(run).psnr > 22

    capped = api.train(
        capture, tmp_path / "capped", replace(options, steps=400, max_gaussians=300), preset="3dgs"
    )
    assert 200 < api.evaluate(capped.folder).gaussians <= 300


def test_what_a_setting_brings_gives_way_to_what_a_file_chose():
    file = {"splat.regularizers.opacity": None, "splat.strategy.prune_opacity": np.float32(0.5)}
    file |= {"data": {"eval_resolution": 800, "random_background": "always"}}
    config = resolved(config=file, density="steep", resolution=400, background="white")
    assert config.splat.regularizers["opacity"] is None
    assert config.splat.strategy["prune_opacity"] == 0.5
    assert (config.data.eval_resolution, config.data.random_background) == (800, "always")
    with pytest.raises(ImpastoError, match=r"no setting splat\.strategy\.typo"):
        resolved(config={"splat.strategy.typo": 1}, density="steep")
    with pytest.raises(ImpastoError, match="overrules all of --preset"):
        resolved(preset="3dgs", config=resolved())


def test_only_a_strategy_with_a_threshold_may_have_no_cap(capture):
    with pytest.raises(ImpastoError, match=r"mcmc needs a count .* Add --max-gaussians"):
        api.resolve_config(capture, TrainOptions(density="mcmc"), preset="3dgs")
    assert api.resolve_config(capture, replace(SHORT, density="mcmc"), preset="3dgs").splat


def test_settings_may_come_before_the_capture(capture, capsys):
    config = printed(capsys, "--set", "seed=4", "steps=9", capture)
    assert (config["seed"], config["steps"]) == (4, 9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"splat.losses.photometric": None}, "has no loss"),
        ({"splat.refine.start": 0.9}, "`start` must come before `stop`"),
        ({"data.test_every": 2, "data": {"test_every": 3}}, "gives data.test_every twice"),
        ([], "must hold one JSON object"),
    ],
)
def test_a_file_that_makes_no_sense_is_refused(tmp_path, settings, message):
    (file := tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(ImpastoError, match=message):
        resolved(config=file)
