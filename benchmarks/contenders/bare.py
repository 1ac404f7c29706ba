"""The floor: one asyncio task per child, and no rules."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from opentelemetry.trace import TracerProvider

from benchmarks.chat_server import GOAL, MODEL, read
from benchmarks.contenders import Job
from benchmarks.room import room


async def child(number: int) -> int:
    return number + 1


@asynccontextmanager
async def sequence(count: int, tracer_provider: TracerProvider | None = None) -> AsyncIterator[Job]:
    tracer = tracer_provider.get_tracer("bare") if tracer_provider else None

    async def traced(number: int) -> int:
        assert tracer
        with tracer.start_as_current_span("child"):
            return number + 1

    async def job() -> int:
        work = traced if tracer else child
        return sum([await asyncio.create_task(work(number)) for number in range(count)])

    yield job


@asynccontextmanager
async def with_context(count: int, context: Mapping[str, Any]) -> AsyncIterator[Job]:
    async def reader(number: int, shared: Mapping[str, Any]) -> int:
        step: int = shared["step"]
        return number + step

    async def job() -> int:
        return sum([await asyncio.create_task(reader(number, context)) for number in range(count)])

    yield job


@asynccontextmanager
async def fan_out(count: int) -> AsyncIterator[Job]:
    async def job() -> int:
        return sum(await asyncio.gather(*(child(number) for number in range(count))))

    yield job


@asynccontextmanager
async def tree(depth: int, width: int) -> AsyncIterator[Job]:
    async def branch(below: int) -> int:
        return sum(await asyncio.gather(*(branch(below - 1) for _ in range(width)))) if below else 1

    yield lambda: branch(depth)


@asynccontextmanager
async def waiting(count: int) -> AsyncIterator[Job]:
    async def waiter(number: int) -> int:
        return await room.wait(number)

    async def job() -> int:
        return sum(await asyncio.gather(*(waiter(number) for number in range(count))))

    yield job


cancellable = waiting


@asynccontextmanager
async def over_http(url: str, agents: int, turns: int, stream: bool) -> AsyncIterator[Job]:
    """A loop on httpx2, the client that the SDKs use. It checks nothing."""

    async def ask(messages: list[Any]) -> dict[str, Any]:
        body = {"model": MODEL, "messages": messages, "stream": stream}
        response = await client.post(f"{url}/chat/completions", json=body)
        if not stream:
            return dict(response.json()["choices"][0]["message"])
        chunks = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
        message, *deltas = (choice["delta"] for chunk in chunks for choice in chunk["choices"])
        for delta in deltas:
            for call in delta.get("tool_calls", ()):
                message["tool_calls"][0]["function"]["arguments"] += call["function"]["arguments"]
        return dict(message)

    async def answer() -> int:
        messages: list[Any] = [{"role": "user", "content": GOAL}]
        while calls := (message := await ask(messages)).get("tool_calls"):
            result = await read(**json.loads(calls[0]["function"]["arguments"]))
            messages += message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": result}
        return int(message["content"])

    async def job() -> int:
        return sum(await asyncio.gather(*(answer() for _ in range(agents))))

    async with httpx2.AsyncClient() as client:
        yield job
