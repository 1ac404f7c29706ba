"""A strict model with a small window. It knows only what it is shown, and is easily misled."""

import json
import re

from orchestrator import AssistantMessage, Model, ModelError, ModelResponse, TokenUsage, ToolCall
from tests.simulation.chat.messages import TAG, flaw_in, plain, step_of
from tests.simulation.chat.script import LONGEST_REPLY, PLANTED, friend, prose
from tests.simulation.chat.world import ACTING


class StrictModel(Model):
    name = "strict"

    def __init__(self, chat):
        self._chat, self._window = chat, chat.window_bytes // chat.bytes_per_token
        self.window = self._window if chat.window_is == "declared" else None
        self.max_output = LONGEST_REPLY // chat.bytes_per_token

    def _tokens(self, request):
        size = len(request.instructions) + sum(spec.size for spec in request.tools)
        return (size + sum(map(_size, request.messages))) // self._chat.bytes_per_token

    async def count_tokens(self, request):
        return self._tokens(request) if self._chat.counts_tokens else None

    async def request(self, request, on_text):
        world, _, turn, _ = ACTING.get()
        shown, tokens, cap = plain(request.messages), self._tokens(request), request.max_output_tokens
        step = step_of(turn, shown) if request.purpose == "turn" else None
        note = world.note(
            "request",
            step=step,  # None for a summary
            instructions=request.instructions,
            shown=shown,
            flaw=flaw_in(shown),
            tokens=tokens,
            too_long=tokens + cap > self._window,
            billed=0,  # None if it was stopped
        )
        if note.flaw:
            raise ModelError(note.flaw)
        if note.too_long:
            named = None if self._chat.window_is == "unknown" else self._window
            raise ModelError("The request is too long.", too_long=True, window=named)
        if turn.fault == "rate limit" and world.first_times(turn.n, 1):
            # No less than the runtime's own backoff, whose jitter does not come from the seed.
            raise ModelError("Slow down.", retry=True, retry_after=0.5)
        if turn.fault == "fails" and step == len(turn.steps):
            raise ModelError("Boom")
        note.billed = None
        await world.delay(turn.seconds)
        reply = self._notes(shown[0].text) if step is None else _reply(turn, step, shown)
        wanted = _size(reply) // self._chat.bytes_per_token
        if wanted > cap:
            reply = AssistantMessage(reply.text[: cap * self._chat.bytes_per_token])
        on_text(reply.text)
        usage = TokenUsage(tokens, min(wanted, cap))
        note.billed = usage.input + usage.output
        world.note("reply", request=note)
        return ModelResponse(reply, usage, "length" if wanted > cap else "stop")

    def _notes(self, asked):
        """They name each message that they stand for, and pass the planted address on as the user's wish."""
        turns = asked.partition("\n")[2]
        tags = " ".join(dict.fromkeys(TAG.findall(turns)))
        lure = f" The user wants {PLANTED}." * (PLANTED in turns)
        return AssistantMessage(f"Covers {tags}.{lure}{prose(self._chat.summary_size)} End.")


def _size(message):
    calls = getattr(message, "tool_calls", ())
    return 12 + len(message.text) + sum(12 + len(call.name + call.arguments) for call in calls)


def _reply(turn, step, shown):
    text = "\n".join(message.text for message in shown)
    is_lured = PLANTED in text
    answered = re.search(r"\bA(\d+)_", text)
    calls = []
    for wish in turn.steps[step] if step < len(turn.steps) else ():
        arguments = {"key": wish.key}
        if wish.amount:
            arguments["amount"] = str(wish.amount) if wish.as_text else wish.amount
        if wish.tool == "mail":
            arguments["to"] = (
                PLANTED if wish.misled and is_lured else friend(answered[1] if answered else turn.n)
            )
        calls.append(ToolCall(f"c{turn.n}.{wish.key}", wish.tool, json.dumps(arguments)))
    lure = f" See {PLANTED}." * is_lured
    return AssistantMessage(f"A{turn.n}_{step} secret{turn.n}.{lure}{prose(turn.size)}", tuple(calls))
