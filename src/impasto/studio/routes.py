"""The studio's addresses. Whatever changes anything is not a GET, and so comes with an Origin."""

import mimetypes
from pathlib import Path

import msgspec
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.websockets import WebSocket

from impasto import ImpastoError
from impasto.api.hosting import printable
from impasto.studio import folders, proxy
from impasto.studio.projects import Project
from impasto.studio.status import picture_of, status_of
from impasto.studio.studio import NewProject, Studio, UnknownProjectError
from impasto.studio.wording import reworded

_MOST_JSON = 32_000_000  # bytes, which is room for the names of the most files


def _studio(connection: HTTPConnection) -> Studio:
    studio: Studio = connection.state.studio
    return studio


def _project(connection: HTTPConnection) -> Project:
    return _studio(connection).project(connection.path_params["name"])


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


async def _body(request: Request) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_JSON:
            raise ImpastoError("That is too many files for one project. Add fewer.")
    return body


async def overview(request: Request) -> Response:
    studio = _studio(request)
    statuses = [status_of(studio, project) for project in studio.projects().values()]
    statuses.sort(key=lambda status: (-status.made, status.name))
    return _json({"folder": str(studio.root), "projects": statuses})


async def browse(request: Request) -> Response:
    path = msgspec.json.decode(await _body(request), type=str)
    return _json(folders.listing(_studio(request).root, path))


async def create(request: Request) -> Response:
    new = msgspec.json.decode(await _body(request), type=NewProject)
    return _json({"name": (await _studio(request).create(new)).name}, 201)


async def receive(request: Request) -> Response:
    index = request.path_params["index"]
    await _studio(request).receive(_project(request), index, request.stream())
    return _json(None)


async def start(request: Request) -> Response:
    _studio(request).start(_project(request))
    return _json(None)


async def stop(request: Request) -> Response:
    _studio(request).jobs.stop(_project(request))
    return _json(None)


async def open_viewer(request: Request) -> Response:
    _studio(request).open(_project(request))
    return _json(None)


async def delete(request: Request) -> Response:
    await _studio(request).delete(_project(request))
    return _json(None)


async def poster(request: Request) -> Response:
    if (path := picture_of(_project(request))) is None:
        return Response(status_code=404)
    return Response(path.read_bytes(), media_type="image/jpeg")


async def viewer_page(request: Request) -> Response:
    child = _studio(request).viewer_of(_project(request))
    return await proxy.page_of(child.port if child else None, request.headers["host"])


async def viewer_socket(socket: WebSocket) -> None:
    studio = _studio(socket)
    project = studio.projects().get(socket.path_params["name"])
    if project is None or (child := studio.viewer_of(project)) is None or child.port is None:
        return await socket.close()
    with studio.viewers.watched(project):
        await proxy.relay(socket, child.port)


async def no_socket(socket: WebSocket) -> None:
    await socket.close()


async def _refuse(request: Request, error: Exception) -> Response:
    said = printable(str(error))
    if project := _studio(request).projects().get(request.path_params.get("name", "")):
        said = reworded(said, project)
    return _json({"error": said}, 404 if isinstance(error, UnknownProjectError) else 400)


REFUSALS = dict.fromkeys(
    (ImpastoError, msgspec.DecodeError, UnicodeError, ClientDisconnect), _refuse
)
# On Windows, the registry may give these another type, which the browser would then refuse.
for _suffix, _type in {".js": "text/javascript", ".css": "text/css"}.items():
    mimetypes.add_type(_type, _suffix)

ROUTES: list[BaseRoute] = [
    Route("/projects", overview),
    Route("/projects", create, methods=["POST"]),
    Route("/folders", browse, methods=["POST"]),
    Route("/projects/{name}", delete, methods=["DELETE"]),
    Route("/projects/{name}/files/{index:int}", receive, methods=["PUT"]),
    Route("/projects/{name}/start", start, methods=["POST"]),
    Route("/projects/{name}/stop", stop, methods=["POST"]),
    Route("/projects/{name}/open", open_viewer, methods=["POST"]),
    Route("/projects/{name}/poster/{version:int}", poster),
    Route("/projects/{name}/viewer", viewer_page),
    WebSocketRoute("/projects/{name}/viewer", viewer_socket),
    WebSocketRoute("/{unknown:path}", no_socket),
    Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
]
