"""Requests are well formed and fit, and compaction keeps its promises and is paid for once."""

import math
import re
from itertools import pairwise

from tests.simulation.chat.messages import TAG
from tests.simulation.chat.oracle.story import is_summary, is_update
from tests.simulation.chat.script import EFFECTS, LONGEST_REPLY


def requests(story):
    chat = story.chat
    # Otherwise only the provider's refusal can show the window, or that the text is denser than prose.
    is_knowable = chat.window_is == "declared" and chat.bytes_per_token >= 3
    for request in story.all("request"):
        if request.flaw:
            yield f"A request of turn {request.turn} is malformed: {request.flaw}"
        is_padded = "pads" in story.layers_do("around_model", story.turns[request.turn])
        if request.too_long and is_knowable and not is_padded:
            yield f"A request of turn {request.turn} does not fit the window."
    for outcome in story.all("result"):
        if "too long" in outcome.text:
            yield f"Turn {outcome.turn} was not made to fit the window."


def compaction(story):
    for request in story.all("request"):
        turn = story.turns[request.turn]
        if request.step is None:
            yield from _not_redone(story, turn, request)
            continue
        if turn.rule not in request.instructions:
            yield f"A request of turn {turn.n} lacks its constraint."
        yield from _newest_results(story, turn, request)
        for summary in filter(is_summary, request.shown):
            if not re.search("^INFERENCE.*Covers ", summary.text, re.MULTILINE):
                yield f"A summary is not labelled as an inference: {summary.text}"
            yield from _lists_effects(story, request, summary)


def _newest_results(story, turn, request):
    wishes = turn.steps[request.step - 1] if request.step else []
    results = {each.answers: each.text for each in request.shown}
    chat, earlier = story.chat, story.all("request", turn, life=request.life)
    room = (chat.window_bytes - LONGEST_REPLY) / chat.bytes_per_token
    if chat.window_is == "unknown" and any(each.too_long and each.at < request.at for each in earlier):
        room = max((each.tokens for each in earlier if each.billed and each.at < request.at), default=0)
    # Tokens can only be estimated, so results that would nearly fill the room may be cut too.
    cut = sum(_cut_from(results.get(f"c{turn.n}.{wish.key}", "")) for wish in wishes)
    are_small = request.tokens + cut / chat.bytes_per_token < room * 0.7
    for wish in wishes:
        text = results.get(f"c{turn.n}.{wish.key}")
        if text is None or "was dropped" in text or (are_small and "was shortened" in text):
            yield f"Turn {turn.n} did not get the whole result of {wish.tool}({wish.key}): {text}"


def _cut_from(result):
    had = re.search(r"It had ([\d,]+) characters", result)
    return int(had[1].replace(",", "")) - len(result) if had else 0


def _lists_effects(story, request, summary):
    """Each effect that a replaced reply made is listed, or counted with the earlier ones."""
    lines = [line for line in summary.text.split("\n") if line.startswith("EFFECT")]
    covered = {*TAG.findall(summary.text)}
    for name in EFFECTS:
        made = {
            (turn.n, wish.key)
            for turn in story.chat.turns
            for step, wishes in enumerate(turn.steps)
            for wish in wishes
            if wish.tool == name and f"A{turn.n}_{step}" in covered
            if any(each.at < request.at for each in story.all("ran", turn, key=wish.key))
            if turn.n == request.turn or _has_result(story, turn, wish)
        }
        listed = sum(line.startswith(f'EFFECT of "{name}"') for line in lines)
        counted = sum(int(count) for line in lines for count in re.findall(rf'"{name}":(\d+)', line))
        if listed + counted < len(made):
            yield f"A summary has too few of the effects {sorted(made)}: {summary.text}"


def _has_result(story, turn, wish):
    return any(each.answers == f"c{turn.n}.{wish.key}" for each in story.transcripts[turn.conversation])


def _not_redone(story, turn, request):
    """Once a summary was used, no message that it stands for is sent to be summarised again."""
    lines = [line for line in request.shown[0].text.split("\n") if line.startswith("The agent said")]
    sent = {tag for line in lines for tag in TAG.findall(line)}
    began = story.all("opening", turn)[0]
    for used in story.all("request"):
        if used.at > request.at or used.step is None:
            continue
        if used.turn == turn.n:
            is_on_record = story.survives(used)
        else:  # it is handed on with its reply, unless other turns had come in between
            messages = story.transcripts[turn.conversation][: story.start_of(turn) or 0]
            tag = f"A{used.turn}_{used.step} "
            is_said = any(b.text.startswith(tag) and not is_update(a) for a, b in pairwise(messages))
            went_on = story.acted_on(used)
            is_on_record = is_said and went_on and went_on.at < began.at
        covered = {tag for each in used.shown if is_summary(each) for tag in TAG.findall(each.text)}
        if is_on_record and (again := sent & covered):
            yield f"Turn {turn.n} had {sorted(again)} summarised again, after turn {used.turn}."


def usage(story):
    """Every request is charged, summaries and those of middleware too, and no limit is passed."""
    for turn in story.chat.turns:
        replies, charged = story.all("reply", turn), story.outcome(turn).tokens
        billed = sum(each.request.billed for each in replies)
        known = sum(each.request.billed for each in replies if story.is_stored(each))
        was_stopped = len(replies) < sum(each.billed != 0 for each in story.all("request", turn))
        if charged < known or (charged > billed and not was_stopped):
            yield f"Turn {turn.n} was charged {charged} tokens, billed {billed}, and {known} are on record."
        if charged > turn.limits.get("max_tokens", math.inf):
            yield f"Turn {turn.n} used {charged} tokens, under {turn.limits}."
        calls = {each.key for each in story.all("ran", turn)}
        if calls and len(calls) + turn.nested > turn.limits.get("max_calls", math.inf):
            yield f"Turn {turn.n} ran {sorted(calls)}, under {turn.limits}."
