"""Exceptions, put into words."""

import traceback
from asyncio import CancelledError

from msgspec.structs import replace

from actors.calls.result import CallFailed, Error, Failure, Halt, Rule
from actors.model.protocol import ModelError
from actors.values.ids import Path

LIMIT_RULES = "max_depth", "max_calls", "max_tokens", "max_cost", "max_turns"


def explain(exception: BaseException, path: Path) -> Error:
    """A failure that a skill lets through keeps its status, rule and origin."""
    while isinstance(exception, BaseExceptionGroup) and (
        len(exception.exceptions) == 1 or exception.split(CallFailed)[1] is None
    ):
        exception = exception.exceptions[0]
    if isinstance(exception, CallFailed):
        return exception.result.error
    if isinstance(exception, Halt):
        cause = type(exception.__cause__) if exception.__cause__ else None
        error = Error.at(
            exception.path or path,
            exception.status,
            str(exception),
            exception.rule,
            exception.fix,
            exception.summary,
        )
        return replace(error, exception=cause, partial=exception.partial)
    if isinstance(exception, CancelledError):
        why = (
            "It raised CancelledError, though nobody cancelled it. Look for a cancelled task that it awaited."
        )
    else:
        why = traceback.format_exception_only(exception)[0].strip()
        if isinstance(exception, BaseExceptionGroup):
            why += "".join(f"\n{explain(inner, path).message}" for inner in exception.exceptions[:3])
        if isinstance(exception, SyntaxError):  # its first line is only the place
            why = f"{type(exception).__name__}: {exception}"
    trace = "".join(traceback.format_exception(exception))
    return replace(Error.at(path, "failed", why), exception=type(exception), traceback=trace)


def is_passing(error: Error) -> bool:
    """Whether it is a limit or an outage, after which the same code can go on."""
    outage = issubclass(error.exception or object, ModelError | ConnectionError | TimeoutError)
    return error.status == "timed_out" or error.rule in LIMIT_RULES or outage


def can_be_retried(status: Failure, rule: Rule | None, path: Path) -> bool:
    """A run may have let through the cancellation of a call below it, which no person asked for."""
    return (
        status in ("failed", "timed_out") or rule in LIMIT_RULES or (status == "cancelled" and len(path) > 1)
    )


def with_note(error: Error, note: str) -> Error:
    return error if note in error.message else replace(error, message=f"{error.message}\n{note}")
