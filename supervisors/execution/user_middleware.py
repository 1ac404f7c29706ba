"""Running users' middleware, so that whatever it does, the rules still hold."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from actors.calls.result import Error, Halt
from actors.values.copying import BadValue, recopied
from actors.values.fingerprint import fingerprint
from supervisors.middleware import CallInfo, Middleware, Proceed, invocation_of
from supervisors.replay.progress import Tracker
from supervisors.tree.failures import explain
from supervisors.tree.invocation import Invocation

_NOTHING = object()


def check_with(middleware: Middleware, node: Invocation) -> Error | None:
    name, path = type(middleware).__name__, node.envelope.path
    try:
        reason = middleware.admit(CallInfo(node))
        if reason is not None and not isinstance(reason, str):
            getattr(reason, "close", lambda: None)()  # a coroutine would warn that it was never awaited
            raise TypeError(
                f"{name}.admit gave a {type(reason).__name__}. It is not async, and gives None or a reason."
            )
    except Exception as exception:
        return explain(exception, path)
    if reason is None:
        return None
    summary = f"The middleware {name} does not allow this call."  # the reason may quote the arguments
    return Error.at(path, "refused", f"{summary}\n{reason}", "denied", summary=summary)


class UserLayers(Middleware):
    """All of the users' `around_call`s, as one layer."""

    def __init__(self, layers: Sequence[Middleware]) -> None:
        self._inside_out = layers[::-1]

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        node, original = invocation_of(call), _NOTHING
        attempt = node.task.attempt

        async def body() -> Any:
            nonlocal original
            if not node.task.running or node.task.attempt != attempt:
                raise RuntimeError("proceed() was awaited after its call had ended.")
            original = await proceed()
            return recopied(original)  # so that a change in place shows as a change

        chain: Proceed = body
        for layer in self._inside_out:
            chain = partial(layer.around_call, CallInfo(node), _once(chain, layer))
        try:
            value = await chain()
            if original is not _NOTHING and _is_same(value, original):
                return original
            value = _checked(node, value)
        except BaseException:
            if original is not _NOTHING:
                _disown(node)
            raise
        _disown(node)
        return value


def _once(proceed: Proceed, layer: Middleware) -> Proceed:
    unused = [proceed]

    async def once() -> Any:
        if not unused:
            raise RuntimeError(
                f"{type(layer).__name__}.around_call awaited proceed() twice. To try again, use a Restart."
            )
        return await unused.pop()()

    return once


def _is_same(value: Any, original: Any) -> bool:
    try:
        return fingerprint(value) == fingerprint(original) and bool(value == original)
    except (RecursionError, ValueError, TypeError):
        return False


def _checked(node: Invocation, value: Any) -> Any:
    found: list[Any] = []
    try:
        value = node.target.checked(value, found)
    except BadValue as error:
        fix = "Have around_call return what proceed() gave, or a value of the same type."
        raise Halt(
            "failed", f"Middleware replaced its value with one that does not fit: {error}\n{fix}"
        ) from None
    node.provenance().carry(node.provenance().learn(found))
    return value


def _disown(node: Invocation) -> None:
    """The caller does not get what the body gave, so that is neither a fact nor an Actor's reply."""
    if node.kind == "tool" and node.seen is not None:
        node.seen.claims = {claim: None for claim in node.seen.claims if claim.call != node.id}
    if isinstance(node.state, Tracker):
        node.state.altered = True
