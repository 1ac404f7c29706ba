"""A server's tools are ordinary tools."""

import asyncio
import json
import logging
import sys

import pytest

from orchestrator import Call, File, MCPError, MCPServer, MiniAgent, Orchestrator, OutcomeUnknown, Policy
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.cli.command import execute
from tests.mcp.conftest import SHOP


async def test_results_and_errors(shop, era, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-the-server")
    async with Orchestrator([shop.stdio(era | {"TOKEN": "hunter2"})]) as app:

        async def run(name, /, **arguments):
            return await app.run(Call(f"shop.{name}", **arguments))

        assert (await run("add", a=1, b=2)).value == 3
        assert (await run("record")).value == {"price": 3}
        assert (await run("echo", text="é\n" * 10**6)).value == "é\n" * 10**6
        assert (await run("picture")).value == [
            "Notes\n[link to more: file:///more]",
            File(bytes(4), "image/png"),
        ]
        assert "OPENAI_API_KEY" not in (await run("environment")).value
        error = (await run("fail")).error
        assert error.exception is MCPError and error.message.endswith("No stock for ***")
        assert (await run("crash", code=-32602)).error.exception is MCPError
        assert (await run("crash", code=-32603)).error.exception is OutcomeUnknown
        error = (await run("add", a="one")).error
        assert error.rule == "invalid_arguments" and "$.a" in error.message and len(shop.noted("add")) == 1
        assert (await run("echo", text="\ud800")).error.rule == "invalid_arguments"
        assert "Did you mean 'shop.add'?" in (await run("ad")).error.message


async def test_an_agent_is_offered_every_page_and_every_odd_name_leads_to_its_own_tool(shop):
    server, model = shop.stdio(), ScriptedModel([call_tool("shop_add", a=1, b=2), say("3")])
    async with Orchestrator([server], model=model) as app:
        assert (await app.run(MiniAgent("Add", [server]))).value == "3"
        specs = {spec.name: spec for spec in model.requests[0].tools}
        assert len(specs) == 18 and specs["shop_add"].description == "Add up."
        odd = [name for name in await server.tools() if name.startswith(("shop.a_b", "shop.two", "shop.x"))]
        reached = {(await app.run(Call(name))).value: name for name in odd}
    assert set(reached) == {"a b", "a?b", "a_b", "two words", "x" * 200}
    assert (reached["a_b"], reached["two words"]) == ("shop.a_b", "shop.two_words")


async def test_conditions_are_tried_before_a_call_reaches_the_server(shop, tmp_path):
    deny = {"shop.add": lambda a: a > 100, "shop.echo": lambda txet: False}
    policy = Policy(deny=deny, approve={"shop.add": lambda b: b is None})
    async with Orchestrator([shop.stdio()], policy=policy, store=tmp_path / "runs.db") as app:
        assert (await app.run(Call("shop.add", a=1, b=2))).value == 3
        assert "when: a > 100" in (await app.run(Call("shop.add", a=101, b=2))).error.message
        assert (await app.run(Call("shop.add", a=1))).pending[0].question.endswith("when: b is None")
        assert (await app.run(Call("shop.add", a="x"))).error.rule == "invalid_arguments"
        assert "has no argument 'txet'" in (await app.run(Call("shop.echo", text="a"))).error.message
    assert (len(shop.noted("add")), len(shop.noted("echo"))) == (1, 0)


async def test_an_endless_list_is_refused(shop):
    result = await Orchestrator([shop.stdio({"ENDLESS": "1"})]).run(Call("shop.pid"))
    assert "The list goes on past" in result.error.message


async def test_a_changed_list_is_read_again(shop, era):
    async with Orchestrator([shop.stdio(era)]) as app, asyncio.timeout(30):
        assert (await app.run(Call("shop.new"))).error.rule == "undeclared"
        (await app.run(Call("shop.grow"))).unwrap()
        while (await app.run(Call("shop.new"))).status != "ok":
            await asyncio.sleep(0.02)


async def test_a_denied_call_starts_nothing(shop):
    result = await Orchestrator([shop.stdio()], policy=Policy(deny="shop.d*")).run(Call("shop.die"))
    assert result.error.rule == "denied" and not shop.noted("started")


async def test_a_result_is_a_fact_from_its_source(shop):
    async with Orchestrator([shop.stdio(sources={"e*": "page:{text}", "pid": "host:{absent}"})]) as app:
        calls = Call("shop.echo", text="a"), Call("shop.pid"), Call("shop.record")
        sources = [(await app.run(call)).claims[0].source for call in calls]
    assert sources == ["page:a", "shop.pid", "shop.record"]


async def test_http_errors_are_explained_without_credentials(shop, caplog):
    caplog.set_level(logging.INFO)
    url = shop.url.replace("//", "//ada:hunter2@") + "?key=hunter3"
    servers = [MCPServer(key, url=url, headers={"X-Key": f"{key}-key"}) for key in ("right", "wrong")]
    with shop.listening():
        async with Orchestrator(servers) as app:
            failed, refused, lost = [
                (await app.run(Call(name))).error for name in ("right.fail", "wrong.pid", "right.a_b")
            ]
    assert "No stock for ('***'" in failed.message and "HTTP 401" in refused.message
    assert lost.exception is OutcomeUnknown and "HTTP 504" in lost.message
    told = "".join(error.message + error.traceback for error in (failed, refused, lost)) + caplog.text
    assert not [secret for secret in ("hunter", "right-key", "wrong-key") if secret in told]


TRACED = """
import asyncio, json, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from orchestrator import Call, MCPServer, Orchestrator

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
app = Orchestrator([MCPServer("shop", sys.executable, [sys.argv[1]], env={"LOG": sys.argv[2]})])

async def main():
    await asyncio.gather(app.run(Call("shop.pid")), app.run(Call("shop.record")))

asyncio.run(main())
spans = exporter.get_finished_spans()
print(json.dumps(sorted([s.name, f"{s.context.trace_id:032x}-{s.context.span_id:016x}"] for s in spans)))
"""


def test_each_request_names_its_own_span_and_there_are_no_others(shop):
    """In a process of its own, since the SDK's spans would go to the global provider."""
    spans = json.loads(execute(sys.executable, "-c", TRACED, SHOP, shop.log).stdout)
    parents = {name: shop.noted(name)[0]["meta"]["traceparent"][3:-3] for name in ("pid", "record")}
    assert spans == [[f"execute_tool shop.{name}", parent] for name, parent in parents.items()]
    assert parents["pid"][:32] != parents["record"][:32] and len(shop.noted("started")) == 1


def test_the_sdk_is_not_loaded_until_first_use_and_its_absence_is_explained():
    script = """
import sys
from orchestrator import Call, MCPServer, Orchestrator
app = Orchestrator([MCPServer("shop", sys.executable)])
assert "mcp" not in sys.modules
sys.modules["mcp"] = None
print(app.run_sync(Call("shop.pid")).error)
"""
    assert 'pip install ".[mcp]"' in execute(sys.executable, "-c", script).stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either a command"),
        ({"command": "a", "args": "hunter2"}, "args is a list"),
        ({"command": "a", "env": {"PORT": 1}}, "only strings"),
        ({"command": "a", "trusted": "no"}, "True or False"),
        ({"command": "a", "timeout": 0}, "above 0"),
        ({"command": "a", "sources": {"read": "file:{}"}}, "names arguments"),
        ({"url": "ada:hunter2@127.0.0.1"}, "must look like"),
        ({"url": "http://127.0.0.1", "headers": {"Key": "hunter2\nx"}}, "line break"),
    ],
)
def test_wrong_settings_are_refused_at_once(options, words):
    with pytest.raises(ValueError, match=words) as caught:
        MCPServer("shop", **options)
    assert "hunter2" not in str(caught.value)


async def test_an_edited_approval_is_checked_against_the_servers_schema(shop):
    policy = Policy(approve=["shop.add"], deny={"shop.add": lambda a: a > 9})
    async with Orchestrator([shop.stdio()], policy=policy, store=":memory:") as app:
        [item] = (await app.run(Call("shop.add", a=1, b=2), run_id="r")).pending
        await app.approve("r", item.id, arguments={"a": "one"})
        [item] = (await app.resume("r")).pending
        assert "$.a" in item.question and not shop.noted("add")
        await app.approve("r", item.id, arguments={"a": 5})
        assert (await app.resume("r")).value == 7
