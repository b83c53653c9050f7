"""Puts every request through the viewer's checks, and gives every answer its headers."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from impasto.api.hosting import Access, page_headers

_OWN_FILES_ONLY = "default-src 'self'; base-uri 'none'; form-action 'none'"


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        # The path as it was sent, since a decoded one could hold a ? of its own.
        target = b"?".join([scope["raw_path"], scope["query_string"]]).decode("latin-1")
        refusal = self._access.refusal(headers.getlist("host"), headers.getlist("origin"), target)
        if refusal is not None and scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        if refusal is not None:
            return await PlainTextResponse(f"{refusal}\n", 403)(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = MutableHeaders(scope=message)
                usual = page_headers(headers["host"])
                usual["Content-Security-Policy"] += f"; {_OWN_FILES_ONLY}"
                # Or another site could show a project's picture, which needs no Origin.
                usual["Cross-Origin-Resource-Policy"] = "same-origin"
                usual["X-Content-Type-Options"] = "nosniff"
                for name, value in usual.items():
                    own.setdefault(name, value)
            await send(message)

        return await self._app(scope, receive, with_headers)
