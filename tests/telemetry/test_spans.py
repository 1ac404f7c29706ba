import asyncio
import json
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import SpanKind, StatusCode

from orchestrator import (
    Actor,
    Call,
    Context,
    Limits,
    MiniAgent,
    ModelError,
    Orchestrator,
    Restart,
    skill,
    tool,
)
from tests.core.strict_model import StrictModel, read, reader
from tests.telemetry.program import TREE, Counting, review, send_email

pytestmark = pytest.mark.looptime
OPT_IN = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Traced:
    def __init__(self, **options):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = self.provider.get_tracer("user")

    async def run(self, call, *skills, model=None, **options):
        app = Orchestrator(skills, model=model or Counting(), tracer_provider=self.provider)
        return await app.run(call, **options)

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def tree(self):
        names = {span.context.span_id: span.name for span in self.spans}
        return sorted((span.name, span.parent and names[span.parent.span_id]) for span in self.spans)

    def __getitem__(self, name):
        [span] = [span for span in self.spans if span.name == name]
        return span


@pytest.fixture
def traced():
    return Traced()


@pytest.mark.looptime(False)
async def test_every_call_and_request_is_one_span_under_its_caller(traced):
    result = await traced.run(review(), review, model=Counting(("lookup", '{"key": "a"}')))

    assert traced.tree() == [edge for edge in TREE if edge[0] != "query"]
    assert dict(traced["execute_tool lookup"].attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "lookup",
        "gen_ai.tool.call.id": "call-0",
        "orchestrator.kind": "tool",
        "orchestrator.run_id": result.run_id,
        "orchestrator.path": "review > reader > lookup",
        "orchestrator.depth": 1,
        "orchestrator.status": "ok",
    }
    refused = traced["execute_tool send_email"]
    assert refused.status.status_code is StatusCode.ERROR
    assert refused.status.description.startswith("Refused (undeclared): review > send_email")
    assert refused.attributes["orchestrator.rule"] == "undeclared"
    assert traced["invoke_agent review"].status.status_code is StatusCode.UNSET


async def test_usage_summed_over_all_spans_counts_each_token_once(traced):
    @skill
    async def two(ctx: Context) -> None:
        await ctx.gather([MiniAgent("One"), MiniAgent("Two")])

    await traced.run(two(), two)

    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in traced.spans) == 200
    assert traced["invoke_agent two"].attributes["orchestrator.usage.tokens"] == 214
    assert traced["invoke_agent two"].attributes["orchestrator.usage.calls"] == 2


@pytest.mark.looptime(False)
async def test_a_users_spans_nest_around_and_inside_the_run(traced):
    class Instrumented(Counting):
        async def request(self, request, on_text):
            traced.tracer.start_span("POST").end()
            return await super().request(request, on_text)

    @tool
    def in_thread() -> None:
        traced.tracer.start_span("query").end()

    @skill(uses=[in_thread])
    async def outer(ctx: Context) -> None:
        with traced.tracer.start_as_current_span("phase"):
            await ctx.call(in_thread())
        await ctx.call(MiniAgent("Go"))
        traced.tracer.start_span("last").end()

    with traced.tracer.start_as_current_span("request"):
        await traced.run(outer(), outer, model=Instrumented())
        traced.tracer.start_span("after").end()

    assert dict(traced.tree()) == {
        "request": None,
        "invoke_agent outer": "request",
        "phase": "invoke_agent outer",
        "execute_tool in_thread": "invoke_agent outer",
        "query": "execute_tool in_thread",
        "invoke_agent agent": "invoke_agent outer",
        "chat counting": "invoke_agent agent",
        "POST": "chat counting",
        "last": "invoke_agent outer",
        "after": "request",
    }


async def test_a_message_and_its_users_spans_stand_under_the_sender(traced):
    @skill
    class Echo(Actor[str, str]):
        async def receive(self, ctx: Context, message: str) -> str:
            traced.tracer.start_span(message).end()
            return message

    @skill(uses=[Echo])
    async def talk(ctx: Context) -> None:
        echo = await ctx.start(Echo)
        await ctx.gather([echo.message("one"), echo.message("two")])

    (await traced.run(talk(), talk)).unwrap()

    messages = [span for span in traced.spans if span.attributes.get("orchestrator.kind") == "message"]
    assert [span.parent for span in messages] == [traced["invoke_agent talk"].context] * 2
    assert [traced["one"].parent, traced["two"].parent] == [span.context for span in messages]


async def test_concurrent_runs_are_separate_traces(traced):
    app = Orchestrator(model=Counting(), tracer_provider=traced.provider)
    await asyncio.gather(app.run(MiniAgent("A")), app.run(MiniAgent("B")))
    assert (len(traced.spans), len({span.context.trace_id for span in traced.spans})) == (4, 2)


async def test_calls_and_requests_cut_short_still_end_their_spans(traced):
    class Slow(Counting):
        async def request(self, request, on_text):
            await asyncio.sleep(60)

    @skill
    async def impatient(ctx: Context) -> None:
        handle = ctx.spawn(MiniAgent("Wait", name="dropped"))
        await ctx.attempt(MiniAgent("Wait", name="late").options(limits=Limits(timeout=1)))
        handle.cancel()

    await traced.run(impatient(), impatient, model=Slow())

    assert traced["invoke_agent dropped"].attributes["orchestrator.status"] == "cancelled"
    assert traced["invoke_agent late"].attributes["orchestrator.status"] == "timed_out"
    assert [span.status.status_code for span in traced.spans] == [StatusCode.ERROR] * 4 + [StatusCode.UNSET]


async def test_an_abandoned_agent_ends_its_spans_once(traced, caplog):
    class Stubborn(Counting):
        async def request(self, request, on_text):
            for _ in range(3):
                with suppress(asyncio.CancelledError):
                    await asyncio.sleep(5)
            return await super().request(request, on_text)

    await traced.run(MiniAgent("Wait"), model=Stubborn(), limits=Limits(timeout=1))
    await asyncio.sleep(20)

    assert traced.tree() == [("chat counting", "invoke_agent agent"), ("invoke_agent agent", None)]
    assert traced["invoke_agent agent"].attributes["orchestrator.abandoned"] is True
    assert caplog.records == []


async def test_each_attempt_at_a_request_is_a_span(traced):
    class Busy(Counting):
        busy = True

        async def request(self, request, on_text):
            if self.busy:
                self.busy = False
                raise ModelError("429", retry=True)
            return await super().request(request, on_text)

    await traced.run(MiniAgent("Go"), model=Busy())

    chats = [span.attributes for span in traced.spans if span.kind is SpanKind.CLIENT]
    outcomes = [(chat.get("error.type"), chat["gen_ai.usage.input_tokens"]) for chat in chats]
    assert outcomes == [("ModelError", 0), (None, 100)]


async def test_a_restart_is_an_event_on_the_calls_one_span(traced):
    faults = [KeyError()]

    @skill(restart=Restart(2))
    async def flaky(ctx: Context) -> None:
        if faults:
            raise faults.pop()

    await traced.run(flaky(), flaky)

    [event] = traced["invoke_agent flaky"].events
    assert (event.name, event.attributes["error.type"]) == ("orchestrator.restart", "KeyError")
    assert traced["invoke_agent flaky"].attributes["orchestrator.status"] == "ok"


@tool
async def count(number: int) -> int:
    raise ValueError("SECRET-" + "exception")


@skill(uses=[send_email, count], restart=Restart(1))
async def careless(ctx: Context, text: str) -> None:
    await ctx.attempt(Call("count", **{"number": "SECRET-argument", "SECRET-key": 1}))
    await ctx.attempt(Call("unknown", text=text))
    await ctx.attempt(MiniAgent("SECRET-greedy").options(limits=Limits(max_tokens=1)))
    await ctx.call(MiniAgent("SECRET-task", uses=[send_email], instructions="SECRET-instructions"))
    await ctx.call(count(1))


async def everything_exported(traced):
    model = Counting(("send_email", '{"text": "SECRET-wish"}'), answer="SECRET-answer")
    result = await traced.run(careless("SECRET-input"), careless, model=model, goal="SECRET-goal")
    assert "SECRET-exception" in result.error.message
    return "".join(span.to_json() for span in traced.spans)


@pytest.mark.parametrize("setting", ["", "NO_CONTENT", "EVENT_ONLY", "false"])
async def test_no_content_reaches_spans_without_the_opt_in(traced, monkeypatch, setting):
    monkeypatch.setenv(OPT_IN, setting)
    exported = await everything_exported(traced)
    assert "SECRET" not in exported
    assert "Traceback" not in exported
    assert traced["invoke_agent careless"].attributes["orchestrator.error.path"] == "careless > count"


@pytest.mark.parametrize("setting", ["SPAN_ONLY", "span_and_event"])
async def test_the_opt_in_adds_content(traced, monkeypatch, setting):
    monkeypatch.setenv(OPT_IN, setting)
    exported = await everything_exported(traced)
    for kind in ("goal", "input", "task", "instructions", "wish", "answer", "exception"):
        assert f"SECRET-{kind}" in exported
    assert "Traceback" in exported
    *_, chat = (span for span in traced.spans if span.kind is SpanKind.CLIENT)
    messages = json.loads(chat.attributes["gen_ai.input.messages"])
    assert [each["parts"][0]["type"] for each in messages] == ["text", "tool_call", "tool_call_response"]


async def test_huge_or_unencodable_text_is_made_fit_for_export(traced, monkeypatch):
    monkeypatch.setenv(OPT_IN, "SPAN_ONLY")
    await traced.run(MiniAgent("Go", name="bad\udc80" * 1000), model=Counting(answer="a" * 10**6 + "z"))

    agent = traced.spans[-1]
    assert len(agent.name.encode()) < 300
    output = agent.attributes["orchestrator.output"]
    assert len(output) < 66_000
    assert "characters cut" in output
    assert output.endswith('az"')


async def test_a_run_that_is_not_sampled_encodes_nothing(monkeypatch):
    monkeypatch.setenv(OPT_IN, "SPAN_ONLY")
    monkeypatch.setattr("supervisors.telemetry.spans.to_json", (encoded := []).append)
    traced = Traced(sampler=ALWAYS_OFF)
    assert (await traced.run(MiniAgent("Go"))).unwrap() == "done"
    assert (traced.spans, encoded) == ((), [])


async def test_a_compaction_is_an_event_on_the_agents_span_without_its_summary():
    traced = Traced()
    await traced.run(MiniAgent("Read", [read], max_turns=99), model=StrictModel(reader(60), window=4_000))
    [agent] = (span for span in traced.exporter.get_finished_spans() if span.parent is None)
    assert {event.name for event in agent.events} == {"orchestrator.compaction"}
    for event in agent.events:
        before, after = event.attributes.values()
        assert before > after
