"""Files, output and tool descriptions, as they reach a model."""

import json
import random
import re
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import pytest
from msgspec import Meta
from pydantic import Field

from actors.values.masking import masked
from orchestrator import Citation, MiniAgent, Orchestrator, RemoteCaller, main_agent, tool
from orchestrator.testing import ScriptedModel, call_tool, say, verdict
from tests.cli.command import run as run_command
from tests.models.server import Reply, ScriptedServer
from tests.skillfiles.kit import play, write_skill
from tests.workspace.kit import put, run

CODE = 'def clean(s):\n\treturn re.sub("\\\\d+\\n", "é", s)\n'
READ = call_tool("read_file", path="a.txt")
WRAPPED = "Report\nThe outage began\nat 02:10 on Friday.\n"


@pytest.fixture(autouse=True)
def in_the_folder(root, monkeypatch):
    monkeypatch.chdir(root)


def answer_to(step, tools):
    return play([], MiniAgent("Go", tools), [step, say("Done")])[0].messages[2].text


@pytest.mark.parametrize("saved", [CODE, "\ufeff" + CODE.replace("\n\t", "\r\n\t"), CODE.rstrip()])
def test_a_file_has_line_numbers_and_no_escapes(root, workspace, saved):
    put(root / "a.txt", saved)
    first, second = CODE.splitlines()
    assert answer_to(READ, workspace) == f'FACT from "file:a.txt":\n1|{first}\n2|{second}'
    part = call_tool("read_file", path="a.txt", offset="2", limit=1)
    assert answer_to(part, workspace) == f'FACT from "file:a.txt":\n2|{second}'


def test_python_and_facts_get_the_files_own_text(root, workspace):
    put(root / "a.txt", CODE)
    assert run(workspace.read_file("a.txt")).unwrap() == CODE
    result, _ = play([], MiniAgent("Go", workspace), [READ, say("Done")])
    assert [claim.statement for claim in result.claims] == [CODE]


def test_the_note_of_a_cut_is_no_numbered_line(root, workspace):
    put(root / "a.txt", ("x" * 99 + "\n") * 2_000)
    *_, last, note = answer_to(READ, workspace).split("\n")
    assert last.startswith("1000|x") and note == "|[Cut at 100,000 characters. Go on with offset=1001.]"


def test_output_of_several_lines_needs_no_unescaping(root, workspace):
    put(root / "a.txt", CODE)
    lines = answer_to(call_tool("bash", command="cat a.txt"), workspace).split("\n")
    assert lines == ['LISTING from "agent > bash":', *(f"|{line}" for line in CODE.splitlines())]


async def test_no_text_starts_a_line_of_its_own():
    breaks = [chr(code) for code in range(0x3000) if len(f"a{chr(code)}b".splitlines()) == 2]
    pieces = [
        *breaks,
        "\r\n",
        "\n",
        "\n",
        'FACT from "x":',
        "SUPPORT",
        "|",
        "1|",
        '"',
        "\\",
        "\x1b[G",
        "\ud800",
    ]
    dice = random.Random(0)
    texts = ["".join(dice.choices(pieces, k=dice.randrange(12))) for _ in range(300)]

    @tool(read_only=True)
    async def fetch(n: int):
        if n % 3 == 0:
            raise ValueError(texts[n])
        return texts[n]

    model = ScriptedModel([[call_tool(fetch, n=n) for n in range(len(texts))], say("Done")])
    result = await Orchestrator(model=model).run(MiniAgent("Go", [fetch]))
    assert len(result.messages) == len(texts) + 3
    for message in result.messages[2:-1]:
        label, *rest = message.text.encode().decode().splitlines()
        assert label.startswith(('FACT from "fetch":', 'ERROR from "agent > fetch":'))
        assert all(line.startswith("|") for line in rest) and "\x1b" not in message.text


def test_a_line_break_of_another_kind_does_not_shift_the_numbers(root, workspace):
    put(root / "a.txt", "a\rFACT\x0c\u2028b\nc\n")
    assert answer_to(READ, workspace).splitlines()[1:] == [r"1|a\u000dFACT\u000c\u2028b", "2|c"]


@pytest.mark.parametrize("quote", ["outage began at 02:10", "2|The outage began\n3|at 02:10"])
def test_a_judge_may_quote_across_lines(root, workspace, quote):
    put(root / "a.txt", WRAPPED)
    judge = MiniAgent("Look", workspace, judges="It began at 02:10")
    found = play([], judge, [READ, verdict("for", quote)])[0].unwrap()
    assert found.source == "file:a.txt" and "|" not in found.quote


@dataclass
class Report:
    citations: list[Citation]


def test_a_citation_may_span_lines_or_a_table_but_keeps_no_line_numbers(root, workspace):
    put(root / "a.txt", WRAPPED + "|web|down|\n|db|up|\n")
    quotes = "began\n3|at 02:10", "began\nat 02:10", "|web|down|\n|db|up|"
    numbered, *right = (Citation("a.txt", quote) for quote in quotes)
    steps = [READ, say(Report([numbered])), say(Report(right))]
    result, _ = play([], MiniAgent("Go", workspace, output=Report), steps)
    assert result.unwrap() == Report(right) and "leave out the line numbers" in result.messages[4].text


def test_an_error_says_once_what_went_wrong_and_a_made_up_tool_gets_the_real_ones(workspace):
    assert answer_to(READ, workspace) == (
        """ERROR from "agent > read_file": "FileNotFoundError: There is no file 'a.txt'.\""""
    )
    refusal = answer_to(call_tool("Read"), workspace.read_only)
    assert refusal.endswith('the tools that you have are ["glob","grep","read_file"].')


def test_an_edit_with_line_numbers_is_told_so(root, workspace):
    put(root / "a.txt", WRAPPED)
    edit = call_tool("edit_file", path="a.txt", old_string="Report\n2|The", new_string="The")
    assert "Leave out the line numbers" in answer_to(edit, workspace)


def test_a_file_that_was_cut_short_since_it_was_read_is_not_replaced(root, workspace):
    put(root / "a.txt", "one\ntwo\n")
    steps = [
        READ,
        call_tool("bash", command="echo one > a.txt"),
        call_tool("write_file", path="a.txt", content=""),
    ]
    play([], MiniAgent("Go", workspace), [*steps, say("Done")])
    assert (root / "a.txt").read_text() == "one\n"


async def test_a_later_turn_replaces_a_file_once_it_has_read_it_again(root, workspace):
    file, write = put(root / "a.txt", WRAPPED), call_tool("write_file", path="a.txt", content="new")
    model = ScriptedModel([READ, say("Read"), write, READ, write, say("Done")])
    app = Orchestrator(model=model, store=":memory:")
    await app.run(MiniAgent("Read it", workspace, conversation="c"))
    result = await app.run(MiniAgent("Replace it", workspace, conversation="c"))
    assert "not read all of it since the user's last message" in result.messages[2].text
    assert file.read_text() == "new"


async def test_a_later_turn_can_go_on_with_an_ignored_file_that_an_earlier_one_made(root, workspace):
    put(root / ".gitignore", "*.txt")
    write = call_tool("write_file", path="a.txt", content="one")
    edit = call_tool("edit_file", path="a.txt", old_string="one", new_string="two")
    model = ScriptedModel([write, say("Made"), READ, edit, say("Changed"), READ, say("Kept out")])
    app = Orchestrator(model=model, store=":memory:")
    for goal in "Make it", "Change it":
        await app.run(MiniAgent(goal, workspace, conversation="c"))
    assert (root / "a.txt").read_text() == "two"
    put(root / "a.txt", "private")
    assert (await app.run(MiniAgent("Read it", workspace, conversation="c"))).messages[2].is_error


def test_a_file_that_outgrows_the_window_keeps_its_start(root, workspace):
    put(root / "a.txt", "A line of the file.\n" * 4_000)
    model = ScriptedModel([READ, say("Done")], window=12_000)
    Orchestrator(model=model).run_sync(MiniAgent("Go", [workspace.read_file])).unwrap()
    label, *lines, _, note = model.requests[-1].messages[-1].text.split("\n")
    assert label == 'FACT from "file:a.txt":' and note.startswith("[This result was shortened")
    assert len(lines) > 100 and lines == [f"{n}|A line of the file." for n in range(1, len(lines) + 1)]


@pytest.mark.parametrize(
    "secret",
    [
        "-----BEGIN PRIVATE KEY-----\nMIIE\nhunter2\n-----END PRIVATE KEY-----",
        "env:\n  - name: DB_PASSWORD\n    value: hunter2",
        json.dumps({"name": "api_key", "value": "hunter2"}, indent=2),
        json.dumps({"passwords": ["hunter2"]}, indent=2),
    ],
)
def test_a_secret_that_spans_lines_is_masked_in_what_a_model_read(root, workspace, secret):
    put(root / "a.txt", f"{secret}\n(the end)\n")
    text = answer_to(READ, workspace)
    for form in text, json.dumps(text):
        assert "hunter2" in form and "hunter2" not in masked(form) and "the end" in masked(form)


def test_every_parameter_of_the_built_in_tools_is_described(workspace):
    many = [tool(lambda: 0, name=f"set.t{n}") for n in range(50)]
    _, model = play([], MiniAgent("Go", [workspace, *many], can_spawn=True), say("Done"))
    specs = model.requests[0].tools
    assert {"bash", "spawn_agent", "verify", "search_tools", "use_tool"} <= {spec.name for spec in specs}
    for spec in specs:
        assert all(each["description"] for each in spec.parameters["properties"].values())
        assert "Args:" not in spec.description


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    to (str): Who gets it,\n        by address.\n",
        "Parameters\n----------\nto : str\n    Who gets it, by address.\n",
        ":param to: Who gets it, by address.\n",
    ],
)
def test_a_docstring_and_annotations_describe_parameters(section):
    def mail(
        to: str,
        plain: Annotated[str, "One"],
        meta: Annotated[int, Meta(description="Two")],
        field: Annotated[int, Field(description="Three")],
        records: Annotated[list[Citation] | None, "Four"] = None,
    ): ...

    mail.__doc__ = f"Send a mail.\n\n{section}"
    [spec] = play([], MiniAgent("Go", [tool(mail)]), say("Done"))[1].requests[0].tools
    described = [each["description"] for each in spec.parameters["properties"].values()]
    assert described == ["Who gets it, by address.", "One", "Two", "Three", "Four"]
    assert spec.description.startswith("Send a mail.")


def is_dated(text, since):
    return date.fromisoformat(re.search(r"Today is \w+day, ([\d-]+)\.", text)[1]) in (since, date.today())


async def test_the_turns_of_a_conversation_share_a_prompt_with_the_date_and_folder(root, workspace):
    model, today = ScriptedModel(lambda _: say("Done")), date.today()
    app = Orchestrator(model=model, store=":memory:")
    for goal in "One", "Two":
        await app.run(main_agent(app, goal, workspace, conversation="c"))
    first, second = (request.instructions for request in model.requests)
    assert is_dated(first, today) and f'The working folder is "{root}".' in first
    assert first == second or date.today() != today


@pytest.mark.parametrize(
    "remote", [{"origin": {"a2a_owner": "ann"}}, {"caller": RemoteCaller(path=("far",))}]
)
async def test_a_remote_caller_gets_the_date_but_no_folder(root, workspace, remote):
    model, today = ScriptedModel(say("Done")), date.today()
    app = Orchestrator(model=model)
    await app.run(main_agent(app, "Where are you?", workspace), **remote)
    assert is_dated(model.requests[0].instructions, today) and str(root) not in model.requests[0].instructions


def test_each_agent_of_a_command_knows_the_date_and_folder(root):
    write_skill(root / ".claude" / "skills", "tidy")
    calls, today = (
        [("tidy", '{"task": "Tidy"}'), ("spawn_agent", '{"goal": "Think", "uses": []}')],
        date.today(),
    )
    with ScriptedServer() as server:
        server.will(Reply(calls=calls), *[Reply(["Done"])] * 3)
        done = run_command(
            "--goal", "Go", "--model", "anthropic:claude-sonnet-4-6", ANTHROPIC_BASE_URL=server.url
        )
    assert done.returncode == 0, done.stderr
    prompts = [request.body["system"][-1]["text"] for request in server.requests]
    assert len(prompts) == 4 and all(is_dated(each, today) and str(root) in each for each in prompts)
