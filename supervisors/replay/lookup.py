"""Matching the calls that code makes today with the ones that it made before."""

from bisect import bisect
from collections.abc import Callable, Iterator
from operator import attrgetter

from supervisors.replay.call_record import CallRecord

_number = attrgetter("number")


def has_child(parent: CallRecord, key: str) -> bool:
    return parent.matching.asked.get(key, 0) < len(parent.children.get(key, ()))


def next_child(parent: CallRecord, key: str, numbers: Iterator[int]) -> CallRecord:
    """The next recorded call with this key, or else a new record."""
    matching = parent.matching
    if has_child(parent, key):
        child = parent.children[key][matching.asked.get(key, 0)]
        _match(parent, child)
    else:
        child = parent.adopt(key, next(numbers), bool(matching.unmatched) and not _fills_gap(parent))
    matching.asked[key] = matching.asked.get(key, 0) + 1
    child.keeps = parent.keeps
    return child


def _fills_gap(parent: CallRecord) -> bool:
    """A call that now succeeds leads to calls that its failure did not, as in a loop over items.

    Those replace nothing, unless the failure had led to an effect before the next call of that name.
    """
    if (reopened := parent.matching.after_reopened) is None:
        return False
    if parent.matching.in_order is None:
        parent.matching.in_order = sorted(parent.each_child(), key=_number)
    children = parent.matching.in_order
    start = bisect(children, reopened.number, key=_number)
    later = (children[index] for index in range(start, len(children)))
    first = next((each for each in later if each.name == reopened.name or (each.name and each.effects)), None)
    return first is None or first.name == reopened.name


def _match(parent: CallRecord, child: CallRecord) -> None:
    matching = parent.matching
    matching.after_reopened = child if child.earlier.reopened else None
    if (
        not child.suspect and not parent.turns.replies
    ):  # a model may yet make up for a call that it was refused
        matching.furthest = max(matching.furthest, child.number)
    for effect in child.each_effect() if matching.unmatched else ():
        matching.forget(effect)
    if matching.unasked and child.name in matching.unasked:
        matching.unasked[child.name].get(child.likeness, {}).pop(child, None)
    child.rewind()


def recognise(
    parent: CallRecord, key: str, name: str, likeness: Callable[[], str], context: str | None
) -> None:
    """Give this key to a call of the journal that has lost it to a change, such as an edited prompt."""
    matching = parent.matching
    if matching.unasked is None:
        matching.unasked = {}
        left = (
            each for k, records in parent.children.items() for each in records[matching.asked.get(k, 0) :]
        )
        # One without an id belongs to an attempt before the last restart.
        for record in sorted(left, key=lambda each: (each.id is None, each.number)):
            if record.read_likeness is not None:
                matching.unasked.setdefault(record.name, {}).setdefault(record.likeness, {})[record] = None
    for record in matching.unasked[name].get(likeness(), ()) if name in matching.unasked else ():
        if record.context in (None, context) and record.key not in matching.reserved:
            parent.children[record.key].remove(record)
            parent.children.setdefault(key, []).append(record)
            record.key = key
            return


def displaced_by(new: CallRecord, tool: str, any_tool: bool) -> CallRecord | None:
    """The recorded effect, not asked for again so far, that this new call most likely repeats.

    That is one with the same arguments elsewhere, or else one that this call came in place of.
    `any_tool` allows for a tool that has been renamed or replaced.
    """
    same_tool = other_tool = None
    record = new
    while (parent := record.parent) is not None:
        if unmatched := parent.matching.unmatched:
            own = unmatched.get(tool, {})
            alike = parent.matching.effects_like(new) if own else ()
            if twin := min((each for each in alike if each in own), key=_number, default=None):
                return twin
            if record.suspect:
                same_tool = same_tool or next(iter(own), None)
            if record.suspect and any_tool:
                # One that the code has gone past was dropped, not replaced.
                last = (next(reversed(effects)) for effects in unmatched.values())
                other_tool = other_tool or next(
                    (e for e in last if e.number > parent.matching.furthest), None
                )
        record = parent
    return same_tool or other_tool


def settle(record: CallRecord) -> None:
    """A person has said which later call stands for this effect."""
    record.effect.settled, above = True, record.parent
    while above is not None:
        above.matching.forget(record)
        above = above.parent
