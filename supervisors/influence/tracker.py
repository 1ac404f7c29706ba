"""Noting what a run hears and from whom. It is switched on only where untrusted text can arrive."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from actors.definitions.tool import Tool
from actors.evidence.exposure import INFLUENCED, UNTRUSTED, Exposure, Heard, Trust, has_mark, union
from actors.model.messages import Message
from supervisors.influence.history import heard_in, is_marked
from supervisors.influence.objection import Objection, objection_to
from supervisors.influence.root_input import own_arguments, untrusted_input
from supervisors.influence.values import (
    Scalar,
    only_reads,
    plain,
    split_by_trust,
    targets_in,
    text_in,
    values_in,
)
from supervisors.influence.vouching import Hearing
from supervisors.middleware import CallInfo, Middleware, Proceed, invocation_of
from supervisors.tree.invocation import Invocation
from supervisors.tree.submission import RunRequest

# Past this many characters in a run, the texts that Python code reads and writes are not kept.
MOST_KEPT = 64_000_000
_EITHER = UNTRUSTED | INFLUENCED


class Influence(Middleware):
    """As middleware, it notes each tool's result. `earlier` has all that the run's journal defines."""

    def __init__(
        self, earlier: Iterable[object], is_written: Callable[[], bool], on_tracking: Callable[[], None]
    ) -> None:
        """`is_written` tells whether a call with untrusted text behind it may have written a file."""
        self._is_written = is_written
        self.is_tracking = False
        self._on_tracking = on_tracking
        # These hold for every call of the run, whatever it has received.
        self._common = [e for e in earlier if isinstance(e, Heard) and e.trust in ("approved", "planted")]
        self._words: Heard | None = None
        self._room = MOST_KEPT

    def begin(self, request: RunRequest, tools: Iterable[object]) -> Exposure | None:
        """What the root call starts with."""
        self._request, call, caller = request, request.call, request.caller
        arguments, heard = (call.args, call.kwargs), None
        if not caller.speaks_for_user:
            told = text_in(plain([request.goal, call.opts.goal, arguments]))
            mark = Heard("influenced", "the remote caller") if caller.influenced else None
            heard = union(Heard("untrusted", "the remote caller", told), mark)
        for each in untrusted_input(request):
            heard = union(heard, each)
        if heard or any(getattr(tool, "untrusted", False) for tool in tools):
            self._track()
        return heard

    def _track(self) -> None:
        if not self.is_tracking:
            self.is_tracking = True
            self._on_tracking()

    @property
    def _users_words(self) -> Heard:
        if self._words is None:
            request, call = self._request, self._request.call
            words: list[Any] = [request.caller.root_goal]
            if request.caller.speaks_for_user:
                words += request.goal, call.opts.goal, request.constraints, call.opts.constraints
                words += request.caller.constraints, request.shared, own_arguments(request)
            self._words = Heard("user", "the user", text_in(plain(words)))
        return self._words

    def agent_begins(self, node: Invocation, history: Sequence[Message], is_kept: bool) -> None:
        """`history` is from other runs. If its turn `is_kept`, later ones need the user's words."""
        seen = node.provenance()
        if is_kept:
            seen.receive(self._users_words)
        if is_marked(history) or has_mark(seen.exposure, _EITHER):
            self._track()
        if history and self.is_tracking:
            for heard in heard_in(history, node.run.authority.directory):
                seen.receive(heard)

    def model_reads(self, node: Invocation) -> bool:
        """Before each reply. From now on an agent that has received untrusted text is influenced."""
        exposure = node.exposure
        if has_mark(exposure, UNTRUSTED) and not has_mark(exposure, INFLUENCED):
            node.provenance().receive(Heard("influenced", " > ".join(node.envelope.path)))
        return has_mark(exposure, _EITHER)

    def is_influenced(self, node: Invocation) -> bool:
        return has_mark(_behind(node), INFLUENCED)

    def would_influence(self, node: Invocation) -> bool:
        """Whether a model that was handed this call's arguments would be influenced."""
        return has_mark(_behind(node), _EITHER)

    def objection(self, node: Invocation) -> Objection | None:
        """To an influenced call of a tool, unless each of its targets is vouched for."""
        tool = node.target
        assert isinstance(tool, Tool)
        if not (targets := list(dict.fromkeys(targets_in(tool, node.arguments)))):
            return None
        hearing = self._hearing(node)
        doubtful = [each for each in targets if not hearing.vouches_for(each.value, only_reads(tool))]
        return objection_to(tool, doubtful, targets, hearing) if doubtful else None

    def _hearing(self, node: Invocation) -> Hearing:
        return Hearing(_behind(node), [self._users_words, *self._common])

    def approved(self, node: Invocation) -> None:
        """A person has seen its arguments, and said yes. That makes no target of a mail's body."""
        if self.is_tracking and isinstance(tool := node.target, Tool):
            for text in dict.fromkeys(_decided_on(tool, node)):
                self._common.append(heard := Heard("approved", "a person", text))
                node.provenance().receive(heard)

    def person_says(self, node: Invocation, text: str) -> None:
        node.provenance().receive(Heard("user", "a person", text))

    def rejected(self, node: Invocation, reason: str) -> None:
        """The reason may name another target. That it names this call's own does not make it welcome."""
        if reason and isinstance(tool := node.target, Tool):
            unless = "\n".join(_decided_on(tool, node))
            node.provenance().receive(Heard("user", "a person", reason, unless=unless))

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        node = invocation_of(call)
        tool = node.target
        assert isinstance(tool, Tool)
        origin = tool.source_of(node.arguments)
        values = (
            [each.value for each in values_in(tool, node.arguments)] if self.would_influence(node) else []
        )
        asked, trust = "\n".join(map(str, values)), self._trust_in(node, tool, values)
        # Python code that has only read untrusted text may still be copying it, as a scraper does.
        if values and not only_reads(tool):
            self._plant(node, origin, values)
        # A file or a command's output that a misled model may have composed holds no link to follow.
        is_composed = tool.uses_files and self._is_written()
        try:
            value = await proceed()
        except Exception as error:
            if tool.untrusted:
                self._hear(node, "untrusted", origin, str(error), asked)
            raise
        theirs, rest = split_by_trust(value, tool.untrusted)
        if rest and not (trust == "neutral" and is_composed):
            self._hear(node, trust, origin, rest, asked)
        if theirs is not None:
            self._hear(node, "untrusted", origin, theirs, asked)
        return value

    def _plant(self, node: Invocation, origin: str, values: Sequence[Scalar]) -> None:
        hearing = self._hearing(node)
        if text := "\n".join(str(each) for each in values if not hearing.vouches_for(each)):
            self._common.append(planted := Heard("planted", origin, self._kept(node, text), time.time()))
            node.provenance().receive(planted)

    def _trust_in(self, node: Invocation, tool: Tool[..., Any], values: Sequence[object]) -> Trust:
        """A look-up by a name that an outsider chose gives what that outsider wants."""
        if not tool.vouches or tool.untrusted is True:
            return "neutral"
        texts = [each for each in values if isinstance(each, str) and each not in ("true", "false")]
        if texts and self.is_influenced(node) and not all(map(self._hearing(node).vouches_for, texts)):
            return "neutral"
        return "trusted"

    def _hear(self, node: Invocation, trust: Trust, origin: str, text: str, asked: str) -> None:
        node.provenance().receive(Heard(trust, origin, self._kept(node, text), time.time(), asked))

    def _kept(self, node: Invocation, text: str) -> str:
        if node.for_a_model:
            return text
        self._room -= len(text)
        return text if self._room >= 0 else ""


def _decided_on(tool: Tool[..., Any], node: Invocation) -> list[str]:
    """The values that a person's yes or no is about: its declared targets, or else all of them."""
    values = (values_in if tool.targets is None else targets_in)(tool, node.arguments)
    return [str(each.value) for each in values]


def _behind(node: Invocation) -> Exposure | None:
    """What its caller had, and what it was handed."""
    return union(node.envelope.exposure, node.exposure)
