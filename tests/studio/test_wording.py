"""Real messages of the command line, as the studio shows them."""

import re
import time
from pathlib import Path

import pytest

from impasto import ImpastoError
from impasto.core.config import Plan
from impasto.data.prepare.source import too_few
from impasto.studio.projects import Project
from impasto.studio.wording import reworded
from impasto.train.budget import require_time_to_train
from impasto.train.out_of_memory import out_of_memory_outside_steps
from impasto.train.startup.loading import has_no_times

PROJECT = Project(Path("/home/a (b)/runs"), "yard")


def too_short():
    with pytest.raises(ImpastoError) as caught:
        require_time_to_train(Plan(None, 1, 100, 1000, (0, 0, 0)), time.monotonic() - 5, 1)
    return caught.value


@pytest.mark.parametrize(
    ("error", "start", "remedy"),
    [
        (too_few(PROJECT.upload, 2), "Your capture gives 2", "take 30 or more"),
        (too_few(PROJECT.upload / "a -b.mov", 2), "a -b.mov gives 2", "take 30 or more"),
        (too_few(PROJECT.root / "trips/rome", 2), "trips/rome gives 2", "take 30 or more"),
        (has_no_times(PROJECT.upload), "A moving scene needs", "as a still scene"),
        (out_of_memory_outside_steps(PROJECT.run, resuming=True), "The computer", "Close other"),
        (out_of_memory_outside_steps(PROJECT.run, resuming=False), "The computer", "Close other"),
        (too_short(), "Loading and saving", "with a longer wait"),
    ],
)
def test_a_failure_keeps_a_remedy_and_names_no_option_or_hidden_place(error, start, remedy):
    said = reworded(str(error), PROJECT)
    assert said.startswith(start) and remedy in said
    assert not re.search(r"--|`|\.studio|/home", said)
