"""Values on their way into a body, and out of it."""

from typing import Any

from actors.calls.result import Halt
from actors.values.copying import BadValue, Portable, recopied
from supervisors.tree.invocation import Invocation


def arguments_of(node: Invocation) -> dict[str, Any]:
    """A later attempt must not see what this one does to its arguments."""
    return node.arguments if node.task.restart is None else recopied(node.arguments)


def returned(node: Invocation, value: Any) -> Any:
    """A checked copy. The call's result carries the claims that are inside it."""
    signature = node.target.signature
    if type(value) is signature.returned_scalar:
        return value
    found: list[Portable] = []
    try:
        value = signature.returned(value, found)
    except BadValue as error:
        fix = "Return what the annotation says, or correct the annotation."
        raise Halt("failed", f"{error}\n{fix}") from None
    if found:
        node.provenance().carry(node.provenance().learn(found))
    return value
