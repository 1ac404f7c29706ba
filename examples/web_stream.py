"""Stream a MiniAgent's text from a web handler. A client that disconnects cancels its run.

uv run examples/web_stream.py
curl -N 'http://127.0.0.1:8000/?question=Why+is+the+sky+blue'
"""

import argparse
from collections.abc import AsyncIterator, Callable

import anyio
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from orchestrator import (
    AssistantMessage,
    MiniAgent,
    Model,
    ModelRequest,
    ModelResponse,
    Orchestrator,
    TextDelta,
    TokenUsage,
)


class SlowEcho(Model):
    """Needs no key: it repeats the question, ten words a second."""

    name = "echo"

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        words = [f"{word} " for word in f"You asked: {request.goal}".split()][: request.max_output_tokens]
        for word in words:
            on_text(word)
            await anyio.sleep(0.1)
        return ModelResponse(AssistantMessage("".join(words)), TokenUsage(output=len(words)))


async def answer(app: Orchestrator, question: str) -> AsyncIterator[str]:
    call = MiniAgent(question)
    try:
        # However this block is left, the run does not outlive it.
        async with app.start(call) as run:
            async for event in run.events():
                if isinstance(event, TextDelta):
                    yield event.text
            result = await run.result()
            # An error's text is for the operator, so the client gets only the status.
            yield "\n" if result.status == "ok" else f"\n[{result.status}]\n"
    finally:
        if end := run.outcome:  # after a disconnect, Starlette cancels every await
            print("The run ended:", "ok" if end.status == "ok" else end.error, flush=True)


def website(app: Orchestrator) -> Starlette:
    async def ask(request: Request) -> Response:
        question = request.query_params.get("question", "").strip()
        if not question:
            return PlainTextResponse("Add ?question=... to the address.\n", 400)
        return StreamingResponse(answer(app, question), media_type="text/plain")

    return Starlette(routes=[Route("/", ask)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Stream a MiniAgent's text over HTTP.")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--model", help="a real model, such as anthropic:MODEL")
    options = parser.parse_args()
    try:
        app = Orchestrator(model=options.model or SlowEcho())
    except ValueError as error:
        parser.error(str(error))
    uvicorn.run(website(app), host="127.0.0.1", port=options.port, access_log=False)
