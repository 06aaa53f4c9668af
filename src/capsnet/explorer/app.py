"""The server's routes: the page's files, and one for each question that it asks."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response, UploadFile
from fastapi.responses import FileResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect

from capsnet.data.readers.pictures import InMemory
from capsnet.errors import InputError
from capsnet.explorer.guard import SameOriginOnly
from capsnet.explorer.messages import Json, pick
from capsnet.explorer.subject import Subject
from capsnet.explorer.views import about, answer, examples, mistakes, overlap, pose, routing

log = logging.getLogger(__name__)

Route = tuple[Any, Callable[[Any], Json]]  # a `Query` or an upload's usual name, and its view

PAGE = Path(__file__).with_name("page")
MAX_UPLOAD = 50_000_000  # bytes
IN_MEMORY = 1_000_000  # a larger body waits in a temporary file, which the system deletes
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
    collections = examples.collections_of(subjects)
    facts = {
        "models": list(map(about.describe_model, subjects)),
        "collections": [about.describe_collection(each, subjects) for each in collections],
        "max_upload": MAX_UPLOAD,
    }

    def of_one(view: Callable[[Subject, Any], Json]) -> Callable[[Any], Json]:
        return lambda query: view(pick(subjects, query.model, "model"), query)

    routes: dict[str, Route] = {
        "collection": (examples.CollectionQuery, partial(examples.browse, collections)),
        "example": (answer.ExampleQuery, partial(answer.read_example, subjects, collections)),
        "routing": (routing.RoutingQuery, of_one(routing.routing)),
        "pose": (pose.PoseQuery, of_one(pose.pose)),
        "overlap": (overlap.OverlapQuery, of_one(overlap.overlap)),
        "mistakes": (mistakes.MistakesQuery, partial(mistakes.mistakes, subjects)),
        "picture": ("This file", lambda file: answer.read_picture(subjects, file)),
        "drawing": ("The drawing", lambda file: answer.read_drawing(subjects, file)),
    }
    images = [each.split.fingerprints().tolist() for each in collections]
    traits = images, [each.probe.scores.tolist() for each in subjects]
    return app_for("index.html", facts, routes, hosts, traits)


def app_for(
    page: str, facts: Json, routes: Mapping[str, Route], hosts: Iterable[str], traits: Any = None
) -> FastAPI:
    """After a restart, an open page carries on if `facts` and `traits` are the same, or reloads."""
    app = FastAPI(openapi_url=None)  # FastAPI's own pages would fetch their scripts from elsewhere
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_UPLOAD)
    app.add_middleware(SameOriginOnly, names=hosts)
    # One thread does all the work, since tracing hooks a model and a view may change it.
    worker = ThreadPoolExecutor(max_workers=1)
    files = {path.relative_to(PAGE).as_posix(): path for path in PAGE.rglob("*.*")}
    identity = hashlib.sha256(json.dumps([facts, traits]).encode()).hexdigest()

    def reply(contents: Json, status: int = 200) -> Response:
        headers = HEADERS | {"X-Models": identity}
        return Response(json.dumps(contents), status, headers, "application/json")

    async def work(job: Callable[[], Json]) -> Response:
        try:
            return reply(await asyncio.wrap_future(worker.submit(job)))
        except InputError as error:
            return reply({"error": str(error)}, 400)
        except Exception as error:  # a user's own model can fail in any way
            log.exception("A request failed.")
            reason = f"{type(error).__name__}: {error}"
            return reply({"error": f"That failed with {reason} (the terminal has more)."}, 500)

    def post(path: str, kind: Any, view: Callable[[Any], Json]) -> None:
        """A request queues once it has all arrived, so a slow one keeps nobody waiting."""
        turn = asyncio.Lock()  # routes take turns, so a stroke waits for one upload and not for all

        @app.post(f"/api/{path}")
        async def receive(request: Request, name: str = str(kind)) -> Response:
            try:
                with SpooledTemporaryFile[bytes](IN_MEMORY) as file:
                    body = UploadFile(file)  # type: ignore[arg-type]
                    async for chunk in request.stream():
                        await body.write(chunk)
                    await body.seek(0)
                    async with turn:
                        read = partial(InMemory, name) if isinstance(kind, str) else kind.read
                        return await work(lambda: view(read(file.read())))
            except ClientDisconnect:
                return reply({"error": "The request was cut off."}, 400)
            except OSError as error:
                reason = f"The server's temporary folder cannot hold this upload: {error.strerror}."
                return reply({"error": f"{reason} Make room there, or set TMPDIR."}, 507)

    for path, route in routes.items():
        post(path, *route)

    @app.post("/api/about")
    async def post_about() -> Response:
        return reply(facts)

    @app.get("/{name:path}")
    async def get_file(name: str) -> Response:
        """The name is only ever a key."""
        if (path := files.get(name or page)) is None:
            raise HTTPException(404)
        return FileResponse(path, headers=HEADERS, media_type=TYPES.get(path.suffix))

    return app
