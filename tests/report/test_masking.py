"""Credentials are hidden wherever a run is shown, and nothing else is."""

import json
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from actors.values.masking import masked
from orchestrator import MiniAgent, Orchestrator, Policy, tool
from orchestrator.report import html_report
from orchestrator.testing import ScriptedModel, call_tool, say

SECRETS = [
    json.dumps({"service": {"api_key": "hunter2", "port": 1}}, indent=2),
    json.dumps({"body": json.dumps({"clientSecret": "hunter2"})}),
    'Got {"credentials": {"user": "hunter2"}} back',
    '{"password": "cut off hunter2',
    '{"credentials": {"user": "hunter2',
    "{'password': 'two hunter2 words'}",
    "curl -H 'Authorization: Bearer hunter2' https://example.com",
    "curl -H 'X-Api-Key: hunter2' https://example.com",
    "curl -u ann:hunter2 https://example.com",
    "Cookie: theme=dark; session=hunter2",
    "use Bearer abc.hunter2",
    "postgres://ann:p@hunter2@db.example.com/shop",
    "redis://:hunter2@localhost",
    "https://example.com/?page=2&access_token=hunter2",
    "PGPASSWORD=hunter2 psql",
    "HOME=/root\nAWS_SECRET_ACCESS_KEY=hunter2\n",
    "db:\n  password: hunter2\n",
    "deploy --token hunter2",
    "-----BEGIN RSA PRIVATE KEY-----\nMIIE\nhunter2\n-----END RSA PRIVATE KEY-----",
    "Incorrect key sk-proj-hunter2aaaaaaaaaaaaaaaaaaaaaaaa",
    ["deploy", "--password", "hunter2"],
    {"headers": [["Accept", "*/*"], ["Cookie", "hunter2"]]},
    {"env": [{"name": "API_TOKEN", "value": "hunter2"}]},
    {"SECRET_KEY_BASE": "hunter2"},
    "git clone https://hunter2aaaaaaaaaaaaaaaa@example.com/shop",
    "Server=db;Uid=ann;Pwd=hunter2;",
    "mysqldump -u root -phunter2 shop",
    "<server><password>hunter2</password></server>",
    "env:\n  - name: API_TOKEN\n    value: hunter2\n",
]
ORDINARY = [
    ["cookie-policy.md", "customers.db"],
    ["secret", "public"],
    {"secretary": "Ann", "max_tokens": 100, "tokenizer": "bpe", "next_page_token": "p2", "sort_key": "age"},
    {"password_policy": "strict", "secrets.md": "notes", "has_password": True, "api_key": None},
    'secretary="Ann" max_tokens=100',
    "Unexpected token: comma",
    "the bearer of bad news, and bearer bonds",
    "https://example.com:8080/ann@home?key=name",
    "token = read_token(path)",
    "PWD=/home/ann; mysql -p shop; mkdir -pv out",
    "<name>Ann</name> https://ann@example.com",
    "env:\n  - name: PORT\n    value: 80\n",
    'TOKEN=$(cat file) PASSWORD="$(rm -r folder)" run',
    '{ "spelling":   "kept", "key": 1.50 }',
]


@pytest.mark.parametrize("value", SECRETS, ids=str)
def test_a_credential_is_masked_however_often_it_was_put_into_json(value):
    for _ in range(3):
        assert "hunter2" not in str(masked(value)) and "***" in str(masked(value))
        value = f"FACT from {json.dumps('a')}: {json.dumps(value)}"


@pytest.mark.parametrize("value", ORDINARY, ids=str)
def test_ordinary_data_is_shown(value):
    for _ in range(3):
        assert masked(value) == value
        value = json.dumps(value)


def test_masking_hides_nothing_that_a_command_would_run():
    assert masked("TOKEN=abc; rm -r a && PASSWORD='x y' b") == "TOKEN=***; rm -r a && PASSWORD='***' b"


async def test_the_report_the_terminal_and_spans_mask_alike(tmp_path, monkeypatch):
    @tool(read_only=True)
    async def read(index: int):
        return SECRETS[index]

    @tool
    async def delete_files(paths: list[str], secretary: str, command: str) -> None:
        raise OSError(f"Could not run {command}")

    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    provider, spans, store = TracerProvider(), InMemorySpanExporter(), tmp_path / "runs.db"
    provider.add_span_processor(SimpleSpanProcessor(spans))
    delete = call_tool(delete_files, paths=ORDINARY[0], secretary="Annabel", command=SECRETS[6])
    model = ScriptedModel([*(call_tool(read, index=n) for n in range(len(SECRETS))), delete, say("Done")])
    app = Orchestrator(
        model=model, store=store, tracer_provider=provider, policy=Policy(approve="delete_files")
    )
    agent = MiniAgent(f"Tidy {SECRETS[11]}", [read, delete_files], max_turns=50)
    waiting = await app.run(agent, run_id="r")
    show = [sys.executable, "-c", "from orchestrator.cli import main; main()", "show", "r"]
    shown = subprocess.run([*show, "--store", store], capture_output=True, text=True, check=True).stdout
    await app.approve("r", waiting.pending[0].id)
    assert "hunter2" in (await app.resume("r")).messages[2].text
    traced = "".join(span.to_json() for span in spans.get_finished_spans())
    for view in shown, traced, html_report(await app.runs.history("r")):
        assert "hunter2" not in view
        assert "customers.db" in view and "Annabel" in view
