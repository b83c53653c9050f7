"""What each method's steps leave to the host, on the second device."""

import pytest
import scipy.spatial
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from impasto import TrainOptions
from impasto.api import train
from impasto.demo.moving_capture import make_moving_capture
from impasto.ops.backend import kernels_for
from impasto.splat.language import fitting
from impasto.splat.language.linking import sighting
from impasto.splat.language.segmenting import LEVELS, NONE
from impasto.splat.language.targets import ViewMasks
from impasto.splat.scene import SplatScene
from impasto.train.events import Stepped
from support.captures import blender_capture
from support.device.second_device import DEVICE
from support.scenes import lens_for, noise, random_gaussians

pytestmark = pytest.mark.exhaustive
FEW = 16  # numbers; a pose's gradient is the most, and any array of rows or pixels has more
REFINING = 8  # the step, which comes after each photo's first visit
CORRECTED = {"exposure": True, "refine_poses": True}


class Tally(TorchDispatchMode):
    """The waits of each step after the first, and the size of every array read from the device."""

    def __init__(self, device, monkeypatch):
        super().__init__()
        self._device, self._monkeypatch, self._before = device, monkeypatch, None
        self.waits, self.read, self.fetched = {}, [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        from_device = any(isinstance(a, torch.Tensor) and a.device == DEVICE for a in args)
        if from_device and isinstance(result, torch.Tensor) and result.is_cpu:
            self.fetched.append(result.numel())
        return result

    def step_ends(self, step):
        if self._before is None:
            for name in ("KDTree", "cKDTree"):
                self._monkeypatch.setattr(scipy.spatial, name, None)
        else:
            self.waits[step] = len(self._device.waits) - self._before
            self.read += self.fetched
        self._before, self.fetched = len(self._device.waits), []

    def __call__(self, event):
        if isinstance(event, Stepped):
            self.step_ends(event.step)


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    still = blender_capture(folder / "still", size=16)
    (still / "transforms_test.json").replace(still / "transforms_train.json")  # four views
    make_moving_capture(folder / "moving", moments=2, width=16, height=12)
    return {"splat": still, "dynamic": folder / "moving"}


@pytest.fixture
def tallied(captures, emulated_gpu, tmp_path, monkeypatch):
    monkeypatch.setattr("impasto.splat.dynamic.flow.LEAST_SIDE", 12)

    def run(overrides=None, **changes):
        options = TrainOptions(**{"steps": 16, "max_gaussians": 100, **changes})
        # Once in a run, photos with alpha have their exposures measured, on the host.
        overrides = {"splat.corrections.exposure.min_spread": 0, **(overrides or {})}
        with Tally(emulated_gpu, monkeypatch) as tally:
            train(captures[options.method], tmp_path, options, overrides=overrides, listener=tally)
        assert 0 < max(tally.read) <= FEW
        return tally.waits

    return run


@pytest.mark.parametrize(
    "changes",
    [
        CORRECTED,
        {"density": "mcmc"},
        {"density": "steep"},
        {"method": "dynamic"},
        {"batch_size": 2, **CORRECTED},
    ],
    ids=str,
)
def test_a_step_waits_once_a_view_and_a_refinement_stays_on_the_device(tallied, changes):
    views = changes.get("batch_size", 1)
    waits = tallied({"splat.refine.every": REFINING * views}, steps=2 * REFINING - 1, **changes)
    assert waits.pop(REFINING) > views + 4
    assert set(waits.values()) == {views}


def test_an_elastic_step_waits_once_unless_it_begins_a_level(tallied):
    waits = sorted(tallied({"splat.elastic.floors": (0.7, 0.5)}, steps=24, elastic=True).values())
    assert set(waits[:-2]) == {1} and waits[-2] > 1


def test_levenberg_marquardt_waits_only_to_project_and_for_its_solver(tallied):
    waits = tallied({"splat.lm.adam_share": 0.1}, steps=40, optimizer="lm", exposure=True)
    # Adam has four steps. Then each photo has two passes, and four products follow, from the cache.
    assert [waits[step] for step in range(6, 13)] == [0, 1, 0, 1, 0, 1, 0]
    assert [waits[step] for step in range(13, 21)] == [1, 0, 0, 0, 2, 0, 0, 0]
    assert max(waits.values()) <= 3


def test_a_language_fields_step_waits_once(emulated_gpu, monkeypatch):
    monkeypatch.setattr(fitting, "STEPS_A_VIEW", 4)
    gaussians = random_gaussians(60)
    own = type(gaussians)._make(array.to(DEVICE) for array in gaussians)
    scene = SplatScene(own, kernels_for(DEVICE), 0.01, (0, 0, 1))
    numbers = (torch.arange(16) // 6 + NONE).short().expand(len(LEVELS), 12, 16)
    target = ViewMasks(lens_for(16, 12).camera, numbers, noise(0, 2, 8))
    with Tally(emulated_gpu, monkeypatch) as tally:
        fitting.fit_level(scene, [target], [sighting(scene, target)], 0, 0, tally.step_ends)
    assert list(tally.waits.values()) == [1, 1, 1] and max(tally.read) <= FEW


@pytest.mark.parametrize("count", [5, 100, 130, 1000])
def test_a_language_fields_pixels_are_distinct_and_each_has_its_turn(monkeypatch, count):
    monkeypatch.setattr(fitting, "PIXELS_A_STEP", 100)
    pixels = 3 * torch.arange(count).int()
    masks = fitting._Masks(None, pixels, (pixels % 7).short(), None, None)
    drawn, numbers = map(torch.stack, zip(*map(masks.sample, range(200)), strict=True))
    assert drawn.shape[1] == min(count, 100) and (drawn.diff() > 0).all()
    assert torch.equal(drawn.unique(), pixels.long()) and torch.equal(numbers, drawn % 7)
