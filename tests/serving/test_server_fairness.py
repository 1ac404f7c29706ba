"""One caller's stalled connections and large messages leave the others served."""

import asyncio
import threading
from contextlib import ExitStack, suppress

import pytest
from google.protobuf import json_format

from tests.serving.servers import message, pick, serving, serving_process, stalled, state, upload, value
from tests.serving.test_server_protocol import Shop, code_of

ECHO = """
from orchestrator import Context, skill

@skill
async def echo(ctx: Context, it: int) -> int:
    return it
"""


async def reply_on(connection):
    """All that the server sends until it closes the connection."""
    reader, writer = await asyncio.open_connection(sock=connection)
    try:
        with suppress(ConnectionResetError):
            return await asyncio.wait_for(reader.read(), 10)
        return b""
    finally:
        writer.close()


@pytest.mark.parametrize("sent", [upload(100), b"POST / HT", b""], ids=["body", "headers", "nothing"])
async def test_more_stalled_connections_than_descriptors_leave_others_served(tmp_path, sent):
    (file := tmp_path / "shop.py").write_text(ECHO)
    with serving_process(file, tmp_path / "runs.db", descriptors=400) as served, ExitStack() as stack:
        for _ in range(500):
            stack.enter_context(stalled(served.url, sent))
        assert value(await asyncio.wait_for(served.bob.send(pick("echo", it=1)), 20)) == 1


@pytest.mark.parametrize("size", [100, 100_000])
async def test_an_upload_counts_before_its_body_is_read_and_has_a_deadline(size):
    async with serving(Shop().app(), settings={"max_open_requests": 1, "read_timeout": 0.3}) as served:
        replies = await asyncio.gather(*(reply_on(stalled(served.url, upload(size))) for _ in range(2)))
    assert sorted(reply.split()[1] for reply in replies) == [b"408", b"429"]


@pytest.mark.parametrize("sent", [b"", b"GET /health HT"])
async def test_a_connection_without_a_whole_request_is_closed_but_a_long_request_is_not(sent):
    shop = Shop()
    async with serving(shop.app(), settings={"read_timeout": 0.2}) as served:
        waiting = asyncio.create_task(served.alice.send(pick("slow")))
        await shop.started.wait()
        assert await reply_on(stalled(served.url, sent)) == b""
        shop.go.set()
        assert state(await waiting) == "completed"


async def test_a_large_data_part_comes_back_whole_and_is_never_converted_on_the_event_loop(monkeypatch):
    def watched(original):
        def convert(self, first, *rest):
            on_loop.append(threading.current_thread() is threading.main_thread())
            return original(self, first, *rest)

        return convert

    on_loop, data = [], [{"n": n, "text": '}"{é'} for n in range(300)]
    for kind, name in (
        (json_format._Parser, "_ConvertValueMessage"),
        (json_format._Printer, "_ValueMessageToJsonObject"),
    ):
        monkeypatch.setattr(kind, name, watched(getattr(kind, name)))
    async with serving(Shop().app()) as served:
        alice, sent = served.alice, pick("echo", it=data)
        task = await alice.send(sent)
        assert value(task) == data and task["history"][0]["parts"] == [{"data": sent}]
        assert await alice.get(task) == task
        assert (await alice.rpc("ListTasks", includeArtifacts=True))["tasks"][0]["artifacts"] == task[
            "artifacts"
        ]
        (listed,) = (await alice.request("GET", "/tasks")).json()["tasks"]
        assert listed["history"] == task["history"] and not listed.get("artifacts")
        rest = await alice.request("POST", "/message:send", json={"message": message(sent)})
        assert value(rest.json()["task"]) == data
        events = [event async for event in alice.stream("SendStreamingMessage", message=message(sent))]
        assert events[-2]["artifactUpdate"]["artifact"] == task["artifacts"][0]
        assert await code_of(alice.send(sent, parts=[{"text": data}])) == -32602
        assert await code_of(alice.send(sent, messageId="")) == -32602
        assert await code_of(alice.rpc("CancelTask", id=task["id"], metadata={"x": data})) == -32002
    assert on_loop.count(True) < len(data) < on_loop.count(False)
