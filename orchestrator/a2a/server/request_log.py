"""A line in the log for each request: who asked for what, and how it ended. Never a header, query or body."""

import logging
from collections import Counter
from time import monotonic

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.a2a.request_state import VISIT

WINDOW_SECONDS, LINES = 10, 10
LONGEST_TEXT = 200


class Throttle(logging.Filter):
    """Lets ten lines of a kind through in ten seconds. The next to pass says how many were left out.

    A record's kind is its `kind` attribute, or else its line of code. A `kind` of None always passes.
    """

    def __init__(self) -> None:
        super().__init__()
        self._since = monotonic()
        self._passed, self._left_out = Counter[object](), Counter[object]()

    def filter(self, record: logging.LogRecord) -> bool:
        if (kind := getattr(record, "kind", (record.pathname, record.lineno))) is None:
            return True
        if monotonic() - self._since > WINDOW_SECONDS:
            self._since = monotonic()
            self._passed.clear()
        if self._passed[kind] >= LINES:
            self._left_out[kind] += 1
            return False
        self._passed[kind] += 1
        if count := self._left_out.pop(kind, 0):
            record.msg = f"{record.msg} ({count} more like this were not logged)"
        elif self._passed[kind] == LINES:
            record.msg = f"{record.msg} (more like this are not logged for a while)"
        return True


_log = logging.getLogger("orchestrator.a2a.server.validation")
_log.addFilter(Throttle())


def logged(app: ASGIApp) -> ASGIApp:
    """Requests that an owner's rate does not bound, such as refused ones, are throttled."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        began, status = monotonic(), None

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await app(scope, receive, noting)
        finally:
            _write(scope, status, monotonic() - began)

    return serve


def _write(scope: Scope, status: int | None, seconds: float) -> None:
    visit = scope.get(VISIT)
    owner, outcome = visit and visit.owner, status or "disconnected"
    fields = {
        "path": scope["path"],
        "rpc": visit and visit.rpc,
        "owner": owner,
        "client": (scope.get("client") or [None])[0],
        "error": visit and visit.error,
    }
    shown = " ".join(f"{name}={text[:LONGEST_TEXT]!r}" for name, text in fields.items() if text)
    is_bounded = owner and status not in (None, 408, 413, 429)
    level = logging.DEBUG if scope["path"].endswith("/health") and status == 200 else logging.INFO
    line = scope["method"][:LONGEST_TEXT], shown, outcome, seconds * 1000
    _log.log(level, "%s %s status=%s ms=%.0f", *line, extra={"kind": None if is_bounded else (owner, status)})
