"""The flat registry: every name stands for one skill or tool."""

from collections.abc import Iterable

from actors.definitions import ActorDefinition, Definition, Use, WithTools
from supervisors.authority import Directory


def registered(uses: Iterable[Use], known: Directory) -> dict[str, Definition]:
    """What `known` lacks of these objects and of all that their `uses` lead to."""
    found: dict[str, Definition] = {}
    waiting = list(uses)[::-1]
    while waiting:
        use = waiting.pop()
        if isinstance(use, str):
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
    return found
