"""Runs the studio on uvicorn."""

import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import uvicorn
from filelock import FileLock, Timeout
from starlette.applications import Starlette
from starlette.routing import Mount

from impasto import ImpastoError, ServerOptions
from impasto.api.hosting import Access, is_run, listen, require_utf8, writing
from impasto.studio.guard import Guard
from impasto.studio.projects import HOME
from impasto.studio.routes import REFUSALS, ROUTES
from impasto.studio.studio import Studio

_SECONDS_FOR_REQUESTS = 2  # to end in, after Ctrl-C; an upload could take an hour


def serve(
    folder: Path,
    options: ServerOptions,
    *,
    on_ready: Callable[[str], None],
    notify: Callable[[str], None],
) -> None:
    """Until Ctrl-C. `on_ready` gets the address."""
    require_utf8(root := folder.resolve())
    if is_run(root):
        raise ImpastoError(f"{folder} is a run. Give the folder that holds it, or an empty one.")
    with listen(options) as listening, _held(root):
        port, access = listening.getsockname()[1], Access(options.host)
        if options.port not in (0, port):
            notify(f"Port {options.port} is busy, so the studio has another.")
        if access.secret:
            notify(
                f"The studio listens on {options.host}, so its address ends in a secret. Whoever "
                f"has that can see, add and delete the projects in {folder}, and train on any "
                "photos there. Nothing is encrypted: on a network that you do not trust, leave "
                "out --host and use an SSH tunnel."
            )
        _run(root, access, listening, lambda: on_ready(f"{access.address(port)}/"))


@contextmanager
def _held(root: Path) -> Iterator[None]:
    lock = FileLock(root / HOME / "studio.lock", blocking=False)
    with writing(root):
        (root / HOME).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise ImpastoError(
                f"Another studio has {root} open. Use its address, or give another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()


def _run(root: Path, access: Access, listening: socket.socket, ready: Callable[[], None]) -> None:
    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[dict[str, Studio]]:
        studio = Studio(root)
        ready()
        yield {"studio": studio}
        await studio.close()

    routes = [Mount(f"/{access.secret}", routes=ROUTES)] if access.secret else ROUTES
    app = Starlette(routes=routes, exception_handlers=REFUSALS, lifespan=lifespan)
    config = uvicorn.Config(
        Guard(app, access),
        loop="asyncio",
        ws="websockets-sansio",
        ws_per_message_deflate=False,  # frames are JPEGs
        lifespan="on",
        proxy_headers=False,
        log_level="error",  # at other levels it prints paths, and so the secret
        timeout_graceful_shutdown=_SECONDS_FOR_REQUESTS,
    )
    with suppress(KeyboardInterrupt):  # uvicorn raises it again once all has ended
        uvicorn.Server(config).run([listening])
