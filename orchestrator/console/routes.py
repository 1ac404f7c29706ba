"""The console over HTTP: its pages, which hold no data and need no token, and its endpoints."""

import json
import logging
from collections.abc import Awaitable, Callable
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from orchestrator.console.access import Refused, Viewer
from orchestrator.console.endpoints import Endpoints
from orchestrator.report import report_script
from orchestrator.runs.text import one_line
from supervisors.store import StoreError

PREFIX = "/console"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Not `mimetypes`, which takes these from the machine's own settings.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_log = logging.getLogger("orchestrator.console")


def page_routes() -> list[Route]:
    async def to_index(_: Request) -> Response:
        return RedirectResponse("console/")  # relative, so that it holds under a proxy's prefix

    async def asset(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if (content := _assets().get(name)) is None:
            return _refusal(404, "The console has no such file.")
        return Response(content, headers=_HEADERS, media_type=_TYPES[PurePath(name).suffix])

    async def report(_: Request) -> Response:
        return Response(report_script(), headers=_HEADERS, media_type=_TYPES[".js"])

    return [
        Route(PREFIX, to_index),
        Route(f"{PREFIX}/", asset),
        Route(f"{PREFIX}/assets/{{name}}", asset),
        Route(f"{PREFIX}/report.js", report),
    ]


def api_routes(endpoints: Endpoints, name_of: Callable[[Request], str]) -> list[Route]:
    """Put them behind a check of the token and of the body's size. `name_of` says whose token it was."""

    def route(method: str, answer: Callable[[Viewer, Any], Awaitable[object]]) -> Route:
        shape = answer.__annotations__["asked"]

        async def respond(request: Request) -> Response:
            viewer = endpoints.host.viewer(name_of(request))
            try:
                _require_same_origin(request)
                return _json(await answer(viewer, await _parsed(request, shape)))
            except Refused as refused:
                return _refusal(refused.status, str(refused))
            except StoreError as error:
                _log.error("A request failed: %s", error)
                cause = one_line(str(error), 1000) if viewer.operator else "The server's log has the cause."
                return _refusal(503, f"The store could not do this. {cause}")

        return Route(f"{PREFIX}/api/{answer.__name__}", respond, methods=[method])

    return [
        route("GET", endpoints.me),
        route("GET", endpoints.inbox),
        route("GET", endpoints.runs),
        route("GET", endpoints.costs),
        route("GET", endpoints.run),
        route("GET", endpoints.conversations),
        route("GET", endpoints.conversation),
        route("POST", endpoints.decide),
        route("POST", endpoints.cancel),
        route("POST", endpoints.retry),
    ]


def _require_same_origin(request: Request) -> None:
    """A proxy may change the Host header, so the browser's own word on the origin goes first."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_ours = site in ("same-origin", "none")
    else:
        is_ours = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
    if not is_ours:
        raise Refused(403, "The console takes requests only from its own pages.")


async def _parsed(request: Request, shape: Any) -> Any:
    try:
        if request.method == "POST":
            return msgspec.json.decode(await request.body(), type=shape)
        # A form sends the fields that were left empty too.
        given = {name: value for name, value in request.query_params.items() if value}
        return msgspec.convert(given, shape, strict=False)
    except (ValueError, RecursionError) as error:
        raise Refused(400, f"The request does not fit: {one_line(str(error))}") from None


def _json(data: object, status: int = 200) -> Response:
    body = json.dumps(data, separators=(",", ":"), default=msgspec.to_builtins)
    return Response(body, status, _HEADERS, "application/json")


def _refusal(status: int, message: str) -> Response:
    return _json({"error": {"code": status, "message": message}}, status)


@cache
def _assets() -> dict[str, bytes]:
    found = (files(__package__) / "assets").iterdir()
    return {each.name: each.read_bytes() for each in found if PurePath(each.name).suffix in _TYPES}
