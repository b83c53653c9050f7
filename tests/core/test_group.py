import pytest
import torch

from impasto.core.distributed.group import Group, WorkerLostError


@pytest.mark.parametrize(
    ("torch_says", "we_say"),
    [
        ("Timed out waiting 3000ms for recv operation to complete", "has not answered for 3 s"),
        ("[pair.cc:547] Application timeout caused pair closure", "has not answered for 3 s"),
        ("Connection closed by peer [127.0.0.1]:4242", "Another worker has stopped"),
        ("Watchdog caught collective operation timeout: WorkNCCL", "has not answered for 3 s"),
        ("NCCL timeout in: NCCLUtils.cpp:77", "has not answered for 3 s"),
        ("NCCL error: remote process exited or there was a network error", "has stopped"),
        ("Something new", r"cannot talk \(Something new\)"),
    ],
)
def test_a_failed_call_names_its_cause_and_ends_all_later_ones(monkeypatch, torch_says, we_say):
    def fail(*arguments, **options):
        raise torch.distributed.DistBackendError(torch_says)

    monkeypatch.setattr(torch.distributed, "all_to_all_single", fail)
    group = Group(size=2, timeout=3)
    with pytest.raises(WorkerLostError, match=we_say):
        group.total(1)
    with pytest.raises(WorkerLostError, match=we_say):
        group.all_gather(torch.zeros(1))
