"""What each kind of call does once it has been admitted."""

from __future__ import annotations

import inspect
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread

from actors.agent import AgentSkill, AgentSpec
from actors.definitions import Skill
from actors.loop import AgentLoop
from actors.model import ModelError
from actors.result import Halt
from actors.signature import suggestion
from actors.tools import Tool
from actors.toolsets import Member, Toolset
from actors.values import BadValue, Portable, recopied
from supervisors import consent, effects
from supervisors.agents import AgentSeat
from supervisors.budget import Slot
from supervisors.context import SkillContext
from supervisors.delegation import Delegate, Delegation
from supervisors.evidence.facts import Observation
from supervisors.hosting import Host
from supervisors.progress import Tracker

if TYPE_CHECKING:
    from supervisors.invocation import Invocation


async def run_skill(node: Invocation) -> Any:
    assert isinstance(node.target, Skill)
    return _returned(node, await node.target.fn(SkillContext(node), **_arguments(node)))


async def run_message(node: Invocation) -> Any:
    assert isinstance(node.target, Host)
    actor = await node.target.take_turn(node)
    handling = actor.receive(SkillContext(node), *_arguments(node).values())
    if node.run.journal is not None:
        node.tracker = Tracker()
    return _returned(node, await (node.tracker.follow(handling) if node.tracker else handling))


async def run_agent(node: Invocation) -> Any:
    spec = (
        node.target.spec(node.arguments.get("task", ""))
        if isinstance(node.target, AgentSkill)
        else node.target
    )
    assert isinstance(spec, AgentSpec)
    try:
        seat = AgentSeat(node, spec)
        await seat.prepare()
        return await AgentLoop(seat, spec, node.arguments).run()
    except ModelError as error:
        raise Halt("failed", str(error)) from error


async def run_tool(node: Invocation) -> Any:
    tool = node.target
    assert isinstance(tool, Tool)
    if isinstance(tool, Member | Toolset) and tool.name not in node.run.wiring.stand_ins:
        tool = await _resolved(node, tool)
    actual = node.run.wiring.stand_ins.get(tool.name, tool)
    arguments = _arguments(node)
    observation = Observation(node, tool)
    slot = Slot(node.budget, node.own_clock)
    first = (Delegation(node, slot),) if isinstance(actual, Delegate) else _deps(node, actual)
    invoke = partial(actual.fn, *first, **arguments)
    value, settles = effects.RUN_IT, None
    if tool is consent.ASK_USER:
        value = await consent.answer(node)
    elif tool.has_effect:
        value, settles = await effects.against_repeating(node, tool)
    node.on_abandon = slot.release
    try:
        if value is effects.RUN_IT:
            await slot.acquire()
        observation.begin()
        if node.run.journal is not None and not tool.read_only:
            await effects.announce(node, tool, settles)
        if value is effects.RUN_IT:
            value = _returned(node, await _invoke(node, invoke, actual.is_async, tool.has_effect))
    except BaseException:
        observation.end(None, returned=False)
        raise
    finally:
        slot.release()
    observation.end(value, returned=node.verdict is None or node.in_thread)
    if node.verdict is None or node.in_thread:  # one that swallowed its cancellation proves nothing
        node.doubts = ()
    if tool.has_effect and node.place is not None:
        node.place.note_effect(tool.name)
    return value


async def once_approved(body: Callable[[Invocation], Awaitable[Any]], node: Invocation) -> Any:
    await consent.approval(node)
    return await body(node)


async def _resolved(node: Invocation, wanted: Member | Toolset) -> Tool[..., Any]:
    """Ask the toolset, which may have to start first, and check what admission could not know."""
    tools = await node.run.wiring.tools_of(wanted.toolset if isinstance(wanted, Member) else wanted)
    if wanted.name not in tools:
        hint = suggestion(wanted.name, tools) or f" There are: {', '.join(list(tools)[:20])}"
        raise Halt("refused", f"There is no tool named {wanted.name!r}.{hint}", "undeclared")
    try:
        node.arguments = tools[wanted.name].signature.accept((), node.arguments)
    except BadValue as error:
        raise Halt("refused", str(error), "invalid_arguments") from None
    return tools[wanted.name]


async def _invoke(node: Invocation, invoke: partial[Any], is_async: bool, has_effect: bool) -> Any:
    """The outcome counts as unknown from the start, until the tool has raised or its value is accepted."""
    if has_effect or not is_async:
        node.doubts = ((node.envelope.path, has_effect),)
    node.in_thread = not is_async
    try:
        if is_async:
            return await invoke()
        # Slots already bound the threads, and an abandoned one must not hold back the others.
        unbounded = anyio.CapacityLimiter(math.inf)
        value = await anyio.to_thread.run_sync(invoke, abandon_on_cancel=True, limiter=unbounded)
        if inspect.isawaitable(value):
            node.in_thread = False
            return await value
        return value
    except Exception as error:
        if node.verdict is None and not (has_effect and effects.leaves_doubt(error)):
            node.doubts = ()
        raise


def _deps(node: Invocation, tool: Tool[..., Any]) -> tuple[Any, ...]:
    deps = node.run.wiring.deps
    if tool.takes_deps and deps is None:
        lack = f"{tool.name!r} takes Deps[...], but the run has none."
        if node.run.may_lack_deps:
            node.run.halt("failed", f"{lack}\nPass them again: app.resume({node.run.run_id!r}, deps=...)")
        raise Halt("failed", f"{lack}\nPass app.run(..., deps=...)")
    return (deps,) if tool.takes_deps else ()


def _arguments(node: Invocation) -> dict[str, Any]:
    """A later attempt must not see what this one does to its arguments."""
    return node.arguments if node.restart is None else recopied(node.arguments)


def _returned(node: Invocation, value: Any) -> Any:
    found: list[Portable] = []
    try:
        value = node.target.signature.returned(value, found)
    except BadValue as error:
        raise Halt(
            "failed", f"{error}\nReturn what the annotation says, or correct the annotation."
        ) from None
    if found:
        node.carry(node.learn(found))
    return value
