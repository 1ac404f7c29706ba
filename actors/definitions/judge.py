"""The MiniAgent that `ctx.verify` starts for one source."""

from collections.abc import Mapping, Sequence
from typing import Any

from actors.calls.call import Call, call_to
from actors.definitions.mini_agent import AgentSpec, ModelChoice
from actors.evidence.claims import Claim

JUDGE_BY = "Judge by "


class SourceJudge(AgentSpec):
    """It has no tools, and is shown nothing but the statement and its input, which is from `facts`.

    `pages` are those that a search result among them speaks for.
    """

    def __init__(
        self,
        statement: str,
        facts: Mapping[Claim, str],
        pages: Sequence[str],
        model: ModelChoice,
        settings: Mapping[str, Any],
    ) -> None:
        super().__init__((), str, judges=statement, name="judge", model=model, settings=settings)
        self.facts, self.pages = facts, pages

    def call(self, source: str, text: str) -> Call[Any]:
        """The goal names the source for people. Its model sees no goal, as even a name may hold a hint."""
        return call_to(self, (), {"input": text}).options(goal=JUDGE_BY + source, only=(), blind=True)
