"""The flat registry: every name stands for one skill or tool."""

from collections.abc import Iterable

from actors.definitions import ActorDefinition, Definition, Use, WithTools
from actors.toolsets import Member, Toolset
from supervisors.authority import Directory


def registered(uses: Iterable[Use], known: Directory) -> dict[str, Definition]:
    """What `known` lacks of these objects and of all that their `uses` lead to."""
    found: dict[str, Definition] = {}
    waiting = list(uses)[::-1]
    named: list[str] = []
    while waiting:
        use = waiting.pop()
        if isinstance(use, str):
            named.append(use)
            continue
        definition = use.skill if isinstance(use, WithTools) else use
        holder = known.get(definition.name) or found.get(definition.name)
        if holder is None:
            found[definition.name] = definition
            # Annotations that cannot be read are reported now, not in the middle of a run.
            definition.signature.checks  # noqa: B018
            if isinstance(definition, ActorDefinition):
                definition.constructor.checks  # noqa: B018
            waiting += reversed(definition.uses)
        elif holder is not definition:
            raise ValueError(f"Two different objects are named {definition.name!r}. Give one another name=.")
    # A name within a toolset gets an entry too, so that routes to it can be followed before anything starts.
    for name in named:
        key = name.partition(".")[0] + ".*"
        toolset = found.get(key) or known.get(key)
        if isinstance(toolset, Toolset) and name.startswith(toolset.prefix) and name not in known:
            found.setdefault(name, Member(toolset, name))
    return found
