"""viser's page, with our title and page.js."""

import html
from dataclasses import replace
from pathlib import Path

from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from impasto.viewer.access import ProcessRequest


def serve_page(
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
