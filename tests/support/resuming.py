import threading

from impasto.api import train
from impasto.run.folder import CHECKPOINT
from impasto.train.events import Stepped


def stopping_at(step):
    """Arguments for `train`."""
    stop = threading.Event()

    def listener(event):
        if isinstance(event, Stepped) and event.step == step:
            stop.set()

    return {"stop": stop, "listener": listener}


def checkpoint_after_stops(capture, folder, options, stops=()):
    """The last checkpoint's bytes, of a run that was stopped and resumed at each of those steps."""
    for turn, step in enumerate((*stops, None)):
        trained = train(capture, folder, options, resume=turn > 0, **stopping_at(step))
        assert trained.finished == (step is None)
    return (folder / CHECKPOINT).read_bytes()
