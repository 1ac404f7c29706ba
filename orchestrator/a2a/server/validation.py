"""What the SDK's routes would get wrong in a request: they quote exceptions, or pass over what is unknown."""

import json
from typing import Any

from a2a.types import SendMessageRequest, TaskState
from a2a.utils.errors import InvalidParamsError
from a2a.utils.proto_utils import validate_proto_required_fields
from google.protobuf.json_format import ParseDict, ParseError
from starlette.requests import Request

from orchestrator.a2a.bulk import LARGE
from orchestrator.a2a.request_state import Visit

_NOT_JSON, _NOT_A_REQUEST, _INVALID_PARAMS, _WRONG_TYPE = -32700, -32600, -32602, -32005
_SENDS = "SendMessage", "SendStreamingMessage", "/message:send", "/message:stream"


class Malformed(Exception):
    """The message is fit for the caller. `code` is JSON-RPC's."""

    def __init__(self, code: int, why: str) -> None:
        super().__init__(why)
        self.code = code

    @property
    def is_syntax(self) -> bool:
        return self.code != _INVALID_PARAMS


def route_of(request: Request) -> str:
    return str(request.scope["path"].removeprefix(request.scope.get("root_path", "")))


def is_rpc(request: Request) -> bool:
    return request.method == "POST" and route_of(request) == "/"


def is_cancel(request: Request, body: bytes) -> bool:
    if not is_rpc(request):
        return request.method == "POST" and route_of(request).endswith((":cancel", "/console/api/cancel"))
    try:
        return _parsed(body).get("method") == "CancelTask"
    except Malformed:
        return False


def prepared(request: Request, body: bytes, visit: Visit) -> bytes:
    """The body for the SDK, less whatever would take it long to parse. Raises `Malformed`."""
    method = _checked(request, body).get("method")
    if is_rpc(request) and isinstance(method, str):
        visit.rpc = method
    if len(body) <= LARGE or not body.strip():
        return body
    whole = json.loads(body)
    params = whole.get("params") if is_rpc(request) else whole
    if not isinstance(params, dict):
        return body
    if (visit.rpc or route_of(request)) in _SENDS:
        visit.sent = _send_request(params)
        params.clear()
    params.pop("metadata", None)  # a cancel may have any, and nothing reads it
    return json.dumps(whole).encode()


def _send_request(params: dict[str, Any]) -> SendMessageRequest | InvalidParamsError:
    try:
        request = ParseDict(params, SendMessageRequest(), ignore_unknown_fields=True)
        validate_proto_required_fields(request)
    except InvalidParamsError as error:
        return error
    except (ParseError, RecursionError) as error:
        return InvalidParamsError(f"The request is not valid: {str(error)[:300]}")
    return request


def _checked(request: Request, body: bytes) -> dict[str, Any]:
    value = _parsed(body, request.headers.get("content-type", "")) if is_rpc(request) or body.strip() else {}
    match value:
        case {"method": "ListTasks", "params": {"status": str(status)}}:
            _check_state(status)
    if route_of(request) == "/tasks":
        _check_state(request.query_params.get("status", ""))
    return value


def _parsed(body: bytes, content_type: str = "") -> dict[str, Any]:
    try:
        value = json.loads(body, parse_int=float)  # as protobuf will hold them
    except (ValueError, RecursionError):
        # Only now, so that JSON passes under any label, such as the one that `curl -d` gives it.
        if content_type and "json" not in content_type.lower():
            raise Malformed(_WRONG_TYPE, "The body is not JSON. Send JSON, as application/json.") from None
        raise Malformed(_NOT_JSON, "The body is not JSON, or is nested too deeply.") from None
    if not isinstance(value, dict):
        raise Malformed(_NOT_A_REQUEST, "The body must be one JSON object.")
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except UnicodeError:
        raise Malformed(_INVALID_PARAMS, "A string holds half a surrogate pair. Send whole ones.") from None
    except ValueError:
        raise Malformed(_INVALID_PARAMS, "A number is NaN or too large. Send it as a string.") from None
    except RecursionError:
        raise Malformed(_NOT_JSON, "The body is nested too deeply.") from None
    return value


def _check_state(status: str) -> None:
    if status not in ("", *TaskState.keys(), *map(str, TaskState.values())):
        why = f"{status[:100]!r} is not a task state. Give one such as TASK_STATE_WORKING."
        raise Malformed(_INVALID_PARAMS, why)
