"""What a run was asked to do, in a form from which it can be asked again."""

import os
from collections.abc import Mapping
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, fields

from actors.calls.call import Call, Options
from actors.calls.limits import Limits, Restart
from actors.definitions.mini_agent import (
    AgentSpec,
    MiniAgent,
    ModelChoice,
    Spawn,
    each_model,
)
from actors.definitions.skill import Use, WithTools
from actors.values.copying import BadValue
from supervisors.journal.class_lookup import Unreadable
from supervisors.journal.entries import Began
from supervisors.journal.packing import Packer
from supervisors.journal.unpacking import Unpacker
from supervisors.policy.authority import Directory
from supervisors.tree.submission import RunRequest


def describe(request: RunRequest, origin: Mapping[str, Any], packer: Packer, directory: Directory) -> Began:
    call, target = request.call, request.call.target
    options = {
        key: asdict(value) if isinstance(value, Struct) else value for key, value in asdict(call.opts).items()
    }
    described = {"name": call.name, "arguments": _checked(call, directory), "options": options}
    if isinstance(target, AgentSpec):
        described["agent"] = {
            "uses": _uses(target),
            "output": _hint(target.output),
            "history": target.history,
            "conversation": target.conversation,
            "instructions": target.instructions,
            "model": _names(target.model),
            "settings": {k: _NOT_STORED if k == "extra_headers" else v for k, v in target.settings.items()},
            "max_turns": target.max_turns,
            "can_spawn": _spawn(target.can_spawn),
            "compact": target.compact,
            "reports_partial": target.reports_partial,
            "can_ask": target.can_ask,
            "judges": target.judges,
        }
    return Began(
        {key: packer.value(value) for key, value in described.items()},
        request.goal,
        request.constraints,
        packer.value(dict(request.shared)),
        {key: packer.value(value) for key, value in asdict(request.limits).items()},
        dict(origin),
        request.caller,
        request.nonce,
        request.has_deps,
        request.inherited,
        os.getcwd(),
        request.piped,
    )


def _uses(agent: AgentSpec) -> list[tuple[str, bool]]:
    """Each name, and whether it comes with its tools. A narrowed tool is written as its patterns."""
    narrowed = {rule.tool for rule in agent.restrictions if rule.kind == "granted"}
    uses = [
        (u.skill.name, True) if isinstance(u, WithTools) else (u if isinstance(u, str) else u.name, False)
        for u in agent.uses
    ]
    patterns = [(word, False) for rule in agent.restrictions for word in rule.words]
    return [use for use in uses if use[0] not in narrowed] + patterns


def _checked(call: Call[Any], directory: Directory) -> dict[str, Any]:
    """Text for a secret parameter is known as a secret only once it has its annotated type."""
    target = directory.get(call.target) if isinstance(call.target, str) else call.target
    if target is None:
        return call.arguments
    try:
        return target.signature.accept(call.args, call.kwargs)
    except BadValue:
        return {}  # it will be refused


class _NotStored:
    def get_secret_value(self) -> None: ...


# A model object or a header may hold a key, so only the fact that there was one is kept.
_NOT_STORED = _NotStored()


def _names(choice: ModelChoice) -> Any:
    return choice if all(isinstance(model, str) for model in each_model(choice)) else _NOT_STORED


def _spawn(given: bool | Spawn) -> Any:
    if not isinstance(given, Spawn):
        return given
    limits = given.limits and asdict(given.limits)
    return {"limits": limits, "model": _names(given.model), "instructions": given.instructions}


def restore(began: Began, unpacker: Unpacker, directory: Directory, call: Call[Any] | None) -> RunRequest:
    """Raises `Unreadable`. A `call` stands in for the stored one."""
    try:
        limits = Limits(**{key: unpacker.value(value) for key, value in began.limits.items()})
        shared = msgspec.convert(unpacker.value(began.shared), dict[str, Any])
        call = call or _call(began, unpacker, directory)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise Unreadable(f"its stored call is damaged, or does not fit this code ({error!r:.200})") from None
    return RunRequest(
        call,
        began.goal,
        began.constraints,
        shared,
        limits,
        began.caller,
        piped=began.piped,
        nonce=began.nonce,
    )


def _call(began: Began, unpacker: Unpacker, directory: Directory) -> Call[Any]:
    described = {key: unpacker.value(value) for key, value in began.call.items()}
    name, arguments, options = described["name"], described["arguments"], described["options"]
    for each in fields(Options):
        given = options[each.name]
        if cls := {"limits": Limits, "restart": Restart}.get(each.name):
            options[each.name] = None if given is None else cls(**given)
        else:
            options[each.name] = msgspec.convert(given, each.type)
    call: Call[Any]
    if agent := described.get("agent"):
        uses = [_use(used, wide, directory) for used, wide in agent.pop("uses")]
        output, reports_partial = _annotation(agent.pop("output")), agent.pop("reports_partial", False)
        can_ask = agent.pop("can_ask", False)
        if isinstance(spawn := agent["can_spawn"], dict):
            limits = spawn.pop("limits")
            agent["can_spawn"] = Spawn(limits=limits and Limits(**limits), **spawn)
        call = MiniAgent(options["goal"], uses, output, name=name, **agent, **arguments)
        assert isinstance(call.target, AgentSpec)
        call.target.reports_partial, call.target.can_ask = reports_partial, can_ask
    else:
        call = Call(name, **arguments)
    call.opts, call.submitted = Options(**options), True
    return call


def _use(name: str, wide: bool, directory: Directory) -> Use:
    if wide and name not in directory:
        raise Unreadable(f"the skill {name!r} is not registered")
    return WithTools(directory[name]) if wide else name


def _hint(hint: Any) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Literal:
        return "literal", args
    if origin is Union or origin is UnionType:
        return "union", list(map(_hint, args))
    if origin is None:
        return "plain", None if hint is NoneType else "..." if hint is ... else hint
    return origin, list(map(_hint, args))


def _annotation(stored: Any) -> Any:
    head, body = stored
    if head == "plain":
        return ... if body == "..." else body or NoneType
    if head == "literal":
        return Literal[body]
    args = tuple(map(_annotation, body))
    return reduce(or_, args) if head == "union" else head[args]
