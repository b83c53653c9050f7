import os
import subprocess
import sys
import threading

import pytest

from impasto.cpu import spinning

SLEEPS = """
import resource, torch
from impasto.cpu.modules import load_module
from impasto.cpu.spinning import hold_team
torch.set_num_threads(2)
team, values = load_module("baseline").start_team, torch.ones(100_000)
values.mul_(1)
hold_team(2, team)
before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
for _ in range(500):
    values.mul_(1), sum(range(10_000))
print(resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before)
"""


@pytest.fixture
def after(tmp_path, monkeypatch):
    """Adds to two threads' running and waiting times, and says whether a team is then held."""
    monkeypatch.setattr(spinning, "TASKS", tmp_path)
    monkeypatch.setattr(spinning, "_SECONDS", -1)
    for name in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT"):
        monkeypatch.delenv(name, raising=False)
    control, times, starters = spinning.SpinControl(), [[0, 0], [0, 0]], []

    def add(*changes):
        for task, (running, waiting) in enumerate(changes):
            times[task] = [times[task][0] + running, times[task][1] + waiting]
            (tmp_path / str(task)).mkdir(exist_ok=True)
            (tmp_path / f"{task}/schedstat").write_text("{} {} 7\n".format(*times[task]))
        held = control._release
        control.update(2, lambda size: starters.append(threading.current_thread()))
        if held is not None and held.is_set():
            starters[-1].join()
        return sum(starter.is_alive() for starter in starters)

    add((5000, 9000), (5000, 9000))
    return add


def test_a_team_sleeps_only_while_some_thread_waits_for_a_core(after):
    idle, contended = ((1000, 10), (990, 20)), ((1000, 0), (500, 500))
    assert [after(*times) for times in (idle, contended, contended, idle)] == [0, 1, 1, 0]


def test_the_users_own_policy_stands(after, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    assert after((1000, 0), (500, 500)) == 0


def test_a_sleeping_team_makes_torchs_threads_sleep_between_operations():
    names = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "OMP_NUM_THREADS")
    environment = {name: value for name, value in os.environ.items() if name not in names}
    assert int(subprocess.check_output([sys.executable, "-c", SLEEPS], env=environment)) > 250


def test_the_kernels_bring_no_openmp_of_their_own():
    code = (
        "import torch; before = open('/proc/self/maps').read().count('libgomp');"
        "import impasto.cpu._baseline;"
        "assert open('/proc/self/maps').read().count('libgomp') == before > 0"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
