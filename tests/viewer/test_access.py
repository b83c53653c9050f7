"""Who can connect, over real sockets and in Chromium. Every server here is the test's own."""

import http.client
import http.server
import logging
import socket
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import viser
import websockets.asyncio.server
from common.viewer_client import StandIn

from impasto import ImpastoError, ServerOptions
from impasto.core.system.access import Access
from impasto.splat.formats.file import SplatFile
from impasto.viewer.server import Server
from support.scenes import random_gaussians
from support.splat_files import write_splats
from support.viewer.browser import until
from support.viewer.tunnel import Tunnel, serving
from support.viewer.viewing import ANY_PORT, eventually, viewing

EVERYWHERE = ServerOptions(host="0.0.0.0", port=0)
PROTOCOL = f"viser-v{viser.__version__}"
UPGRADE = [
    ("Upgrade", "websocket"),
    ("Connection", "Upgrade"),
    ("Sec-WebSocket-Key", "A" * 22 + "=="),
    ("Sec-WebSocket-Version", "13"),
    ("Sec-WebSocket-Protocol", PROTOCOL),
]
ADMITTED, REFUSED = (200, 101), (403, 403)
OPENS = """([url, protocol]) => new Promise((resolve) => {
    const socket = new WebSocket(url, [protocol]);
    socket.onopen = () => resolve(true);
    socket.onerror = () => resolve(false);
})"""


@contextmanager
def started(options):
    server = Server(options)
    try:
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="module")
def local():
    with started(ANY_PORT) as server:
        yield server


@pytest.fixture(scope="module")
def public():
    with started(EVERYWHERE) as server:
        yield server


@pytest.fixture
def splats(tmp_path):
    write_splats(tmp_path / "a.ply", SplatFile(random_gaussians(50)))
    return tmp_path / "a.ply"


def get(port, path, headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.putrequest("GET", path, skip_host=True)
        for header in headers:
            connection.putheader(*header)
        connection.endheaders()
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def statuses(server, path="/", hosts=("127.0.0.1:1",), origins=()):
    """Of the page and of the WebSocket. Whatever the headers say, the request goes to `server`."""
    headers = [("Host", host) for host in hosts] + [("Origin", origin) for origin in origins]
    return tuple(get(server.get_port(), path, headers + more)[0] for more in ([], UPGRADE))


@pytest.mark.parametrize("host", ["127.0.0.1:8080", "localhost:9000", "[::1]:1", "LocalHost"])
def test_loopback_needs_no_secret_at_any_port(local, host):
    assert local.address == f"http://127.0.0.1:{local.get_port()}"
    assert statuses(local, hosts=[host]) == ADMITTED
    assert statuses(local, hosts=[host], origins=[f"http://{host.lower()}"]) == ADMITTED


@pytest.mark.parametrize(
    "origins",
    [
        ["http://other.test"],
        ["http://localhost:3000"],
        ["http://localhost:80800"],
        ["http://localhost"],
        ["https://localhost:8080"],
        ["http://127.0.0.1:8080"],
        ["null"],
        [""],
        ["http://localhost:8080", "http://other.test"],
    ],
)
def test_another_origin_is_refused_even_with_the_secret(local, public, origins):
    for server in (local, public):
        path = urlsplit(server.address).path + "/"
        assert statuses(server, path, ["localhost:8080"], origins) == REFUSED


@pytest.mark.parametrize(
    "hosts",
    [
        ["other.test:8080"],
        ["localhost.other.test"],
        ["127.0.0.1.other.test"],
        ["other.test@localhost"],
        ["localhost; script-src *"],
        ["localhost", "other.test"],
        [],
    ],
)
def test_a_name_that_was_rebound_to_this_machine_is_refused(local, public, hosts):
    for server in (local, public):
        path = urlsplit(server.address).path + "/"
        assert statuses(server, path, hosts) == REFUSED
        assert statuses(server, path, hosts, [f"http://{host}" for host in hosts]) == REFUSED


def test_only_a_viewer_beyond_loopback_answers_to_the_machines_names(local, public, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Lab.campus.test")
    for host in ("lab:1", "lab.local:1", "lab.campus.test:1", "192.0.2.7:1", "0.0.0.0:1"):
        headers = [host], [f"http://{host}"]
        assert statuses(public, f"/{public.access.secret}", *headers) == ADMITTED
        assert statuses(local, "/", *headers) == REFUSED


def test_every_host_but_loopback_gets_a_secret_of_its_own():
    for host in ("127.0.0.1", "127.0.0.2", "localhost"):
        assert Access(host).address(80) == f"http://{host}:80"
    assert Access("::1").address(80) == "http://[::1]:80"
    made = [Access(host) for host in ("::", "::", "0.0.0.0", "192.0.2.7", "lab.test")]
    assert len({access.secret for access in made if len(access.secret) == 32}) == 5
    assert made[0].address(80) == f"http://[::1]:80/{made[0].secret}"


def test_beyond_loopback_everything_needs_the_secret(public):
    secret = public.access.secret
    for path in (f"/{secret}", f"/{secret}/", f"/{secret}/index.html", f"/{secret}?fixedDpr=1"):
        assert statuses(public, path) == ADMITTED
    wrong = ("", "index.html", secret[:-1], f"{secret}0", secret[::-1], f"x/{secret}", f"?{secret}")
    for path in wrong:
        assert statuses(public, f"/{path}") == REFUSED
    _, headers, body = get(public.get_port(), "/", [("Host", "localhost")])
    assert b"whole address" in body and secret not in f"{headers}{body}"


def test_the_page_cannot_be_pointed_at_another_server(local):
    for query in ("websocket=ws://127.0.0.1:1", "websocket=ws://127.0.0.1:1/a&darkMode"):
        assert statuses(local, f"/?{query}") == ADMITTED
    for query in (
        "websocket=ws://127.0.0.1:12",
        "websocket=ws://127.0.0.1:1@other.test",
        "%77ebsocket=ws://other.test",
        "websocket=ws://other.test&websocket=ws://127.0.0.1:1",
        "playbackPath=data:,",
    ):
        assert statuses(local, f"/?{query}") == REFUSED


def test_the_secret_is_printed_once_and_never_logged(splats, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    with viewing(splats, EVERYWHERE) as served:
        address = urlsplit(served.address)
        with socket.create_connection(("127.0.0.1", address.port)) as unparsable:
            unparsable.sendall(f"GET {address.path} HTTP/1.0\r\n\r\n".encode())
            unparsable.recv(1)
        assert get(address.port, address.path, [("Host", "localhost")])[0] == 200
        logged = caplog.text  # the stand-in logs its own request
        with closing(StandIn(served.address, 96, 64)) as client:
            eventually(lambda: client.frames)
    (notice,) = served.notices
    assert "ends in a secret" in notice
    assert address.path[1:] not in f"{logged}{notice}{capfd.readouterr()}"


def test_it_is_guarded_before_viser_has_finished_starting(monkeypatch):
    start, early = viser.infra.WebsockServer.start, []

    def start_and_knock(inner):
        start(inner)
        early.append(statuses(SimpleNamespace(get_port=lambda: inner._port), origins=["null"]))

    monkeypatch.setattr(viser.infra.WebsockServer, "start", start_and_knock)
    serve = websockets.asyncio.server.serve
    with started(ANY_PORT):
        assert early == [REFUSED] and websockets.asyncio.server.serve is serve


def test_a_viser_that_goes_around_the_checks_never_listens(monkeypatch):
    bound_early = SimpleNamespace(server=SimpleNamespace(**vars(websockets.asyncio.server)))
    monkeypatch.setattr("viser.infra._infra.websockets", SimpleNamespace(asyncio=bound_early))
    monkeypatch.setattr("impasto.viewer.server._START_SECONDS", 0.2)
    ended, listening = [], []
    monkeypatch.setattr(threading, "excepthook", ended.append)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    monkeypatch.setattr("impasto.viewer.server.free_port", lambda _: port)
    monkeypatch.setattr(socket.socket, "listen", lambda *arguments: listening.append(arguments))
    with pytest.raises(ImpastoError, match="check who connects"):
        Server(ANY_PORT)
    eventually(lambda: ended)
    assert listening == [] and issubclass(ended[0].exc_type, UnicodeError)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 900, "height": 300}) as context:
        yield context.new_page()


@pytest.fixture
def neighbour():
    """A site on another port, which notes each request's path and Referer."""
    asked = {}

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked[self.path] = self.headers["Referer"]
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

        def log_message(self, *_):
            pass

    with serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site)) as site:
        yield SimpleNamespace(host=f"127.0.0.1:{site.server_port}", asked=asked)


def test_a_page_on_another_port_can_neither_connect_nor_frame_nor_redirect(page, local, neighbour):
    page.goto(f"http://{neighbour.host}")
    assert not page.evaluate(OPENS, [local.address.replace("http", "ws"), PROTOCOL])
    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.set_content(f'<iframe src="{local.address}"></iframe>')
    assert page.goto(f"{local.address}/?websocket=ws://{neighbour.host}/socket").status == 403
    assert "/socket" not in neighbour.asked


def test_the_page_talks_to_no_other_server_and_sends_no_referer(page, public, neighbour):
    page.goto(public.address)
    assert page.evaluate(OPENS, [public.address.replace("http", "ws"), PROTOCOL])
    page.evaluate(OPENS, [f"ws://{neighbour.host}/socket", PROTOCOL])
    page.evaluate("url => { location.href = url }", f"http://{neighbour.host}/link")
    until(page, lambda: "/link" in neighbour.asked)
    assert neighbour.asked["/link"] is None and "/socket" not in neighbour.asked


@pytest.mark.parametrize("options", [ANY_PORT, EVERYWHERE], ids=["loopback", "everywhere"])
@pytest.mark.exhaustive
def test_the_address_works_through_a_tunnel_and_after_a_reload_or_a_break(page, splats, options):
    def snapshot():
        with page.expect_download() as download:
            page.get_by_role("button", name="Snapshot").click()
        return download.value.path().read_bytes()[1:4]

    with viewing(splats, options) as served:
        address = urlsplit(served.address)
        with serving(Tunnel(address.port)) as tunnel:
            page.goto(f"http://localhost:{tunnel.port}{address.path}")
            assert snapshot() == b"PNG"
            page.reload()
            assert snapshot() == b"PNG"
            with page.expect_console_message(lambda message: "Connected!" in message.text):
                tunnel.drop_connections()
            assert snapshot() == b"PNG"
