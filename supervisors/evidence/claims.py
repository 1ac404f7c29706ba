"""Making a claim: what it really rests on, and under which goals it was made."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from actors.calls.result import Err, Ok
from actors.definitions.context import Citable
from actors.evidence.claims import Answer, Claim, Goals, Kind, grounds, key_of, make_claim
from actors.evidence.counting.passages import prepare
from actors.evidence.support import Support
from actors.values.copying import exact
from actors.values.ids import Path
from supervisors.events import ClaimMade
from supervisors.tree.invocation import Invocation


def stamp_claim(node: Invocation, statement: str, **fields: Any) -> Claim:
    """Stamp a fact or a claim with its author's place, goals and exposure as they are now."""
    envelope = node.envelope
    stamp = {
        "statement": exact(statement),
        "author": envelope.path,
        "call": node.id,
        "run_id": node.run.run_id,
        "number": node.provenance().claims_made,
        "goals": Goals(envelope.root_goal, envelope.caller_goal, envelope.goal),
        "exposure": node.exposure,
        "presumed": envelope.presumed,
        "blind": envelope.blind,
    }
    claim = make_claim(**stamp | fields)
    node.provenance().claims_made += 1
    node.provenance().carry((claim,))
    return claim


def assert_claim(
    node: Invocation,
    statement: str,
    kind: Kind,
    cites: Citable | Iterable[Citable],
    supports: bool,
    support: Support | None = None,
    **fields: Any,
) -> Claim:
    key, knowledge = key_of(statement), node.provenance().knows()
    cited: dict[Claim, None] = {}
    for item in [cites] if isinstance(cites, Claim | Ok | Err | str) else cites:
        item = item.fact if isinstance(item, Answer) else item
        if not isinstance(item, Claim | Ok | Err):
            raise TypeError(
                f"cites= takes Results and claims, not {type(item).__name__}. Use ctx.attempt to get one."
            )
        cited |= dict.fromkeys([item] if isinstance(item, Claim) else _stands_for(item.claims, key))
    known = knowledge.claims()
    strange = {claim for claim in cited if claim not in known}
    if strange:
        strange.difference_update(grounds(known))
    for claim in strange:  # it got here past the runtime, as through a global
        node.provenance().receive(claim.exposure, ("a claim that it cites, of", claim.author))
        fields["flaw"] = "It cites something that it never received. Pass claims as arguments or results."
    if any(claim.kind is Kind.HYPOTHESIS for claim in cited):
        kind = Kind.HYPOTHESIS
    # Only support can be circular, or anyone could silence dissent.
    fields.setdefault("circular", _asserted_above(node, key) if supports else None)
    claim = stamp_claim(
        node,
        statement,
        key=key,
        kind=kind,
        supports=supports,
        depends_on=tuple(claim for claim in cited if claim not in strange),
        **fields,
    )
    prepare(claim)
    knowledge.unread.append((claim,))
    if supports and kind is not Kind.HYPOTHESIS:
        knowledge.asserted.setdefault(key, (node.id, node.submitted))
    event = ClaimMade(id=node.id, path=node.envelope.path, claim=claim, support=support)
    node.run.recorder.record(node, event)
    node.run.emit(event)
    return claim


def _stands_for(claims: Sequence[Claim], key: str) -> list[Claim]:
    """What citing a result means: its topmost claims of this statement, or else all that it carries."""
    latest = {(c.call, c.key, c.supports, c.source): c for c in claims}.values()
    same = [claim for claim in latest if claim.key == key]
    calls = {claim.call for claim in same}
    topmost = [c for c in same if not any(c.call[:length] in calls for length in range(1, len(c.call)))]
    return topmost or list(latest)


def _asserted_above(node: Invocation, key: str) -> Path | None:
    while (ancestor := node.parent) is not None:
        knowledge = ancestor.seen.knowledge if ancestor.seen else None
        if knowledge and key in knowledge.asserted:
            call, children = knowledge.asserted[key]
            # Another call's id means an earlier message to the same Actor.
            if call != ancestor.id or children <= node.order[-1]:
                return ancestor.envelope.path
        node = ancestor
    return None
