"""A checkpoint is a safetensors file, and can be read while training replaces it."""

import json

import pytest
import safetensors.torch
import torch

from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.protocols import State
from impasto.run import checkpoints
from impasto.run.checkpoints import Position


def test_a_checkpoint_has_the_bytes_that_safetensors_would_write(tmp_path):
    numbers = torch.arange(15).view(3, 5)
    tensors = {str(kind): numbers.to(kind) for kind in checkpoints._KINDS}
    tensors |= {"empty": torch.zeros(0, 3), "scalar": torch.tensor(2.0), "turned": numbers.T}
    path, values = tmp_path / "checkpoint", {"name": 'a "quoted" é'}
    checkpoints.save(path, State(tensors, values), Position(3, 0.5), SINGLE_PROCESS)
    header = json.dumps({"position": {"progress": 0.5, "step": 3}, "values": values, "version": 2})
    packed = {name: tensor.contiguous() for name, tensor in tensors.items()}
    assert path.read_bytes() == safetensors.torch.save(packed, {"impasto": header})


def commit(path, step, rows):
    state = State({"rows": torch.full((rows,), step)}, {})
    checkpoints.save(path, state, Position(step), SINGLE_PROCESS)


@pytest.mark.parametrize("rows", [10, 1000], ids=["smaller", "larger"])
def test_a_header_is_never_read_with_the_next_checkpoints_tensors(tmp_path, monkeypatch, rows):
    commit(path := tmp_path / "checkpoint", 1, 100)
    mapped, steps = torch.UntypedStorage.from_file, [2]

    def overtaken(*arguments, **options):
        if steps:
            commit(path, steps.pop(), rows)
        return mapped(*arguments, **options)

    monkeypatch.setattr(torch.UntypedStorage, "from_file", overtaken)
    (state,), position = checkpoints.load(path)
    assert position.step == 2 and state.tensors["rows"].tolist() == [2] * rows


def test_shards_are_followed_through_several_commits_and_missed_if_lost(tmp_path, monkeypatch):
    path, opened, steps = tmp_path / "checkpoint", safetensors.safe_open, [4, 3, 2]
    monkeypatch.setattr(Group, "total", lambda group, count: count)

    def commit_shards(step):
        for rank in (1, 0):
            checkpoints.save(path, State({}, {"step": step}), Position(step), Group(rank, 2))

    def overtaken(file, *arguments):
        if file != path and steps:
            commit_shards(steps.pop())
        return opened(file, *arguments)

    commit_shards(1)
    monkeypatch.setattr(safetensors, "safe_open", overtaken)
    states, position = checkpoints.load(path)
    assert position.step == 4 and [state.values["step"] for state in states] == [4, 4]
    (tmp_path / "shards" / "4-of-2" / "1.safetensors").unlink()
    with pytest.raises(FileNotFoundError):
        checkpoints.load(path)
