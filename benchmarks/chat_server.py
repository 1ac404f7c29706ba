"""An OpenAI-compatible server for workload I, in a process of its own, so that its CPU time is not counted.

Its model reads one page a turn. On its last turn it answers with the number of whole pages that the request
holds, so a contender that shortens the history gives a wrong answer.
"""

import asyncio
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from benchmarks.environments import ROOT

MODEL = "benchmark"
GOAL = "Read the pages."
PAGE = "The quarterly figures were in line with the plan. " * 40  # 2,000 bytes


async def read(page: int) -> str:
    """Read one page."""
    return f"{page} {PAGE}"


@contextmanager
def chat_server(turns: int) -> Iterator[str]:
    """Gives its base URL."""
    command = [sys.executable, "-m", __name__, str(turns)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.kill()


def reply(request: dict[str, Any], turns: int) -> tuple[str, str]:
    """Its content type and body. A streamed tool call comes in six chunks."""
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    if (number := len(results)) < turns - 1:
        pieces = '{"page', '": ', f"{number}}}"
        call = {"index": 0, "id": f"call_{number}", "type": "function"}
        whole = {"tool_calls": [call | {"function": {"name": "read", "arguments": "".join(pieces)}}]}
        deltas = [{"tool_calls": [call | {"function": {"name": "read", "arguments": ""}}]}]
        deltas += ({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces)
        finish = "tool_calls"
    else:
        whole = {"content": str(sum(PAGE in result for result in results))}
        deltas, finish = [dict(whole)], "stop"
    head = {"id": f"reply_{number}", "created": 1, "model": MODEL}
    usage = {"prompt_tokens": 50 + 500 * number, "completion_tokens": 10, "total_tokens": 60 + 500 * number}
    if not request.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant"} | whole, "finish_reason": finish}
        body = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
        return "application/json", json.dumps(body)
    deltas[0] |= {"role": "assistant"}
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks += (
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    )
    events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return "text/event-stream", "".join(f"data: {event}\n\n" for event in (*events, "[DONE]"))


async def attend(turns: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while length := re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n")):
            kind, body = reply(json.loads(await reader.readexactly(int(length[1]))), turns)
            head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write((head + body).encode())


async def serve(turns: int) -> None:
    server = await asyncio.start_server(partial(attend, turns), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
