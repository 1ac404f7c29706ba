"""Routes of our own, since A2A has none for letting another owner read a task."""

import logging
from collections.abc import Callable

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from orchestrator.a2a.request_state import visit_of
from orchestrator.a2a.server.middleware import STORE_DOWN, refusal
from orchestrator.tasks import Invalid, LimitReached, NotOwner, TaskNotFound, View
from supervisors.store import StoreError

_CODES = {Invalid: 400, NotOwner: 403, TaskNotFound: 404, LimitReached: 429}
_log = logging.getLogger("orchestrator.a2a")


class _Share(msgspec.Struct):
    owner: str  # in the body, since a name may be long and may hold slashes


def sharing_routes(view_of: Callable[[str], View]) -> list[Route]:
    def route(path: str, method: str, change: str | None = None) -> Route:
        async def answer(request: Request) -> Response:
            view, task_id = view_of(visit_of(request).owner), request.path_params["id"]
            try:
                if change:
                    reader = msgspec.json.decode(await request.body(), type=_Share).owner
                    await (view.share if change == "share" else view.revoke)(task_id, reader)
                    _log.info("Task %s: %s reader=%.200r by=%r", task_id, change, reader, view.owner)
                return JSONResponse({"owners": await view.shares(task_id)})
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                return refusal(400, 'The body must be JSON such as {"owner": "bob"}.')
            except (Invalid, NotOwner, TaskNotFound, LimitReached) as error:
                return refusal(_CODES[type(error)], str(error))
            except StoreError as error:
                _log.error("A request failed: %s", error)
                return refusal(503, STORE_DOWN)

        return Route(path, answer, methods=[method])

    return [
        route("/tasks/{id}:share", "POST", "share"),
        route("/tasks/{id}:revoke", "POST", "revoke"),
        route("/tasks/{id}/shares", "GET"),
    ]
