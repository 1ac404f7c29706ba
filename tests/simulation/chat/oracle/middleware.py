"""Middleware runs in its order, once around each live call, and not for what is on record."""

from collections import defaultdict


def _layers(story, method):
    return [n for n, layer in enumerate(story.chat.layers) if getattr(layer, method)]


def order(story):
    admitting, around_calls, around_models = (
        _layers(story, m) for m in ("admit", "around_call", "around_model")
    )
    admitted, entered, inside = defaultdict(list), defaultdict(list), defaultdict(list)
    for note in story.notes:
        call = note.life, getattr(note, "key", "model")
        about = f"{call[1]} of turn {note.turn}"
        match note.what:
            case "admit":
                # An edit is put to them anew, from the first.
                if note.layer == admitting[0] and story.decisions(story.turns[note.turn], note.key, note.at):
                    admitted[call].clear()
                admitted[call].append((note.layer, note.amount))
                if [n for n, _ in admitted[call]] != admitting[: len(admitted[call])]:
                    yield f"{about} was put to admit of {admitted[call]}, and there are {admitting}."
            case "enter" | "enter model":
                layers = around_calls if note.what == "enter" else around_models
                inside[call].append(note.layer)
                entered[call].append(note.layer)
                if inside[call] != layers[: len(inside[call])]:
                    yield f"{about} went through the middleware {inside[call]}, and there are {layers}."
                if note.what == "enter" and entered[call] != inside[call]:
                    yield f"{about} came to middleware {note.layer} twice."
            case "leave" | "leave model":
                if inside[call][-1:] != [note.layer]:
                    yield f"{about} left the middleware {note.layer} while inside {inside[call]}."
                inside[call].pop()
            case "ran":
                if inside[call] != around_calls:
                    yield f"{about} ran inside the middleware {inside[call]}, and there are {around_calls}."
                seen = story.all(
                    "admit", story.turns[note.turn], key=note.key, amount=note.arguments.get("amount")
                )
                if {each.layer for each in seen if each.at < note.at} != {*admitting}:
                    yield f"{about} ran with arguments that not all of {admitting} had admitted."
                last = story.all("enter", life=note.life, key=note.key)
                if any(each.amount != note.arguments.get("amount") for each in last):
                    yield f"{about} ran with other arguments than around_call saw."
            case "request":
                if (inside[call], inside[note.life, "agent"]) != (around_models, around_calls):
                    yield f"A request of turn {note.turn} went past some middleware."


def replay(story):
    """Once a model has gone on from a reply or a result, nothing is asked about it or run for it again."""
    for request in story.all("request"):
        turn = story.turns[request.turn]
        if request.step is None:
            continue
        if went_on := story.acted_on(request):
            for what in ("request", "enter model"):
                if any(each.at > went_on.at for each in story.all(what, turn, step=request.step)):
                    yield f"There was another {what} for step {request.step} of turn {turn.n}."
        for wish in turn.steps[request.step - 1] if request.step and story.survives(request) else ():
            for what in ("admit", "enter", "ran"):
                if any(each.at > request.at for each in story.all(what, turn, key=wish.key)):
                    yield f"{wish.tool}({wish.key}) of turn {turn.n} was on record, and had another {what!r}."


def hiding(story):
    for turn in story.chat.turns:
        if "hides" not in story.layers_do("around_model", turn):
            continue
        texts = [*story.all("text", turn), story.outcome(turn), *story.transcripts[turn.conversation]]
        if any(f"secret{turn.n}" in each.text for each in texts):
            yield f"What middleware took out of a reply of turn {turn.n} was shown or kept."
