"""`--attach`, and how a stored run keeps and shows its files."""

import base64
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import redis
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from orchestrator import MiniAgent, Orchestrator
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.cli.command import COMMAND, execute, run, write
from tests.files.samples import pdf, png
from tests.files.test_models import attachments, giving
from tests.models.server import Reply, ScriptedServer
from tests.services.process import HOST
from tests.services.valkey import valkey

SHOT = png(7)
ENCODED = base64.b64encode(SHOT.data).decode()
FLOW = """
    from orchestrator import File

    @tool(read_only=True)
    def renamed(shot: File) -> File:
        return File(shot.data, shot.media_type, "again.png")

    @tool(read_only=True)
    def screenshot() -> File:
        return File.read("shot.png")

    @skill(uses=[renamed, screenshot])
    async def look(ctx: Context, shot: File, note=None) -> str:
        again = await ctx.call(renamed(shot))
        model = ScriptedModel([call_tool("screenshot"), say("Seen")])
        seen = await ctx.attempt(MiniAgent("Look", [screenshot], input=again, model=model))
        await ctx.ask_user("Go on?")
        last = await ctx.call(renamed(again))
        kept = [file.data == shot.data for each in seen.messages for file in getattr(each, "files", ())]
        return f"{last!r} {last.data == Path('shot.png').read_bytes()} {kept}"

    @skill
    async def count(ctx: Context, files: list[File]) -> list[str]:
        return [file.name for file in files]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("flow.py", FLOW)
    for file in SHOT, pdf("Text"):
        Path(file.name).write_bytes(file.data)


def test_attached_files_reach_the_main_agents_model_beside_piped_text():
    with ScriptedServer() as server:
        server.will(Reply(["Seen"]))
        words = "--goal", "Look", "--model", "anthropic:m", "--attach", "shot.png", "--attach", "report.pdf"
        done = execute(
            COMMAND, "run", *words, input=b"piped words", encoding=None, ANTHROPIC_BASE_URL=server.url
        )
    assert done.stdout == b"Seen\n" and "piped words" in json.dumps(server.requests[0].body)
    assert attachments(server.requests[0].body) == [(f.media_type, f.data) for f in (SHOT, pdf("Text"))]


def test_attached_files_fill_a_python_skills_parameter():
    assert json.loads(run("flow.py:count", "--attach", "shot.png").stdout) == ["shot.png"]


@pytest.mark.parametrize(
    ("paths", "why"),
    [(["gone.png"], "'gone.png' cannot be read"), (["shot.png", "report.pdf"], "Annotate one as list[File]")],
)
def test_an_attachment_that_cannot_be_used_is_wrong_usage(paths, why):
    done = run("flow.py:look", *(f"--attach={path}" for path in paths))
    assert done.returncode == 2 and why in done.stderr


def play_over_a_resume(store):
    """What `show` prints, as text and as JSON, and the report."""

    def command(*words):
        done = execute(COMMAND, *words, ORCHESTRATOR_STORE=store)
        assert done.returncode in (0, 3), done.stderr
        return done.stdout + done.stderr

    asked = command("run", "flow.py:look", "--attach", "shot.png")
    run_id, item = re.search(r"orchestrator answer (\S+) (\S+)", asked).groups()
    command("answer", run_id, item, "Yes")
    ended = command("resume", run_id)
    assert f"<File 'again.png', image/png, {len(SHOT.data)} bytes> True [True, True]" in ended
    command("show", run_id, "--html", "report.html")
    return command("show", run_id), command("show", run_id, "--json"), Path("report.html").read_text()


def test_sqlite_keeps_a_content_once_over_a_resume_and_no_view_shows_it():
    for shown in play_over_a_resume("runs.db"):
        assert "shot.png" in shown and "image/png" in shown and ENCODED[:60] not in shown
    with closing(sqlite3.connect("runs.db")) as database:
        assert "".join(database.iterdump()).count(ENCODED.encode().hex().upper()) == 1


@pytest.mark.service
def test_redis_keeps_a_content_once_over_a_resume():
    with valkey() as server, redis.Redis.from_url(url := f"redis://{HOST}:{server.port}/0") as client:
        play_over_a_resume(url)
        journal = b"".join(chunk for key in client.keys("*:chunks") for chunk in client.lrange(key, 0, -1))
    assert journal.count(ENCODED.encode()) == 1


async def test_spans_show_a_file_by_name_type_and_size(monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    app = Orchestrator(model=ScriptedModel([call_tool("fetch"), say("Seen")]), tracer_provider=provider)
    (await app.run(MiniAgent("Look", [giving(SHOT)], input=SHOT))).unwrap()
    spans = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert all(part in spans for part in ("shot.png", "image/png", str(len(SHOT.data))))
    assert ENCODED[:60] not in spans
