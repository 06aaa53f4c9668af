"""Keeping other web sites from using the server through a visitor's browser."""

import re
from collections.abc import Iterable

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

LOCAL = {"localhost", "127.0.0.1", "::1"}
HOST = re.compile(r"(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?")


class SameOriginOnly:
    """Refuses a `Host` that is not one of `names`, and an `Origin` that is not that `Host`.

    Any port will do, since a tunnel may change it.
    """

    def __init__(self, app: ASGIApp, names: Iterable[str]) -> None:
        self.app, self.names = app, LOCAL | {name.lower() for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http" and (reason := self._objection(Headers(scope=scope))):
            app = PlainTextResponse(reason, 403)
        await app(scope, receive, send)

    def _objection(self, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        if not (parts := HOST.fullmatch(host)) or (parts[1] or parts[2]) not in self.names:
            return (
                "capsnet-explore does not answer to this Host. Open the address that it printed, "
                "or start it with 'allowed_hosts=[NAME]'."
            )
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return "capsnet-explore answers only its own page, and this Origin is another."
        return None
