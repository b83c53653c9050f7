"""viser's server: on this machine alone unless asked, and silent."""

import errno
import ipaddress
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import rich
import viser

from impasto.core.errors import ImpastoError
from impasto.core.options import ServerOptions

_PORTS_TRIED = 100


class Server(viser.ViserServer):
    def __init__(self, options: ServerOptions) -> None:
        with _quietly():
            super().__init__(options.host, free_port(options), verbose=False)
        # A browser may go at any moment, with a frame on its way.
        warnings.filterwarnings("ignore", r"Queued a \w+ on a closed connection")

    @property
    def address(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.get_host(), self.get_host())
        return f"http://{f'[{host}]' if ':' in host else host}:{self.get_port()}"

    def request_share_url(self, verbose: bool = True) -> None:
        """Any browser can ask for this, and viser would open a tunnel to the whole internet."""

    def stop(self) -> None:
        with _quietly():
            super().stop()


def free_port(options: ServerOptions) -> int:
    """The first from the one asked for. viser would hang on a host that it cannot listen on."""
    try:
        family = socket.getaddrinfo(options.host, None, type=socket.SOCK_STREAM)[0][0]
        for port in range(options.port, min(options.port + _PORTS_TRIED, 65536)):
            try:
                socket.create_server((options.host, port), family=family).close()
                return port
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        raise OSError("it is busy, and so are those after it")
    except (OSError, UnicodeError) as error:
        raise ImpastoError(
            f"Cannot listen on {options.host}, port {options.port}: {error}. Give --host an "
            "address of this machine, or choose another --port."
        ) from error


def is_private(host: str) -> bool:
    found = socket.getaddrinfo(host, None)
    return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)


@contextmanager
def _quietly() -> Iterator[None]:
    console = rich.get_console()
    was, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was
