"""Meeting a call that has been here before: answer it from the record, or carry it on."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio
from msgspec.structs import replace

from actors.agent import AgentSpec
from actors.call import Target
from actors.hints import checker
from actors.limits import Usage
from actors.result import Ok, Result
from actors.values import BadValue, recopied
from supervisors.hosting import PATIENCE
from supervisors.identity import context_key, exact_key, likeness
from supervisors.invocation import Invocation
from supervisors.journal.classes import Unreadable
from supervisors.places import Place, Record


def locate(node: Invocation, target: Target | str | None) -> None:
    """Give a call its place, and the id that it had there if a resumed run meets it again."""
    run, parent = node.run, node.parent
    assert parent is not None and parent.place is not None
    above = parent.place
    run.located += 1
    if target is not None:
        node.place = _place_of(node, above, target)
    if node.place is not None and node.place.id is not None:
        node.id, node.continued = node.place.id, True
    else:
        node.id = (*parent.id, above.next_id)
        above.next_id += 1


def _place_of(node: Invocation, above: Place, target: Target | str) -> Place:
    run, envelope = node.run, node.envelope
    if above is run.top or isinstance(target, str):
        return above.child("" if above is run.top else f"?{target}", run.new_place)
    history = run.transcripts.digest(target.history) if isinstance(target, AgentSpec) else ""
    key = exact_key(target, node.arguments, envelope, history)
    if above.has_child(key):
        return above.child(key, run.new_place)
    is_tool = node.kind == "tool"
    context = None if is_tool or run.journal is None else context_key(target, envelope, history)
    if run.resumed:
        goal = None if is_tool else envelope.goal
        above.recognise(key, target.name, partial(likeness, target.name, node.arguments, goal), context)
    place = above.child(key, run.new_place)
    place.context = context
    return place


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
    if isinstance(target, AgentSpec) and target.output is not str:
        value = checker(target.output)(value)  # its output type may be another by now
    elif isinstance(target, AgentSpec) and not isinstance(value, str):
        raise BadValue("it is no text")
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
    node.doubts = record.doubts if place.in_doubt else ()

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
