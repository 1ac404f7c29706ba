"""A tool call: finding the tool, waiting for a slot, and calling its function."""

import inspect
import math
from functools import partial
from typing import Any

import anyio
import anyio.to_thread

from actors.calls.result import Halt
from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset, ToolsetMember
from actors.values.copying import BadValue
from actors.values.options import suggestion
from supervisors.approval.middleware import ASK_USER, answer_to
from supervisors.budget.budget import Slot
from supervisors.execution.remote_call import Delegate, Delegation
from supervisors.execution.services import services_of
from supervisors.execution.unknown_outcomes import leaves_doubt
from supervisors.execution.values import arguments_of, returned
from supervisors.replay.effect_guard import ToolRun
from supervisors.tree.interruption import halt
from supervisors.tree.invocation import Body, Invocation


async def resolve_member(node: Invocation) -> None:
    """Ask the toolset, which may have to start first, and check what admission could not know."""
    wanted = node.target
    if not isinstance(wanted, ToolsetMember | Toolset) or wanted.name in services_of(node).wiring.stand_ins:
        return
    tools = await services_of(node).wiring.tools_of(
        wanted.toolset if isinstance(wanted, ToolsetMember) else wanted
    )
    if wanted.name not in tools:
        hint = suggestion(wanted.name, tools) or f" There are: {', '.join(list(tools)[:20])}"
        raise Halt("refused", f"There is no tool named {wanted.name!r}.{hint}", "undeclared")
    try:
        node.arguments = tools[wanted.name].signature.accept((), node.arguments)
    except BadValue as error:
        raise Halt("refused", str(error), "invalid_arguments") from None
    node.target = tools[wanted.name]


async def run_tool(inner: Body, node: Invocation) -> Any:
    """Hold a concurrency slot around `inner`, unless the result is known and no function will be called."""
    state: ToolRun = node.state or ToolRun()
    node.state = state
    if node.target is ASK_USER:
        inputs, question = services_of(node).inputs, node.arguments["question"]
        state.value = await answer_to(inputs, node, "ctx.ask_user waits for a person", "", question)
        services_of(node).influence.person_says(node, state.value)
    slot = Slot(node.budget, node.task.own_deadline)
    state.invoke = _bound(node, slot)
    node.task.on_abandon = slot.release
    try:
        if not state.is_known:
            await slot.acquire()
        return await inner(node)
    finally:
        slot.release()


async def call_function(node: Invocation) -> Any:
    """The outcome counts as unknown from the start, until the tool has raised or its value is accepted."""
    task, state, tool = node.task, node.state, node.target
    assert isinstance(tool, Tool)
    if state.is_known:
        task.unknown_outcomes = ()
        return state.value
    invoke, is_async = state.invoke
    if tool.has_effect or not is_async:
        task.unknown_outcomes = ((node.envelope.path, tool.has_effect),)
    task.in_thread = not is_async
    try:
        if is_async:
            value = await invoke()
        else:
            # Slots already bound the threads, and an abandoned one must not hold back the others.
            unbounded = anyio.CapacityLimiter(math.inf)
            value = await anyio.to_thread.run_sync(invoke, abandon_on_cancel=True, limiter=unbounded)
            if inspect.isawaitable(value):
                task.in_thread = False
                value = await value
    except Exception as error:
        if task.stop_reason is None and not (tool.has_effect and leaves_doubt(error)):
            task.unknown_outcomes = ()
        raise
    value = returned(node, value)
    if task.stop_reason is None or task.in_thread:  # one that swallowed its cancellation proves nothing
        task.unknown_outcomes = ()
    return value


def _bound(node: Invocation, slot: Slot) -> tuple[partial[Any], bool]:
    """The function with its arguments, and whether it is async."""
    services, tool = services_of(node), node.target
    assert isinstance(tool, Tool)
    tool, deps = services.wiring.stand_ins.get(tool.name, tool), services.wiring.deps
    first: tuple[Any, ...] = ()
    if isinstance(tool, Delegate):
        first = (Delegation(node, slot),)
    elif tool.takes_deps and deps is not None:
        first = (deps,)
    elif tool.takes_deps:
        lack = f"{tool.name!r} takes Deps[...], but the run has none."
        if services.may_lack_deps:
            halt(node.run, "failed", f"{lack}\nPass them again: app.resume({node.run.run_id!r}, deps=...)")
        raise Halt("failed", f"{lack}\nPass app.run(..., deps=...)")
    return partial(tool.fn, *first, **arguments_of(node)), tool.is_async
