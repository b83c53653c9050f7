"""Answers HTTP requests: with a refusal, or viser's page with our title and page.js."""

import html
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from impasto.core.system.access import Access, page_headers

ProcessRequest = Callable[[ServerConnection, Request], Response | None]


def answer(
    access: Access,
    theirs: ProcessRequest,
    title: str,
    connection: ServerConnection,
    request: Request,
) -> Response | None:
    """None lets a WebSocket open."""
    hosts, origins = (request.headers.get_all(name) for name in ("Host", "Origin"))
    if refusal := access.refusal(hosts, origins, request.path):
        return connection.respond(HTTPStatus.FORBIDDEN, f"{refusal}\n")
    path = request.path.removeprefix(f"/{access.secret}") if access.secret else request.path
    response = _page(theirs, title, connection, replace(request, path=path))
    if response is not None:
        response.headers.update(page_headers(hosts[0]))
    return response


def _page(
    theirs: ProcessRequest, title: str, connection: ServerConnection, request: Request
) -> Response | None:
    if request.path.partition("?")[0] not in ("", "/") or "Upgrade" in request.headers:
        return theirs(connection, request)
    # Most of the page is packed already, so it loses little by going without gzip.
    response = theirs(connection, replace(request, headers=Headers()))
    assert response is not None
    script, name = Path(__file__).with_suffix(".js").read_text(encoding="utf-8"), html.escape(title)
    body = bytes(response.body).replace(b"<title>Viser<", f"<title>{name}<".encode(), 1)
    response.body = body + f'<script type="module">{script}</script>'.encode()
    del response.headers["Content-Length"]
    response.headers["Content-Length"] = str(len(response.body))
    return response
