"""What a MiniAgent's model is offered, and how its tool calls become calls."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any
from zlib import crc32

import msgspec

from actors.agent.conversion import converted
from actors.agent.prompt import answer, edit_lines, notes, quoted
from actors.agent.tool_search import Catalogue
from actors.calls.call import Call, call_to
from actors.calls.edit import Edit
from actors.calls.result import Err, Halt, Ok, Result
from actors.definitions.mini_agent import AgentOptions, AgentSpec, MiniAgent, Spawn, reporting_partial
from actors.definitions.skill import Definition, Skill, Use, WithTools
from actors.definitions.tool import Tool
from actors.model.messages import ToolCall
from actors.model.protocol import ToolSpec
from actors.values.blocks import entries
from actors.values.copying import BadValue
from actors.values.docstrings import without_parameters
from actors.values.encoding import to_json
from actors.values.signature import Signature

SPAWN = "spawn_agent"
VERIFY = "verify"
FINAL_ANSWER = "final_answer"
SEARCH = "search_tools"
USE = "use_tool"

# With more tools or bytes than this, a model gets a search tool in place of the full list.
MAX_SPECS = 40
MAX_SPEC_BYTES = 40_000


def _spawn(
    goal: Annotated[str, "Its task, with all that it needs to know, and what it should report."],
    uses: Annotated[
        list[str] | None, "The names of those of your tools that it may call. Default: all."
    ] = None,
    name: Annotated[str, "A word for its role, such as reviewer."] = "agent",
    judges: Annotated[
        str | None, "A statement that it is to answer for, against or unknown, with a quote."
    ] = None,
) -> None: ...
def _verify(
    statement: Annotated[str, "One sentence that is true or false, and clear by itself."],
) -> None: ...
def _search(
    query: Annotated[str, "A few keywords. Empty lists everything."] = "",
    offset: Annotated[int, "How many matches to skip."] = 0,
) -> None: ...
def _use(
    name: Annotated[str, "Its name, as the search gave it."],
    arguments: Annotated[dict[str, Any], "Its arguments, by name."],
) -> None: ...


_SPAWN_SIGNATURE = Signature(SPAWN, _spawn, hidden=0)
_VERIFY_SIGNATURE = Signature(VERIFY, _verify, hidden=0)
_SEARCH_SIGNATURE = Signature(SEARCH, _search, hidden=0)
_USE_SIGNATURE = Signature(USE, _use, hidden=0)
_SEARCH_DESCRIPTION = (
    "You have {:,} more skills and tools, which are not listed here. Search their names and descriptions "
    f"by keywords, then call one with {USE}. Search before you conclude that nothing fits."
)
_USE_DESCRIPTION = f"Call a skill or tool that {SEARCH} found, with arguments that fit its parameters."
_SPAWN_DESCRIPTION = (
    "Delegate a goal to a new agent and get its answer. It cannot see this conversation. "
    "Several at once run in parallel."
)
_SPAWNED = (
    "Work on your own goal only. Your caller sees only your final answer, so put all that it needs there."
)
_VERIFY_DESCRIPTION = (
    "Check one plain statement against the sources that you and your agents have read. Each source gets a "
    "judge of its own. You get their quotations, and how many are independent: copies count as one."
)


@lru_cache(4096)
def _label(name: str) -> str:
    """A tool name that every provider accepts. Letters outside ASCII give way to a checksum of the name."""
    if name.isascii():
        return _underscored(name)
    unaccented = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall("[a-zA-Z0-9]+", unaccented))[:54] or "tool"
    return _underscored(f"{stem}_{crc32(name.encode()):08x}")


def _underscored(name: str) -> str:
    label = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return (label if re.match("[a-zA-Z_]", label) else "_" + label)[:64]


def _by_label(offered: Sequence[Definition], label_of: Callable[[str], str]) -> dict[str, Definition]:
    labelled: dict[str, Definition] = {}
    # Names that need no change choose first, so that they keep their spelling.
    for definition in sorted(offered, key=lambda d: label_of(d.name) != d.name):
        label, number = label_of(definition.name), 1
        while label in labelled or label in (SPAWN, FINAL_ANSWER, SEARCH, USE):
            number += 1
            label = f"{label_of(definition.name)[:58]}_{number}"
        labelled[label] = definition
    return labelled


def _tidied(name: str) -> str:
    """A name that a model made up, fit to stand in a path."""
    return re.sub(r"[^\w-]", "_", name)[:64] or "_"


def read_arguments(text: str, convert: bool = True) -> dict[str, Any]:
    try:
        value = msgspec.json.decode(text.strip() or "{}")
        if convert and isinstance(value, str):  # some models encode their arguments twice
            value = msgspec.json.decode(value)
        return msgspec.convert(value, dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise BadValue(f"The arguments must be one JSON object: {error}.") from None


def _accepted(signature: Signature, arguments: dict[str, Any]) -> dict[str, Any]:
    return signature.accept((), converted(arguments, signature.schema))


class Toolbox:
    def __init__(self, spec: AgentSpec, offered: Sequence[Definition]) -> None:
        self._spec = spec
        self._not_made: set[int] = set()
        self.notes = notes(offered)
        self._offered = _by_label(offered, _label)
        self._catalogue: Catalogue | None = None
        if (specs := _specs_if_they_fit(self._offered)) is None:
            # A handful of plain tools, such as those for files, stay in view beside skills and servers.
            plain = {k: d for k, d in self._offered.items() if isinstance(d, Tool) and "." not in d.name}
            specs = _specs_if_they_fit(plain) or ()
            self._catalogue = Catalogue(self._offered)
            description = _SEARCH_DESCRIPTION.format(len(self._offered) - len(specs))
            specs += (
                ToolSpec(SEARCH, description, _SEARCH_SIGNATURE.schema),
                ToolSpec(USE, _USE_DESCRIPTION, _USE_SIGNATURE.schema),
            )
        self.specs: tuple[ToolSpec, ...] = specs
        self._verify: str | None = None
        if spec.can_spawn:
            # A tool of the user's keeps this name, since their prompts may refer to it.
            self._verify = VERIFY
            while self._verify in self._offered:
                self._verify += "_statement"
            self.specs += (
                ToolSpec(SPAWN, _SPAWN_DESCRIPTION, _SPAWN_SIGNATURE.schema),
                ToolSpec(self._verify, _VERIFY_DESCRIPTION, _VERIFY_SIGNATURE.schema),
            )

    def starts_agents(self, tool_call: ToolCall) -> bool:
        return bool(self._spec.can_spawn) and tool_call.name in (SPAWN, self._verify)

    def statement_in(self, tool_call: ToolCall) -> str | None:
        """What a `verify` call is to check, or None for any other call."""
        if tool_call.name != self._verify:
            return None
        statement: str = _accepted(_VERIFY_SIGNATURE, read_arguments(tool_call.arguments))["statement"]
        if not statement.strip():
            raise BadValue("The statement is empty.")
        return statement

    def unwrapped(self, tool_call: ToolCall) -> ToolCall:
        """The tool call that a `use_tool` call wraps. Any other is returned as it is."""
        if tool_call.name != USE or self._catalogue is None:
            return tool_call
        given = read_arguments(tool_call.arguments)
        inner = given.get("arguments") or {}
        given["arguments"] = read_arguments(inner) if isinstance(inner, str) else inner
        given = _USE_SIGNATURE.accept((), given)
        return ToolCall(tool_call.id, given["name"], to_json(given["arguments"]))

    def search_result(self, tool_call: ToolCall) -> str | None:
        """The reply to a `search_tools` call, or None for any other. It shows only tools that are offered."""
        if tool_call.name != SEARCH or self._catalogue is None:
            return None
        given = _accepted(_SEARCH_SIGNATURE, read_arguments(tool_call.arguments))
        offset = max(given.get("offset", 0), 0)
        labels, total = self._catalogue.search(given.get("query", ""), offset)
        lines = [f"CATALOGUE entry: {quoted(_entry(label, self._offered[label]))}" for label in labels]
        if total > offset + len(labels):
            lines.append(f"{total:,} match. For more, search again with offset={offset + len(labels)}.")
        return "\n".join(lines) or "Nothing matches. Try other words, or an empty query to list everything."

    def call_for(self, tool_call: ToolCall, literal: bool = False) -> Call[Any]:
        """Raises `BadValue` if the arguments cannot be parsed. Admission checks everything else.

        `literal` is for a turn that the first release recorded. A call that it refused must be refused again,
        or the model's corrected call, which comes next in the journal, would repeat the effect.
        """
        if literal:
            return self._as_first_released(tool_call)
        arguments = read_arguments(tool_call.arguments)
        if tool_call.name == SPAWN and self._spec.can_spawn:
            return self._child(**_accepted(_SPAWN_SIGNATURE, arguments))
        if definition := self._find(tool_call.name):
            with suppress(TypeError):  # one that was never described may have no schema
                arguments = converted(arguments, definition.signature.schema)
            if definition.open_to_all:  # it is not registered, so its name would lead nowhere
                return call_to(definition, (), arguments)
        return Call(self._real_name(tool_call.name), **arguments)

    def _as_first_released(self, tool_call: ToolCall) -> Call[Any]:
        """Nothing was converted then, and every letter outside ASCII became an underscore."""
        arguments = read_arguments(tool_call.arguments, convert=False)
        labelled = _by_label(list(self._offered.values()), _underscored)

        def real(label: str) -> str:
            return labelled[label].name if label in labelled else self._real_name(label)

        if tool_call.name != SPAWN or not self._spec.can_spawn:
            return Call(real(tool_call.name), **arguments)
        given = _SPAWN_SIGNATURE.accept((), arguments)
        given["name"] = _underscored(given.get("name", "agent"))
        if given.get("uses"):
            given["uses"] = list(map(real, given["uses"]))
        return self._child(**given)

    def answer(self, tool_call: ToolCall, call: Call[Any], result: Result[Any], edits: Sequence[Edit]) -> str:
        """What the model reads of a call's result."""
        if not edits:
            return self._answer(tool_call, call.kwargs, result)
        changes = next((each.arguments for each in edits if each.path == result.path), {})
        # Edits come right after the first entry, where they are kept if the result is shortened.
        first, *rest = entries(self._answer(tool_call, {**call.kwargs, **changes}, result))
        return "\n".join([first, *edit_lines(result.path, edits), *rest])

    def _answer(self, tool_call: ToolCall, arguments: Mapping[str, Any], result: Result[Any]) -> str:
        tool = self._offered.get(tool_call.name)
        if isinstance(result, Err) and result.error.rule == "undeclared" and not self._knows(tool_call.name):
            # The refusal says what the operator could do, and this says what the model can.
            yours = quoted([spec.name for spec in self.specs])
            return f"{answer(result, False, ())}\nNOTE from the runtime: the tools that you have are {yours}."
        if not (isinstance(tool, Tool) and isinstance(result, Ok)):
            return answer(result, False, ())
        numbers = tool.line_numbers(arguments, result.value) if isinstance(result.value, str) else ()
        return answer(result, not tool.evidence, numbers)

    def only_reads(self, label: str) -> bool:
        """Whether the tool of this name, and all that it may call, changes nothing."""
        if label in (SEARCH, FINAL_ANSWER, self._verify):
            return True
        if label in (SPAWN, USE):
            return all(map(_only_reads, self._offered.values()))
        return (definition := self._find(label)) is not None and _only_reads(definition)

    def may_have_effect(self, tool_call: ToolCall) -> bool:
        try:
            return not self.only_reads(self.unwrapped(tool_call).name)
        except BadValue:
            return False  # it was never made

    def note_not_made(self, tool_call: ToolCall) -> None:
        self._not_made.add(id(tool_call))  # by identity, since some servers give every call one id

    def may_have_had_effect(self, tool_call: ToolCall) -> bool:
        return id(tool_call) not in self._not_made and self.may_have_effect(tool_call)

    def _knows(self, label: str) -> bool:
        return label == SPAWN or self._find(label) is not None

    def _find(self, label: str) -> Definition | None:
        # A skill's instructions may use a tool's registered name rather than its label.
        return self._offered.get(label) or next((d for d in self._offered.values() if d.name == label), None)

    def _real_name(self, label: str) -> str:
        return definition.name if (definition := self._find(label)) else _tidied(label)

    def _child(
        self, goal: str, uses: list[str] | None = None, name: str = "agent", judges: str | None = None
    ) -> Call[Any]:
        spec, judges = self._spec, (judges or "").strip()
        if not goal.strip():
            raise BadValue("The new agent needs a goal.")
        granted: Sequence[Use] = spec.uses
        if uses is not None:
            wide = {use.skill.name: use for use in spec.uses if isinstance(use, WithTools)}
            granted = [wide.get(real, real) for real in map(self._real_name, uses)]
        spawn = spec.can_spawn if isinstance(spec.can_spawn, Spawn) else Spawn()
        options: AgentOptions = {
            "name": _tidied(name),
            "model": spawn.model or spec.model,
            "settings": None if spawn.model else spec.settings,  # they may be those of another provider
            "instructions": spawn.instructions or ("" if judges else _SPAWNED),
            "max_turns": spec.max_turns,
            "can_spawn": False if judges else spawn,
            "compact": spec.compact,
        }
        child: Call[Any]
        if judges:
            child = MiniAgent(goal, granted, judges=judges, **options)
        else:
            child = reporting_partial(MiniAgent(goal, granted, **options))
        return child.options(limits=spawn.limits) if spawn.limits else child


def _only_reads(use: Use) -> bool:
    """What is known only by its name may do anything."""
    if isinstance(use, WithTools):
        return _only_reads(use.skill)
    if isinstance(use, Tool):
        return use.read_only
    return isinstance(use, Skill) and all(map(_only_reads, use.uses))


def _specs_if_they_fit(offered: Mapping[str, Definition]) -> tuple[ToolSpec, ...] | None:
    if len(offered) > MAX_SPECS:
        return None
    specs = tuple(_describe(label, definition) for label, definition in offered.items())
    return specs if sum(spec.size for spec in specs) <= MAX_SPEC_BYTES else None


def _entry(label: str, definition: Definition) -> ToolSpec | str:
    try:
        return _describe(label, definition)
    except Halt as error:  # one such entry must not end a search that merely came across it
        return str(error)


def _describe(label: str, definition: Definition) -> ToolSpec:
    """The spec is cached on the definition, so that each agent need not measure its schema again."""
    description = definition.description
    if documented := definition.signature.documented:
        description = without_parameters(description, tuple(documented))
    if not definition.name.isascii():  # its label has lost what the name says
        description = f"{definition.name}: {description}" if description else definition.name
    try:
        known = definition.offered
        if known is None or (known.name, known.description) != (label, description):
            known = definition.offered = ToolSpec(label, description, definition.signature.schema)
        return known
    except TypeError as error:
        raise Halt(
            "failed",
            f"A model cannot call {definition.name!r}: {error}.\nGive it parameters that JSON can carry.",
        ) from None
