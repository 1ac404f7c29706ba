"""A MiniAgent: a call that runs a model loop, made at run time and never registered."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, TypeVar, Unpack, overload

from actors.calls.call import Call, CallTarget, Options
from actors.calls.limits import Limits
from actors.definitions.context import Context
from actors.definitions.skill import Skill, Use, Uses, read_uses
from actors.definitions.tool import Tool
from actors.evidence.claims import Verdict
from actors.model.messages import Message
from actors.model.protocol import Model
from actors.values.copying import Portable, exact
from actors.values.keywords import checks_keywords
from actors.values.options import require_number, require_type
from actors.values.signature import Signature
from actors.values.validation import checker

T = TypeVar("T", covariant=True)

DEFAULT_OUTPUT_CAP = 8_192
# A quotation and a reason. With more room, a small model may ramble for many minutes.
VERDICT_CAP = 512


class AgentOptions(TypedDict, total=False):
    input: Any
    history: Iterable[Message]
    instructions: str
    model: Model | str | None
    settings: Mapping[str, Any] | None
    max_turns: int
    can_spawn: bool
    name: str


class AgentSpec(CallTarget):
    """All that describes a MiniAgent, apart from its goal and input."""

    kind = "agent"
    signature = Signature("MiniAgent", lambda input=None: None, hidden=0)

    def __init__(
        self,
        uses: Uses,
        output: Any,
        *,
        history: Iterable[Message] = (),
        instructions: str = "",
        model: Model | str | None = None,
        settings: Mapping[str, Any] | None = None,
        max_turns: int = 20,
        can_spawn: bool = False,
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
        self.settings: Mapping[str, Any] = dict(settings or {})
        self.output_cap: int = self.settings.get("max_tokens", DEFAULT_OUTPUT_CAP)
        require_number("The setting max_tokens", self.output_cap, whole=True, positive=True)
        self.uses, self.output, self.model = read_uses(uses), output, model
        self.instructions, self.name = exact(instructions or ""), exact(name or "agent")
        self.max_turns, self.can_spawn = max_turns, can_spawn

    @property
    def is_brief(self) -> bool:
        """Whether it is a judge whose output cap was left to the runtime."""
        return self.judges is not None and "max_tokens" not in self.settings

    def cap_for(self, model: Model, reasons: bool = False) -> int:
        """The output cap of one reply. `reasons` says that the model was just seen to reason."""
        extra = self.settings.get("extra_body")
        names = [*self.settings, *(extra if isinstance(extra, Mapping) else ())]
        # Every provider has names of its own for these settings.
        asked = any("thinking" in str(name) or "reasoning" in str(name) for name in names)
        cap = VERDICT_CAP if self.is_brief and not (reasons or asked or model.reasons) else self.output_cap
        return min(cap, model.max_output or cap)

    def checked(self, value: Any, found: list[Portable] | None = None) -> Any:
        return checker(self.output)(super().checked(value, found))


def require_model(label: str, model: object) -> None:
    if not (model is None or isinstance(model, str) or hasattr(model, "hidden_tokens")):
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
        history: The `messages` of an earlier result, to continue that conversation.
        instructions: Text for the system prompt.
        model: A `Model`, or a name such as "anthropic:MODEL". The default is the app's.
        settings: Settings for the provider, such as `max_tokens` and `temperature`.
        max_turns: How many replies the model gets before the call is refused. The default is 20.
        can_spawn: Let the model delegate to MiniAgents of its own.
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


async def _agent_skill(ctx: Context, task: str = "", input: Any = None) -> str:
    raise NotImplementedError


class AgentSkill(Skill[..., str]):
    """A registered skill whose body is a model loop. Its `task` argument is its goal."""

    kind = "agent"
    indirect: tuple[Use, ...] = ()
    """What the operator lets it cause through others, beyond what it lists."""
    own_tools: tuple[Tool[..., Any], ...] = ()
    """Tools that reach only what belongs to this skill. They are not registered and need no grant."""

    def __init__(self, name: str, description: str, uses: Uses = (), limits: Limits | None = None) -> None:
        super().__init__(_agent_skill, name=name, uses=uses, limits=limits, restart=None)
        self.description = description

    def spec(self, task: str) -> AgentSpec:
        """What to run, asked for at each use. Its name and `uses` must be this skill's."""
        raise NotImplementedError
