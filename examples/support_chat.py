"""A support chat behind a web framework. It streams, takes a photo, and pays a refund once, after approval.

uv run examples/support_chat.py
curl -N 127.0.0.1:8000/chats/ann -F 'text=Order 1042 came broken' -F photo=@docs/images/report.png
curl 127.0.0.1:8000/staff/ann
curl -X POST 127.0.0.1:8000/staff/ann/ITEM/approve
curl 127.0.0.1:8000/chats/ann

Hang up or kill the server at any point, and send the message again. It has no login: in a real site, take the
customer from the session, and let only staff reach /staff.
"""

import argparse
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import anyio
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from orchestrator import (
    AssistantMessage,
    Call,
    File,
    MiniAgent,
    Model,
    ModelRequest,
    ModelResponse,
    Orchestrator,
    Policy,
    RunActive,
    StoreError,
    TextDelta,
    TokenUsage,
    ToolCall,
    ToolMessage,
    UserMessage,
    tool,
)

INSTRUCTIONS = "You are a shop's support agent. Refund an order that came broken."


@tool
def refund(order: int) -> str:
    """Pay an order back."""
    print(f"Paid order {order} back.", flush=True)  # in place of a payment provider
    return f"Order {order} is refunded."


class Clerk(Model):
    """Needs no key. Like a careless model, it asks for a refund whenever a message names an order."""

    name = "clerk"

    def accepts(self, file: File) -> bool:
        return file.media_type.startswith("image/")

    async def request(self, request: ModelRequest, on_text: Callable[[str], None]) -> ModelResponse:
        last, calls = request.messages[-1], list[ToolCall]()
        if isinstance(last, ToolMessage):
            text = "It is refunded." if "is refunded" in last.text else "I could not refund it."
        else:
            photos = sum(len(each.files) for each in request.messages if isinstance(each, UserMessage))
            text = f"You wrote: {request.goal} (photos so far: {photos})"
            if order := re.search(r"(?i)order (\d+)", request.goal):
                calls = [ToolCall(f"call-{len(request.messages)}", "refund", f'{{"order": {order[1]}}}')]
        words = [f"{word} " for word in text.split()][: request.max_output_tokens]
        for word in words:
            on_text(word)
            await anyio.sleep(0.05)
        return ModelResponse(AssistantMessage("".join(words), tuple(calls)), TokenUsage(output=len(words)))


class Desk:
    """The web handlers. All that they remember is in the app's store."""

    def __init__(self, app: Orchestrator) -> None:
        self.app = app

    async def send(self, request: Request) -> Response:
        async with request.form() as form:
            text, photo = form.get("text"), form.get("photo")
            if not isinstance(text, str) or not text.strip():
                raise ValueError("Send a form with text, and perhaps a photo.")
            image = None
            if isinstance(photo, UploadFile):
                image = File(await photo.read(), photo.content_type or "", photo.filename)
        customer = request.path_params["customer"]
        turn = MiniAgent(text, [refund], conversation=customer, instructions=INSTRUCTIONS, input=image)
        return StreamingResponse(self.answer(turn), media_type="text/plain")

    async def answer(self, turn: Call[str]) -> AsyncIterator[str]:
        # A client that hangs up cancels the run. The conversation keeps what the turn had done by then.
        async with self.app.start(turn) as run:
            run.suspend()  # do not hold the connection while a refund waits for staff
            async for event in run.events():
                if isinstance(event, TextDelta):
                    yield event.text
            result = await run.result()
        # An error's text is for the operator, so the client gets only the status.
        yield "\n" if result.status == "ok" else f"\n[{result.status}]\n"
        if result.status == "failed":
            print(result.error, flush=True)

    async def transcript(self, request: Request) -> Response:
        messages = await self.app.conversations.get(request.path_params["customer"])
        spoken = (each for each in messages if not isinstance(each, ToolMessage))
        return JSONResponse([{"agent": isinstance(m, AssistantMessage), "text": m.text} for m in spoken])

    async def waiting(self, request: Request) -> Response:
        runs = await self.app.conversations.unfinished(request.path_params["customer"])
        items = (item for pending in runs.values() for item in pending)
        return JSONResponse([{"id": item.id, "kind": item.kind, "question": item.question} for item in items])

    async def decide(self, request: Request) -> Response:
        """For a refund that was paid already, `answer` gives the agent the body as its result."""
        customer, item, action = (request.path_params[name] for name in ("customer", "item", "action"))
        text = (await request.body()).decode()
        decisions: dict[str, Callable[..., Awaitable[None]]] = {
            "approve": self.app.approve,
            "reject": partial(self.app.reject, reason=text),
            "answer": partial(self.app.answer, text=text),
        }
        for run_id, pending in (await self.app.conversations.unfinished(customer)).items():
            if action in decisions and any(each.id == item for each in pending):
                await decisions[action](run_id, item, by="staff")
                return JSONResponse({"status": await self.carry_on(run_id)})
        return PlainTextResponse("No such item waits, or the action is not approve, reject or answer.\n", 404)

    async def carry_on(self, run_id: str) -> str:
        while True:
            try:
                return (await self.app.resume(run_id)).status
            except RunActive:  # another request or process has it for now
                await anyio.sleep(0.5)

    @asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        """Finish the turns that the last server left. One that still needs staff goes back to waiting."""
        async with self.app, anyio.create_task_group() as background:
            for run in await self.app.runs.runs():
                if run.status in ("interrupted", "needs_input"):
                    background.start_soon(self.carry_on, run.run_id)
            yield
            background.cancel_scope.cancel()


def website(app: Orchestrator) -> Starlette:
    desk = Desk(app)
    routes = [
        Route("/chats/{customer}", desk.send, methods=["POST"]),
        Route("/chats/{customer}", desk.transcript),
        Route("/staff/{customer}", desk.waiting),
        Route("/staff/{customer}/{item}/{action}", desk.decide, methods=["POST"]),
    ]
    refusals = {
        ValueError: lambda _, error: PlainTextResponse(f"{error}\n", 400),
        StoreError: lambda _, error: PlainTextResponse(
            "That cannot be done now. Look again, and retry.\n", 409
        ),
    }
    return Starlette(routes=routes, lifespan=desk.lifespan, exception_handlers=refusals)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a support chat over HTTP.")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--model", help="a real model, such as anthropic:MODEL")
    parser.add_argument("--store", default=".orchestrator/runs.db", help="a SQLite file or a Redis URL")
    options = parser.parse_args()
    try:
        policy = Policy(approve=["refund"])
        app = Orchestrator([refund], model=options.model or Clerk(), policy=policy, store=options.store)
    except (ValueError, StoreError) as error:
        parser.error(str(error))
    uvicorn.run(website(app), host="127.0.0.1", port=options.port, access_log=False)
