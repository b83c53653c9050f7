import importlib
import os
import platform
import shutil
import sys
from functools import partial

import pytest
from chromium import REMEDY, find_chromium
from playwright.sync_api import sync_playwright

from impasto import EmbedOptions, TrainOptions
from impasto.api import embed, train
from impasto.cpu.backend import CpuKernels
from impasto.cpu.modules import load_module, runnable_instruction_sets
from impasto.cuda.tuning import Tuning
from impasto.demo.moving_capture import make_moving_capture
from impasto.demo.still_capture import make_demo_capture
from impasto.ops import backend
from impasto.run.folder import DRAFTS, EDITS, TRIM
from support import sanitised
from support.arm import arm_module
from support.captures import walk_capture
from support.defaults import SMALL_BATCHES, changed_defaults
from support.device.hosted import Hosted
from support.device.second_device import DEVICE, SecondDevice
from support.emulator import emulated_kernels
from support.viewer.browser import FLAGS

# cpu/test_sanitisers.py reruns the conformance suite with this naming a folder of its own modules.
SANITISED = os.environ.get("IMPASTO_TEST_MODULES")
INSTRUCTION_SETS = sanitised.INSTRUCTION_SETS if SANITISED else runnable_instruction_sets()
_EMULATES_ARM = not SANITISED and (sys.platform, platform.machine()) == ("linux", "x86_64")
NEON = [pytest.param("neon", marks=pytest.mark.exhaustive)] * _EMULATES_ARM
NO_GPU = backend.why_no_gpu()
# Between them, the two tunings have every kernel that a GPU may choose.
PLAIN = Tuning(segment=0, fused_mlp=False)
TUNED = Tuning(segment=64, fused_mlp=True)
EMULATED = {
    "emulated": ("forward", TUNED),
    "emulated_in_reverse": ("reverse", PLAIN),
    "emulated_shuffled": ("shuffled", TUNED),
}
ON_A_GPU = {} if NO_GPU else {"gpu": TUNED, "gpu_plain": PLAIN}
CUDA = [*(pytest.param(name, marks=pytest.mark.exhaustive) for name in EMULATED), *ON_A_GPU]


def _cpu_kernels(instruction_set):
    if instruction_set == "neon":
        return CpuKernels(arm_module())
    if not SANITISED:
        return CpuKernels(load_module(instruction_set))
    if SANITISED not in sys.path:
        sys.path.append(SANITISED)
    return CpuKernels(importlib.import_module(f"_{instruction_set}"))


@pytest.fixture(params=INSTRUCTION_SETS + NEON)
def cpu_kernels(request):
    return _cpu_kernels(request.param)


@pytest.fixture(params=INSTRUCTION_SETS + NEON + CUDA)
def kernels(request):
    """Each backend that this machine can run, taking and giving tensors on the host."""
    if request.param in ON_A_GPU:
        loaded = backend.load_kernels(backend.current_gpu())
        loaded.tuning = ON_A_GPU[request.param]
        return Hosted(loaded, backend.current_gpu())
    if request.param in EMULATED:
        return Hosted(emulated_kernels(DEVICE, *EMULATED[request.param]), DEVICE, SecondDevice)
    return _cpu_kernels(request.param)


@pytest.fixture(scope="session", autouse=True)
def no_gpu_unless_asked():
    """Whole runs are compared bit for bit, which only the CPU promises."""
    if not NO_GPU:
        backend.current_gpu()  # starts CUDA in this process while the GPU is still visible
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "why_no_gpu", lambda: NO_GPU or "the tests hide it")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")  # for child processes
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IMPASTO_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def emulated_gpu(monkeypatch):
    """The product finds a GPU, which is the second device running the emulated kernels."""
    monkeypatch.setattr(backend, "why_no_gpu", lambda: None)
    monkeypatch.setattr(backend, "current_gpu", lambda: DEVICE)
    backend._gpu_kernels.cache_clear()
    with SecondDevice() as device:
        counted = partial(emulated_kernels, launches=device.launches)
        monkeypatch.setattr(backend, "load_kernels", counted)
        yield device
    backend._gpu_kernels.cache_clear()


@pytest.fixture(scope="module")
def browser():
    path = find_chromium()
    assert path, REMEDY
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    """The demo scene as a small COLMAP project. Tests must not change it."""
    folder = tmp_path_factory.mktemp("capture")
    make_demo_capture(folder, views=24, width=64, height=48)
    return folder


@pytest.fixture(scope="session")
def walk(tmp_path_factory):
    """A COLMAP project of photos that are large and close enough to pose. Do not change it."""
    return walk_capture(tmp_path_factory.mktemp("walk"))


@pytest.fixture(scope="session")
def run(capture, tmp_path_factory):
    """A finished run on `capture`. Tests that change it must copy it first."""
    folder = tmp_path_factory.mktemp("run")
    train(capture, folder, TrainOptions(steps=700, test_every=8, max_gaussians=3000))
    yield folder
    # Any of these would fail other tests, but only those that happen to follow in one process.
    assert not [name for name in (DRAFTS, EDITS, TRIM) if (folder / name).exists()]


@pytest.fixture(scope="session")
def moving_capture(tmp_path_factory):
    """The moving demo scene, small. Tests must not change it."""
    folder = tmp_path_factory.mktemp("moving_capture")
    make_moving_capture(folder, moments=7, width=64, height=48)
    return folder


@pytest.fixture(scope="session")
def moving_run(moving_capture, tmp_path_factory):
    """A finished dynamic run on `moving_capture`. Tests that change it must copy it first."""
    options = TrainOptions(method="dynamic", steps=2000, max_gaussians=4000)
    return train(moving_capture, tmp_path_factory.mktemp("moving_run"), options).folder


@pytest.fixture
def small_batches():
    """For one test alone, since a wider scope would change the defaults of whichever came next."""
    with changed_defaults(SMALL_BATCHES):
        yield


@pytest.fixture(scope="session")
def field_run(capture, tmp_path_factory):
    """A finished radiance field of `capture`. Tests that change it must copy it first."""
    # One seed in six leaves fog before a held-out view of so small a capture.
    options = TrainOptions(method="nerf", steps=900, test_every=8, hash_bits=13, seed=2)
    folder = tmp_path_factory.mktemp("field_run")
    return train(capture, folder, options, overrides=SMALL_BATCHES).folder


@pytest.fixture(scope="session")
def embedded_run(run, tmp_path_factory):
    """A copy of `run` with a language field from true masks. Tests must not change it."""
    from support.models import tiny_dino  # transformers takes seconds to import
    from support.segmenting import true_masks

    folder = shutil.copytree(run, tmp_path_factory.mktemp("embedded") / "run")
    with true_masks(folder):
        embed(folder, EmbedOptions(encoder=tiny_dino(folder.parent / "dino"), views=8))
    return folder


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The runs and files that the latest release stored."""
    from support.storing import STORED  # the conformance suite should not wait for its imports

    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(max(STORED.glob("*.tar.xz")), folder, filter="data")
    return folder
