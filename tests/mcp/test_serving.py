"""`orchestrator mcp` as a real process, with the official client."""

import asyncio
import json
import signal
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, MCPError
from mcp.client.stdio import StdioServerParameters, stdio_client

from orchestrator import Call, File, MCPServer, Orchestrator
from tests.cli.command import COMMAND, execute, started, write
from tests.cli.payroll import PAYROLL, follow_advice, paid, statuses
from tests.mcp.conftest import until
from tests.services.process import eventually

SKILLS = '''
import dataclasses, datetime, subprocess
import pydantic
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from orchestrator import Claim, Orchestrator, Support

print("at import")
trace.set_tracer_provider(TracerProvider())

@dataclasses.dataclass
class Order:
    count: int
    def __post_init__(self):
        if self.count < 0:
            raise ValueError("SECRET-123")

class Bill(pydantic.BaseModel):
    total: int = pydantic.Field(alias="Total")
    at: datetime.date

@tool
def noisy() -> int:
    print("from a tool")
    subprocess.run("echo from a child; cat", shell=True)
    return 2

@skill(uses=[noisy])
async def double(ctx, order: Order) -> Order:
    """Double an order."""
    return Order(order.count * await ctx.call(noisy()))

@skill
async def bill(ctx) -> list[Bill]:
    return [Bill(Total=1, at=datetime.date(2026, 1, 2))]

@skill
async def weigh(ctx) -> tuple[Claim, Support]:
    return ctx.claim("It rains"), ctx.support("It rains")

@skill
async def odd(ctx) -> tuple[float, str]:
    return float("nan"), "\\udc80"

@skill
async def vast(ctx) -> list[int]:
    return [10**5000]

@skill
async def broken(ctx, refused: bool = False):
    if refused:
        await ctx.call(noisy())
    raise RuntimeError("SECRET-123")

@skill
async def slow(ctx):
    Path("began").touch()
    try:
        await asyncio.sleep(600)
    finally:
        Path("ended").touch()

@skill
async def traced(ctx) -> str:
    span = trace.get_current_span()
    return f"{span.parent.trace_id:032x}-{span.parent.span_id:016x}"

app = Orchestrator([double, bill, weigh, odd, vast, broken, slow, traced, noisy])
'''


@pytest.fixture(autouse=True)
def skills(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("skills.py", SKILLS)


@pytest.fixture(params=["auto", "legacy"])
def connect(request):
    @asynccontextmanager
    async def connect():
        command = StdioServerParameters(command=COMMAND, args=["mcp", "skills.py"])
        with open("stderr", "w") as log:
            async with Client(
                stdio_client(command, log), mode=request.param, read_timeout_seconds=60
            ) as client:
                yield client
        assert "Traceback" not in Path("stderr").read_text()

    return connect


async def test_entry_points_are_tools_with_schemas_and_progress(connect, caplog):
    steps = []

    async def on_progress(progress, total, message):
        steps.append((progress, message))

    async with connect() as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        result = await client.call_tool("double", {"order": {"count": 2}}, progress_callback=on_progress)
        with pytest.raises(MCPError, match="no tool 'noisy'"):
            await client.call_tool("noisy")
    *skills, collector = tools
    assert skills == ["double", "bill", "weigh", "odd", "vast", "broken", "slow", "traced"]
    assert collector == "collect_result"
    double = tools["double"]
    assert (double.description, double.input_schema["required"]) == ("Double an order.", ["order"])
    assert double.output_schema["$defs"]["Order"]["properties"] == {"count": {"type": "integer"}}
    assert result.structured_content == {"result": {"count": 4}}
    assert json.loads(result.content[0].text) == {"count": 4}
    said = ["double: started", "double > noisy: started", "double > noisy: ok", "double: ok"]
    assert steps == list(enumerate(said, 1))
    assert not caplog.records  # the client logs each line that is not a message
    assert {"at import", "from a tool", "from a child"} <= set(Path("stderr").read_text().splitlines())


async def test_no_result_is_lost_to_its_own_schema(connect):
    """The client checks each result against the schema that was listed."""
    async with connect() as client:
        bill, weigh, odd = [await client.call_tool(name) for name in ("bill", "weigh", "odd")]
    assert "2026-01-02" in bill.structured_content["result"][0].values()
    assert weigh.structured_content["result"][0]["statement"] == "It rains"
    assert (
        odd.content[0].text
        == """The run ended as ok. Its result does not fit the tool's schema: [null, "?"]"""
    )


async def test_a_result_that_json_cannot_hold_is_an_error_that_says_the_run_succeeded(connect):
    async with connect() as client:
        vast, after = await client.call_tool("vast"), await client.call_tool("bill")
    assert vast.content[0].text == "The run ended as ok. Its result cannot be written as JSON."
    assert vast.is_error and vast.structured_content is None and not after.is_error
    assert vast.meta["orchestrator/status"] == "ok" and vast.meta["orchestrator/run_id"]


async def test_a_caller_gets_status_and_rule_but_no_exception_text(connect):
    calls = [("broken", {}), ("broken", {"refused": True})]
    calls += [("double", {"order": {"count": count}}) for count in (-1, "two")]
    async with connect() as client:
        results = [await client.call_tool(*call) for call in calls]
    assert [result.content[0].text for result in results] == [
        "The run ended as failed.",
        "The run ended as refused (undeclared).",
        "The run ended as refused (invalid_arguments).",
        "The run ended as refused (invalid_arguments). At $.order.count: 'two' is not of type 'integer'.",
    ]
    assert all(result.is_error and "SECRET" not in result.model_dump_json() for result in results)
    assert results[1].meta["orchestrator/rule"] == "undeclared"
    assert "RuntimeError: SECRET-123" in Path("stderr").read_text()


async def test_cancelling_a_call_cancels_its_run_and_a_trace_is_continued(connect):
    parent = f"{'a' * 32}-{'b' * 16}"
    async with connect() as client:
        call = asyncio.create_task(client.call_tool("slow"))
        await until(Path("began").exists)
        call.cancel()
        await until(Path("ended").exists)
        result = await client.call_tool("traced", meta={"traceparent": f"00-{parent}-01"})
    assert result.content[0].text == parent
    assert statuses() == ["ok", "cancelled"]


def calling(process, name):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": name}},
    ):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)


@pytest.mark.parametrize("how", ["SIGTERM", "SIGHUP", "end of input", "both pipes", "no reader"])
def test_a_stopped_server_leaves_its_runs_to_be_resumed(how):
    write("skills.py", PAYROLL)
    with started(COMMAND, "mcp", "skills.py", stdin=subprocess.PIPE) as process:
        calling(process, "payroll")
        eventually(Path("paying").exists)
        if how in ("both pipes", "no reader"):
            process.stdout.close()
        if how == "no reader":
            print(json.dumps({"jsonrpc": "2.0", "id": 3, "method": "ping"}), file=process.stdin, flush=True)
        elif how.startswith("SIG"):
            process.send_signal(signal.Signals[how])
        else:
            process.stdin.close()
        next(line for line in process.stderr if line.startswith("Stopping."))
        Path("go").touch()
        assert process.wait(30) == 0 and "Traceback" not in (log := process.stderr.read())
        if not process.stdout.closed:
            assert "The run ended as interrupted." in process.stdout.read()
    assert paid() == [0, 1, 2]
    assert follow_advice(log).stdout == "5\n" and paid() == [0, 1, 2, 3, 4]


def test_ctrl_c_cancels_the_servers_runs():
    with started(COMMAND, "mcp", "skills.py", stdin=subprocess.PIPE) as process:
        calling(process, "slow")
        eventually(Path("began").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0 and "Traceback" not in process.stderr.read()
    assert Path("ended").exists() and statuses() == ["cancelled"]


async def test_one_app_can_be_the_server_of_another():
    app = Orchestrator([MCPServer("team", COMMAND, ["mcp", "skills.py"])])
    assert (await app.run(Call("team.double", order={"count": 4}))).unwrap() == {"count": 8}


def test_a_file_with_nothing_to_offer_is_wrong_usage():
    done = execute(COMMAND, "mcp", write("empty.py", ""))
    assert (done.returncode, done.stdout) == (2, "") and "no entry point" in done.stderr


async def test_skill_files_are_offered_and_the_configuration_applies():
    write("ours/greet/SKILL.md", "---\nname: greet\ndescription: Say hello.\n---\nGreet them.\n", prelude="")
    Path("orchestrator.toml").write_text('skills = ["ours"]\n[policy]\ndeny = ["noisy"]\n')
    async with Client(StdioServerParameters(command=COMMAND, args=["mcp"])) as client:
        greet, _ = (await client.list_tools()).tools
    assert (greet.name, greet.description) == ("greet", "Say hello.") and "task" in greet.input_schema[
        "properties"
    ]
    async with Client(StdioServerParameters(command=COMMAND, args=["mcp", "skills.py"])) as client:
        result = await client.call_tool("double", {"order": {"count": 1}})
    assert result.meta["orchestrator/rule"] == "denied"


async def test_a_wait_for_a_person_ends_the_call_and_the_operator_resumes_it(connect):
    write("skills.py", "@skill\nasync def ask(ctx) -> str:\n    return await ctx.ask_user('Who?')")
    async with connect() as client:
        result = await client.call_tool("ask", {})
    run_id = result.meta["orchestrator/run_id"]
    assert result.meta["orchestrator/status"] == "needs_input" and run_id in result.content[0].text
    assert f"orchestrator show {run_id}" in Path("stderr").read_text()
    execute(COMMAND, "answer", run_id, "0.0-q", "Ann")
    assert execute(COMMAND, "resume", run_id).stdout == "Ann\n"


ALBUM = """
from orchestrator import File

@skill
async def album(ctx, photo: File) -> dict[str, File]:
    return {"photo": photo, "notes": File(b"Nice", "text/plain", "my notes.txt")}
"""


async def test_files_go_in_as_arguments_and_come_back_as_content():
    write("album.py", ALBUM)
    async with Client(StdioServerParameters(command=COMMAND, args=["mcp", "album.py"])) as client:
        result = await client.call_tool("album", {"photo": {"data": "iVBORw==", "media_type": "image/png"}})
    text, image, notes = result.content
    assert (image.type, image.data, image.mime_type) == ("image", "iVBORw==", "image/png")
    assert (notes.resource.blob, notes.resource.mime_type) == ("TmljZQ==", "text/plain")
    assert "my notes.txt" in text.text and "TmljZQ" not in text.text

    photo, ours = File(b"\x89PNG", "image/png", "cat.png"), MCPServer("team", COMMAND, ["mcp", "album.py"])
    value = (await Orchestrator([ours]).run(Call("team.album", photo=photo))).unwrap()
    assert value == {"photo": photo, "notes": File(b"Nice", "text/plain", "my notes.txt")}
