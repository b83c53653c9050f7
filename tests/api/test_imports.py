"""Each command waits only for the libraries that it uses."""

import subprocess
import sys

import pytest

import impasto
from impasto import api

HEAVY = {"av", "pycolmap", "scipy.interpolate", "scipy.spatial", "torch", "trimesh", "viser"}


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        ("import impasto.cli.main, impasto.api", set()),
        ("from impasto.api import evaluate, export, train", {"torch"}),
    ],
)
def test_importing_brings_no_more_than_is_needed(code, needed):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    assert HEAVY & set(subprocess.check_output(command, text=True).split()) == needed


@pytest.mark.parametrize("package", [impasto, api])
def test_lazy_names_are_listed_and_others_refused(package):
    assert set(package.__all__) <= set(dir(package))
    assert not hasattr(package, "nothing")
