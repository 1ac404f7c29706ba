"""The names that spans and metrics share. The GenAI conventions still change, and their package lags."""

from actors.calls.call import CallKind
from actors.calls.result import Error

SCOPE = "skill-orchestrator"

OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
MODEL = "gen_ai.request.model"
ERROR_TYPE = "error.type"
KIND = "orchestrator.kind"
RULE = "orchestrator.rule"

# A call's operation, and the attribute that holds its name.
_AGENT = ("invoke_agent", "gen_ai.agent.name")
OPERATIONS: dict[CallKind, tuple[str, str]] = {
    "skill": _AGENT,
    "agent": _AGENT,
    "message": _AGENT,
    "tool": ("execute_tool", "gen_ai.tool.name"),
}


def error_type(error: Error) -> str | None:
    """A class of failure with few values and no content. A run that can be resumed has not failed."""
    if error.status in ("needs_input", "interrupted"):
        return None
    return error.rule or (error.exception.__qualname__ if error.exception else error.status)
