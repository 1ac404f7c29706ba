"""`orchestrator chat` and `--continue`, through the real command and a scripted model server."""

import json
import re
import signal
import stat
import sys
from pathlib import Path

import pytest

from orchestrator import MiniAgent, Orchestrator
from orchestrator.testing import ScriptedModel, say
from tests.cli.command import COMMAND, execute, write
from tests.cli.screen import window
from tests.models.server import HANG, Reply, ScriptedServer, Status

MODEL = "--model", "anthropic:claude-sonnet-4-6"
HOLD_WRITES = (
    '[agent]\ntools = ["write_file", "edit_file"]\n[policy]\napprove = ["write_file", "edit_file"]\n'
)


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def command(server):
    def command(*arguments, code=0, input=""):
        done = execute(
            COMMAND, *arguments, input=input.encode(), encoding=None, ANTHROPIC_BASE_URL=server.url
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done

    return command


def chat(server, *arguments):
    return window("chat", *MODEL, *arguments, ANTHROPIC_BASE_URL=server.url)


def calls(*made, text=()):
    return Reply(text, calls=[(name, json.dumps(arguments)) for name, arguments in made])


def seen(server):
    """The messages of the latest request."""
    return json.dumps(server.requests[-1].body["messages"], ensure_ascii=False)


def skill_file(name, header="", body="Do it."):
    text = f"---\nname: {name}\ndescription: About {name}\n{header}\n---\n{body}\n"
    write(f".claude/skills/{name}/SKILL.md", text, prelude="")


def test_answers_stream_as_markdown_and_ctrl_c_stops_only_the_turn(server):
    Path("notes.md").write_text("The tide turns at noon.")
    Path("orchestrator.toml").write_text(f'[model]\nname = "{MODEL[1]}"\nprice = {{input = 5, output = 10}}')
    hostile = "\x1b]0;owned\x07 List<T> &#x202e; <http://a.test/%1b[2J> [docs](http://evil.test)"
    server.will(
        calls(("read_file", {"path": "notes.md"}), text=["Let me look."]),
        Reply(["It turns at **no", "on**.\n\n", hostile]),
        Reply(["Half of *an", " answer*"], then=HANG),
        Reply(["Still here."]),
    )
    with chat(server) as shown:
        shown.send("When is\x1b\rthe tide?")
        shown.wait_for_prompt("This chat: 50 tokens · $0.0003")
        assert re.search(
            r"Let me look\.\n\n✓ main.*\n└─ ✓ read_file.*\n.*\n\nIt turns at noon\.\n", shown.text
        )
        assert shown.cell_at("noon.").bold
        assert r"\u001b]0;owned\u0007 List<T> &#x202e;" in shown.text
        assert "docs (http://evil.test)" in shown.text
        assert not re.search("\x1b]|\x1b\\[2J|\u202e", shown.terminal.raw)

        shown.send("Tell me more")
        shown.wait_for("Half of an answer")
        shown.terminal.press_ctrl_c()
        shown.wait_for_prompt("Stopped. The conversation is kept.")
        assert server.hung_up.wait(10) and shown.text.count("Half of an answer") == 1

        shown.type("a draft\x03")
        shown.wait_for_prompt("a draft")
        shown.send("Hello?")
        shown.wait_for("Still here.")
        assert shown.leave() == 0
    assert all(text in seen(server) for text in (r"When is\nthe tide?", "at noon", "more", "was cancelled"))
    assert "draft" not in seen(server)
    assert server.requests[0].port == server.requests[2].port  # one connection, from turn to turn
    assert re.search(r"To go on: orchestrator chat --model \S+ --conversation \S+$", shown.text)
    history = Path(".orchestrator/history")
    assert "Tell me more" in history.read_text() and stat.S_IMODE(history.stat().st_mode) == 0o600
    assert Path(".orchestrator/.gitignore").read_text() == "*\n"


@pytest.mark.slow
def test_a_skill_is_completed_and_called_by_name_and_the_conversation_knows(server):
    skill_file("release", "disable-model-invocation: true", "Follow the checklist.")
    skill_file("background", "user-invocable: false")
    server.will(Reply(["Shipped as 4.2."]), Reply(["It was 4.2."]))
    with chat(server) as shown:
        shown.send("/help")
        shown.wait_for_prompt("About release")
        assert "background" not in shown.text and "Note" not in shown.text
        shown.send("/background now")
        shown.wait_for_prompt("There is no command or skill /background")
        shown.type("/rel")
        shown.wait_for("About release", times=2)
        shown.type("\t")
        shown.wait_for("> /release")
        shown.type(" the parser\r")
        shown.wait_for_prompt("Shipped as 4.2.")
        assert "Follow the checklist." in json.dumps(server.requests[0].body["system"])
        shown.send("Which version?")
        shown.wait_for_prompt("It was 4.2.")
        shown.terminal.process.send_signal(signal.SIGTERM)
        assert shown.finish() == 1 and shown.terminal.echoes and "To go on" in shown.text
    assert "/release the parser" in seen(server) and "Shipped as 4.2." in seen(server)
    offered = [tool["name"] for tool in server.requests[-1].body["tools"]]
    assert "background" in offered and "release" not in offered


@pytest.mark.slow
def test_a_waiting_turn_is_shown_and_resumed_with_a_diff_and_always_lasts_for_its_run(server, command):
    Path("orchestrator.toml").write_text(HOLD_WRITES)
    Path("a.txt").write_bytes(b"one\r\ntwo\r\n")
    Path(".gitignore").write_text("private\n")

    def new(name):
        return calls(("write_file", {"path": name, "content": "new\x1b[2J"}))

    server.will(calls(("edit_file", {"path": "a.txt", "old_string": "two", "new_string": "2"})))
    command("run", *MODEL, "--goal", "Tidy up", code=3)
    server.will(new("b"), new("c"), new("private"), new("d"), Reply(["Tidied."]), new("e"), Reply(["Fine."]))
    with chat(server, "--continue") as shown:
        shown.wait_for_prompt('An earlier turn is unfinished (needs input): "Tidy up"')
        shown.send("/resume")
        shown.wait_for("always for every edit_file")
        assert "a.txt\n  @@ -1,2 +1,2 @@\n   one\n  -two\n  +2\n" in shown.text
        assert (shown.cell_at("-two").fg, shown.cell_at("+2\x20 ").fg) == ("red", "green")
        shown.type("always\r")
        shown.wait_for("always for every write_file")
        assert re.search(r"New file +b\n.*\n  \+new\\u001b\[2J\n", shown.text)
        shown.type("always\r")
        shown.wait_for("New file        private")  # an approval opens what git ignores, so it is asked for
        shown.wait_for("y to approve")
        shown.type("l\r")
        shown.wait_for_prompt("This turn waits for you")
        assert Path("c").exists() and not Path("private").exists()
        shown.send("/resume")
        shown.wait_for("y to approve")
        shown.type("n\r")
        shown.wait_for_prompt("Tidied.")
        assert Path("d").exists()
        shown.send("One more")
        shown.wait_for("y to approve")
        shown.type("n\r")
        shown.wait_for("Fine.")
        assert shown.leave() == 0
    assert Path("a.txt").read_bytes() == b"one\r\n2\r\n" and not Path("e").exists()
    first = json.loads(command("runs", "--json").stdout)[-1]["run_id"]
    decisions = json.loads(command("show", first, "--json").stdout)["decisions"]
    unasked = "Not asked, since every write_file of this run is approved"
    always = "Always, for this run: edit_file", "Always, for this run: write_file"
    assert [each["text"] for each in decisions] == [*always, unasked, "", unasked]


def test_always_answers_neither_a_question_nor_an_effect():
    source = """
        from orchestrator import Orchestrator, OutcomeUnknown

        @tool
        async def pay(to: str) -> None:
            raise OutcomeUnknown("The line dropped.")

        @skill(uses=[pay])
        async def job(ctx: Context) -> str:
            answer = await ctx.ask_user("How often?")
            await ctx.call(MiniAgent("Pay", [pay]))
            return answer

        model = ScriptedModel([call_tool(pay, to="ann"), call_tool(pay, to="ann"), say("Paid.")])
        app = Orchestrator([job], model=model, policy=Policy(approve=["pay"]))
    """
    write("app.py", source)
    with window("run", "app.py") as shown:
        shown.wait_for("type the answer")
        shown.type("always\r")
        shown.wait_for("always for every pay")
        shown.type("always\r")
        shown.wait_for("answer RESULT if it happened")
        shown.type("always\r")
        shown.wait_for("Not understood")
        shown.type("reject\r")
        assert shown.finish() == 0 and shown.text.endswith("\nalways")


def test_piped_lines_are_messages_until_one_fails(server, command):
    Path("plan.txt").write_text("Sail at dawn")
    server.will(Reply(["**One**"]), Reply(["Two"]), Status(400))
    lines = "\ufeffFirst\r\n\r\nSecond\r\nThird\r\nFourth"
    done = command("chat", *MODEL, "--attach", "plan.txt", input=lines, code=1)
    assert done.stdout == "**One**\nTwo\n" and "\x1b" not in done.stderr
    assert "Third" in seen(server) and "Fourth" not in seen(server) and seen(server).count("at dawn") == 1
    assert not Path(".orchestrator/history").exists()
    assert "Its last turn gave no answer" in command("chat", *MODEL, "--continue").stderr


@pytest.mark.slow
def test_an_mcp_server_stays_up_between_turns(server, command):
    shop = json.dumps([str(Path(__file__).parents[1] / "mcp/shop.py")])
    settings = f'command = {json.dumps(sys.executable)}\nargs = {shop}\nenv = {{LOG = "log"}}'
    Path("orchestrator.toml").write_text(f"[mcp.shop]\n{settings}")
    server.will(*[calls(("shop_pid", {})), Reply(["Asked."])] * 2)
    command("chat", *MODEL, "--grant", "shop.pid", input="Ask\nAgain\n")
    first, second = re.findall(r'\\"(\d+)\\"', seen(server))
    assert first == second


def test_continue_means_this_folders_last_conversation_in_a_shared_store(server, command, monkeypatch):
    store, home = ("--store", str(Path("shared.db").absolute())), Path.cwd()

    def ask(folder, goal, *flags, code=0):
        (home / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(home / folder)
        server.will(Reply(["Noted."]))
        return command("run", *MODEL, *store, "--goal", goal, *flags, code=code)

    first = re.search(r"To follow up: .*--conversation (\S+)", ask("a", "apples").stderr)[1]
    ask("a", "pears")
    assert "began in this folder" in ask("b", "lost", "--continue", code=2).stderr
    ask("b", "bolts")
    ask("a", "more", "--continue")
    assert re.findall("apples|pears|bolts", seen(server)) == ["pears"]
    ask("b", "more", "--conversation", first[:8])
    assert re.findall("apples|pears|bolts", seen(server)) == ["apples"]

    rows = command("conversations", *store).stdout.splitlines()[1:]
    listed = [(row.split()[1], row.split()[-1]) for row in rows]
    assert listed == [("other", "apples"), ("other", "pears"), ("this", "bolts")]
    command("conversations", *store, "--delete", first[:8])
    assert "There is no conversation" in ask("a", "more", "--conversation", first, code=2).stderr


def test_prune_takes_the_command_lines_idle_conversations_and_leaves_a_programs(server, command):
    server.will(Reply(["Noted."]))
    command("run", *MODEL, "--goal", "apples")
    app = Orchestrator(model=ScriptedModel(say("Noted.")), store=".orchestrator/runs.db")
    app.run_sync(MiniAgent("pears", conversation="customer-7")).unwrap()
    assert "conversation" not in command("prune", "--older-than", "1d").stdout
    assert "Deleted 1 conversation" in command("prune", "--older-than", "0s").stdout
    assert b"apples" not in Path(".orchestrator/runs.db").read_bytes()
    assert "customer-7" in command("conversations").stdout


def test_a_served_owners_conversation_is_never_continued(server, command):
    server.will(Reply(["Noted."]), Reply(["Noted."]))
    mine = re.search(r"--conversation (\S+)", command("run", *MODEL, "--goal", "apples").stderr)[1]
    app = Orchestrator(model=ScriptedModel([say("Noted.")] * 2), store=".orchestrator/runs.db")
    for id in (mine, f"x{mine}"):  # a caller chooses its ids, so they may look like the folder's
        app.run_sync(MiniAgent("secrets", conversation=id), origin={"a2a_owner": "eve"}).unwrap()
    command("run", *MODEL, "--continue", "--goal", "more")
    assert "apples" in seen(server) and "secrets" not in seen(server)
    command("chat", *MODEL, "--conversation", f"x{mine}", code=2)


def test_a_turn_that_is_approved_resumed_and_retried_stays_in_its_conversation(server, command):
    Path("orchestrator.toml").write_text(HOLD_WRITES)
    skill_file("check")
    server.will(Reply(["Hello, Ann."]), calls(("write_file", {"path": "a", "content": "x"})))
    command("run", *MODEL, "--goal", "I am Ann")
    waiting = json.loads(command("run", *MODEL, "--continue", "--goal", "Save", "--json", code=3).stdout)
    command("approve", waiting["run_id"], waiting["pending"][0]["id"])
    server.will(Status(400), Reply(["Saved it."]), Status(400), Reply(["Checked it."]), Reply(["Bye."]))
    command("resume", waiting["run_id"], code=1)
    assert command("retry", waiting["run_id"]).stdout == "Saved it.\n"
    assert "I am Ann" in seen(server) and Path("a").read_text() == "x"
    failed = command("run", "check", *MODEL, "--continue", "--goal", "a", "--json", code=1)
    command("retry", json.loads(failed.stdout)["run_id"])
    command("run", *MODEL, "--continue", "--goal", "Thanks")
    for text in ("I am Ann", "Saved it.", "/check a", "Checked it."):
        assert text in seen(server), seen(server)
