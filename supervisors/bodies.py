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
from actors.result import Halt, OutcomeUnknown
from actors.signature import suggestion
from actors.tools import Tool
from actors.toolsets import Member, Toolset
from actors.values import BadValue, Portable, recopied
from supervisors import consent
from supervisors.agents import AgentSeat
from supervisors.budget import Slot
from supervisors.context import SkillContext
from supervisors.delegation import Delegate, Delegation
from supervisors.evidence.facts import Observation
from supervisors.hosting import Host
from supervisors.journal.entries import Effect

if TYPE_CHECKING:
    from supervisors.invocation import Invocation
    from supervisors.journal.writer import Journal


async def run_skill(node: Invocation) -> Any:
    assert isinstance(node.target, Skill)
    return _returned(node, await node.target.fn(SkillContext(node), **_arguments(node)))


async def run_message(node: Invocation) -> Any:
    assert isinstance(node.target, Host)
    actor = await node.target.take_turn(node)
    return _returned(node, await actor.receive(SkillContext(node), *_arguments(node).values()))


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
    slot = Slot(node.budget)
    first = (Delegation(node, slot),) if isinstance(actual, Delegate) else _deps(node, actual)
    invoke = partial(actual.fn, *first, **arguments)
    value = consent.RUN_IT
    if tool is consent.ASK_USER:
        value = await consent.answer(node)
    elif tool.has_effect and node.place is not None:
        value = await consent.against_repeating(node, tool)
    node.on_abandon = slot.release
    try:
        if value is consent.RUN_IT:
            await slot.acquire()
        observation.begin()
        if node.run.journal is not None and not tool.read_only:
            await _announce_effect(node, node.run.journal, tool)
        if value is consent.RUN_IT:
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


async def _announce_effect(node: Invocation, journal: Journal, tool: Tool[..., Any]) -> None:
    """The start of an effect is on disk before it happens, so that a crash can never hide one."""
    if tool.has_effect:
        if node.run.leaving:
            await anyio.sleep_forever()
        node.run.effects.add(node)
        node.on_end(lambda _: node.run.effects.discard(node))
        journal.add(Effect(node.id))
    # So is a write to a source, or it could be read back as a fact after a loss of power.
    await journal.written(sync=tool.has_effect or bool(tool.source))
    if journal.sealed:
        raise Halt("failed", "The run could not be recorded, so this tool did not run.")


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
        if node.verdict is None and not isinstance(error, OutcomeUnknown):
            node.doubts = ()
        raise


def _deps(node: Invocation, tool: Tool[..., Any]) -> tuple[Any, ...]:
    deps = node.run.wiring.deps
    if tool.takes_deps and deps is None:
        raise Halt(
            "failed", f"{tool.name!r} takes Deps[...], but the run has none.\nPass app.run(..., deps=...)"
        )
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
