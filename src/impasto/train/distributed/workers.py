"""Forms the group: from torchrun's processes, or from some that this one starts."""

import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil
import torch
import torch.distributed as dist
from torch.distributed import FileStore, PrefixStore  # type: ignore[attr-defined]
from torch.distributed.rendezvous import rendezvous

from impasto.core.distributed import nccl
from impasto.core.distributed.group import Group, WorkerLostError
from impasto.core.errors import ImpastoError
from impasto.core.options import DeviceName
from impasto.core.system.children import DETACHED
from impasto.ops.backend import choose_device

READY = "ready"
MOST_WORKERS = 256
_LEAST_TO_MEET = 300.0  # seconds, for the last rank to start
_PATIENCE = timedelta(days=7)
_LAST_WORDS = 3.0  # seconds for a worker to end by itself


def launched_size() -> int:
    """The number of ranks, if torchrun or the like started this process as one of several."""
    named = all(name in os.environ for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR"))
    return _number("WORLD_SIZE") if named else 1


def launched_ranks() -> tuple[int, int]:
    """Among all the processes, and among this machine's."""
    return (_number("RANK"), _number("LOCAL_RANK")) if launched_size() > 1 else (0, 0)


def local_workers(workers: int) -> int:
    """How many of them share this machine."""
    return min(workers, _number("LOCAL_WORLD_SIZE") or workers)


def launcher_token() -> int:
    """Names the torchrun that started this process, if one did, and so stays the same when that
    restarts it. A number alone would not do: a container gives out the same ones every time."""
    if (job := os.environ.get("TORCHELASTIC_RUN_ID")) is None:
        return 0
    identity: list[object] = [socket.gethostname(), os.getppid(), job]
    with suppress(OSError):
        identity.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        status = Path(f"/proc/{os.getppid()}/stat").read_text()
        identity.append(status.rpartition(")")[2].split()[19])  # when it started
    return int.from_bytes(hashlib.blake2s(repr(identity).encode(), digest_size=6).digest())


def _number(variable: str) -> int:
    if not (value := os.environ.get(variable, "0")).isdecimal():
        raise ImpastoError(f"{variable} is {value!r}. Set it to a number, or unset it.")
    return int(value)


@contextmanager
def joined(
    rank: int, size: int, local_rank: int, device: DeviceName, timeout: float, store: Path | None
) -> Iterator[Group]:
    """Through the file `store`, and then over loopback alone; without one, as torchrun says."""
    if dist.is_initialized():
        raise ImpastoError("This process already has a torch process group. Train in another.")
    if choose_device(device).type == "cuda":
        _check_gpus(local_rank + 1)
        torch.cuda.set_device(local_rank)
    own = choose_device(device)
    interfaces = {f"{name}_SOCKET_IFNAME": _loopback() for name in ("GLOO", "NCCL") if store}
    with _environment(interfaces | nccl.SETTINGS):
        try:
            meeting = timedelta(seconds=max(timeout, _LEAST_TO_MEET))
            if store is None:
                shared = next(rendezvous("env://", rank, size, timeout=meeting))[0]
                # torchrun's store outlives a restart, with the addresses of the dead still in it.
                shared = PrefixStore(f"impasto/{_attempt(shared, rank, size)}", shared)
            else:
                shared = FileStore(str(store), size)
            place: dict[str, Any] = {"store": shared, "rank": rank, "world_size": size}
            dist.init_process_group("gloo", timeout=meeting, **place)
            prompt = dist.new_group(timeout=timedelta(seconds=timeout), backend="gloo")
            patient = dist.new_group(timeout=_PATIENCE, backend="gloo")
            gpus = None if own.type == "cpu" else dist.new_group(timeout=_PATIENCE, backend="nccl")
        except (RuntimeError, ValueError) as error:
            if dist.is_initialized():
                dist.destroy_process_group()
            raise WorkerLostError(
                f"Worker {rank} of {size} cannot reach the others: {str(error)[:300]}. Across "
                "machines, set GLOO_SOCKET_IFNAME to the interface that joins them."
            ) from error
        group = Group(rank, size, prompt, patient, timeout)
        del prompt, patient
        try:
            if gpus is not None:
                group.gpus = nccl.NcclGroup(gpus, own, group.loss_after)
                _connect_gpus(group, own, meeting.total_seconds())
            yield group
        except Exception as error:
            # An aborted call leaves rubbish on the GPU, on which anything may then fail.
            if group.loss is not None and not isinstance(error, WorkerLostError):
                raise WorkerLostError(group.loss) from error
            raise
        finally:
            _leave(group)


def _loopback() -> str:
    """Each system has another name for its interface."""
    interfaces = psutil.net_if_addrs().items()
    return next((n for n, own in interfaces if any(a.address == "127.0.0.1" for a in own)), "lo")


def _connect_gpus(group: Group, device: torch.device, patience: float) -> None:
    """NCCL connects at its first call of each kind, which can take much longer than a step."""
    timeout, group.timeout = group.timeout, patience
    group.sum(group.all_gather(torch.zeros(1024, device=device))).cpu()
    group.barrier()
    group.timeout = timeout


def _leave(group: Group) -> None:
    """Waits for no other rank. The patient sockets close first, for `Group.loss_after` to see."""
    dist.destroy_process_group(group.patient)
    group.patient = group.prompt = None  # their sockets close only once nothing holds them
    if group.gpus is not None:
        group.gpus.close()
        group.gpus = None
    dist.destroy_process_group()


def _attempt(store: Any, rank: int, size: int) -> str:
    """A name that these ranks share, and that no earlier start of the job had.

    Each rank leaves a new number, and the leader answers every number that it finds until all
    have confirmed. What the dead left behind is answered too, but never confirmed.
    """
    own = os.urandom(8).hex()
    if rank:
        store.set(f"impasto/asking/{rank}", own)
        name: str = store.get(f"impasto/answer/{own}").decode()
        store.set(f"impasto/{name}/here/{rank}", "")
        return name
    began, waiting = time.monotonic(), set(range(1, size))
    while waiting := {n for n in waiting if not store.check([f"impasto/{own}/here/{n}"])}:
        for other in waiting:
            store.set(f"impasto/answer/{store.get(f'impasto/asking/{other}').decode()}", own)
        if time.monotonic() - began > store.timeout.total_seconds():
            raise RuntimeError(f"worker {min(waiting)} has not started")
        time.sleep(0.02)
    return own


@contextmanager
def with_own_workers(
    module: str, job: dict[str, Any], size: int, device: DeviceName, timeout: float
) -> Iterator[Group]:
    """This process leads. Each other runs `module`, reads its job from its input, and ends when
    that closes, so that none outlives this one however it dies."""
    if choose_device(device).type == "cuda":
        _check_gpus(size)
    threads, children = torch.get_num_threads(), {}
    each = max(1, threads // size)
    with ExitStack() as stack:
        # On Windows, a worker that was killed may hold its log for a moment more.
        scratch = tempfile.TemporaryDirectory(prefix="impasto-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        stack.callback(torch.set_num_threads, threads)
        for rank in range(1, size):
            children[rank] = stack.enter_context(_child(module, folder / f"{rank}.log", each))
        torch.set_num_threads(each)
        place = {"size": size, "device": device, "timeout": timeout, "store": str(folder / "store")}
        try:
            for rank, child in children.items():
                _brief(child, {**place, "rank": rank, "job": job})
            with joined(0, size, 0, device, timeout, folder / "store") as group:
                yield group
        except WorkerLostError as error:
            raise _explained(error, children, folder) from error


@contextmanager
def _child(module: str, log: Path, threads: int) -> Iterator["subprocess.Popen[str]"]:
    # Ctrl-C reaches only the leader, which then stops them all in step.
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": str(threads)},
            **DETACHED,
        ) as child,
    ):
        try:
            yield child
        finally:
            child.kill()


def _brief(child: "subprocess.Popen[str]", orders: dict[str, Any]) -> None:
    assert child.stdin is not None and child.stdout is not None
    with suppress(OSError):
        if any(line.strip() == READY for line in child.stdout):
            print(json.dumps(orders), file=child.stdin, flush=True)
            return
    raise WorkerLostError("A worker did not start.")


def _explained(
    error: WorkerLostError, children: dict[int, "subprocess.Popen[str]"], folder: Path
) -> ImpastoError:
    """With the cause, from a worker that ended for a reason of its own."""
    deadline = time.monotonic() + _LAST_WORDS
    for rank, child in children.items():
        with suppress(subprocess.TimeoutExpired):
            status = child.wait(max(0.0, deadline - time.monotonic()))
            if status < 0:
                cause = f"was ended by {signal.Signals(-status).name}."
                return WorkerLostError(f"Worker {rank} {cause} {error}")
            if status:
                lines = (folder / f"{rank}.log").read_text(errors="replace").splitlines()
                return WorkerLostError(f"Worker {rank} failed: {' '.join(lines[-1:])} {error}")
    return error


def _check_gpus(wanted: int) -> None:
    if (found := torch.cuda.device_count()) < wanted:
        raise ImpastoError(
            f"{wanted} workers need a GPU each, and this machine has {found}. Use fewer, or add "
            "--device cpu."
        )


@contextmanager
def _environment(changes: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            del os.environ[name]
        os.environ.update(before)
