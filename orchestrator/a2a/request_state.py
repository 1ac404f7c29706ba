"""What the server knows of one authenticated request."""

from dataclasses import dataclass, field
from typing import cast

import anyio
from a2a.server.context import ServerCallContext
from a2a.server.routes import ServerCallContextBuilder
from a2a.types import SendMessageRequest
from a2a.utils.errors import InvalidParamsError
from starlette.requests import Request
from starlette.responses import Response

VISIT = "orchestrator.visit"


@dataclass
class Visit:
    owner: str
    traceparent: str | None
    rpc: str | None = None
    """The JSON-RPC method, for the log."""
    error: str | None = None
    """The name of the protocol error, for the log: JSON-RPC gives those the status 200."""
    refusal: Response | None = None
    """Sent in place of the SDK's reply, which has no way to say 403, 429 or 503."""
    gone: bool = False
    wait: anyio.CancelScope | None = None
    """Cancelled when the caller hangs up."""
    sent: SendMessageRequest | InvalidParamsError | None = None
    """A large request, which was parsed and validated before the SDK saw it, or what is wrong with it."""
    rendered: dict[bytes, bytes] = field(default_factory=dict)
    """The JSON of a large reply's messages and artifacts, by the id of each one's placeholder."""


def visit_of(where: Request | ServerCallContext) -> Visit:
    return cast(Visit, (where.scope if isinstance(where, Request) else where.state)[VISIT])


class Contexts(ServerCallContextBuilder):
    """The SDK's own builder would copy the credentials too."""

    def build(self, request: Request) -> ServerCallContext:
        version = request.headers.get("a2a-version") or request.query_params.get("A2A-Version")
        return ServerCallContext(state={VISIT: visit_of(request), "headers": {"a2a-version": version}})
