"""The real NVRTC, which needs no GPU, and the cache."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from impasto import ImpastoError
from impasto.core.files.cache_folder import cache_folder
from impasto.cuda import compiler
from impasto.cuda.cache import cached
from impasto.cuda.compiler import Compiler, CompileTarget
from impasto.cuda.loading import load_kernels
from impasto.cuda.sources import programs, signatures

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is for Linux")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("architecture", [75, 90, 120])
@pytest.mark.exhaustive
def test_every_kernel_compiles_with_no_warnings_and_no_spills(architecture):
    def build(file):
        return Compiler().compile(file, CompileTarget(architecture, True), "--ptxas-options=-v")

    with ThreadPoolExecutor() as pool:
        images, logs = zip(*pool.map(build, programs()), strict=True)
    log = "\n".join(logs)
    assert all(image.startswith(b"\x7fELF") for image in images) and "warning" not in log
    found = re.findall(r"properties for (\w+)\n\D*(\d+) bytes stack frame, (\d+) bytes spill", log)
    assert sorted(found) == [(name, "0", "0") for name in sorted(signatures())]


def test_the_target_is_the_nearest_that_the_gpu_can_run():
    assert Compiler().target_for(90) == CompileTarget(90, native=True)
    assert Compiler().target_for(97) == CompileTarget(90, native=True)
    newer = Compiler().target_for(990)
    assert not newer.native
    ptx = Compiler().image("splat/adam.cu", newer)
    assert b".entry adam(" in ptx and ptx.endswith(b"\0")
    with pytest.raises(ImpastoError, match=r"compute capability 3\.5"):
        Compiler().target_for(35)


def test_a_compile_error_is_reported_with_its_log(monkeypatch):
    monkeypatch.setattr(compiler, "programs", lambda: {"bad.cu": "int x = y;"})
    with pytest.raises(ImpastoError, match=r'bad\.cu\(1\).*"y" is undefined'):
        Compiler().compile("bad.cu", CompileTarget(90, True))


def test_the_cache_is_keyed_on_the_target_and_every_header(monkeypatch):
    compiled = []
    monkeypatch.setattr(Compiler, "compile", lambda *key: (compiled.append(key) or b"image", ""))
    for architecture in (90, 90, 75):
        assert Compiler().image("splat/adam.cu", CompileTarget(architecture, True)) == b"image"
    assert len(compiled) == 2
    edited = compiler.headers() | {"scalar.h": "// edited"}
    monkeypatch.setattr(compiler, "headers", lambda: edited)
    Compiler().image("splat/adam.cu", CompileTarget(90, True))
    assert len(compiled) == 3


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1]])
def test_a_damaged_entry_is_made_again(damage):
    cached(["key"], lambda: b"first")
    (entry,) = cache_folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached(["key"], lambda: b"second") == b"second"
    assert cached(["key"], lambda: b"third") == b"second"


def test_processes_that_start_together_all_get_whole_entries():
    script = """
from impasto.cuda.cache import cached
input()
image = bytes(range(256)) * 4000
assert all(cached([str(key)], lambda: image) == image for key in range(30))
"""
    children = [subprocess.Popen([sys.executable, "-c", script], stdin=-1) for _ in range(4)]
    for child in children:
        child.stdin.write(b"\n")
        child.stdin.close()
    assert [child.wait() for child in children] == [0] * 4
    assert len(list(cache_folder().iterdir())) == 30


def test_a_home_that_cannot_be_written_falls_back_to_a_private_folder(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("a file, so that not even root can make a folder in it")
    monkeypatch.delenv("IMPASTO_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert cache_folder() == tmp_path / f"impasto-{os.getuid()}"

    cache_folder().chmod(0o777)  # now anyone could plant a kernel there
    assert cache_folder() is None
    assert cached(["key"], lambda: b"image") == b"image"


def test_a_user_with_no_home_gets_a_private_folder(tmp_path, monkeypatch):
    def homeless(name):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.delenv("IMPASTO_CACHE")
    monkeypatch.setattr("impasto.core.files.cache_folder.user_cache_dir", homeless)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert cache_folder() == tmp_path / f"impasto-{os.getuid()}"


def test_machine_code_for_a_tegra_is_not_given_to_another_gpu():
    assert Compiler().target_for(87) == CompileTarget(87, native=True)
    nvrtc = Compiler()
    nvrtc._nvrtc.call = lambda name: [90, 100, 101, 120]
    assert nvrtc.target_for(103) == CompileTarget(100, native=True)


def test_an_nvrtc_newer_than_torchs_cuda_is_refused(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "11.8")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    with pytest.raises(ImpastoError, match=r"torch is built for CUDA 11\.8"):
        load_kernels(torch.device("cuda", 0))
