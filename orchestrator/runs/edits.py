"""What can be said of an edited approval before it is stored."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from actors.definitions.toolset import ToolsetMember
from actors.values.copying import BadValue, copied
from actors.values.encoding import to_json
from actors.values.masking import MASK, masked
from supervisors.approval.edits import NOT_A_MESSAGE, edited, require_allowed
from supervisors.journal import entries
from supervisors.journal.class_lookup import Unreadable
from supervisors.journal.history import History
from supervisors.policy.authority import Authority


class BadEdit(ValueError):
    """The changes were refused, and the item still waits."""


def read_edit(text: str) -> dict[str, Any]:
    """The changes that a person has typed."""
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise BadEdit(f'The changes must be one JSON object, such as {{"amount": 50}}: {error}.') from None


def checked_edit(
    history: History, asked: entries.Asked, arguments: Mapping[str, Any], authority: Authority | None
) -> dict[str, Any] | None:
    """Those of the arguments that change something, as JSON data. Raises `BadEdit`.

    Without the run's code in `authority`, it is left to the run to check that they fit.
    """
    try:
        if asked.kind != "approval":
            raise BadValue(f"Only an approval can be edited, and this item is of the kind {asked.kind}.")
        if history.calls[asked.call].started.kind == "message":
            raise BadValue(NOT_A_MESSAGE)
        changes = _changes(history.item(asked).arguments, arguments)
        if changes and authority is not None:
            _require_fit(history, asked, changes, authority)
    except BadValue as error:
        raise BadEdit(f"{masked(str(error))}\nNothing was decided, and {asked.id} still waits.") from None
    return changes or None


def _changes(shown: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        given = msgspec.json.decode(to_json(copied(dict(arguments)), strict=True))
        msgspec.msgpack.encode(given)  # as a served task keeps its decisions
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise BadValue(f"The changes cannot be stored: {error}.") from None
    old = json.loads(to_json({name: shown[name] for name in given if name in shown}))
    hidden, changes = masked(old), {}
    for name, value in given.items():
        # A person may send back what `show` printed, with masks in place of secrets.
        if name in old and to_json(value) in (to_json(old[name]), to_json(hidden[name])):
            continue
        if name in old and hidden[name] != old[name] and MASK in to_json(value):
            raise BadValue(
                f"{name!r} has {MASK} in place of a secret. Give its whole value, or leave it out."
            )
        changes[name] = value
    return changes


def _require_fit(
    history: History, asked: entries.Asked, changes: Mapping[str, Any], authority: Authority
) -> None:
    started = history.calls[asked.call].started
    target = authority.find(started.name)
    # Only its server knows the parameters of a toolset's tool.
    if target is None or isinstance(target, ToolsetMember) or target.kind != started.kind:
        return
    try:
        arguments = {name: history.unpacker.value(value) for name, value in started.arguments.items()}
    except Unreadable:
        return
    require_allowed(authority.policy, target, edited(target, arguments, {**asked.edit, **changes}))
