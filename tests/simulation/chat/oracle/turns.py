"""No turn is lost, doubled or interleaved, and each sees what came before it."""

import math
import re
from collections import Counter
from itertools import pairwise

from tests.simulation.chat.messages import TAG, flaw_in
from tests.simulation.chat.oracle.story import UNFINISHED, is_summary, is_task, is_update
from tests.simulation.chat.script import EFFECTS

SETTLED = 0.05  # seconds in which a turn that nothing holds up has joined its conversation's queue


def termination(story):
    yield from story.errors
    yield from (note.text for note in story.all("error"))


def transcript(story):
    for name, messages in story.transcripts.items():
        if flaw := flaw_in(messages, last=("assistant",)):
            yield f"In the conversation {name!r}: {flaw}"
        tags = Counter(tag for each in messages if each.role == "assistant" for tag in TAG.findall(each.text))
        yield from (f"The reply {tag} stands {count} times." for tag, count in tags.items() if count > 1)
        speaking = None
        for each in messages:
            if each.role == "user":
                speaking = TAG.search(each.text)[0][1:]
            elif (
                each.role == "assistant"
                and (tag := TAG.match(each.text))
                and tag[0][1:].split("_")[0] != speaking
            ):
                yield f"The reply {tag[0]} stands in turn {speaking}."
    for turn in story.chat.turns:
        messages = story.transcripts[turn.conversation]
        count = sum(is_task(each, turn) for each in messages)
        if count > 1 or (not count and _must_be_kept(story, turn)):
            yield f"Turn {turn.n} stands {count} times in its conversation."
        if (answer := _answer(story, turn)) and not any(answer in each.text for each in messages):
            yield f"The conversation lacks the answer of turn {turn.n}."
        for other in story.others(turn):
            ended, began = story.outcome(other), story.all("opening", turn)[0]
            if count and ended.at < began.at and (story.start_of(other) or 0) > story.start_of(turn):
                yield f"Turn {other.n} had ended before turn {turn.n} began, and stands after it."


def _answer(story, turn):
    """The tag of the model's answer, if the user got it."""
    tag, outcome = f"A{turn.n}_{len(turn.steps)}", story.outcome(turn)
    return tag if outcome.status == "ok" and tag in outcome.text else None


def _must_be_kept(story, turn):
    if any(map(story.survives, story.all("request", turn))):
        return True
    is_kept_out = story.is_barred(turn, "agent") or {"fails", "makes up"} & {
        *story.layers_do("around_call", turn, "agent")
    }
    outcome = story.outcome(turn)
    [began] = story.all("opening", turn, life=outcome.life)
    asked = story.all("cancel", turn)
    return not is_kept_out and (not asked or asked[0].time - began.time > SETTLED)


def one_at_a_time(story):
    """A turn gives way only when it has ended, is put away or waits for nothing but a person."""
    work = [note for note in story.notes if note.what in ("request", "reply", "ran", "returned")]
    for name in story.transcripts:
        notes = [note for note in work if story.turns[note.turn].conversation == name]
        for last, then in pairwise(notes):
            if last.life == then.life or not any(n.life == last.life and n.at > then.at for n in notes):
                continue
            own = [note for note in story.notes[: then.at] if note.life == last.life]
            counts = Counter(note.what for note in own)
            is_busy = counts["ran"] > counts["returned"] or last.what == "request"
            asked = max((note.at for note in own if note.what == "request"), default=0)
            if is_busy or not any(note.what == "held" and note.at > asked for note in own):
                yield f"Turn {then.turn} had a {then.what} at {then.at}, in the midst of turn {last.turn}."


def history(story):
    """A request has the conversation as it stood, then its own turn. Only a summary stands for any of it."""
    for request in story.all("request"):
        turn = story.turns[request.turn]
        if request.step is None or not story.survives(request):
            continue
        before = story.transcripts[turn.conversation][: story.start_of(turn)]
        shown = [each for each in request.shown if not is_summary(each)]
        tasks = [index for index, each in enumerate(shown) if is_task(each, turn)]
        if len(tasks) != 1:
            yield f"A request of turn {turn.n} has its user's message {len(tasks)} times."
        earlier, own = shown[: tasks[0]], shown[tasks[0] + 1 :]
        missing, kept = before[: len(before) - len(earlier)], before[len(before) - len(earlier) :]
        if len(earlier) > len(before) or not all(map(_stands_for, earlier, kept)):
            yield f"Turn {turn.n} was shown {_sketch(earlier)}, and its history is {_sketch(before)}."
        replies = [TAG.match(each.text)[0] for each in own if each.role != "tool"]
        made = [f"A{turn.n}_{step}" for step in range(request.step)]
        if replies != made[len(made) - len(replies) :]:
            yield f"At its step {request.step}, turn {turn.n} was shown {_sketch(own)} as its own."
        lacking = {*made, *(tag for each in missing for tag in TAG.findall(each.text))} - {*replies}
        covered = {tag for each in request.shown if is_summary(each) for tag in TAG.findall(each.text)}
        if lacking - covered:
            yield f"Turn {turn.n} was shown neither {sorted(lacking - covered)} nor a summary of them."
        if foreign := covered - lacking - {f"U{turn.n}"}:
            yield f"The summary for turn {turn.n} has {sorted(foreign)}, which it does not replace."


def _stands_for(shown, whole):
    is_cut = shown.role == "tool" and "to fit the model's window" in shown.text
    return shown._replace(text=whole.text) == whole if is_cut else shown == whole


def _sketch(messages):
    return [each.text[:12] for each in messages]


def news(story):
    """The next turn learns of each effect that has happened, of what waits, and of each answer."""
    for turn in story.chat.turns:
        if not (requests := [each for each in story.all("request", turn) if story.survives(each)]):
            continue
        first, began = requests[0], story.all("opening", turn)[0]
        since = first.at if first.life == began.life else began.at
        before = story.transcripts[turn.conversation][: story.start_of(turn)]
        for other in story.others(turn):
            for ran in story.all("ran", other):
                if ran.name in EFFECTS and ran.at < since and not _tells(before, other, ran.key, "EFFECT"):
                    yield f"Turn {turn.n} was not told that turn {other.n} had called {ran.name}({ran.key})."
            ended = min((each.at for each in story.all("cancel", other)), default=math.inf)
            for held in story.all("held", other):
                decided = story.all("decision", other, item=held.item)
                still = min(ended, story.outcome(other).at, *(each.at for each in decided)) > first.at
                if held.at < began.at and still and not _tells(before, other, held.key, "WAITING"):
                    yield f"Turn {turn.n} was not told that {held.key} of turn {other.n} waits for a person."
            answer = story.outcome(other).at < since and _answer(story, other)
            if answer and not any(answer in each.text for each in before):
                yield f"Turn {turn.n} was not shown the answer of turn {other.n}."


def _tells(messages, turn, key, label):
    """By the call's own result, or by a line from the runtime."""
    for each in messages:
        is_its_result = each.answers == f"c{turn.n}.{key}"
        if is_its_result and label == "EFFECT" and "has given no result" not in each.text:
            return True
        is_about_it = is_its_result or (is_update(each) and f"U{turn.n} " in each.text)
        if is_about_it and re.search(rf'^{label}.*key\\":{key}\b', each.text, re.MULTILINE):
            return True
    return False


def outcomes(story):
    """Each turn ends as its script says, so a runtime that fails or refuses everything does not pass."""
    for turn in story.chat.turns:
        outcome, expected = story.outcome(turn), _expected(story, turn)
        if outcome.status in UNFINISHED or (outcome.rule or outcome.status) not in expected:
            yield f"Turn {turn.n} should have ended as one of {sorted(expected)}: {outcome.text}"
        if outcome.status == "ok" and not (_answer(story, turn) or "Made up" in outcome.text):
            yield f"Turn {turn.n} gave the answer {outcome.text!r}."


def _expected(story, turn):
    fails = turn.fault == "fails" or {"fails", "fails after"} & {*story.layers_do("around_model", turn)}
    expected = {"failed" if fails else "ok"}
    billed = sum(each.billed or 0 for each in story.all("request", turn))
    if billed + story.chat.window_bytes > turn.limits.get("max_tokens", math.inf):
        expected.add("max_tokens")
    for does in reversed(story.layers_do("around_call", turn, "agent")):
        if does in ("makes up", "swallows", "fails"):
            expected = {"failed" if does == "fails" else "ok"}
        elif does in ("twice", "fails after"):
            expected = {"failed" if each == "ok" else each for each in expected}
    for layer in reversed(story.chat.layers):
        if layer.admit and layer.refuses(turn.n, "agent", None):
            expected = {"failed" if layer.admit == "fails" else "denied"}
    return expected | ({"cancelled"} if story.all("cancel", turn) else set())
