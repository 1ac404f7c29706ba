"""What each provider fault means to the runtime, and that no secret comes with it."""

import asyncio
import json
import traceback
from contextlib import suppress

import pytest

from orchestrator import ModelError, ProviderModel
from tests.models.conftest import SPECS
from tests.models.requests import ask, fault
from tests.models.server import DROP, HANG, Reply, ScriptedServer, Status
from tests.services.process import free_port


@pytest.mark.parametrize(
    ("code", "retry"),
    [
        (400, False),
        (401, False),
        (404, False),
        (408, True),
        (429, True),
        (500, True),
        (501, False),
        (529, True),
    ],
)
async def test_an_error_response_is_free_and_is_sent_only_once(model, server, code, retry):
    server.will(Status(code, headers={"retry-after": 7}))
    error = await fault(model, settings={"max_retries": 3})
    assert (error.retry, error.retry_after, error.cut_short) == (retry, 7, False)
    assert f"HTTP {code}" in str(error)
    assert "scripted fault" in str(error)
    assert len(server.requests) == 1


async def test_a_gateways_long_error_page_is_retried_and_shortened(model, server):
    server.will(Status(502, "<html>" + "x" * 100_000, {"content-type": "text/html"}))
    error = await fault(model)
    assert (error.retry, error.cut_short) == (True, False)
    assert len(str(error)) < 1500


@pytest.mark.parametrize("api", ["openai", "openai-chat"])
async def test_an_exhausted_quota_is_not_retried(model, server):
    reason = {"type": "insufficient_quota", "code": "insufficient_quota", "message": "Check your plan"}
    server.will(Status(429, {"error": reason}))
    assert not (await fault(model)).retry


async def test_a_server_that_is_down_is_retried_for_free(api):
    url = f"http://127.0.0.1:{free_port()}"
    error = await fault(ProviderModel(SPECS[api], base_url=url))
    assert (error.retry, error.cut_short) == (True, False)
    assert url in str(error) and error.unreached


@pytest.mark.parametrize("first", [Reply(["Hello"]), Status(503)], ids=["a reply", "an error"])
async def test_a_server_that_has_answered_and_goes_down_is_an_outage(api, first):
    with ScriptedServer() as server:
        server.will(first)
        with suppress(ModelError):
            await ask(ProviderModel(SPECS[api], base_url=server.url))
    error = await fault(ProviderModel(SPECS[api], base_url=server.url))
    assert (error.retry, error.unreached) == (True, False)


async def test_a_reply_that_falls_silent_is_hung_up_on_and_retried(model, server, monkeypatch):
    monkeypatch.setattr("orchestrator.models.connection.SILENCE", 0.05)
    server.will(Reply(["Half"], then=HANG))
    error = await fault(model)
    assert (error.retry, error.cut_short, error.unreached) == (True, True, False)
    assert "fell silent" in str(error)
    assert await asyncio.to_thread(server.hung_up.wait, 10)


@pytest.mark.parametrize("api", ["openai", "openai-chat"])
async def test_a_request_larger_than_the_rate_limit_is_not_retried(model, server):
    message = "Request too large for gpt-5.2 on tokens per min (TPM): Limit 30000, Requested 31538."
    server.will(Status(429, {"error": {"code": "rate_limit_exceeded", "message": message}}))
    assert not (await fault(model)).retry


@pytest.mark.parametrize("api", ["openai-chat"])
@pytest.mark.parametrize("reason", [{"code": "invalid_prompt"}, {"type": "invalid_request_error"}])
async def test_a_request_that_is_rejected_inside_the_stream_is_not_retried(model, server, reason):
    event = json.dumps({"error": {"message": "Not this prompt"} | reason})
    server.will(Status(200, f"data: {event}\n\n", {"content-type": "text/event-stream"}))
    assert not (await fault(model)).retry


@pytest.mark.parametrize(
    "step",
    [
        DROP,
        Reply(["Half"], finish="aborted"),
        *(Reply(["Half"], then=how) for how in ("end", "drop", "error")),
    ],
    ids=["no reply", "unknown finish", "body ends", "connection drops", "error event"],
)
async def test_a_reply_that_breaks_off_never_looks_complete(model, server, step):
    server.will(step)
    error = await fault(model)
    assert (error.retry, error.cut_short) == (True, True)
    assert len(server.requests) == 1


async def test_a_page_that_is_no_model_reply_is_an_error(model, server):
    server.will(Status(200, "<html>Welcome</html>", {"content-type": "text/html"}))
    error = await fault(model)
    assert server.url in str(error) and error.unreached


@pytest.mark.parametrize("api", ["openai", "openai-chat", "anthropic"])
async def test_a_read_timeout_may_have_been_billed(model, server):
    server.will(HANG)
    error = await fault(model, settings={"timeout": 0.2})
    assert (error.retry, error.cut_short) == (True, True)


@pytest.mark.parametrize("step", [HANG, Reply(["Half"], then=HANG)], ids=["waiting", "streaming"])
async def test_cancelling_hangs_up_and_leaves_the_model_usable(model, server, step):
    server.will(step, Reply(["Again"]))
    model.open()
    task = asyncio.create_task(ask(model))
    assert await asyncio.to_thread(server.hanging.wait, 60)
    await asyncio.sleep(0.05)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await asyncio.to_thread(server.hung_up.wait, 10)
    assert (await ask(model)).message.text == "Again"
    await model.close()


async def test_secrets_that_a_server_echoes_stay_out_of_the_error(api, server):
    secrets = ["sk-the-key", "the-password", "the-header-token"]
    server.will(Status(401, {"error": {"message": f"Rejected: {secrets}"}}))
    url = server.url.replace("//", "//me:the-password@")
    model = ProviderModel(SPECS[api], base_url=url, api_key=secrets[0])
    error = await fault(model, settings={"extra_headers": {"x-gateway": f"Bearer {secrets[2]}"}})
    shown = "".join(traceback.format_exception(error)) + repr(model)
    assert "Rejected" in shown
    assert [secret for secret in secrets if secret in shown] == []


async def test_a_redirect_does_not_carry_the_key_elsewhere(api, server):
    with ScriptedServer() as elsewhere:
        server.will(Status(307, headers={"location": f"{elsewhere.url}/messages"}))
        error = await fault(ProviderModel(SPECS[api], base_url=server.url, api_key="sk-the-key"))
    assert (elsewhere.requests, error.retry, error.cut_short) == ([], False, False)


@pytest.mark.parametrize(
    "headers", [{"x-team": "hunter2\n"}, {"x-team": "hunter2\u2026"}, {"x-team": 2}, {"x-team: hunter2": ""}]
)
async def test_a_header_that_cannot_be_sent_is_free_and_not_retried(model, server, headers):
    error = await fault(model, settings={"extra_headers": headers})
    assert (error.retry, error.cut_short, server.requests) == (False, False, [])
    assert "'extra_headers' cannot be sent" in str(error)
    assert "hunter2" not in str(error)


async def test_so_is_one_that_the_sdk_takes_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_ORG_ID", "hunter2\n")
    error = await fault(ProviderModel(SPECS["openai-chat"]))
    assert (error.retry, error.cut_short, server.requests) == (False, False, [])
    assert "not valid HTTP" in str(error)
    assert "hunter2" not in str(error)
