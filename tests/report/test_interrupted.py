"""A run that is put away has not failed."""

import asyncio
import json
import re

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from orchestrator import Orchestrator, skill
from orchestrator.report import html_report


async def test_an_interrupted_run_shows_as_that_in_the_report_and_in_spans(store):
    started = asyncio.Event()

    @skill
    async def work(ctx):
        started.set()
        await asyncio.Event().wait()

    @skill(uses=[work])
    async def main(ctx):
        await ctx.call(work())

    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    app = Orchestrator([main], store=store, tracer_provider=provider)
    async with app.start(main(), run_id="r") as run:
        await started.wait()
        run.interrupt()
        await run.result()
    page = html_report(await app.runs.history("r"))
    data = json.loads(re.search(r'>(\{"run":.*?)</script>', page)[1])
    assert [data["run"]["status"], *(call["status"] for call in data["calls"])] == ["interrupted"] * 3
    ends = [
        (span.attributes["orchestrator.status"], span.status.is_ok) for span in spans.get_finished_spans()
    ]
    assert ends == [("interrupted", True)] * 2
