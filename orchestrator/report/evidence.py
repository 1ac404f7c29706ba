"""Each statement's support as a graph: sources, those who took a stand, and who of them counted."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from actors.calls.result import Ok
from actors.evidence.claims import Claim, Kind, grounds, place_of
from actors.evidence.counting.count import count
from actors.evidence.counting.overlap import Links, Overlap
from actors.evidence.exposure import Exposure
from actors.evidence.support import Finding, Support
from actors.evidence.text_matching import statement_key
from actors.values.ids import dotted
from orchestrator.report.values import text
from orchestrator.runs.node import Node
from orchestrator.runs.view import RunView
from supervisors.events import ClaimMade

# One count may walk the whole run, so their number is bounded.
MAX_STATEMENTS = 200
MAX_DECISIONS = 10  # of one statement
_GROUPS, _ECHOES, _SOURCES, _FINDINGS, _STEPS = 12, 6, 5, 20, 300  # drawn or walked; the counts are whole
_SHARING = "echo", "copy"

Row = dict[str, Any]


class Stand(NamedTuple):
    """A claim, a judge that made none, or a number of either that are drawn as one."""

    claim: Claim | Node | int
    supports: bool
    role: str  # "counted", "unknown", "failed", or the kind of the finding that kept it from counting
    shared: str | None = None


def distinct_claims(view: RunView) -> list[ClaimMade]:
    """A call that says the same thing again, on the same grounds, is drawn once."""
    first: dict[object, ClaimMade] = {}
    for made in view.claims:
        claim, support = made.claim, made.support
        if claim.key is not None:
            counts = support and (support.independent, support.supporters, support.opposed)
            cited = tuple(map(place_of, claim.depends_on))
            first.setdefault((claim.call, claim.key, claim.kind, claim.supports, cited, counts), made)
    return list(first.values())


def statements(view: RunView) -> tuple[list[Row], int]:
    """Decided statements first, then the most claimed, and how many more there are."""
    claims: dict[str, list[Claim]] = defaultdict(list)
    decisions: dict[str, list[ClaimMade]] = defaultdict(list)
    for made in distinct_claims(view):
        claim = made.claim
        assert claim.key is not None
        about = claims[claim.key]
        if claim.kind is Kind.DECISION:
            decisions[claim.key].append(made)
        else:
            about.append(claim)
    undecided: dict[str, list[Node]] = defaultdict(list)
    claimants = {made.id for made in view.claims}
    for call, statement in view.judges.items():
        if view.nodes[call].end and call not in claimants:
            undecided[statement_key(statement)].append(view.nodes[call])
            claims.setdefault(statement_key(statement), [])
    links = view.copies
    keys = sorted(claims, key=lambda key: (key not in decisions, -len(claims[key])))
    rows = []
    for key in keys[:MAX_STATEMENTS]:
        judges = undecided[key]
        views = [_decision(each, judges) for each in reversed(decisions[key][-MAX_DECISIONS:])]
        said = claims[key] or [made.claim for made in decisions[key]]
        statement = said[0].statement if said else view.judges[judges[0].start.id]
        support, _ = count(statement, key, claims[key], links, ())
        views.append(_view(support, [claim for claim in claims[key] if not claim.supports], links, judges))
        rows.append({"text": text(statement), "views": views})
    return rows, len(keys) - len(rows)


def _decision(made: ClaimMade, judges: Sequence[Node]) -> Row:
    """From the record alone: the decider may have known less than the run, or taken sources as given."""
    support = made.support
    assert support is not None
    links: dict[str | bytes, Sequence[str | bytes]] = {}
    for finding in support.findings:
        if finding.kind == "echo":
            links.update((name, finding.sources[:1]) for name in finding.sources)
            links[finding.sources[0]] = finding.sources
    own = [j for j in judges if j.start.id[: len(made.id)] == made.id and j.end and j.end.time <= made.time]
    return _view(support, (), links, own) | {"decided": {"call": dotted(made.id), "time": made.time}}


def _undecided(judges: Sequence[Node]) -> Iterator[Stand]:
    """Those that answered "unknown", and those that never answered."""
    for role in "unknown", "failed":
        alike = [judge for judge in judges if (judge.status == "ok") == (role == "unknown")]
        yield from (Stand(judge, True, role) for judge in alike[:_GROUPS])
        if alike[_GROUPS:]:
            yield Stand(len(alike) - _GROUPS, True, role)


def _reason(judge: Node) -> str:
    result = judge.end and judge.end.result
    if isinstance(result, Ok) and isinstance(result.value, dict):
        return str(result.value.get("reason", ""))
    return judge.failure.why if judge.failure else ""


def _stands(support: Support, opponents: Sequence[Claim], supports: bool) -> Iterator[Stand]:
    findings = [
        f for f in support.findings if f.kind != "blind" and f.claims and f.claims[0].supports == supports
    ]
    echoes: dict[Claim, list[Stand]] = defaultdict(list)
    for finding in findings:
        if finding.kind in _SHARING:
            echoes[finding.claims[0]] += (
                Stand(c, supports, finding.kind, finding.sources[0]) for c in finding.claims[1:]
            )
    named = {claim.call for finding in findings for claim in finding.claims}
    others = {claim.call: claim for claim in opponents if claim.call not in named}
    counted = support.grounds if supports else [*echoes, *others.values()]
    heads = sorted(counted, key=lambda claim: -len(echoes.get(claim, ())))[:_GROUPS]
    drawn = _ECHOES if len(echoes) <= 2 else 1  # so that several chambers fit on a screen
    for head in heads:
        group = echoes.pop(head, [])
        yield Stand(head, supports, "counted", group[0].shared if group else None)
        yield from group[:drawn]
        if rest := group[drawn:]:
            shared = {stand.shared for stand in rest}
            role = "copy" if all(stand.role == "copy" for stand in rest) else "echo"
            yield Stand(len(rest), supports, role, shared.pop() if len(shared) == 1 else None)
    if more := (support.independent if supports else support.opposed) - len(heads):
        yield Stand(more, supports, "counted")
    if more := sum(map(len, echoes.values())):
        yield Stand(more, supports, "echo")
    flawed: dict[str, list[Claim]] = defaultdict(list)
    for finding in findings:
        if finding.kind not in _SHARING:
            flawed[finding.kind] += finding.claims
    for kind, claims in flawed.items():
        yield from (Stand(claim, supports, kind) for claim in claims[:_ECHOES])
        if claims[_ECHOES:]:
            yield Stand(len(claims) - _ECHOES, supports, kind)


def _view(support: Support, opponents: Sequence[Claim], links: Links, judges: Sequence[Node]) -> Row:
    stands = [*_stands(support, opponents, True), *_stands(support, opponents, False), *_undecided(judges)]
    given = [name for f in support.findings if f.kind == "given" and not f.claims for name in f.sources]
    everyone = [*support.grounds, *opponents, *(claim for f in support.findings for claim in f.claims)]
    overlap = Overlap((claim.exposure for claim in everyone), given, links)
    copies = {name: names for names in overlap.names.values() for name in names}
    numbers: dict[str, int] = {}

    def numbered(names: Iterable[str]) -> list[int]:
        distinct = dict.fromkeys(copies.get(name, [name])[0] for name in names)
        return [numbers.setdefault(name, len(numbers)) for name in islice(distinct, _SOURCES)]

    rows = []
    for claim, supports, role, shared in stands:
        row: Row = {"supports": supports, "role": role, "shared": numbered([shared] if shared else [])}
        if isinstance(claim, int):
            row["more"] = claim
        elif isinstance(claim, Node):
            seen = _seen(claim.end.result.exposure if claim.end else None)
            row |= {"call": dotted(claim.start.id), "reason": text(_reason(claim), 500)}
            row |= {"cites": [], "saw": numbered(seen)}
        else:
            facts = (each for each in islice(grounds([claim]), _STEPS) if each.kind is Kind.FACT)
            row |= {
                "call": dotted(claim.call),
                "name": text(claim.author[-1], 200),
                "kind": claim.kind,
                "quote": text(claim.quote or "", 2000),
                "cites": numbered(fact.source for fact in facts if fact.source),
                "saw": numbered(_seen(claim.exposure)),
            }
        rows.append(row)
    return {
        "independent": support.independent,
        "supporters": support.supporters,
        "opposed": support.opposed,
        "exact": support.exact,
        "stands": rows,
        "sources": [_source(copies.get(name, [name]), overlap.is_given(name)) for name in numbers],
        "findings": [_finding(f) for f in support.findings[:_FINDINGS]],
        "findingsLeftOut": len(support.findings[_FINDINGS:]),
    }


def _finding(finding: Finding) -> Row:
    """The message of a copy goes on with its passages, which the page puts side by side instead."""
    message = finding.message.partition("\n")[0] if finding.passages else finding.message
    passages = zip(finding.sources, finding.passages, strict=False)
    return {
        "kind": finding.kind,
        "text": text(message),
        "passages": [{"source": text(source, 500), "text": text(passage)} for source, passage in passages],
    }


def _source(names: list[str], given: bool) -> Row:
    return {"names": [text(name, 500) for name in names[:_ECHOES]], "copies": len(names), "given": given}


def _seen(exposure: Exposure | None) -> Iterator[str]:
    waiting = deque([exposure] if exposure else [])
    for _ in range(_STEPS):
        if not waiting:
            return
        part = waiting.popleft()
        if part.source is not None:
            yield part.source
        waiting += (inner for inner in (part.new, part.old) if inner is not None)
