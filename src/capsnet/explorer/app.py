"""The server's routes: the page's files, and one for each question that it asks."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from capsnet.data.readers.pictures import InMemory
from capsnet.errors import InputError
from capsnet.explorer.guard import OwnPageOnly
from capsnet.explorer.pixels import Json
from capsnet.explorer.shelves import ExampleQuery, ShelfQuery, Shelves
from capsnet.explorer.subject import Subject
from capsnet.explorer.views.answer import read_drawing, read_example, read_picture
from capsnet.explorer.views.mistakes import MistakesQuery, mistakes
from capsnet.explorer.views.outline import outline
from capsnet.explorer.views.overlap import OverlapQuery, overlap
from capsnet.explorer.views.pose import PoseQuery, pose
from capsnet.explorer.views.query import ModelQuery, pick
from capsnet.explorer.views.routing import RoutingQuery, routing

log = logging.getLogger(__name__)

PAGE = Path(__file__).with_name("page")
MAX_UPLOAD = 50_000_000  # bytes
# Windows' registry may call a script text/plain, which no browser runs as a module.
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_app(subjects: Sequence[Subject], hosts: Iterable[str] = ()) -> FastAPI:
    """The explorer for some models. It answers to `hosts` and to this machine's own names."""
    app = FastAPI(openapi_url=None)  # FastAPI's own pages would fetch their scripts from elsewhere
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_UPLOAD)
    app.add_middleware(OwnPageOnly, names=hosts)
    # One thread does all the work, since tracing hooks a model and `iterating` changes it.
    worker = ThreadPoolExecutor(max_workers=1)
    shelves = Shelves(subjects)
    files = {path.relative_to(PAGE).as_posix(): path for path in PAGE.rglob("*.*")}
    about = {"models": list(map(outline, subjects)), "shelves": shelves.outline()}
    # After a restart, an open page carries on if this is the same, and otherwise reloads.
    traits = about, [each.probe.scores.tolist() for each in subjects], shelves.fingerprints()
    identity = hashlib.sha256(json.dumps(traits).encode()).hexdigest()

    def reply(contents: Json, status: int = 200) -> Response:
        headers = HEADERS | {"X-Models": identity}
        return Response(json.dumps(contents), status, headers, "application/json")

    async def work(job: Callable[..., Json], *arguments: Any) -> Response:
        try:
            return reply(await asyncio.wrap_future(worker.submit(job, *arguments)))
        except InputError as error:
            return reply({"error": str(error)}, 400)
        except Exception as error:  # a user's own model can fail in any way
            log.exception("A request failed.")
            reason = f"{type(error).__name__}: {error}"
            return reply({"error": f"That failed with {reason} (the terminal has more)."}, 500)

    async def look(view: Callable[[Subject, Any], Json], query: ModelQuery) -> Response:
        return await work(lambda: view(pick(subjects, query.model, "model"), query))

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return reply({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 400)

    @app.post("/api/about")
    async def post_about() -> Response:
        return reply(about | {"max_upload": MAX_UPLOAD})

    @app.post("/api/picture")
    async def post_picture(request: Request, name: str = "This file") -> Response:
        return await work(read_picture, subjects, InMemory(name, await request.body()))

    @app.post("/api/drawing")
    async def post_drawing(request: Request) -> Response:
        return await work(read_drawing, subjects, InMemory("The drawing", await request.body()))

    @app.post("/api/shelf")
    async def post_shelf(query: ShelfQuery) -> Response:
        return await work(shelves.page, query)

    @app.post("/api/example")
    async def post_example(query: ExampleQuery) -> Response:
        return await work(lambda: read_example(subjects, *shelves.find(query)))

    @app.post("/api/routing")
    async def post_routing(query: RoutingQuery) -> Response:
        return await look(routing, query)

    @app.post("/api/pose")
    async def post_pose(query: PoseQuery) -> Response:
        return await look(pose, query)

    @app.post("/api/overlap")
    async def post_overlap(query: OverlapQuery) -> Response:
        return await look(overlap, query)

    @app.post("/api/mistakes")
    async def post_mistakes(query: MistakesQuery) -> Response:
        return await work(mistakes, subjects, query)

    @app.get("/{name:path}")
    async def get_file(name: str) -> Response:
        """The name is only ever a key."""
        if (path := files.get(name or "index.html")) is None:
            raise HTTPException(404)
        return FileResponse(path, headers=HEADERS, media_type=TYPES.get(path.suffix))

    return app
