"""Two hosts, as network namespaces joined by veth. It needs root, and `ip` from iproute2."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from impasto import api
from impasto.run.folder import Run
from impasto.train.events import Started
from support.processes import children_of, is_alive, wait_for

pytestmark = pytest.mark.exhaustive
ADDRESSES = "10.213.0.1", "10.213.0.2"
STEPS = 900


@pytest.fixture
def hosts():
    names = [f"impasto{os.getpid()}-{n}" for n in range(2)]

    def ip(*words):
        done = subprocess.run(["ip", *words], capture_output=True, text=True)
        assert done.returncode == 0, f"Two hosts need root: {done.stderr}"

    with ExitStack() as stack:
        for name in names:
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
        ip(
            "-n",
            names[0],
            "link",
            "add",
            "wire",
            "type",
            "veth",
            "peer",
            "name",
            "wire",
            "netns",
            names[1],
        )
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/30", "dev", "wire")
            for link in ("wire", "lo"):
                ip("-n", name, "link", "set", link, "up")
        yield [["ip", "netns", "exec", name] for name in names]


@pytest.fixture
def torchrun(capture, tmp_path):
    started = []

    def start(host, *flags):
        training = [
            "train",
            capture,
            "--out",
            tmp_path / "run",
            "--steps",
            str(STEPS),
            "--test-every",
            "8",
        ]
        training += ["--max-gaussians", "2000", "--checkpoint-seconds", "0.5"]
        command = [*host, sys.executable, "-m", "torch.distributed.run", *flags, "-m", "impasto"]
        interface = "wire" if "--nnodes=2" in flags else "lo"
        variables = {"GLOO_SOCKET_IFNAME": interface, "OMP_NUM_THREADS": "1"}
        with (tmp_path / f"{len(started)}.log").open("w") as log:
            started.append(
                subprocess.Popen(
                    [*command, *training], env=os.environ | variables, stdout=log, stderr=log
                )
            )
        return started[-1]

    yield start
    for launcher in started:
        if launcher.poll() is None:
            kill(launcher)


def kill(launcher):
    for pid in (launcher.pid, *children_of(launcher.pid)):  # itself first, or it restarts them
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    launcher.wait()


def saved_step(folder):
    return (folder / "checkpoint.safetensors").exists() and Run.open(folder).load_shards()[1].step


def test_a_run_outlives_one_of_its_two_hosts(hosts, torchrun, capture, tmp_path):
    folder, meeting = tmp_path / "run", ("--nnodes=2", f"--master-addr={ADDRESSES[0]}")
    first, second = (torchrun(host, *meeting, f"--node-rank={n}") for n, host in enumerate(hosts))
    committed = wait_for(lambda: (step := saved_step(folder)) > 120 and step)
    survivors = children_of(first.pid)
    kill(second)
    assert first.wait(60) != 0 and not any(map(is_alive, survivors))
    assert "Another worker has stopped" in (tmp_path / "0.log").read_text()

    events = []
    trained = api.train(capture, folder, resume=True, workers=3, listener=events.append)
    (start,) = (event for event in events if isinstance(event, Started))
    assert committed <= start.step < STEPS == trained.steps
    assert api.evaluate(folder, sheets=False).psnr > 22


def test_a_restart_carries_on_from_the_last_checkpoint(hosts, torchrun, tmp_path):
    launcher = torchrun(
        hosts[0], "--nproc-per-node=2", "--max-restarts=1", "--master-addr=127.0.0.1"
    )
    wait_for(lambda: saved_step(tmp_path / "run"))
    os.kill(children_of(launcher.pid)[-1], signal.SIGKILL)
    status, printed = launcher.wait(600), (tmp_path / "0.log").read_text()
    assert status == 0 and "Resuming at step" in printed, printed
    assert printed.count("Trained ") == 1 and saved_step(tmp_path / "run") == STEPS
