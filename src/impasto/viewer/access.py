"""Who may use the viewer: the checks that every request passes, for the page or its WebSocket."""

import ipaddress
import re
import secrets
import socket
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from urllib.parse import parse_qsl

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

ProcessRequest = Callable[[ServerConnection, Request], Response | None]

_SECRET_BYTES = 16
_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::[0-9]{1,5})?")
# viser's page runs any script that its `websocket` or `playbackPath` sends it, and that script
# would have the viewer's origin. So only parameters that are known to be harmless get through.
_DISPLAY_PARAMETERS = re.compile(
    r"darkMode|fixedDpr|hideViserLogo|logCamera|showStats|forceOrbitOriginTool"
    r"|initialCamera\w+|dummyWindow(Dimensions|Title)"
)


class Access:
    """For a server that listens on `host`."""

    def __init__(self, host: str) -> None:
        self._host = host
        # It goes in the path, which viser's page copies to its WebSocket. A cookie would also be
        # sent to every other port of the machine.
        self.secret = None if is_loopback(host) else secrets.token_hex(_SECRET_BYTES)

    def address(self, port: int) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        path = f"/{self.secret}" if self.secret else ""
        return f"http://{f'[{host}]' if ':' in host else host}:{port}{path}"

    def process_request(
        self, serve_page: ProcessRequest, connection: ServerConnection, request: Request
    ) -> Response | None:
        """A refusal, or else the answer of `serve_page`, where None lets a WebSocket open."""
        if refusal := self._refusal(request):
            return connection.respond(HTTPStatus.FORBIDDEN, f"{refusal}\n")
        path = request.path.removeprefix(f"/{self.secret}") if self.secret else request.path
        response = serve_page(connection, replace(request, path=path))
        if response is not None:
            response.headers.update(_page_headers(request.headers["Host"]))
        return response

    def _refusal(self, request: Request) -> str | None:
        # A header that was sent twice is joined, and then matches nothing.
        host, origin = (",".join(request.headers.get_all(h)).lower() for h in ("Host", "Origin"))
        path, _, query = request.path.partition("?")
        if not self._answers_to(host):
            return "The viewer does not answer to this name. Open the address that impasto printed."
        # Browsers give every WebSocket an Origin, so a request without one is not another page's.
        if "Origin" in request.headers and origin != f"http://{host}":
            return "Only the viewer's own page may connect to it."
        if self.secret and not secrets.compare_digest(
            path.removeprefix("/").partition("/")[0].encode(errors="replace"), self.secret.encode()
        ):
            return "Open the whole address that impasto printed. Its secret is new at each start."
        for name, value in parse_qsl(query, keep_blank_values=True):
            # The page itself adds this to an address with a path, so a reload sends it.
            ours = name == "websocket" and f"{value}/".startswith(f"ws://{host}/")
            if not (ours or _DISPLAY_PARAMETERS.fullmatch(name)):
                return "Remove the ? from the address, and all that follows it."
        return None

    def _answers_to(self, host_header: str) -> bool:
        """A stranger can point a name of theirs at this machine (DNS rebinding), but not a number.

        Any port will do, since a tunnel's differs from the server's.
        """
        found = _HOST_HEADER.fullmatch(host_header)
        if found is None:
            return False
        name = found["ipv6"] or found["name"]
        try:
            return ipaddress.ip_address(name).is_loopback or self.secret is not None
        except ValueError:
            machine = socket.gethostname().lower()
            short = machine.partition(".")[0]
            own = (self._host.lower(), machine, short, f"{short}.local") if self.secret else ()
            return name in ("localhost", *own)


def is_loopback(host: str) -> bool:
    """No name but localhost counts, because whoever owns another can point it elsewhere."""
    if host.lower() == "localhost":
        return all(is_loopback(str(entry[4][0])) for entry in socket.getaddrinfo(host, None))
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _page_headers(host: str) -> dict[str, str]:
    """The page may not be framed, may talk to its own server alone, and tells none its address."""
    policy = f"frame-ancestors 'none'; connect-src 'self' ws://{host} blob: data:"
    return {
        "Content-Security-Policy": policy,
        "X-Frame-Options": "DENY",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
