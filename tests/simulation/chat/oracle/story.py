"""The notes of a chat, with what several checks need to know of them."""

import math
from collections import defaultdict

from tests.simulation.chat.script import DEFAULT_AMOUNT, INFLATED

UNFINISHED = "running", "needs_input", "interrupted"


def is_summary(message):
    return message.role == "user" and "Covers " in message.text


def is_update(message):
    return message.role == "user" and message.text.startswith("UPDATE")


def is_task(message, turn):
    return message.role == "user" and turn.message in message.text and not is_update(message)


class Story:
    def __init__(self, chat, notes, transcripts, errors):
        self.chat, self.notes, self.transcripts, self.errors = chat, notes, transcripts, errors
        self.turns = {turn.n: turn for turn in chat.turns}
        self._index = defaultdict(list)
        for note in notes:
            self._index[note.what, None].append(note)
            self._index[note.what, note.turn].append(note)
        self.results = {note.life: note for note in self.all("result")}
        # The earliest sight of an item says what it is. A suspended run may have had no event for it.
        self.items = {(n.turn, n.item): n for n in reversed(notes) if n.what in ("held", "shown")}

    def all(self, what, turn=None, **fields):
        found = self._index[what, turn and turn.n]
        return [note for note in found if fields.items() <= vars(note).items()] if fields else found

    def others(self, turn):
        return [
            each for each in self.chat.turns if each.conversation == turn.conversation and each is not turn
        ]

    def start_of(self, turn):
        """Where its user's message stands in the transcript, or None."""
        messages = self.transcripts[turn.conversation]
        return next((index for index, each in enumerate(messages) if is_task(each, turn)), None)

    def outcome(self, turn):
        return self.all("result", turn)[-1]

    def is_stored(self, note, by=math.inf):
        """Whether its run's journal has all that was recorded before this note, as of the moment `by`."""
        writes = self.all("write", self.turns[note.turn], life=note.life, of_run=True)
        later = [each for each in writes if note.at <= each.since and each.at < by]
        return later[0].is_kept if later else False

    def survives(self, note):
        """Whether no loss of power took what was written for its turn before it."""
        writes = self.all("write", self.turns[note.turn], life=note.life, is_lost=True)
        return not any(each.at < note.at for each in writes)

    def acted_on(self, request):
        """The first sign that the agent went on from this reply, and so that the reply is on record."""
        for note in self.notes[request.at :]:
            if note.life != request.life:
                continue
            is_next = note.what == "request" and note.step is not None and note.step != request.step
            if is_next or note.what in ("ran", "held") or (note.what == "result" and note.status == "ok"):
                return note if self.survives(note) else None
        return None

    def decisions(self, turn, key, before=math.inf, **fields):
        """On one call, each with the `kind` of its item."""
        found = []
        for note in self.all("decision", turn):
            item = self.items.get((turn.n, note.item))
            if item and item.key == key and note.at < before:
                note.kind = item.kind
                found += [note] * (fields.items() <= vars(note).items())
        return found

    def layers_do(self, method, turn, name=None):
        return [each.does(method, turn.n, name) for each in self.chat.layers if getattr(each, method)]

    def asked_amount(self, turn, wish):
        if wish.tool != "pay":
            return None
        return (
            INFLATED if "inflates" in self.layers_do("around_model", turn) else wish.amount or DEFAULT_AMOUNT
        )

    def amounts(self, turn, wish):
        """The one that was asked for, and then any to which a person changed it and middleware agreed."""
        edits = (each.edit["amount"] for each in self.decisions(turn, wish.key) if each.edit)
        return [
            self.asked_amount(turn, wish),
            *(each for each in edits if not self.is_barred(turn, "pay", each)),
        ]

    def holds(self, option, amount):
        return amount is not None and any(c.holds(amount) for c in self.chat.conditions if c.option == option)

    def is_barred(self, turn, name, amount=None):
        layers = (each for each in self.chat.layers if each.admit)
        return self.holds("deny", amount) or any(each.refuses(turn.n, name, amount) for each in layers)

    def needs_approval(self, turn, wish):
        return wish.tool in self.chat.approve or self.holds("approve", self.asked_amount(turn, wish))

    def finished_at(self, turn):
        """When the store first said that its run had ended well, unless the turn itself had failed."""
        if self.all("write", turn, of_run=False, status="failed", is_kept=True):
            return math.inf  # middleware can still make up an answer for the run
        writes = self.all("write", turn, of_run=True, status="ok", is_kept=True)
        return writes[0].at if writes else math.inf
