"""What a command says of the run or file that it opens."""

import threading

import pytest

from impasto import TrainOptions, VideoOptions, api
from impasto.cli.main import run as command
from impasto.run.folder import Run
from impasto.train.events import Notice, Stepped
from support.viewer.viewing import eventually, training, viewing


@pytest.fixture(scope="module")
def unfinished(capture, tmp_path_factory):
    stop, options = threading.Event(), TrainOptions(steps=200, max_gaussians=2000)

    def listener(event):
        if isinstance(event, Stepped) and event.step == 20:
            stop.set()

    folder = tmp_path_factory.mktemp("unfinished")
    return api.train(capture, folder, options, listener=listener, stop=stop).folder


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (api.export, "a.html"),
        (
            lambda *names, listener: api.render(
                *names, VideoOptions(seconds=0.01), listener=listener
            ),
            "a",
        ),
    ],
)
def test_an_unfinished_run_is_said_to_be_so_once(unfinished, run, tmp_path, make, name):
    for source, count in ((unfinished, 1), (run, 0)):
        events = []
        make(source, tmp_path / f"{count}{name}", listener=events.append)
        notes = [event.text for event in events if isinstance(event, Notice)]
        assert len(notes) == count
        assert all("step 20, 10% of the way" in note and "--resume" in note for note in notes)


def test_the_viewer_says_so_unless_it_is_watching_the_training(unfinished, capture, tmp_path):
    with viewing(unfinished) as served:
        assert served.notices == [*Run.open(unfinished).notes()] != []
    with training(capture, tmp_path) as served:
        eventually(lambda: served.step > 2)
    assert served.notices == []


def test_query_and_select_say_so(embedded_run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Run, "notes", lambda run: ("It is unfinished.",))
    like = ["1", "0.5", "0.4"]
    for words in (
        ["query", str(embedded_run), "--like", *like, "--views", "0", "--json"],
        ["export", str(embedded_run), str(tmp_path / "a.ply"), "--select-like", *like],
    ):
        assert command(words) == 0
        said = capsys.readouterr()
        assert said.err.count("It is unfinished.") == 1 and "unfinished" not in said.out
