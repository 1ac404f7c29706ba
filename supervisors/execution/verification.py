"""`ctx.verify`: one judge for each source, and the count of what they say."""

import re
from asyncio import sleep
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from actors.calls.call import Call
from actors.calls.limits import Limits
from actors.calls.result import Err, Ok, Result
from actors.definitions.context import Source
from actors.definitions.judge import SourceJudge
from actors.definitions.mini_agent import ModelChoice
from actors.evidence.claims import Answer, Claim, Kind, Verdict, grounds, key_of, place_of
from actors.evidence.hits import hits_in
from actors.evidence.relevance import GAP, Topic, most_relevant_first
from actors.evidence.support import Finding, FindingKind, Support
from actors.evidence.text_matching import unescaped
from actors.values.masking import masked
from supervisors.evidence.readings import Readings
from supervisors.evidence.tallies import count_apart
from supervisors.tree.batch import Batch
from supervisors.tree.invocation import Invocation

MOST_JUDGES = 20
SHOWN = 12_000  # the characters of a source that its judge gets, which suits the window of a small model
_NAMED = 4
_ONE_WORD = re.compile(r"(?![{[])[!-~]+\s*")


class Panel(Struct, frozen=True):
    """How many judges there may be, and what each of them gets."""

    most: int = MOST_JUDGES
    model: ModelChoice = None
    settings: Mapping[str, Any] = {}
    limits: Limits | None = None


class _Material(Struct):
    """What one judge is to read. It has seen the `pages` too, as far as `texts` tell of them."""

    facts: dict[Claim, str] = {}
    texts: list[str] = []
    pages: list[str] = []

    def add(self, fact: Claim, whole: str, part: str) -> None:
        self.facts[fact] = whole
        self.texts.append(part)


class Verification:
    """One check of a statement. What could not be judged is noted on the way, and ends up in the findings."""

    def __init__(self, node: Invocation, statement: str, panel: Panel) -> None:
        self._key = key_of(statement)
        self._node, self._statement, self._panel = node, statement, panel
        self._topic, self._readings = Topic(statement), Readings()
        self._gaps: dict[tuple[FindingKind, str, str], list[str]] = {}

    async def of(self, sources: Source | Iterable[Source] | None) -> Support:
        facts = await (self._read_so_far() if sources is None else self._facts_in(sources))
        by_name = self._by_source(facts)
        shown = {name: await self._excerpt(each.texts) for name, each in by_name.items()}
        chosen = await self._choose(shown)
        results = await Batch(self._node).results(
            [self._judge(name, by_name[name], shown[name]) for name in chosen]
        )
        verdicts = {}
        for name, result in zip(chosen, results, strict=True):
            if verdict := self._verdict(name, result, by_name[name].facts, shown[name]):
                verdicts[name] = verdict
        # For `ctx.decide`, since any of those that failed might have been against.
        unjudged = self._node.provenance().knows().unjudged.setdefault(self._key, set())
        unjudged.difference_update(chosen)
        unjudged.update(name for name, result in zip(chosen, results, strict=True) if isinstance(result, Err))
        return await self._support([claim for result in results for claim in result.claims], verdicts)

    def _by_source(self, facts: Mapping[Claim, str]) -> dict[str, _Material]:
        """A search hit that holds its page gets a judge of its own, and one that was fetched needs none."""
        by_name, read = defaultdict[str, _Material](_Material), {fact.source for fact in facts}
        for fact, text in facts.items():
            source = fact.source or ""
            hits, rest = hits_in(text)
            if rest or not hits:
                by_name[source].add(fact, text, rest)
            for hit in hits:
                page = self._node.run.source_names.add(hit.url)[0].name
                if page == source or page not in read:
                    material = by_name[
                        f"{page}, from {source}" if hit.has_content and page != source else source
                    ]
                    material.add(fact, text, hit.text)
                    material.pages.append(page)
        return by_name

    async def _read_so_far(self) -> dict[Claim, str]:
        seen, texts = self._node.provenance(), {}
        self._readings.keep(seen.handed)
        for fact in sorted({*seen.claims, *seen.knows().about(None)}, key=place_of):
            if fact.kind is not Kind.FACT:
                continue
            text = await self._readings.text(fact)
            # Nobody chose these for a judge, and what Python code has read may be a key or a record.
            is_doubtful = fact.private or _ONE_WORD.fullmatch(text)
            if is_doubtful and not self._topic.found_in(text):
                continue
            if fact.private and self._node.kind == "agent":
                self._note("left_out", fact.source, "Only Python code read it.", "Give its tool a source=.")
            else:
                texts[fact] = masked(text)
        return texts

    async def _facts_in(self, sources: Source | Iterable[Source]) -> dict[Claim, str]:
        listed = [sources] if isinstance(sources, Call | Claim | Ok | Err | str) else list(sources)
        listed = [each.fact if isinstance(each, Answer) else each for each in listed]
        for each in listed:
            if not isinstance(each, Call | Claim | Ok | Err):
                raise TypeError(
                    f"verify(sources=) takes Results, facts and calls, not {type(each).__name__}. "
                    "Pass the call that reads it, as in: ctx.verify(statement, [read(path)])"
                )
        given = [each for each in listed if isinstance(each, Claim | Ok | Err)]
        given += await Batch(self._node).results([each for each in listed if isinstance(each, Call)])
        self._readings.keep(given)
        facts = [fact for each in given for fact in self._facts_of(each)]
        return {fact: await self._readings.text(fact) for fact in dict.fromkeys(facts)}

    def _facts_of(self, given: Claim | Result[Any]) -> list[Claim]:
        claims = sorted(grounds([given] if isinstance(given, Claim) else given.claims), key=place_of)
        facts = [claim for claim in claims if claim.kind is Kind.FACT]
        name = given.source or given.id if isinstance(given, Claim) else _name_of(given.call)
        if isinstance(given, Err):
            self._note("failed", name, given.error.why)
        elif not facts:
            flaw = next((claim.flaw for claim in claims if claim.flaw), None)
            self._note("left_out", name, flaw or "It holds no fact.", "" if flaw else "Pass a tool's result.")
        return facts

    async def _excerpt(self, texts: Iterable[str]) -> str:
        await sleep(0)  # there may be thousands, and other runs share the event loop
        return self._topic.excerpt("\n\n".join(dict.fromkeys(map(_readable, texts))), SHOWN)

    async def _choose(self, shown: Mapping[str, str]) -> list[str]:
        """All of them if there is room, since dissent need not share a word with the statement."""
        most = self._panel.most
        if len(shown) <= most:
            return list(shown)
        matches = {}
        for name, text in shown.items():
            matches[name] = self._topic.best_match(text)
            await sleep(0)
        ranked = most_relevant_first(matches)
        for name in ranked[most:]:
            self._note(
                "left_out", name, f"Only the {most:,} most relevant sources were judged.", "Raise most=."
            )
        chosen = set(ranked[:most])
        return [name for name in shown if name in chosen]

    def _judge(self, name: str, material: _Material, text: str) -> Call[Any]:
        panel = self._panel
        call = SourceJudge(self._statement, material.facts, material.pages, panel.model, panel.settings).call(
            name, text
        )
        return call.options(limits=panel.limits)

    def _verdict(self, name: str, result: Result[Any], facts: Iterable[Claim], shown: str) -> Verdict | None:
        if isinstance(result, Err):
            self._note("failed", name, result.error.why)
            return None
        verdict: Verdict = result.value
        if verdict.stance != "unknown" and not verdict.quote:
            self._note(
                "failed",
                name,
                f"Its judge said {verdict.stance}, but could not quote it. {result.claims[-1].flaw}",
            )
        elif verdict.stance == "unknown":
            if flaw := next(filter(None, map(self._readings.flaws.get, facts)), None):
                self._note("failed", name, flaw)
                return None
            if GAP in shown and len(shown) > SHOWN // 2:
                why = "It is long, and the passages that its judge was shown do not say."
                self._note("left_out", name, why, "Pass the part that matters.")
        return replace(verdict, source=name)

    def _note(self, kind: FindingKind, source: str | None, why: str, advice: str = "") -> None:
        # An error gives its cause on the first line, and its fix after that.
        why, _, fix = why.partition("\n")
        self._gaps.setdefault((kind, why, advice or fix), []).append(source or "")

    async def _support(self, claims: Sequence[Claim], verdicts: Mapping[str, Verdict]) -> Support:
        """Only these judges are counted. Other claims may rest on somebody's word."""
        support = await count_apart(self._node.provenance().knows(), self._statement, claims)
        gaps = [_finding(*gap, tuple(dict.fromkeys(names))) for gap, names in self._gaps.items()]
        if not verdicts and not gaps:
            cause = "No source has been read, so there was nothing to judge."
            gaps = [Finding("ungrounded", f"{cause} Read some first, or pass sources=.", cause=cause)]
        exact = support.exact and not self._gaps
        return replace(support, exact=exact, findings=(*gaps, *support.findings), verdicts=verdicts)


def _finding(kind: FindingKind, why: str, advice: str, names: tuple[str, ...]) -> Finding:
    more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
    cause = f"No verdict counts from {', '.join(names[:_NAMED])}{more}. {why}"
    return Finding(kind, f"{cause} {advice}".strip(), sources=names, cause=cause)


def _name_of(call: Call[Any]) -> str:
    return str(masked(repr(call)))[:200]


def _readable(text: str) -> str:
    """A structured result is JSON, and would reach its judge escaped twice."""
    return unescaped(text) if re.match(r'[\s\[]*\{?\s*"', text) else text
