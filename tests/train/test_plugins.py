"""The examples in docs/plugins.md, run as they stand there, and what a plugin may get wrong."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from impasto import ImpastoError, RenderOptions, TrainOptions, api
from impasto.cli.main import run as impasto
from impasto.plugin import Loss, Strategy
from impasto.run.folder import CHECKPOINT, Run
from impasto.train.events import Stepped
from support.resuming import stopping_at

DOCS = Path(__file__).parents[2] / "docs" / "plugins.md"
EXAMPLES = {
    name: code
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", DOCS.read_text("utf-8"), re.S)
}
OPTIONS = TrainOptions(steps=400, test_every=8, max_gaussians=3000, seed=1)


@pytest.fixture(scope="module")
def examples(run, capture, tmp_path_factory):
    """With depth maps of `run`'s scene."""
    folder, scene = tmp_path_factory.mktemp("examples"), api.load_scene(run)
    for name, code in EXAMPLES.items():
        (folder / name).write_text(code)
    (folder / "depths").mkdir()
    for view in api.load_capture(capture).train:
        depth = scene.render(view.camera, RenderOptions()).depth
        np.save(folder / "depths" / f"{Path(view.name).stem}.npy", depth.numpy())
    return folder


def depth_error(examples, capture, run):
    scene, errors = api.load_scene(run), []
    for view in api.load_capture(capture, test_every=8).test:
        depth = scene.render(view.camera, RenderOptions()).depth.numpy()
        errors.append(np.abs(depth - np.load(examples / "depths" / f"{Path(view.name).stem}.npy")))
    return np.mean(errors)


def test_the_examples_are_short():
    assert sorted(EXAMPLES) == ["depth_loss.py", "needles.py", "top_gradients.py"]
    assert all(len(code.splitlines()) < 40 for code in EXAMPLES.values())


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.exhaustive)])
def test_the_depth_loss_draws_the_surface_to_the_maps(examples, capture, tmp_path, workers):
    words = f"--steps 400 --test-every 8 --max-gaussians 3000 --seed 1 --workers {workers}".split()
    without = api.train(capture, tmp_path / "without", OPTIONS).folder
    words += ["--plugin", examples / "depth_loss.py", "--set", "splat.losses.depth.weight=2"]
    words += ["--set", f"splat.losses.depth.folder={examples / 'depths'}"]
    assert impasto(["train", *map(str, [capture, "--out", run := tmp_path / "with", *words])]) == 0
    assert depth_error(examples, capture, run) < 0.7 * depth_error(examples, capture, without)
    assert api.load_config(run).splat.losses["depth"] == {
        "weight": 2,
        "folder": str(examples / "depths"),
    }


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.exhaustive)])
def test_the_strategy_grows_to_the_cap_and_learns(examples, capture, tmp_path, workers):
    plugins, options = [examples / "top_gradients.py"], replace(OPTIONS, steps=700)
    api.train(capture, tmp_path, options, plugins=plugins, workers=workers)
    score, (state, *_) = api.evaluate(tmp_path), Run.open(tmp_path).load_shards()[0]
    assert "buffers.score" in state.tensors and "buffers.absgrad" not in state.tensors
    assert 2900 < score.gaussians <= 3000 and score.psnr > 23


def test_the_regularizer_shortens_needles(examples, capture, run, tmp_path):
    def needles(folder):
        scales = api.load_scene(folder).gaussians().log_scales.sort(dim=1).values
        return (scales[:, 2] - scales[:, 1] > np.log(5)).float().mean()

    api.train(capture, tmp_path, replace(OPTIONS, steps=700), plugins=[examples / "needles.py"])
    assert needles(tmp_path) < 0.3 * needles(run)


def test_nothing_but_the_option_runs_a_plugin(capture, tmp_path, capsys):
    mark, plugin, run = tmp_path / "ran", tmp_path / "json.py", tmp_path / "run"
    plugin.write_text(f"open({str(mark)!r}, 'w').close()\n" + EXAMPLES["top_gradients.py"])
    options = replace(OPTIONS, steps=260)
    api.train(capture, tmp_path / "whole", options, plugins=[plugin])
    api.train(capture, run, options, plugins=[plugin], **stopping_at(130))
    mark.unlink()
    assert json.loads((run / "run.json").read_text())["plugins"] == [str(plugin)]

    api.compare([run, tmp_path / "whole"]), api.export(run, tmp_path / "a.ply")
    api.train(capture, tmp_path / "further", TrainOptions(steps=1, init=run))
    with pytest.raises(ImpastoError, match=r"uses top_gradients, from a plugin.*json\.py"):
        api.train(capture, run, resume=True)
    with pytest.raises(ImpastoError, match="--plugin"):
        api.train(capture, tmp_path / "again", config=run)
    assert not mark.exists()

    api.train(capture, run, resume=True, plugins=[plugin])
    assert (run / CHECKPOINT).read_bytes() == (tmp_path / "whole" / CHECKPOINT).read_bytes()


class Counting(Loss):
    name = "counting"

    def setup(self):
        self.calls = torch.tensor(0)
        assert len(self.context.views.seed_points().positions) > 100

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"].clone()

    def forward(self, render, target):
        self.calls += 1
        return 100 * self.calls


def test_a_class_is_a_plugin_and_its_state_is_saved(capture, tmp_path):
    options, events = TrainOptions(steps=5), []
    api.train(capture, tmp_path, options, plugins=[Counting], **stopping_at(3))
    api.train(capture, tmp_path, resume=True, plugins=[Counting], listener=events.append)
    assert [int(e.figures["loss"]) for e in events if isinstance(e, Stepped)] == [400, 500]
    with pytest.raises(ImpastoError, match="Gauss-Newton weights, but counting has none"):
        api.train(capture, tmp_path / "a", replace(options, optimizer="lm"), plugins=[Counting])
    with pytest.raises(ImpastoError, match="cannot be sent a class"):
        api.train(capture, tmp_path / "a", options, plugins=[Counting], workers=2)


def test_a_strategy_cannot_pass_the_cap(capture, tmp_path):
    class Doubling(Strategy):
        name = "doubling"

        def refine(self, step):
            self.duplicate(torch.arange(len(self.table)))

    with pytest.raises(ImpastoError, match="doubling made 200 Gaussians, past the cap of 100"):
        api.train(capture, tmp_path, TrainOptions(steps=400, max_gaussians=100), plugins=[Doubling])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("", "defines no part"),
        ("\n\n1 / 0", "line 4: ZeroDivisionError"),
        ("class (", "SyntaxError.*line 2"),
        ("class A(Loss): name = 'photometric'", "has a photometric already"),
        ("class A(Loss): name = 'a.b'", "Give A a `name`"),
        ("class A(Loss): name = 'a'; weight = 2", "A.weight is a setting, so it needs an annot"),
        ("class A(Loss): name = 'a'; size: int", r"splat\.losses\.a .* field `size`"),
        ("class A(Loss): name = 'a'; needs = {'luck'}", "needs 'luck'. Choose from"),
    ],
)
def test_a_faulty_plugin_is_refused_by_its_cause(capture, tmp_path, code, message):
    (plugin := tmp_path / "a.py").write_text(f"from impasto.plugin import Loss\n{code}")
    with pytest.raises(ImpastoError, match=message):
        api.train(capture, tmp_path / "run", OPTIONS, plugins=[plugin])
    assert not (tmp_path / "run").exists()


def test_a_module_is_found_by_name(capture, examples, monkeypatch):
    monkeypatch.syspath_prepend(examples)
    assert api.resolve_config(capture, plugins=["needles"]).splat.regularizers["needles"]
    for name in ("no_such_module", "no_such_file.py"):
        with pytest.raises(ImpastoError, match=name):
            api.resolve_config(capture, plugins=[name])


def test_a_file_that_tunes_one_part_leaves_the_others_on_and_compare_shows_them(
    capture, run, tmp_path
):
    (plugin := tmp_path / "both.py").write_text(
        EXAMPLES["needles.py"] + EXAMPLES["top_gradients.py"]
    )
    file, folder = {"splat.regularizers.needles.weight": 0.5}, tmp_path / "run"
    api.train(capture, folder, replace(OPTIONS, steps=1), config=file, plugins=[plugin])
    differences = api.compare([folder, run]).differences
    assert differences["splat.strategy.name"] == ["top_gradients", "classic"]
    assert differences["splat.regularizers.needles"] == ["on", None]

    chosen = api.resolve_config(
        capture, config=folder, overrides={"splat.strategy": "mcmc"}, plugins=[plugin]
    )
    assert chosen.splat.strategy["name"] == "mcmc"
    assert api.resolve_config(capture, config=chosen, plugins=[plugin]) == chosen
