"""When a server starts and stops, and what becomes of calls when it stops by itself."""

import asyncio
import os
import signal
import sys

import anyio
import pytest

from orchestrator import Call, Limits, MCPServer, Orchestrator, OutcomeUnknown, Restart, skill
from tests.mcp.conftest import is_alive, until


async def test_children_share_one_server_that_closes_quietly(shop, caplog, capfd):
    server = shop.stdio()

    @skill(uses=[server])
    async def child(ctx, seconds: float):
        return await ctx.call(Call("shop.sleep", seconds=seconds))

    @skill(uses=[child.with_tools])
    async def main(ctx):
        return [result.status for result in await ctx.gather(child(s) for s in (0, 0.2, 0.3))]

    async with Orchestrator([main]) as app:
        assert not shop.noted("started")
        assert [(await app.run(main())).unwrap() for _ in range(2)] == [["ok"] * 3] * 2
    [started] = shop.noted("started")
    assert not is_alive(started["pid"]) and asyncio.all_tasks() == {asyncio.current_task()}
    assert not caplog.records and capfd.readouterr() == ("", "")


async def test_cancelling_an_enclosing_scope_ends_the_server(shop):
    async with anyio.create_task_group() as group:
        group.start_soon(Orchestrator([shop.stdio()]).run, Call("shop.sleep", seconds=60))
        await shop.until("sleep")
        group.cancel_scope.cancel()
    assert not is_alive(shop.noted("started")[0]["pid"])


async def test_a_server_that_never_answers_is_given_up_and_ended(tmp_path):
    script = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(600)"
    server = MCPServer("mute", sys.executable, ["-c", script], cwd=tmp_path, start_timeout=1)
    result = await Orchestrator([server]).run(Call("mute.speak"))
    assert "did not answer within 1 s, its start_timeout" in result.error.message
    assert not is_alive(int((tmp_path / "pid").read_text()))


async def test_a_server_that_fails_to_start_says_why_and_keeps_its_secrets(caplog):
    script = "import os, sys; key = os.environ['KEY']; print(key); sys.exit('.' * 10**6 + f'Bad key {key}')"
    server = MCPServer("bad", sys.executable, ["-c", script], env={"KEY": "hunter2"})
    message = (await Orchestrator([server]).run(Call("bad.any"))).error.message
    assert "'bad' could not start. It has exited" in message and message.endswith("Bad key ***")
    assert len(message) < 3000 and "hunter2" not in message + caplog.text + repr(server)


async def test_a_missing_program_or_folder_is_named(tmp_path):
    gone = tmp_path / "gone"
    app = Orchestrator([MCPServer("a", gone), MCPServer("b", sys.executable, cwd=gone)])
    assert "command was not found" in (await app.run(Call("a.any"))).error.message
    assert f"No such file or directory: '{gone}'" in (await app.run(Call("b.any"))).error.message


async def test_a_stdio_server_is_started_again_but_a_call_is_never_sent_again(shop, era):
    async with Orchestrator([server := shop.stdio(era | {"TOKEN": "hunter2"})]) as app:
        first = int((await app.run(Call("shop.pid"))).unwrap())
        connection = await server._connected()
        os.kill(first, signal.SIGKILL)
        # A call that is sent before the client has read the end of the pipe rightly has an unknown outcome.
        await until(lambda: not is_alive(first) and connection.retired)
        assert int((await app.run(Call("shop.pid"))).unwrap()) != first
        error = (await app.run(Call("shop.die").options(restart=Restart(3)))).error
        assert error.exception is OutcomeUnknown and "not restarted" in error.message
        assert "out of memory with ***" in error.message and "hunter2" not in error.traceback
        assert len(shop.noted("die")) == 1


async def test_an_http_server_may_restart_but_a_call_is_never_sent_again(shop, era, caplog):
    async with Orchestrator([MCPServer("shop", url=shop.url)]) as app:
        with shop.listening(era):
            first = (await app.run(Call("shop.pid"))).unwrap()
        with shop.listening(era):
            assert (await app.run(Call("shop.pid"))).unwrap() != first
            error = (await app.run(Call("shop.die").options(restart=Restart(3)))).error
        assert error.exception is OutcomeUnknown and len(shop.noted("die")) == 1
        unsent = (await app.run(Call("shop.pid"))).error
        assert "could not be reached" in unsent.message and unsent.exception is not OutcomeUnknown
    assert (shop.noted("die")[0]["protocol"] < "2026") == bool(era) and not caplog.records


@pytest.mark.parametrize(("trusted", "sent"), [(False, 1), (True, 2)])
async def test_a_read_only_hint_allows_a_restart_only_if_trusted(shop, trusted, sent):
    await Orchestrator([shop.stdio(trusted=trusted)]).run(Call("shop.peek").options(restart=Restart(1)))
    assert len(shop.noted("peek")) == sent


async def test_a_timeout_cancels_the_call_and_keeps_the_server(shop):
    async with Orchestrator([shop.stdio(timeout=2)]) as app:
        error = (await app.run(Call("shop.sleep", seconds=60).options(restart=Restart(2)))).error
        assert error.exception is OutcomeUnknown and "within 2 s" in error.message
        await shop.until("cancelled")
        assert (await app.run(Call("shop.pid"))).status == "ok"
    assert len(shop.noted("sleep")) == len(shop.noted("started")) == 1


@pytest.mark.parametrize("limits", [None, Limits(timeout=0.3)], ids=["its timeout", "the call's"])
async def test_a_hung_stdio_server_is_replaced_and_its_call_is_not_sent_again(shop, era, limits):
    async with Orchestrator([shop.stdio(era, timeout=1.5)]) as app:
        first = int((await app.run(Call("shop.pid"))).unwrap())
        hung = await app.run(Call("shop.hang").options(restart=Restart(2), limits=limits))
        assert "outcome is unknown" in hung.error.message and len(shop.noted("hang")) == 1
        later = await asyncio.gather(*(app.run(Call("shop.pid")) for _ in range(3)))
        [second] = {int(each.unwrap()) for each in later}
        assert second != first
        await until(lambda: not is_alive(first))


async def test_cancellation_reaches_an_http_server(shop, era):
    with shop.listening(era):
        async with Orchestrator([MCPServer("shop", url=shop.url)]) as app:
            async with app.start(Call("shop.sleep", seconds=60)):
                await shop.until("sleep")
            await shop.until("cancelled")
            assert (await app.run(Call("shop.pid"))).status == "ok"


def test_each_event_loop_gets_a_server_of_its_own(shop):
    app = Orchestrator([shop.stdio()])
    pids = {int(app.run_sync(Call("shop.pid")).unwrap()) for _ in range(2)}
    assert len(pids) == 2 and not any(map(is_alive, pids))
