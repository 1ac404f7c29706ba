"""A MiniAgent: a call that runs a model loop, made at run time and never registered."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar, Unpack, overload

from msgspec import Struct

from actors.calls.call import Call, CallTarget, Options
from actors.calls.limits import Limits
from actors.definitions.context import Context
from actors.definitions.skill import Skill, Use, Uses, read_uses, without_patterns
from actors.definitions.tool import Tool
from actors.evidence.claims import Verdict
from actors.model.messages import Message
from actors.model.protocol import Model
from actors.values.copying import Portable, exact
from actors.values.keywords import ChecksKeywords, checks_keywords
from actors.values.options import require_number, require_type
from actors.values.signature import Signature
from actors.values.validation import checker

T = TypeVar("T", covariant=True)
Agent = TypeVar("Agent", bound=Call[Any])

ModelChoice = Model | str | Sequence[Model | str] | None

# The default output cap is what the model allows up to the first, or the second if that is unknown.
HIGHEST_DEFAULT_CAP, UNKNOWN_MODEL_CAP = 32_000, 8_192
# A quotation and a reason. With more room, a small model may ramble for many minutes.
VERDICT_CAP = 512


class Spawn(Struct, frozen=True, kw_only=True, metaclass=ChecksKeywords):
    """What each agent that a model spawns gets, as in `MiniAgent(can_spawn=Spawn(model="openai:MODEL"))`.

    Args:
        limits: Bounds on each of them, and on all below it.
        model: Their model. The default is their spawner's, with its settings.
        instructions: Text for their system prompt, in place of a line that asks for a complete answer.
    """

    limits: Limits | None = None
    model: ModelChoice = None
    instructions: str = ""

    def __post_init__(self) -> None:
        require_type("Spawn(limits=)", self.limits, Limits)
        require_type("Spawn(instructions=)", self.instructions, str)
        require_model("Spawn(model=)", self.model)


class AgentOptions(TypedDict, total=False):
    input: Any
    history: Iterable[Message]
    conversation: str | None
    instructions: str
    model: ModelChoice
    settings: Mapping[str, Any] | None
    max_turns: int
    can_spawn: bool | Spawn
    compact: bool
    name: str


class AgentSpec(CallTarget):
    """All that describes a MiniAgent, apart from its goal and input."""

    kind = "agent"
    signature = Signature("MiniAgent", lambda input=None: None, hidden=0)
    reports_partial = False
    """Whether, at a limit, it gets a last turn to say what it found."""
    can_ask: bool | None = False
    """Whether its model may put a question to the user. None means only in a run that someone attends."""

    def __init__(
        self,
        uses: Uses,
        output: Any,
        *,
        history: Iterable[Message] = (),
        conversation: str | None = None,
        instructions: str = "",
        model: ModelChoice = None,
        settings: Mapping[str, Any] | None = None,
        max_turns: int = 20,
        can_spawn: bool | Spawn = False,
        compact: bool = True,
        judges: str | None = None,
        name: str = "agent",
    ) -> None:
        require_type("MiniAgent(name=)", name, str)
        require_type("MiniAgent(instructions=)", instructions, str)
        require_type("MiniAgent(settings=)", settings, Mapping)
        require_number("MiniAgent(max_turns=)", max_turns, whole=True, positive=True)
        require_model("MiniAgent(model=)", model)
        if judges is not None:
            if not isinstance(judges, str) or not judges.strip():
                raise ValueError("MiniAgent(judges=) takes the statement to judge, as a string.")
            if output not in (str, Verdict):
                raise ValueError("A MiniAgent with judges= answers with a Verdict. Leave out output=.")
            output, judges = Verdict, exact(judges)
        self.judges = judges
        self.history = tuple(history)
        if not all(isinstance(message, Message) for message in self.history):
            raise TypeError("MiniAgent(history=) takes the messages of an earlier result: result.messages")
        if conversation is not None:
            require_conversation("MiniAgent(conversation=)", conversation)
            if self.history:
                raise ValueError(
                    "A MiniAgent with conversation= has the stored messages. Leave out history=."
                )
        self.conversation = conversation and exact(conversation)
        self.settings: Mapping[str, Any] = dict(settings or {})
        if "max_tokens" in self.settings:
            require_number("The setting max_tokens", self.settings["max_tokens"], whole=True, positive=True)
        self.uses, self.restrictions = without_patterns(read_uses(uses))
        self.output = output
        self.model = tuple(model) if isinstance(model, list) else model
        self.instructions, self.name = exact(instructions or ""), exact(name or "agent")
        self.max_turns, self.can_spawn, self.compact = max_turns, can_spawn, compact

    @property
    def is_brief(self) -> bool:
        """Whether it is a judge whose output cap was left to the runtime."""
        return self.judges is not None and "max_tokens" not in self.settings

    def cap_for(self, model: Model, reasons: bool = False) -> int:
        """The output cap of one reply. `reasons` says that the model was just seen to reason."""
        if self.is_brief and not (reasons or may_reason(model, self.settings)):
            cap = VERDICT_CAP
        else:
            usual = HIGHEST_DEFAULT_CAP if model.max_output else UNKNOWN_MODEL_CAP
            cap = self.settings.get("max_tokens", model.output_cap or usual)
        return min(cap, model.max_output or cap)

    def checked(self, value: Any, found: list[Portable] | None = None) -> Any:
        return checker(self.output)(super().checked(value, found))


def may_reason(model: Model, settings: Mapping[str, Any]) -> bool:
    extra = settings.get("extra_body")
    names = [*settings, *(extra if isinstance(extra, Mapping) else ())]
    # Every provider has names of its own for these settings.
    return model.reasons or any("thinking" in str(name) or "reasoning" in str(name) for name in names)


def each_model(choice: ModelChoice) -> Sequence[Model | str]:
    """The models of a choice, in the order in which they are tried."""
    if choice is None:
        return ()
    return choice if isinstance(choice, Sequence) and not isinstance(choice, str) else (choice,)


def require_conversation(label: str, id: object) -> None:
    if not isinstance(id, str):
        raise TypeError(f"{label} takes a string, not {type(id).__name__}.")
    if not (0 < len(id) <= 200 and id.isprintable()):
        raise ValueError(f"{label} takes 1 to 200 printable characters.")


def require_model(label: str, choice: Any) -> None:
    if isinstance(choice, list | tuple) and not choice:
        raise ValueError(f"{label} got an empty list. Name at least one model.")
    for model in each_model(choice):
        if not (isinstance(model, str) or hasattr(model, "hidden_tokens")):
            raise TypeError(
                f'{label} takes a name such as "anthropic:MODEL", or an instance of a subclass of '
                f"orchestrator.Model, not {type(model).__name__}."
            )


@checks_keywords("call")
class MiniAgent(Call[T]):
    """A `Call` in which a model works toward `goal`, calling what `uses` lists, until it answers.

        summary = await ctx.call(MiniAgent("Summarise the report", [read], output=Summary))

    Args:
        goal: What to do, in words.
        uses: The skills and tools that the model is offered. The caller must be allowed to use them.
        output: The type of the answer. An answer that does not fit goes back to the model.
        input: Data that goes with the goal.
        conversation: The id of a conversation in the app's store, of which this is the next turn.
        history: The `messages` of an earlier result, to continue from them without a store.
        instructions: Text for the system prompt.
        model: A `Model`, or a name such as "anthropic:MODEL". A list is a fallback order.
            The default is the app's.
        settings: Settings for the provider, such as `max_tokens` and `temperature`.
        max_turns: How many replies the model gets before the call is refused. The default is 20.
        can_spawn: Let the model delegate to MiniAgents of its own. A `Spawn` says what they get.
        compact: False makes it fail at the model's window, in place of dropping old results and turns.
        judges: A statement to judge. The answer is then a `Verdict`, whose quotation is checked.
        name: Its name in paths, events and traces.

    Raises `ValueError` for an empty goal, and `TypeError` or `ValueError` for an invalid option.
    """

    __slots__ = ()

    @overload
    def __init__(
        self: MiniAgent[Verdict], goal: str, uses: Uses = (), *, judges: str, **options: Unpack[AgentOptions]
    ) -> None: ...
    @overload
    def __init__(
        self: MiniAgent[str], goal: str, uses: Uses = (), **options: Unpack[AgentOptions]
    ) -> None: ...
    @overload
    def __init__(
        self, goal: str, uses: Uses = (), *, output: type[T], **options: Unpack[AgentOptions]
    ) -> None: ...
    @overload
    def __init__(
        self: MiniAgent[Any], goal: str, uses: Uses = (), output: Any = str, **options: Unpack[AgentOptions]
    ) -> None: ...
    def __init__(self, goal: str, uses: Uses = (), output: Any = str, **options: Any) -> None:
        if not isinstance(goal, str) or not goal.strip():
            raise ValueError('A MiniAgent needs a goal in words, such as MiniAgent("Summarise the report").')
        arguments = {"input": options.pop("input")} if "input" in options else {}
        self._address(AgentSpec(uses, output, **options), (), arguments)
        self.opts = Options(goal=exact(goal))


def reporting_partial(agent: Agent) -> Agent:
    """Give it a last turn at a limit. That is for agents which no code of the user's looks after."""
    assert isinstance(agent.target, AgentSpec)
    agent.target.reports_partial = True
    return agent


async def _agent_skill(ctx: Context, task: str = "", input: Any = None) -> str:
    """Have a model follow the skill's instructions.

    Args:
        task: What it is to do, with all that it needs to know.
        input: Data for the task, if there is any.
    """
    raise NotImplementedError


class AgentSkill(Skill[..., str]):
    """A registered skill whose body is a model loop. Its `task` argument is its goal."""

    kind = "agent"
    indirect: tuple[Use, ...] = ()
    """What the operator lets it cause through others, beyond what it lists."""
    own_tools: tuple[Tool[..., Any], ...] = ()
    """Tools that reach only what belongs to this skill. They are not registered and need no grant."""
    banned: frozenset[str] = frozenset()
    """The runtime's own tools, such as `ask_user`, that neither it nor any agent below it gets."""

    def __init__(self, name: str, description: str, uses: Uses = (), limits: Limits | None = None) -> None:
        super().__init__(_agent_skill, name=name, uses=uses, limits=limits, restart=None)
        self.description = description

    def spec(self, task: str, by_model: bool = False) -> AgentSpec:
        """What to run, asked for at each use. Its name and `uses` must be this skill's.

        `by_model` says that a model wrote the task.
        """
        raise NotImplementedError
