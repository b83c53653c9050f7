"""viser's server: guarded from its first request, and silent."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

import rich
import viser
import websockets.asyncio.server

from impasto.core.errors import ImpastoError
from impasto.core.options import ServerOptions
from impasto.core.system.access import Access, free_port
from impasto.viewer.page import answer

_NO_HOST = "impasto..invalid"  # its empty label fails to encode, before any look-up
_START_SECONDS = 60.0
_STARTING = threading.Lock()

# websockets logs a request's path, and so the secret, when debugging or if it cannot parse it.
_LOGGER = logging.getLogger(__name__)
_LOGGER.setLevel(logging.WARNING)
_LOGGER.addFilter(lambda record: record.msg != "opening handshake failed")


class Server(viser.ViserServer):
    """viser has no way to check a request, but the `serve` of websockets, which it calls, has.

    viser is given a host that nothing can listen on, and only the wrapper that adds the checks
    puts the real one in its place. So a viser that goes around the wrapper never opens a port.
    """

    def __init__(self, options: ServerOptions, title: str = "impasto") -> None:
        port, self._host = free_port(options), options.host
        self.access = Access(options.host)
        with _STARTING, _quietly(), _guarding(options.host, self.access, title):
            _start(partial(super().__init__, _NO_HOST, port, verbose=False))
        # A browser may go at any moment, with a frame on its way.
        warnings.filterwarnings("ignore", r"Queued a \w+ on a closed connection")

    @property
    def address(self) -> str:
        return self.access.address(self.get_port())

    def get_host(self) -> str:
        return self._host

    def request_share_url(self, verbose: bool = True) -> None:
        """Any browser can ask for this, and viser would open a tunnel to the whole internet."""

    def stop(self) -> None:
        with _quietly():
            super().stop()


@contextmanager
def _guarding(real_host: str, access: Access, title: str) -> Iterator[None]:
    serve = websockets.asyncio.server.serve

    def guarded(handler: Any, host: Any = None, *arguments: Any, **options: Any) -> Any:
        if host == _NO_HOST:  # any other server belongs to the program that called impasto
            host, options["logger"] = real_host, _LOGGER
            options["process_request"] = partial(answer, access, options["process_request"], title)
        return serve(handler, host, *arguments, **options)

    vars(websockets.asyncio.server)["serve"] = guarded
    try:
        yield
    finally:
        vars(websockets.asyncio.server)["serve"] = serve


def _start(construct: Callable[[], None]) -> None:
    """On a thread that can be left behind, because viser waits for ever if it cannot listen."""
    started: Future[None] = Future()

    def attempt() -> None:
        try:
            construct()
            started.set_result(None)
        except Exception as error:
            started.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    if not wait([started], _START_SECONDS).done:
        raise ImpastoError(
            f"The viewer cannot start: viser {viser.__version__} did not listen in a way that lets "
            "impasto check who connects. Run `pip install viser==1.1.1`, or upgrade impasto."
        )
    started.result()


@contextmanager
def _quietly() -> Iterator[None]:
    console = rich.get_console()
    was, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was
