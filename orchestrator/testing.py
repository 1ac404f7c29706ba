"""A model that plays scripts, for testing skills and MiniAgents without a provider."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

import anyio
from msgspec import Struct
from msgspec.structs import replace

from actors.definitions.skill import Definition
from actors.evidence.claims import Verdict
from actors.model.documents import IMAGES, PDF
from actors.model.messages import AssistantMessage, ToolCall
from actors.model.protocol import Model, ModelRequest, ModelResponse, Price, TokenUsage
from actors.values.encoding import to_json
from actors.values.file import File
from actors.values.keywords import ChecksKeywords, checks_keywords

__all__ = ["ScriptedModel", "Step", "call_tool", "say", "verdict"]

_FREE = Price(0, 0)


class Step(Struct, frozen=True, metaclass=ChecksKeywords):
    """One reply of a model."""

    text: str = ""
    calls: tuple[tuple[str, str], ...] = ()
    delay: float = 0
    usage: TokenUsage | None = None
    finish: Literal["stop", "length", "filtered"] = "stop"

    @checks_keywords("step.options")
    def options(
        self,
        *,
        delay: float | None = None,
        usage: TokenUsage | None = None,
        finish: Literal["stop", "length", "filtered"] | None = None,
    ) -> Step:
        """A copy that takes `delay` seconds, reports this `usage`, or ends in another way."""
        delay = self.delay if delay is None else delay
        return replace(self, delay=delay, usage=usage or self.usage, finish=finish or self.finish)


def say(answer: Any) -> Step:
    """Answer with this text, or with any other value as JSON."""
    return Step(text=answer if isinstance(answer, str) else to_json(answer))


@checks_keywords("verdict")
def verdict(
    stance: Literal["for", "against", "unknown"], quote: str = "", reason: str = "", source: str | None = None
) -> Step:
    """Answer as a MiniAgent with `judges=`."""
    return say(Verdict(stance, quote, reason, source))


def call_tool(tool: Definition | str, /, **arguments: Any) -> Step:
    """Call a tool or a skill. A list of these, as one step, calls them in parallel."""
    return Step(calls=((tool if isinstance(tool, str) else tool.name, to_json(arguments)),))


Reply = Step | Sequence[Step] | Exception
Script = Step | Sequence[Reply] | Callable[[ModelRequest], Reply]


@checks_keywords("scripted")
class ScriptedModel(Model):
    """Plays a script to each MiniAgent whose name is its key, or whose goal contains it; "" fits all.

    A script is a list of steps, or a function from a request to a step. An exception as a step is raised.
    Agents that share a list each take the steps up to the next answer, so timing does not matter.
    A request for a summary takes no step from a list.

    `requests` holds all that it was asked. It is free unless it has a `price`, and `window` gives it a
    context window.
    """

    name = "scripted"
    provider = "scripted"

    def __init__(
        self,
        scripts: Mapping[str, Script] | Script,
        *,
        price: Price | None = _FREE,
        window: int | None = None,
    ) -> None:
        keyed = scripts if isinstance(scripts, Mapping) else {"": scripts}
        self._scripts = {
            key: script if callable(script) else deque([script] if isinstance(script, Step) else script)
            for key, script in keyed.items()
        }
        self._taken: dict[str, deque[Reply]] = {}
        self._unexpected: list[str] = []
        self._price = price
        self.window = window
        self.requests: list[ModelRequest] = []

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        self.requests.append(request)
        reply = self._next(request)
        if isinstance(reply, Exception):
            raise reply
        step = reply if isinstance(reply, Step) else _together(reply)
        if step.delay:
            await anyio.sleep(step.delay)
        turn = len(request.messages)
        calls = tuple(ToolCall(f"call_{turn}_{n}", *call) for n, call in enumerate(step.calls))
        usage = step.usage or _estimate(request, step)
        if usage.output > request.max_output_tokens:
            kept = len(step.text) * request.max_output_tokens // usage.output
            step, calls = Step(step.text[:kept], finish="length"), ()
            usage = replace(usage, output=request.max_output_tokens)
        for start in range(0, len(step.text), 16):
            on_text(step.text[start : start + 16])
        return ModelResponse(AssistantMessage(step.text, calls), usage, step.finish)

    def accepts(self, file: File) -> bool:
        """It takes images and PDFs, as hosted models do."""
        return file.media_type in IMAGES or file.media_type == PDF

    def cost(self, usage: TokenUsage) -> float | None:
        return self._price.cost(usage) if self._price else None

    def _next(self, request: ModelRequest) -> Reply:
        in_goal = (key for key in self._scripts if key in request.goal)
        key = request.agent if request.agent in self._scripts else max(in_goal, key=len, default=None)
        script = deque() if key is None else self._scripts[key]
        if callable(script):
            return script(request)
        if request.purpose == "summary":
            return say("The earlier turns went as scripted.")
        taken = self._taken.setdefault(request.conversation, deque())
        if not taken:
            while script and not (taken and isinstance(taken[-1], Step) and not taken[-1].calls):
                taken.append(script.popleft())
        if not taken:
            lack = (
                f"no script matches; the keys are {list(self._scripts)}"
                if key is None
                else "its script is used up"
            )
            self._unexpected.append(f"Unexpected request from {request.agent!r} ({request.goal!r}): {lack}.")
            raise AssertionError(self._unexpected[-1])
        return taken.popleft()

    def verify(self) -> None:
        """Fail on an unexpected request or an unused step. `app.override` and `with` end with this."""
        queues = (*self._taken.values(), *self._scripts.values())
        unused = [f"Unused step: {step!r}" for queue in queues if not callable(queue) for step in queue]
        if self._unexpected or unused:
            raise AssertionError("\n".join(self._unexpected + unused))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            self.verify()


def _together(steps: Sequence[Step]) -> Step:
    calls = tuple(call for step in steps for call in step.calls)
    return replace(steps[0], text="".join(step.text for step in steps), calls=calls)


def _estimate(request: ModelRequest, step: Step) -> TokenUsage:
    """Four characters to a token, as for English."""
    sent = len(request.instructions) + sum(len(message.text) for message in request.messages)
    return TokenUsage(sent // 4 + 1, (len(step.text) + sum(len(call[1]) for call in step.calls)) // 4 + 1)
