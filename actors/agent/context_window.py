"""What a model is shown of a conversation that has outgrown its window. The conversation stays whole."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from actors.agent.sizes import as_many_as_fit, message_bound, size_of, start_of
from actors.model.messages import AssistantMessage, Message, ToolMessage, UserMessage
from actors.values.blocks import entries

SHORTENED = "\n[This result was shortened to fit the model's window. It had {:,} characters.]"
DROPPED = "[This result was dropped to fit the model's window. It had {:,} characters. {}]"
# A result this small is not worth a stub, and this much of the claims behind one outlasts it.
SMALL, KEPT_CLAIMS = 300, 2_000


class Cuts(Struct, frozen=True, omit_defaults=True):
    """How a conversation is compacted. Positions count its messages, and only ever move forward."""

    summarised: int = 0  # the messages before this one have given way to `summary`
    summary: str = ""
    stubbed: int = 0  # the tool results before this one have given way to stubs
    shortened: dict[
        int, int
    ] = {}  # results that were too large even when new, with the bytes that each keeps


class ContextWindow:
    """`task` is the position of the current user message, which is always shown word for word."""

    def __init__(self, task: int, only_reads: Callable[[str], bool]) -> None:
        self.task, self._only_reads = task, only_reads
        self.messages: Sequence[Message] = ()
        self.cuts = Cuts()
        self.shown: tuple[Message, ...] = ()
        self.size = 0
        """An upper bound on the tokens of `shown`."""

    def follow(self, messages: Sequence[Message], known_size: int | None = None) -> None:
        """Take in what was added to the conversation. What was shown before stays byte for byte the same."""
        added = tuple(messages[len(self.messages) :])
        self.messages, self.shown = messages, self.shown + added
        self.size += sum(map(message_bound, added)) if known_size is None else known_size

    def apply(self, cuts: Cuts) -> None:
        self.cuts = cuts
        head = [self.messages[self.task]] if self.task < cuts.summarised else []
        head += [UserMessage(cuts.summary)] if cuts.summarised else []
        self.shown = (*head, *map(self.as_shown, range(cuts.summarised, len(self.messages))))
        self.size = sum(map(message_bound, self.shown))

    def as_shown(self, index: int) -> Message:
        message = self.messages[index]
        if not isinstance(message, ToolMessage):
            return message
        if index < self.cuts.stubbed:
            return self._stub(message)
        return _shortened(message, self.cuts.shortened[index]) if index in self.cuts.shortened else message

    def _stub(self, result: ToolMessage) -> ToolMessage:
        value, *claims = entries(result.text)
        if self._only_reads(result.name):
            start, advice = "", f"To see it again, call {result.name} with the same arguments."
        else:
            start, advice = (
                start_of(value, SMALL // 2) + "\n",
                "The call was made, so do not repeat it for this.",
            )
        text = start + DROPPED.format(len(result.text), advice) + _whole(claims, KEPT_CLAIMS)
        stub = ToolMessage(result.call_id, result.name, text, result.is_error)
        return stub if message_bound(stub) + SMALL // 3 < message_bound(result) else result

    @property
    def newest(self) -> int:
        """Where the last turn begins. The model has yet to read its results."""
        index = len(self.messages)
        while index > self.task + 1 and not isinstance(self.messages[index - 1], AssistantMessage):
            index -= 1
        return max(index - 1, self.task)

    @property
    def fixed_size(self) -> int:
        """The `size` of what is never cut: the task, the summary, and the reply that began the last turn."""
        whole = sum(message_bound(self.messages[index]) for index in {self.task, self.newest})
        return whole + size_of(self.cuts.summary)

    def stub_down_to(self, size: int) -> None:
        """Give up old results, oldest first, until what is shown has this size or none is left."""
        index, left, newest = max(self.cuts.stubbed, self.cuts.summarised), self.size, self.newest
        while index < newest and left > size:
            if isinstance(result := self.messages[index], ToolMessage):
                left -= message_bound(self.as_shown(index)) - message_bound(self._stub(result))
            index += 1
        if left < self.size:
            shortened = {at: kept for at, kept in self.cuts.shortened.items() if at >= index}
            self.apply(replace(self.cuts, stubbed=index, shortened=shortened))

    def boundary(self, tail: int) -> int:
        """The earliest start of a turn from which on at most `tail` is shown, or else that of the last."""
        boundary = newest = self.newest
        size = sum(message_bound(self.as_shown(index)) for index in range(newest, len(self.messages)))
        for index in range(newest - 1, self.cuts.summarised, -1):
            if (size := size + message_bound(self.as_shown(index))) > tail:
                break
            if not isinstance(self.messages[index], ToolMessage):
                boundary = index
        return boundary

    def reach(self, boundary: int, size: int) -> int:
        """The start of the first turn that lies `size` or more after the summary, or else `boundary`."""
        for index in range(self.cuts.summarised, boundary):
            if size < 0 and not isinstance(self.messages[index], ToolMessage):
                return index
            size -= message_bound(self.as_shown(index))
        return boundary

    def before(self, boundary: int) -> list[Message]:
        """What a summary up to there would replace, besides the summary before it."""
        return [self.as_shown(index) for index in range(self.cuts.summarised, boundary) if index != self.task]

    def shorten_down_to(self, size: int) -> None:
        """Cut the newest results evenly. One that is smaller than its share stays whole."""
        results = range(self.newest, len(self.messages))
        sizes = {i: size_of(each.text) for i in results if isinstance(each := self.as_shown(i), ToolMessage)}
        spare, shortened = size - self.size + sum(sizes.values()), dict(self.cuts.shortened)
        for done, index in enumerate(sorted(sizes, key=sizes.__getitem__)):
            share = max(spare // (len(sizes) - done), len(SHORTENED) + SMALL // 10)
            if sizes[index] > share:
                shortened[index] = share
            spare -= min(sizes[index], share)
        if shortened != self.cuts.shortened:
            self.apply(replace(self.cuts, shortened=shortened))


def _shortened(result: ToolMessage, size: int) -> ToolMessage:
    # The entries after the first hold the claims behind a result, dissent first.
    value, *rest = entries(result.text)
    notice, claims = SHORTENED.format(len(result.text)), _whole(rest, size // 2)
    return replace(result, text=start_of(value, size - len(notice) - size_of(claims)) + notice + claims)


def _whole(claims: Sequence[str], size: int) -> str:
    """As many as fit, since a claim that is cut short could say something else."""
    return "".join(f"\n{claim}" for claim in as_many_as_fit(claims, size))
