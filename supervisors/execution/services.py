"""What the bodies of one run's calls need, besides the tree."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import date
from typing import Any

from msgspec import Struct, field

from actors.definitions.mini_agent import ModelChoice
from actors.definitions.tool import Tool
from actors.definitions.toolset import Toolset
from actors.model.protocol import Model
from supervisors.approval.pending_inputs import PendingInputs
from supervisors.conversation.keeper import Keeper
from supervisors.conversation.open_turns import OpenTurns
from supervisors.events import Observer
from supervisors.execution.model_fallback import Fallback
from supervisors.influence.tracker import Influence
from supervisors.middleware import Middleware
from supervisors.policy.authority import Authority
from supervisors.replay.memory_recorder import MemoryRecorder
from supervisors.tree.invocation import Body, Invocation


class Wiring(Struct, frozen=True):
    """What the app lends to a run."""

    authority: Authority
    models_for: Callable[[ModelChoice], Sequence[Model]]
    tools_of: Callable[[Toolset], Awaitable[Mapping[str, Tool[..., Any]]]]
    stand_ins: Mapping[str, Tool[..., Any]]
    observers: Sequence[Observer]
    deps: Any
    middleware: Sequence[Middleware] = ()
    conversations: Keeper | None = None
    owner: str | None = None  # whose conversations its ids name
    project_rules: str = ""
    folder: str | None = None  # the working folder of a local command, which each of its agents is told
    hides_folders: bool = False  # its caller is elsewhere, and is not to learn this machine's paths
    skill_turn: str | None = None  # the conversation in which a person has called the root skill by name
    attended: bool | None = None  # whether someone is there to answer: yes, never, or perhaps later


class Services(Struct, eq=False):
    wiring: Wiring
    recorder: MemoryRecorder
    inputs: PendingInputs | None
    influence: Influence
    model_layers: Callable[[Invocation, Fallback], Sequence[Middleware]]
    """The middleware around one MiniAgent's requests."""
    handle_message: Body
    """The body of a message with no middleware around it, for rebuilding an Actor."""
    turns: OpenTurns | None = None
    today: date = field(default_factory=date.today)  # fixed, or midnight would spoil a cached prompt
    may_lack_deps: bool = False  # it is resumed, and its journal does not say whether it began with deps
    actors: Any = None  # `actor_directory` keeps this
    unavailable: set[Toolset] = set()  # those that the operator has been told of


def services_of(node: Invocation) -> Services:
    services: Services = node.run.services
    return services
