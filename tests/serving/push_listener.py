"""An HTTP listener on loopback that records what it gets and answers as it is told."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

SILENCE = None


async def until(check, timeout=30):
    async with asyncio.timeout(timeout):
        while not check():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def listener(*answers, tls=None):
    """An answer is a status, raw bytes, `SILENCE` or a function of the request. The last one repeats."""
    answers = list(answers or [200])
    hook = SimpleNamespace(requests=[], open=0)
    handlers = []

    async def handle(reader, writer):
        handlers.append(asyncio.current_task())
        hook.open += 1
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            request = SimpleNamespace(path=first.split()[1], headers=headers, json=body and json.loads(body))
            hook.requests.append(request)
            answer = answers.pop(0) if len(answers) > 1 else answers[0]
            if callable(answer):
                answer = await answer(request)
            if isinstance(answer, int):
                answer = b"HTTP/1.1 %d X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % answer
            writer.write(answer or b"")
            await reader.read()
        hook.open -= 1
        writer.transport.abort()

    server = await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls)
    hook.port = server.sockets[0].getsockname()[1]
    hook.url = f"http://127.0.0.1:{hook.port}"
    try:
        yield hook
    finally:
        server.close()
        for handler in handlers:
            handler.cancel()
        await asyncio.gather(*handlers, return_exceptions=True)


def resolver(**names):
    """Knows only NAME.test for the names given, and never asks a name server."""

    async def resolve(host):
        if (name := host.removesuffix(".test")) not in resolve.names:
            raise OSError("no such name")
        return resolve.names[name]

    resolve.names = names
    return resolve


def connect_to(hook):
    """Records the address that it is asked for, and connects to the listener whatever that is."""

    async def connect(address, port):
        connect.asked.append((address, port))
        return await asyncio.open_connection("127.0.0.1", hook.port)

    connect.asked = []
    return connect
