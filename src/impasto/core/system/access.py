"""Where the viewer and the studio listen, and the checks that every request to them passes."""

import errno
import ipaddress
import re
import secrets
import socket
from collections.abc import Sequence
from urllib.parse import parse_qsl

from impasto.core.errors import ImpastoError
from impasto.core.options import ServerOptions

_PORTS_TRIED = 100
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

    def refusal(self, hosts: Sequence[str], origins: Sequence[str], target: str) -> str | None:
        """Of a request with these Host and Origin headers, for this path and query."""
        # A header that was sent twice is joined, and then matches nothing.
        host, origin = (",".join(values).lower() for values in (hosts, origins))
        path, _, query = target.partition("?")
        if not self._answers_to(host):
            return "impasto does not answer to this name. Open the address that it printed."
        # Browsers give every WebSocket an Origin, so a request without one is not another page's.
        if origins and origin != f"http://{host}":
            return "Only impasto's own page may connect to it."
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


def free_port(options: ServerOptions) -> int:
    """viser would hang on a host that it cannot listen on."""
    with listen(options) as listening:
        port: int = listening.getsockname()[1]
        return port if options.port else 0


def listen(options: ServerOptions) -> socket.socket:
    """On the first free port from the one asked for."""
    try:
        family = socket.getaddrinfo(options.host, None, type=socket.SOCK_STREAM)[0][0]
        for port in range(options.port, min(options.port + _PORTS_TRIED, 65536)):
            try:
                return socket.create_server((options.host, port), family=family)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        raise OSError("it is busy, and so are those after it")
    except (OSError, UnicodeError) as error:
        raise ImpastoError(
            f"Cannot listen on {options.host}, port {options.port}: {error}. Give --host an "
            "address of this machine, or choose another --port."
        ) from error


def page_headers(host: str, *, framed: bool = False) -> dict[str, str]:
    """The page may talk to its own server alone, and tells none its address.

    No other page may show it in a frame, but for one from the same server if it is `framed`.
    """
    ancestors = "'self'" if framed else "'none'"
    policy = f"frame-ancestors {ancestors}; connect-src 'self' ws://{host} blob: data:"
    return {
        "Content-Security-Policy": policy,
        "X-Frame-Options": "SAMEORIGIN" if framed else "DENY",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
