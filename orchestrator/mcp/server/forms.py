"""Pending items as elicitation forms, and what the replies to those decide."""

from typing import Any, Literal

from jsonschema import Draft202012Validator
from mcp import types
from mcp.server import ServerRequestContext
from mcp_types.version import is_version_at_least

from actors.calls.result import PendingKind

Action = Literal["approve", "reject", "answer"]


def _choice(actions: list[Action], meaning: str, text: str) -> dict[str, Any]:
    """The choice has no default, so a client that accepts forms unread approves nothing."""
    decision = {"type": "string", "title": "Decision", "description": meaning, "enum": actions}
    return {
        "type": "object",
        "properties": {"decision": decision, "text": {"type": "string", "title": text}},
        "required": ["decision"],
    }


SCHEMAS: dict[PendingKind, dict[str, Any]] = {
    "question": {
        "type": "object",
        "properties": {"answer": {"type": "string", "title": "Answer"}},
        "required": ["answer"],
    },
    "approval": _choice(["reject", "approve"], "Approving lets this call run once.", "Reason, if you reject"),
    "effect": _choice(
        ["reject", "approve", "answer"],
        "Answer if it has happened, approve to run it, or reject to fail the call.",
        "Its result if you answer, or a reason if you reject",
    ),
}


def shows_forms(request: ServerRequestContext[Any]) -> bool:
    """A client that declares elicitation and names no mode has forms."""
    capabilities = request.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    if modes is None or not is_version_at_least(request.protocol_version, "2025-06-18"):
        return False
    return modes.form is not None or modes.url is None


def decision_in(reply: object, kind: PendingKind) -> tuple[Action, str] | None:
    """An action and its text. None if the form was dismissed, or the reply does not fit it."""
    if not isinstance(reply, types.ElicitResult) or reply.action == "cancel":
        return None
    if reply.action == "decline":
        return "reject", ""
    content: dict[str, Any] = {k: v for k, v in (reply.content or {}).items() if v is not None}
    if not Draft202012Validator(SCHEMAS[kind]).is_valid(content):
        return None
    if kind == "question":
        return "answer", content["answer"]
    return content["decision"], content.get("text", "")
