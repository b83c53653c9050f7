"""Running the viewer on a thread, and waiting for what it does."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from impasto import ServerOptions, TrainOptions, api
from impasto.train.events import Notice, Serving, Stepped

ANY_PORT = ServerOptions(port=0)
ENDLESS = TrainOptions(steps=10**6, max_gaussians=2000)
PATIENCE = 60  # seconds; only a failing test waits that long


def eventually(condition, pause=time.sleep):
    give_up = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        pause(0.05)
    return result


@dataclass
class Served:
    address: str = ""
    step: int = 0
    notices: list = field(default_factory=list)
    outcome: object = None  # a Future


@contextmanager
def _on_a_thread(work):
    served, stop, addresses = Served(), threading.Event(), queue.Queue()

    def listener(event):
        match event:
            case Serving():
                addresses.put(event.address)
            case Stepped():
                served.step = event.step
            case Notice():
                served.notices.append(event.text)

    with ThreadPoolExecutor(1) as pool:
        served.outcome = pool.submit(work, listener, stop)
        served.outcome.add_done_callback(lambda _: addresses.put(None))
        try:
            served.address = addresses.get() or served.outcome.result()
            yield served
        finally:
            stop.set()
            served.outcome.result()  # if the work has failed, that is why the test did


def viewing(source, server=ANY_PORT):
    return _on_a_thread(
        lambda listener, stop: api.view(source, server, listener=listener, stop=stop)
    )


def training(capture, folder, options=ENDLESS):
    def work(listener, stop):
        with api.open_viewer(ANY_PORT, listener) as viewer:
            return api.train(capture, folder, options, listener=listener, stop=stop, viewer=viewer)

    return _on_a_thread(work)


def control(client, label):
    """The id of a stand-in client's button or field."""
    return eventually(
        lambda: next(
            (m["uuid"] for m in client.messages if m.get("props", {}).get("label") == label), None
        )
    )


def put(client, label, value=True):
    client.send("GuiUpdateMessage", uuid=control(client, label), updates={"value": value})
