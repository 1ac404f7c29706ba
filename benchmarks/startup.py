"""From the start of `orchestrator run --goal` to its first model request: python -m benchmarks.startup

A local server notes when the request arrives, and how much CPU time the process has used.
Two smaller programs send a request too, and the differences say whose the time is.
"""

import argparse
import asyncio
import json
import re
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE
from collections import defaultdict
from contextlib import closing
from itertools import product
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.chat_server import GOAL, MODEL, reply
from benchmarks.environments import ROOT, variables
from benchmarks.processes import cpu_seconds
from benchmarks.report import figure
from benchmarks.workloads import WrongResult

SOCKET = """
import os, socket
port = int(os.environ["OPENAI_BASE_URL"].rpartition(":")[2].removesuffix("/v1"))
with socket.create_connection(("127.0.0.1", port)) as server:
    server.sendall(b'POST / HTTP/1.1\\r\\nContent-Length: 16\\r\\n\\r\\n{"messages": []}')
    print(server.makefile().read().partition('"content": "')[2][0])
"""
LIBRARIES = f"""
from pydantic_ai import ModelRequest
from pydantic_ai.direct import model_request_sync
print(model_request_sync("openai-chat:{MODEL}", [ModelRequest.user_text_prompt("{GOAL}")]).text)
"""
COMMAND = "from orchestrator.cli import main; main()"


class Program(NamedTuple):
    title: str
    arguments: tuple[str, ...]


PROGRAMS = {
    "python": Program("Python and a socket", (SOCKET,)),
    "libraries": Program("One request through pydantic-ai and OpenAI's SDK", (LIBRARIES,)),
    "ours": Program(
        "`orchestrator run --goal`", (COMMAND, "run", "--goal", GOAL, "--model", f"openai-chat:{MODEL}")
    ),
}


class Sample(NamedTuple):
    cpu: float  # ms
    wall: float  # ms


async def measure(program: Program) -> Sample:
    """It runs in an empty folder, which is also its home, so it finds no configuration and makes a store."""
    samples = []

    async def attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            head = await reader.readuntil(b"\r\n\r\n")
            samples.append(Sample(cpu_seconds(process.pid) * 1e3, (time.perf_counter() - began) * 1e3))
            [length] = re.findall(rb"(?i)content-length: (\d+)", head)
            kind, body = reply(json.loads(await reader.readexactly(int(length))), turns=1)
            writer.write(f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n\r\n{body}".encode())

    with closing(await asyncio.start_server(attend, "127.0.0.1", 0)) as server, TemporaryDirectory() as home:
        settings = {
            name: value
            for name, value in variables().items()
            if not name.startswith(("ORCHESTRATOR_", "XDG_"))
        }
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        settings |= {"HOME": home, "PYTHONPATH": str(ROOT), "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        command, began = [sys.executable, "-c", *program.arguments], time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            *command, cwd=home, env=settings, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
        )
        answer, errors = await process.communicate()
    if answer.strip() != b"0" or not samples:
        raise WrongResult(f"Expected the server's answer 0, got {answer!r}.\n{errors.decode()}")
    return samples[0]


def markdown(samples: dict[str, list[Sample]]) -> str:
    lines = ["| To the first request | CPU, ms | Wall, ms |", "| --- | --: | --: |"]
    middles = {}
    for key, taken in samples.items():
        cpu, wall = zip(*taken, strict=True)
        middles[key] = Sample(median(cpu), median(wall))
        lines.append(f"| {PROGRAMS[key].title} | {figure(cpu)} | {figure(wall)} |")
    for title, more, less in (
        ("The libraries add", middles["libraries"], middles["python"]),
        ("We add", middles["ours"], middles["libraries"]),
    ):
        lines.append(f"| {title} | {more.cpu - less.cpu:,.0f} | {more.wall - less.wall:,.0f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=5, help="samples per figure (default: 5)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    asyncio.run(measure(PROGRAMS["ours"]))  # compiles any bytecode that is missing
    samples: dict[str, list[Sample]] = defaultdict(list)
    for _, key in product(range(options.rounds), PROGRAMS):
        samples[key].append(asyncio.run(measure(PROGRAMS[key])))
    print(markdown(samples))


if __name__ == "__main__":
    main()
