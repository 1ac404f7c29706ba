"""The commands on the store, each in a process of its own."""

import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.cli.command import COMMAND, PATIENCE, execute, on_terminal, run, started, write
from tests.config.project import MODEL, configure, played, skill_file
from tests.models.server import Reply, ScriptedServer

FLOW = """
    @tool
    async def send(to: str, password: str = "") -> str:
        with open("sent", "a") as log:
            print(to, file=log)
        while Path("hold").exists():
            await asyncio.sleep(0.01)
        return "sent"

    @skill(uses=[send])
    async def invite(ctx: Context) -> str:
        return await ctx.call(send(await ctx.ask_user("Who?"), "hunter2"))

    @skill
    async def busy(ctx: Context) -> None:
        while not Path("go").exists():
            await asyncio.sleep(0.01)

    @skill(uses=[send, busy])
    async def many(ctx: Context) -> list[str]:
        odd = "\\x1b[2J[red]\\u200b" + "x" * 300 + "END"
        results = await ctx.gather([send(odd), send("bob"), send("cy"), busy()])
        return [result.status for result in results]

    @tool(read_only=True, source="file:{path}")
    async def read(path: str) -> str:
        return path

    @skill(uses=[read])
    async def witness(ctx: Context, path: str, links: int = 1) -> None:
        last = await ctx.attempt(read(path))
        for number in range(links - 1):
            last = ctx.claim(f"Step {number}", cites=last)
        ctx.claim("It rains", cites=last)

    @skill(uses=[witness.with_tools])
    async def weigh(ctx: Context, paths: list[str], links: int = 1) -> None:
        await ctx.gather(witness(path, links).options(goal=f"Look at {path}") for path in paths)
        ctx.decide("It rains")
"""


@pytest.fixture(autouse=True)
def flow(in_an_empty_folder):
    write("flow.py", FLOW)
    configure('[policy]\napprove = "send"')


def command(*words, code=0, **env):
    done = execute(COMMAND, *words, **env)
    assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
    return done


def data(*words, **rest):
    return json.loads(command(*words, "--json", **rest).stdout)


def paste(text, verb, **fill):
    """Run the command that was offered."""
    line = next(line for line in text.splitlines() if f"orchestrator {verb} " in line)
    words = shlex.split(line[line.index("orchestrator ") :])
    return execute(COMMAND, *(fill.get(word, word) for word in words[1:]))


def until(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def test_the_printed_commands_carry_a_run_to_its_end_from_any_folder(tmp_path, monkeypatch):
    first = run("flow.py:invite", "--goal", "Have a party", "--store", "my runs/r.db")
    assert first.returncode == 3 and "Have a party" in first.stderr and "Who?" in first.stderr
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    second = paste(paste(first.stderr, "answer", TEXT="ann").stdout, "resume")
    assert second.returncode == 3 and '"to": "ann"' in second.stderr and "hunter2" not in second.stderr
    assert not (tmp_path / "sent").exists()
    assert paste(paste(second.stderr, "approve").stdout, "resume").stdout == "sent\n"
    assert (tmp_path / "sent").read_text() == "ann\n"
    (tmp_path / "flow.py").unlink()
    assert paste(second.stderr, "resume").stdout == "sent\n"
    assert not list(Path().iterdir())


def test_a_killed_run_is_shown_and_asks_about_its_effect():
    configure("")
    write("once.py", FLOW.replace('await ctx.ask_user("Who?")', '"ann"'))
    Path("hold").touch()
    with started(COMMAND, "run", "once.py:invite") as process:
        run_id = process.stderr.readline().split()[1]
        until(Path("sent").exists)
        assert "already active" in command("resume", run_id, code=1).stderr
        assert "2 running" in command("show", run_id[:6]).stdout
    assert "send  interrupted" in command("show", run_id).stdout
    [item] = data("resume", run_id, code=3)["pending"]
    command("answer", run_id, item["id"], "it went")
    assert data("resume", run_id)["value"] == "it went" and Path("sent").read_text() == "ann\n"
    shown = data("show", run_id)
    assert [call["status"] for call in shown["calls"]] == ["ok", "ok"]
    assert [(d["action"], d["text"]) for d in shown["decisions"]] == [("answer", "it went")]


def test_a_terminal_asks_in_turn_and_drops_what_was_decided_elsewhere():
    with on_terminal(COMMAND, "run", "flow.py:many") as terminal:
        terminal.wait_for("0.0: y to approve")
        terminal.wait_for("3 waiting")
        [listed] = data("runs")
        command("reject", listed["run_id"], "0.0", "--reason", "too odd")
        terminal.wait_for("0.1: y to approve")
        terminal.type("l\n")
        terminal.wait_for("0.2: y to approve")
        Path("go").touch()
        terminal.wait_for("1 ok")
        terminal.type("x\x7fy\n")
        code, screen = terminal.finish()
        assert terminal.echoes
    assert "\\u001b[2J[red]\\u200b" + "x" * 300 + "END" in terminal.raw and "\x1b[2J" not in terminal.raw
    assert code == 3 and f"orchestrator approve {listed['run_id']} 0.1" in screen
    assert Path("sent").read_text() == "cy\n"
    assert "too odd" in command("show", listed["run_id"]).stdout


def test_a_terminal_takes_an_edit_and_asks_again_after_a_bad_one():
    write("once.py", FLOW.replace('await ctx.ask_user("Who?")', '"ann"'))
    with on_terminal("/usr/bin/env", "TERM=dumb", COMMAND, "run", "once.py:invite") as terminal:
        for asked, line in enumerate(["e", 'e {"to": 5}', 'edit {"to": "bob"}'], 1):
            while terminal.raw.count("JSON to edit") < asked:
                assert terminal.read()
            terminal.type(f"{line}\n")
        code, screen = terminal.finish()
    assert code == 0 and "one JSON object" in screen and "Argument 'to'" in screen
    assert Path("sent").read_text() == "bob\n"


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_a_terminal_takes_an_answer_and_a_reason(term):
    with on_terminal("/usr/bin/env", f"TERM={term}", COMMAND, "run", "flow.py:invite") as terminal:
        terminal.wait_for("type the answer")
        terminal.type("Zoë\n")
        terminal.wait_for("y to approve")
        terminal.type("n not her\n")
        code, screen = terminal.finish()
    assert code == 1 and "Reason: not her" in screen and '"to": "Zoë"' in terminal.raw


def test_cancel_and_prune_spare_what_they_should():
    older, newer = (data("run", "flow.py:invite", code=3)["run_id"] for _ in range(2))
    assert data("cancel", older)["status"] == "cancelled"
    assert [(r["run_id"], r["status"]) for r in data("runs")] == [
        (newer, "needs_input"),
        (older, "cancelled"),
    ]
    assert data("prune", "--older-than", "1h") == []
    assert [r["run_id"] for r in data("prune", "--older-than", "0s")] == [older]
    assert [r["run_id"] for r in data("prune", "--older-than", "0s", "--unfinished")] == [newer]


def test_resume_says_what_is_missing():
    run_id = data("run", "flow.py:invite", code=3)["run_id"]
    Path("flow.py").rename("moved.py")
    assert "--file" in command("resume", run_id, code=1).stderr
    command("resume", run_id, "--file", "moved.py", code=3)
    Path("orchestrator.toml").unlink()
    assert "orchestrator.toml" in command("resume", run_id, "--file", "moved.py", code=2).stderr
    script = "Orchestrator([invite], store='.orchestrator/runs.db').run_sync(invite(), run_id='mine')"
    subprocess.run(
        [sys.executable, "-c", f"from moved import *; from orchestrator import *; {script}"], check=True
    )
    assert "app.resume('mine')" in command("resume", "mine", code=1).stderr


def test_reading_makes_no_store_and_leaves_a_damaged_one_alone():
    assert data("runs") == []
    assert "no store" in command("show", "abc", code=2).stderr
    assert not Path(".orchestrator").exists()
    Path("bad.db").write_text("no database " * 50)
    for words in (["runs"], ["run", "flow.py:invite"]):
        assert "damaged" in command(*words, "--store", "bad.db", code=1).stderr
    assert Path("bad.db").read_text() == "no database " * 50


def test_the_first_store_that_is_named_is_used():
    write(
        "own.py",
        FLOW + "    import orchestrator\n    app = orchestrator.Orchestrator([invite], store='own.db')",
    )

    def made(*words, **env):
        run("own.py", *words, **env)
        return {path.name for path in Path().glob("*.db")}

    assert made() == {"own.db"}
    configure('store = "toml.db"')
    assert made() == {"own.db", "toml.db"} and len(data("runs")) == 1
    assert "env.db" not in made("--store", "flag.db", ORCHESTRATOR_STORE="env.db")
    assert made(ORCHESTRATOR_STORE="env.db") == {"own.db", "toml.db", "flag.db", "env.db"}


@pytest.mark.parametrize("target", [(), ("notes",)])
def test_agents_resume_and_cannot_read_the_store(target):
    skill_file("notes")
    configure('store = "kept.db"\n[policy]\napprove = "Write"')
    calls = [("read_file", {"path": "kept.db"}), ("write_file", {"path": "out.txt", "content": "hi"})]
    done, requests = played(
        *target, "--goal", "Write", "--grant", "write_file", *MODEL, "--json", calls=calls
    )
    result = json.loads(done.stdout)
    assert "is protected" in json.dumps(requests[1]) and not Path("out.txt").exists()
    command("approve", result["run_id"], result["pending"][0]["id"])
    with ScriptedServer() as server:
        server.will(Reply(["Done"]))
        assert command("resume", result["run_id"], ANTHROPIC_BASE_URL=server.url).stdout == "Done\n"
    assert Path("out.txt").read_text() == "hi" and len(server.requests) == 1


def test_why_walks_from_a_decision_to_its_sources():
    run_id = data("run", "flow.py:weigh", "--input", '{"paths": ["a", "b"], "links": 2000}')["run_id"]
    text = command("why", run_id, "it  RAINS").stdout
    for part in ("Decided by weigh", "2 independent of 2", "by weigh > witness", "Look at a", "file:b"):
        assert part in text
    assert len(text.splitlines()) < 1000
    assert data("why", run_id, "It rains")["root_sources"] == ["file:a", "file:b"]
    assert "It rains" in command("why", run_id, "It rained", code=2).stderr


def test_why_gives_each_supporter_of_an_echo_a_line():
    run_id = data("run", "flow.py:weigh", "--input", '{"paths": ["a", "a", "b"]}')["run_id"]
    lines = command("why", run_id, "It rains").stdout.splitlines()
    assert [line.count("has it from") for line in lines if "has it from" in line] == [1, 1]


def test_why_explains_a_decision_that_was_not_reached():
    run_id = data("run", "flow.py:weigh", "--input", '{"paths": ["a", "a"]}', code=1)["run_id"]
    text = command("why", run_id, "It rains").stdout
    assert "Nobody decided this. In the whole run: 1 independent of 2 for, 0 against." in text
    assert data("why", run_id, "It rains")["support"]["independent"] == 1
    assert "echo" in text and "file:a  2 facts" in text


def test_the_page_is_for_its_owner_only():
    run_id = data("run", "flow.py:invite", code=3)["run_id"]
    page = write("run.html", "")
    page.chmod(0o644)
    command("show", run_id, "--html", "run.html")
    assert page.stat().st_mode & 0o777 == 0o600 and run_id in page.read_text()
    assert "the store itself" in command("show", run_id, "--html", ".orchestrator/runs.db", code=2).stderr


def test_check_finds_an_approval_that_matches_nothing():
    configure('[policy]\napprove = "sned"')
    assert "Policy(approve=): 'sned'" in command("check", "flow.py", code=1).stdout


def test_approve_changes_arguments_and_show_has_both_versions():
    write("once.py", FLOW.replace('await ctx.ask_user("Who?")', '"ann"'))
    run_id = data("run", "once.py:invite", code=3)["run_id"]
    assert "one JSON object" in command("approve", run_id, "0.0", "--arguments", "to=bob", code=2).stderr
    command("approve", run_id, "0.0", "--arguments", '{"to": 5}')
    [item] = data("resume", run_id, code=3)["pending"]
    assert "Argument 'to'" in item["question"]
    command("approve", run_id, item["id"], "--arguments", '{"to": "bob", "password": "swordfish"}')
    assert command("resume", run_id).stdout == "sent\n" and Path("sent").read_text() == "bob\n"
    shown = command("show", run_id).stdout
    assert "send  to=bob" in shown and "edited from to=ann" in shown and '{"to":"bob",' in shown
    assert "hunter2" not in shown and "swordfish" not in shown


def test_why_says_that_the_call_behind_a_fact_was_edited():
    configure('[policy]\napprove = "read"')
    run_id = data("run", "flow.py:witness", "--input", '{"path": "a"}', code=3)["run_id"]
    command("approve", run_id, "0.0", "--arguments", '{"path": "b"}')
    command("resume", run_id)
    said = command("why", run_id, "It rains").stdout
    assert "from file:b" in said and "edited from path=a to path=b" in said


def test_pending_lists_what_waits_and_runs_takes_filters():
    assert data("pending") == []
    run("flow.py:invite", "--goal", "Have a party")
    [waiting] = data("pending")
    assert (waiting["skill"], waiting["owner"], waiting["item"]["question"]) == ("invite", None, "Who?")
    command("answer", run_id := waiting["run_id"], waiting["item"]["id"], "ann")
    command("resume", run_id, code=3)
    listed = command("pending").stdout
    assert run_id in listed and "send to=ann" in listed and "hunter2" not in listed
    [found] = data("runs", "--status", "needs_input", "--since", "1h", "--search", "PARTY", "--limit", "1")
    assert (found["run_id"], found["owner"], found["cost"]) == (run_id, None, 0)
    assert "no such runs" in command("runs", "--until", "2020-01-01").stdout
    assert "Did you mean 'failed'" in command("runs", "--status", "faild", code=2).stderr
