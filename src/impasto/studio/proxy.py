"""Serves a child's viewer under the studio's own address, so one port and one check cover both."""

import asyncio
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from starlette.responses import HTMLResponse, Response
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from impasto.api.hosting import page_headers

_LOOPBACK = "127.0.0.1"
_TIMEOUT = 60.0


async def page_of(port: int | None, host: str) -> Response:
    """viser's page is one file."""

    def fetch(port: int) -> bytes:
        with closing(HTTPConnection(_LOOPBACK, port, timeout=_TIMEOUT)) as connection:
            connection.request("GET", "/")
            return connection.getresponse().read()

    headers = page_headers(host, framed=True)
    if port is not None:
        with suppress(OSError, HTTPException):
            return HTMLResponse(await asyncio.to_thread(fetch, port), headers=headers)
    return Response(status_code=204, headers=headers)  # which leaves a frame as it was


async def relay(browser: WebSocket, port: int) -> None:
    """Until either end goes. Each waits for the other, so a slow browser queues no frames here."""
    with suppress(OSError, WebSocketException, WebSocketDisconnect):
        async with connect(
            f"ws://{_LOOPBACK}:{port}",
            subprotocols=browser.scope["subprotocols"] or None,
            compression=None,
            proxy=None,
            max_size=None,
            max_queue=1,
            open_timeout=_TIMEOUT,
            ping_interval=None,
        ) as viewer:
            await browser.accept(viewer.subprotocol)
            ways = [asyncio.create_task(way(browser, viewer)) for way in (_inwards, _outwards)]
            await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
            for way in ways:
                way.cancel()
            await asyncio.gather(*ways, return_exceptions=True)
    with suppress(RuntimeError, WebSocketDisconnect):  # it has closed already
        await browser.close()


async def _inwards(browser: WebSocket, viewer: ClientConnection) -> None:
    async for message in browser.iter_bytes():
        await viewer.send(message)


async def _outwards(browser: WebSocket, viewer: ClientConnection) -> None:
    while True:
        await browser.send_bytes(await viewer.recv(decode=False))
