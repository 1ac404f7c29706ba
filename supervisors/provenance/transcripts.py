"""The conversations of a run's MiniAgents, kept so that a `history` costs only what is new in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from actors.agent.sizes import message_bound
from actors.calls.result import Result
from actors.evidence.claims import Claim
from actors.model.messages import Message
from actors.values.fingerprint import key_from


class Transcript:
    """A result's messages. They continue `base`, and may hold parts of `others`."""

    def __init__(self, result: Result[Any], base: Transcript | None, others: list[Result[Any]]) -> None:
        self.result, self.base, self.others = result, base, others
        self._bound: int | None = None
        self._digest: str | None = None

    def _chain(self, is_done: Callable[[Transcript], bool] = lambda _: False) -> list[Transcript]:
        """Oldest first, starting after the last one that `is_done`."""
        chain: list[Transcript] = []
        link: Transcript | None = self
        while link is not None and not is_done(link):
            chain.append(link)
            link = link.base
        return chain[::-1]

    def __iter__(self) -> Iterator[Claim]:
        """The claims behind all of its messages."""
        for link in self._chain():
            for result in (*link.others, link.result):
                yield from result.claims

    def bound(self) -> int:
        for link in self._chain(lambda each: each._bound is not None):
            link._bound = bound_of(link.result.messages, link.base)
        return self._bound or 0

    def digest(self) -> str:
        for link in self._chain(lambda each: each._digest is not None):
            link._digest = _digest(link.result.messages, link.base)
        return self._digest or ""


def _digest(messages: Sequence[Message], base: Transcript | None) -> str:
    digest = base.digest() if base else ""
    for message in after(base, messages):
        digest = key_from(digest, message)
    return digest


def bound_of(messages: Sequence[Message], base: Transcript | None) -> int:
    """An upper bound on their tokens."""
    return (base.bound() if base else 0) + sum(map(message_bound, after(base, messages)))


def after(base: Transcript | None, messages: Sequence[Message]) -> Sequence[Message]:
    return messages[len(base.result.messages) :] if base else messages


class Transcripts:
    def __init__(self) -> None:
        # Both go by a message's id. The result keeps the message alive, so no id is used again.
        self._authors: dict[int, Result[Any]] = {}
        self._ending_with: dict[int, Transcript] = {}

    def authors_of(self, messages: Iterable[object]) -> list[Result[Any]]:
        """The results that these messages first came in."""
        found = (self._authors.get(id(message)) for message in messages)
        return list({id(result): result for result in found if result is not None}.values())

    def foreign(self, messages: Sequence[Message]) -> list[Message]:
        """Those that no call of this run has given."""
        return [each for each in after(self.base_of(messages), messages) if id(each) not in self._authors]

    def base_of(self, messages: Sequence[Message]) -> Transcript | None:
        """The transcript that these messages continue, if they begin with a whole one."""
        for length in range(len(messages), 0, -1):
            if known := self._ending_with.get(id(messages[length - 1])):
                return known if known.result.messages == messages[:length] else None
        return None

    def digest(self, messages: Sequence[Message]) -> str:
        return _digest(messages, self.base_of(messages))

    def add(self, result: Result[Any]) -> None:
        base = self.base_of(result.messages)
        new = after(base, result.messages)
        if new and id(new[-1]) not in self._authors:
            self._ending_with[id(new[-1])] = Transcript(result, base, self.authors_of(new))
        for message in new:
            self._authors.setdefault(id(message), result)
