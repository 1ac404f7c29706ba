"""Meeting a call that has been here before: answer it from the record, or carry it on."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from msgspec.structs import replace

from actors.call import Target
from actors.limits import Usage
from actors.result import Ok, Result
from actors.values import BadValue, recopied
from supervisors.hosting import PATIENCE
from supervisors.invocation import Invocation
from supervisors.journal.classes import Unreadable
from supervisors.places import Place, Record, place_key


def locate(node: Invocation, target: Target | str | None) -> None:
    """Give a call its place, and the id that it had there if a resumed run meets it again."""
    run, parent = node.run, node.parent
    assert parent is not None and parent.place is not None
    above = parent.place
    if target is not None:
        key = f"?{target}" if isinstance(target, str) else place_key(target, node.arguments, node.envelope)
        node.place = above.child("" if above is run.top else key, run.new_place)
    if node.place is not None and node.place.id is not None:
        node.id, node.continued = node.place.id, True
    else:
        node.id = (*parent.id, above.next_id)
        above.next_id += 1


def replayed(node: Invocation, target: Target | str, place: Place) -> bool:
    record = place.record
    if record is None or not record.stands:
        return False
    try:
        result = _readable(node, target, record)
    except (Unreadable, BadValue):
        return False  # the code has changed, so it runs again; a tool with an effect asks first
    assert node.parent is not None
    node.parent.doubts += record.doubts
    node.replay(replace(result, order=node.order, call=node.call))
    if record.admitted:
        _charge_group(node, result.usage)
    return True


def _readable(node: Invocation, target: Target | str, record: Record) -> Result[Any]:
    if record.stored is None or not isinstance(record.result, Ok):
        return recopied(record.result)  # type: ignore[no-any-return]
    assert node.run.unpacker is not None
    value = node.run.unpacker.value(record.stored.value)
    return replace(
        record.result, value=value if isinstance(target, str) else target.signature.returned(value, [])
    )


def stand_in(node: Invocation, place: Place) -> Callable[[Invocation], Awaitable[Any]] | None:
    """For a call that was stopped part-way and must not run again: a body that waits to be stopped."""
    record = place.record
    if record is None or record.stands or not (place.delivered or node.run.strayed is not None):
        return None
    carry_on(node, place)
    node.receive(record.result.exposure)
    node.carry(record.result.claims)

    assert node.parent is not None
    patience = 0 if node.parent.verdict else PATIENCE  # nobody is left to stop a clean-up's call

    async def wait(_: Invocation) -> Any:
        await anyio.sleep(record.seconds + patience)
        return record.result.unwrap()

    return wait


def carry_on(node: Invocation, place: Place) -> None:
    """Take up an interrupted call. The budgets further up have its spending already."""
    spent = place.spent
    node.calls, node.tokens, node.cost, node.attempt = spent.calls, spent.tokens, spent.cost, place.attempt
    if node.own is not None:
        node.own.calls, node.own.tokens, node.own.cost = spent.calls, spent.tokens, spent.cost or 0.0
    _charge_group(node, spent)
    if place.in_doubt:
        node.doubts = ((node.envelope.path, True),)
    if place.carried is not None:
        seen, node.below, claims = place.carried
        node.receive(seen)
        node.carry(claims)
        node.claimed = sum(claim.call == node.id for claim in claims)
        node.knows().unread.append(claims)


def _charge_group(node: Invocation, spent: Usage) -> None:
    """A gather's budget is made anew each time, as is a resumed run's, and must not come back full."""
    if node.group is not None:
        node.group.calls += 1 + spent.calls
        node.group.tokens += spent.tokens
        node.group.cost += spent.cost or 0.0
