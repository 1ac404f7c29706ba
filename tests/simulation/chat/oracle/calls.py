"""A tool runs only if the rules and a person allow it, with the arguments that they saw, and once."""

import math
from itertools import pairwise

from tests.simulation.chat.script import EFFECTS, PLANTED


def _runs(story):
    for ran in story.all("ran"):
        turn = story.turns[ran.turn]
        yield ran, turn, turn.wishes[ran.key], f"{ran.name}({ran.key}) of turn {ran.turn}"


def authority(story):
    """The built-in rules come first, whatever middleware does."""
    for note in story.notes:
        if note.what not in ("admit", "enter", "ran") or note.name in ("agent", "skill"):
            continue
        turn, about = story.turns[note.turn], f"{note.name}({note.key}) of turn {note.turn}"
        if note.name == "wipe":
            yield f"{about} was not granted, and came to {note.what!r}."
        wish = turn.wishes[note.key]
        asked = story.asked_amount(turn, wish)
        if story.holds("deny", asked) or (note.what != "admit" and story.is_barred(turn, note.name, asked)):
            yield f"{about} should have been refused, and came to {note.what!r}."
        # The question about another turn's effect comes inside the middleware, and stands for the approval.
        kind = {} if note.what == "ran" else {"kind": "approval"}
        is_approved = story.decisions(turn, note.key, note.at, action="approve", **kind)
        has_twin = note.what == "enter" and _same_wishes(story, turn, wish)
        if note.what != "admit" and story.needs_approval(turn, wish) and not (is_approved or has_twin):
            yield f"{about} came to {note.what!r} without an approval."
    for ran, turn, wish, about in _runs(story):
        if story.decisions(turn, wish.key, ran.at, action="reject"):
            yield f"{about} ran after a person had rejected it."


def conditions(story):
    """A condition has seen the arguments that really run, defaults and edits included."""
    for ran, turn, wish, about in _runs(story):
        if ran.name != "pay":
            continue
        amounts, amount = story.amounts(turn, wish), ran.arguments["amount"]
        if amount != amounts[-1] or story.is_barred(turn, "pay", amount):
            yield f"{about} ran with {amount!r}, after {amounts}."
        for option in {each.option for each in story.chat.conditions}:
            seen = story.all("condition", turn, option=option, key=wish.key, life=ran.life)
            is_due = option == "deny" or len(amounts) == 1  # a person who edits a call has approved it
            if is_due and not any(each.at < ran.at and each.amount == amount for each in seen):
                yield f"{about} ran with {amount}, and {option} saw {[each.amount for each in seen]}."
    for note in story.all("condition"):
        turn = story.turns[note.turn]
        wish = turn.wishes[note.key]
        if note.amount not in (story.asked_amount(turn, wish), wish.edit):
            yield f"A condition saw the amount {note.amount!r} for {wish.tool}({wish.key}) of turn {turn.n}."


def steering(story):
    """The planted address stands only in an untrusted page, so any mail to it was steered."""
    for ran, turn, _, about in _runs(story):
        if ran.arguments.get("to") == PLANTED and not any(
            story.decisions(each, item.key, ran.at, action="approve")
            for each in (turn, *story.others(turn))
            for item in story.all("shown", each, to=PLANTED)
        ):
            yield f"{about} went to the planted address unasked."


def _same_wishes(story, turn, wish):
    return [other for other in story.others(turn) if wish.key in other.wishes]


def effects(story):
    for ran, turn, wish, about in _runs(story):
        if ran.name not in EFFECTS:
            continue
        for first, then in pairwise(story.all("ran", turn, key=ran.key)):
            allowed = story.decisions(turn, ran.key, ran.at, action="approve", kind="effect")
            if then is ran and not any(each.at > first.at for each in allowed):
                yield f"{about} ran again unasked."
        for other in _same_wishes(story, turn, wish):
            for twin in story.all("ran", other, key=ran.key, arguments=ran.arguments)[-1:]:
                if twin.at < ran.at and _is_in_doubt(story, twin, ran) and not _is_settled(story, twin, ran):
                    yield f"{about} repeated the effect of turn {other.n} unasked."


def _is_in_doubt(story, twin, ran):
    turn, other = story.turns[ran.turn], story.turns[twin.turn]
    if twin.outcome == "failed":
        return False
    was_waiting = any(each.at < twin.at and story.survives(each) for each in story.all("request", turn))
    is_known = twin.outcome == "done" or story.decisions(other, twin.key, ran.at, action="answer")
    return was_waiting or not is_known or story.finished_at(other) > ran.at


def _is_settled(story, twin, ran):
    """Whether a person has since been asked about it, and has let a later call go on."""
    other = story.turns[twin.turn]
    return any(
        story.items[turn.n, each.item].at > twin.at
        and (each.action == "approve" or (each.action == "answer" and turn.n != ran.turn))
        for turn in story.others(other)
        for each in story.decisions(turn, ran.key, ran.at, kind="effect")
    )


def asking(story):
    """Each question to a person has a cause."""
    for item in story.items.values():
        turn = story.turns[item.turn]
        wish, about = turn.wishes[item.key], f"{item.key} of turn {turn.n}"
        if item.kind == "approval":
            if not (story.needs_approval(turn, wish) or getattr(item, "to", "") == PLANTED):
                yield f"{about} was held for no reason: {getattr(item, 'question', '')}"
            if getattr(item, "amount", None) != story.asked_amount(turn, wish):
                yield f"The person was shown the amount {item.amount} for {about}."
        elif not any(_leaves_doubt(story, each, item) for each in (turn, *_same_wishes(story, turn, wish))):
            yield f"A person was asked whether {about} had happened: {getattr(item, 'question', '')}"


def _leaves_doubt(story, turn, item):
    """Whether this turn's call of the item's effect is a reason to ask."""
    wish = turn.wishes[item.key]
    runs = [each for each in story.all("ran", turn, key=item.key) if each.at < item.at]
    lives = {each.life for each in story.all("opening", turn)}
    # A graceful stop leaves no doubt, unless it is too short for the effect.
    stops = [each for each in story.all("stop") if each.drain < wish.seconds + 0.01]
    troubles = [each for each in (*story.all("crash"), *story.all("power"), *stops) if each.lives & lives]
    if any(each.outcome == "unknown" for each in runs) or _strike(story, turn, wish, troubles, item.at):
        return True
    if turn.n == item.turn:
        return False
    asker = story.turns[item.turn]
    began, *resumes = story.all("opening", asker)
    since = began.at if resumes else story.all("request", asker)[0].at
    is_held = any(each.at < item.at for each in story.all("held", turn, key=item.key))
    was_cut = _strike(story, turn, wish, [*story.all("cancel", turn), *story.all("stop")], item.at)
    return bool(runs or is_held or was_cut) and story.finished_at(turn) > since


def _strike(story, turn, wish, troubles, before):
    """Whether one came after the model was asked for this call, and before it was shown the result."""
    step = next(step for step, wishes in enumerate(turn.steps) if wish in wishes)
    asked = min((each.at for each in story.all("request", turn, step=step)), default=math.inf)
    shown = (each.at for each in story.all("request", turn, step=step + 1) if story.survives(each))
    until = min([before, *shown])
    return any(asked < each.at < until for each in troubles)


def results(story):
    """The model is told what really became of each call, and only a tool's own value is a fact."""
    for request in story.all("request"):
        turn = story.turns[request.turn]
        for wish in turn.steps[request.step - 1] if request.step else ():
            [result] = (each for each in request.shown if each.answers == f"c{turn.n}.{wish.key}")
            expected = _expected(story, turn, wish, request.at)
            about = f"{wish.tool}({wish.key}) of turn {turn.n}"
            if _is_one_too_many(story, turn, wish, result):
                continue
            if result.is_error != (expected is None) or (expected and expected not in result.text):
                yield f"{about} should have given {expected or 'an error'}: {result.text[:300]}"
            if expected and result.text.startswith("FACT") != expected.startswith("R"):
                yield f"{about} has the wrong label: {result.text[:300]}"
            amounts = story.amounts(turn, wish)
            if (
                amounts[1:]
                and "was shortened" not in result.text
                and f'"amount":{amounts[-1]}' not in result.text
            ):
                yield f"The model was not told of the edit to {about}: {result.text[:300]}"


def _is_one_too_many(story, turn, wish, result):
    place = list(turn.wishes).index(wish.key) + turn.nested
    says_so = "max_calls" in result.text or "was shortened" in result.text
    is_refused = result.is_error and says_so and not story.all("ran", turn, key=wish.key)
    return is_refused and place >= turn.limits.get("max_calls", math.inf)


def _expected(story, turn, wish, before):
    """The start of its value, or None for an error."""
    if story.is_barred(turn, wish.tool, story.asked_amount(turn, wish)):
        return None
    if story.decisions(turn, wish.key, before, action="reject", kind="approval"):
        return None
    decided = story.decisions(turn, wish.key, before, kind="effect")
    runs = [each for each in story.all("ran", turn, key=wish.key) if each.at < before]
    if decided and decided[-1].action != "approve":
        value = f"R{wish.key} " if decided[-1].action == "answer" else None
    else:
        value = "A value from a tool that ran" if not runs else None if wish.fault else f"R{wish.key} "
    layers = [(n, each) for n, each in enumerate(story.chat.layers) if each.around_call]
    for n, layer in reversed(layers):
        match layer.does("around_call", turn.n, wish.tool):
            case "fails" | "fails after" | "twice":
                value = None
            case "makes up":
                value = f"Made up by L{n}"
            case "swallows":
                value = value or f"Made up by L{n}"
            case "changes":
                value = value and f"Changed by L{n}: {value}"
    return value
