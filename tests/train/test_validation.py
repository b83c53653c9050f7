"""What a job is refused for before it starts, and when it counts as a restart."""

import shutil
from dataclasses import replace

import pytest

from impasto import ImpastoError, TrainOptions, api
from impasto.core.distributed.group import SINGLE_PROCESS
from impasto.train.job import Job
from impasto.train.startup import validation


@pytest.fixture(scope="module")
def begun(capture, tmp_path_factory):
    return api.train(capture, tmp_path_factory.mktemp("begun"), TrainOptions(steps=1)).folder


@pytest.mark.parametrize(
    ("change", "had"),
    [
        ({"exposure": False}, "--exposure"),
        ({"elastic": True}, "no --elastic"),
        ({"test_every": 8}, "no --test-every"),
        ({"seed": 1}, "--seed 0"),
    ],
)
def test_resume_names_the_option_as_the_run_had_it(capture, begun, change, had):
    with pytest.raises(ImpastoError, match=f"began with {had}, and"):
        api.train(capture, begun, TrainOptions(**change), resume=True)


def test_only_a_new_leader_under_the_same_launcher_resumes(capture, begun, tmp_path, monkeypatch):
    job = Job(capture, shutil.copytree(begun, tmp_path / "run"), "cpu", "auto", overwrite=True)
    validation.record_launchers(replace(job, launchers=(7,)))

    def under(token):
        monkeypatch.setattr(validation, "launcher_token", lambda: token)
        launched = validation.validated(job, SINGLE_PROCESS)
        return launched.resume, launched.overwrite

    assert under(7) == (False, True)
    monkeypatch.setattr(validation, "_THIS_PROCESS", "another")
    assert under(8) == (False, True) and under(7) == (True, False)
