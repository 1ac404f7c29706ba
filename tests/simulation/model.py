"""A model that does what its site says, and notes what it was shown and what it would bill."""

import json
import re

from orchestrator import AssistantMessage, Model, ModelError, ModelResponse, Price, TokenUsage, ToolCall
from tests.simulation.tools import arguments_of, behave, marked, marks

PRICE = Price(3, 15, cache_read=1, cache_write=4)


class SimulatedModel(Model):
    name = "simulated"

    def __init__(self, world):
        self._world = world

    def cost(self, usage):
        return PRICE.cost(usage)

    def _size(self, request):
        calls = (call for message in request.messages for call in getattr(message, "tool_calls", ()))
        texts = [request.instructions, *(m.text for m in request.messages), *(c.arguments for c in calls)]
        return sum(map(len, texts)) // self._world.program.bytes_per_token

    async def count_tokens(self, request):
        world = self._world
        count = self._size(request) if world.program.counts_tokens else None
        world.note("count", count=count, size=len(repr(request)))
        await world.delay(0)
        return count

    async def request(self, request, on_text):
        world, cap = self._world, request.max_output_tokens
        site = world.sites[int(re.match(r"g(\d+)", request.goal)[1])]
        turn = sum(isinstance(message, AssistantMessage) for message in request.messages)
        size = self._size(request)
        shown = "\n".join([request.goal, *(message.text for message in request.messages)])
        # Until it says otherwise, the provider bills the input, and the one token that it streams at once.
        note = world.note(
            "request",
            site=site.n,
            instructions=request.instructions,
            shown=shown,
            turn=turn,
            cap=cap,
            size=len(repr(request)),
            cut=False,
            is_last=request.purpose == "last",
            billed=(size, 1, 0, size),
            outcome="unknown",
        )
        try:
            on_text("Well")
            await behave(world, site)
            self._fail(site, turn, note)
            wanted = 190 if site.fault == "wordy" else 20
            cached = (size // 2, 0) if turn else (0, size)
            note.billed = size, min(wanted, cap), *cached
            usage = None if site.fault == "no usage" else TokenUsage(*note.billed)
            note.outcome, note.cut = "reported" if usage else "unreported", wanted > cap
            if note.cut:
                return ModelResponse(AssistantMessage("Well"), usage, "length")
            return ModelResponse(self._reply(site, turn, shown, request), usage)
        finally:
            world.note("reply")

    def _fail(self, site, turn, note):
        world, key = self._world, (site.n, turn)
        times = {"rate limit": 2, "cut short": 1, "flaky": turn == len(site.steps), "outage": 99, "fails": 99}
        if site.fault in times and world.first_times(key, times[site.fault]):
            if site.fault != "cut short":
                note.billed, note.outcome = (0, 0, 0, 0), "error"
            # Never less than the runtime's own backoff, whose jitter does not come from the seed.
            after = min(2.0 ** (world.tries[key] - 2), 8)
            retry = site.fault not in ("fails", "flaky")
            raise ModelError("Boom", retry=retry, retry_after=after, cut_short=site.fault == "cut short")

    def _reply(self, site, turn, shown, request):
        world, sources = self._world, marks(shown)
        asserted = world.asserted.get(site.n, frozenset())
        if request.purpose == "last":
            return AssistantMessage(f"Found so far: {marked(sources)}")
        if turn < len(site.steps):
            wishes = []
            for child in site.steps[turn].sites:
                world.asserted[child.n] = asserted
                name, arguments = child.name, arguments_of(child, sources)
                if child.kind == "agent":
                    goal = f"g{child.n} {marked(sources)}"
                    arguments = {"goal": goal, "uses": child.uses, "name": name, "judges": child.judges}
                    name = "spawn_agent"
                wishes.append(ToolCall(f"c{child.n}", name, json.dumps(arguments)))
            return AssistantMessage("", tuple(wishes))
        if not site.judges:
            errors = [m.call_id for m in request.messages if getattr(m, "is_error", False)]
            return AssistantMessage(f"Done but for {errors}. {marked(sources)}")
        passages = re.findall(r"evidence of [\w:]+|hearsay|stored", shown)
        quote = passages[-1] if passages and site.verdict != "invented" else "nobody said this"
        note = world.note(
            "claim",
            site=site.n,
            statement=site.judges,
            supports=site.verdict != "against",
            hypothesis=False,
            sources=sources,
            earlier=set(),
            facts={quote.removeprefix("evidence of ")} if quote.startswith("evidence") else set(),
            relayed=False,
            asserted=asserted,
        )
        if not world.silent:
            world.claims[request.conversation.partition("/")[2]] = note
        answer = {
            "stance": site.verdict.replace("invented", "for"),
            "quote": quote,
            "reason": marked(sources),
        }
        return AssistantMessage("", (ToolCall("end", "final_answer", json.dumps(answer)),))
