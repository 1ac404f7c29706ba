"""The flat registry: every name stands for one skill or tool."""

from collections.abc import Iterable, Mapping
from typing import Any

from actors.calls.call import Call
from actors.definitions.mini_agent import AgentSpec
from actors.definitions.skill import ActorDefinition, Definition, Skill, Use, WithTools
from actors.definitions.toolset import Toolset, ToolsetMember
from orchestrator.app.misspellings import require_known_arguments, require_no_misspelling
from orchestrator.app.spec import AppSpec
from supervisors.policy.authority import Authority, Directory, covering
from supervisors.policy.policy import Policy


class Registry:
    def __init__(self, spec: AppSpec) -> None:
        self.entry_points: Mapping[str, Skill[..., Any]] = {
            each.name: each for each in spec.definitions if isinstance(each, Skill)
        }
        policy = spec.policy.joined(spec.configured_policy) if spec.configured_policy else spec.policy
        self.authority = Authority(_registered(spec.definitions, {}), policy)
        require_known_arguments(policy, self.authority.directory)
        self._written = spec.policy  # the command line reports on what its configuration adds
        self._brought: dict[str, Definition] = {}  # by root calls, and kept for resuming them

    def for_agents(self) -> dict[str, Skill[..., Any]]:
        """The entry points, apart from those that are denied, and SKILL.md skills that are for people."""
        return {
            name: skill
            for name, skill in self.entry_points.items()
            if name not in self.authority.denied and getattr(skill, "model_invocable", True)
        }

    def authority_for(self, call: Call[Any], resumable: bool) -> Authority:
        """The root call is the operator's own, so what it names need not be registered beforehand."""
        known, target = self.authority, call.target
        named = [target] if isinstance(target, Definition) else []
        extra = _registered(target.uses if isinstance(target, AgentSpec) else named, known.directory)
        if extra:
            require_no_misspelling(self._written, known.directory.keys() | extra.keys())
            require_known_arguments(known.policy, {**known.directory, **extra})
        if resumable:
            self._brought |= extra
        return Authority({**known.directory, **extra}, known.policy) if extra else known

    def authority_to_resume(self, added: Policy | None) -> Authority:
        known = self.authority
        if not (self._brought or added):
            return known
        directory = {**self._brought, **known.directory}
        # Extended first, so that a worker's own condition on a tool lifts nothing of the submitter's.
        policy = known.policy.joined(covering(added, directory)) if added else known.policy
        return Authority(directory, policy)


def _registered(uses: Iterable[Use], known: Directory) -> dict[str, Definition]:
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
            found.setdefault(name, ToolsetMember(toolset, name))
    return found
