"""What flags and orchestrator.toml say of the model reaches its requests."""

import json
import re

import pytest

from tests.cli.command import COMMAND, execute, run, write
from tests.config.project import MODEL, configure, played, skill_file
from tests.models.server import Reply, ScriptedServer, Status

GOAL = ("--goal", "Go")


def test_configured_settings_reach_the_main_agent_and_a_skill_file():
    skill_file("notes")
    configure(
        '[model]\nname = "anthropic:some-model"\nsettings = {stop_sequences = ["END"], max_tokens = 50000}'
    )
    for arguments in GOAL, ("notes", *GOAL):
        done, [body] = played(*arguments)
        assert (done.returncode, body["stop_sequences"], body["max_tokens"]) == (0, ["END"], 50_000)


def test_a_flag_beats_the_configuration_and_leaves_its_other_settings():
    configure(
        '[model]\nname = "anthropic:some-model"\nsettings = {stop_sequences = ["END"], max_tokens = 900}'
    )
    _, [body] = played(*GOAL, "--setting", "max_tokens=700")
    assert (body["stop_sequences"], body["max_tokens"]) == (["END"], 700)


def test_thinking_is_a_setting():
    _, [body] = played(*GOAL, "--model", "anthropic:claude-sonnet-4-6", "--setting", "thinking=low")
    assert body["thinking"]["type"] == "adaptive" and body["output_config"]["effort"] == "low"


def test_a_flag_reaches_the_python_files_model_and_an_agents_own_setting_wins():
    write(
        "app.py",
        """
        from orchestrator import Orchestrator

        @skill
        async def ask(ctx: Context) -> str:
            return await ctx.call(MiniAgent("Go", settings={"max_tokens": 900}))

        app = Orchestrator([ask], model="anthropic:some-model")
        """,
    )
    _, [body] = played("app.py", "--setting", 'stop_sequences=["END"]', "--setting", "max_tokens=300")
    assert (body["stop_sequences"], body["max_tokens"]) == (["END"], 900)


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("temprature=1", "Did you mean 'temperature'?"),
        ("temperature", "--setting takes NAME=VALUE"),
        ("temperature=hot", "'temperature'"),
        ("thinking=hihg", "'high'"),
        ("max_tokens=0", "max_tokens"),
        ('extra_headers={"X-Key": "k"}', "orchestrator.toml"),
    ],
)
def test_a_bad_setting_stops_the_command_before_any_request(setting, said):
    done, requests = played(*GOAL, *MODEL, "--setting", setting)
    assert (done.returncode, requests) == (2, []) and said in done.stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[model]\nname = "openai:a"\nmax_tokens = 5', ":3: model.max_tokens: .*under \\[model.settings\\]"),
        (
            '[[model]]\nname = "openai:a"\nwindow = 9\n[[model]]\nname = "openai:b"\nwindow = 0',
            r":6: model\[1\].window",
        ),
        ("model = []", "at least one"),
        (
            '[model]\nname = "openai:a"\nsettings.extra_headers.X-Api-Key = "k"',
            ":3: .*only from the environment",
        ),
    ],
)
def test_a_mistake_under_model_is_named_with_its_line(text, said):
    configure(text)
    done = run(*GOAL)
    assert done.returncode == 2 and re.search(said, done.stderr), done.stderr


def test_a_fallback_has_its_own_server_settings_and_headers():
    with ScriptedServer() as spare:
        spare.will(Reply(["From the spare"]))
        with ScriptedServer() as gone:
            pass
        configure(
            f"""
            [[model]]
            name = "anthropic:first"
            base_url = "{gone.url}"
            settings = {{stop_sequences = ["END"]}}

            [[model]]
            name = "anthropic:second"
            base_url = "{spare.url}"
            settings = {{max_tokens = 700, extra_headers = {{X-Api-Token = "${{GATE}}"}}}}
            """.replace("    ", "")
        )
        done = run(*GOAL, GATE="open-sesame", ANTHROPIC_BASE_URL="")
    [request] = spare.requests
    assert done.stdout == "From the spare\n" and request.headers["x-api-token"] == "open-sesame"
    assert (request.body["model"], request.body["max_tokens"]) == ("second", 700)
    assert "stop_sequences" not in request.body


@pytest.mark.parametrize("flags", [(), ("--model", "anthropic:first, anthropic:second")])
def test_a_list_of_names_is_a_fallback_order(flags):
    configure("" if flags else 'model = ["anthropic:first", "anthropic:second"]')
    with ScriptedServer() as server:
        server.will(Status(503), Reply(["Done"]))
        done = run(*GOAL, *flags, ANTHROPIC_BASE_URL=server.url)
    assert done.stdout == "Done\n" and [each.body["model"] for each in server.requests] == ["first", "second"]


def test_a_fallbacks_missing_key_is_reported_before_it_is_needed():
    done, requests = played(
        *GOAL, "--model", "anthropic:first,openai:second", OPENAI_API_KEY="", OPENAI_BASE_URL=""
    )
    assert not requests and "OPENAI_API_KEY" in done.stderr


def test_a_retry_keeps_the_runs_settings_and_takes_new_ones():
    with ScriptedServer() as server:
        server.will(Reply(["Half"], finish="length"), Reply(["Whole"]))
        flags = "--setting", 'stop_sequences=["END"]', "--setting", "max_tokens=5"
        cut = run(*GOAL, *MODEL, *flags, "--json", ANTHROPIC_BASE_URL=server.url)
        run_id = json.loads(cut.stdout)["run_id"]
        assert "--setting max_tokens=" in execute(COMMAND, "show", run_id).stdout
        done = execute(COMMAND, "retry", run_id, "--setting", "max_tokens=500", ANTHROPIC_BASE_URL=server.url)
    body = server.requests[-1].body
    assert (done.stdout, body["stop_sequences"], body["max_tokens"]) == ("Whole\n", ["END"], 500)


def test_the_main_agent_works_for_more_than_a_hundred_turns_by_default():
    for number in range(120):
        write(f"notes/{number}.txt", str(number), prelude="")
    done, requests = played(
        *GOAL, *MODEL, calls=[("read_file", {"path": f"notes/{n}.txt"}) for n in range(120)]
    )
    assert (done.stdout, len(requests)) == ("Done\n", 121)
