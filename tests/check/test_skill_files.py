import json
from pathlib import Path

import pytest

from tests.cli.command import COMMAND, execute, write
from tests.config.project import configure, found_server, skill_file
from tests.services.process import require


def report(*options):
    done = execute(COMMAND, "check", "--json", *options)
    return done.returncode, json.loads(done.stdout)


def test_the_line_that_it_gives_grants_what_a_skill_lacks():
    skill_file("notes", "allowed-tools: Read Write Bash")
    configure('[grants]\nnotes = ["bash"]')
    shown = execute(COMMAND, "check").stdout
    assert "asks for read_file, write_file, bash\n  lacks write_file\n" in shown
    configure("[grants]\n" + shown.partition("orchestrator.toml: ")[2].splitlines()[0])
    code, found = report()
    assert (code, found["problems"], found["skills"][0]["lacks"]) == (0, [], [])


def test_a_broken_file_is_reported_by_path_and_line_and_the_rest_load():
    skill_file("good", folder="mine")
    write("mine/bad/SKILL.md", "---\nname: bad\ndescription:\n---\n", prelude="")
    code, found = report("--skills", "mine")
    assert (code, [skill["name"] for skill in found["skills"]]) == (1, ["good"])
    assert [(p["file"], p["line"]) for p in found["problems"]] == [("mine/bad/SKILL.md", 3)]


@pytest.mark.parametrize(("enable", "start"), [(True, False), (False, True), (True, True)])
def test_a_server_starts_only_if_it_is_enabled_and_asked_for(enable, start):
    found_server()
    configure('policy.deny = ["shop.buy", "bash"]')
    code, found = report(*["--enable-mcp", "shop"] * enable, *["--start-mcp"] * start)
    assert Path("started").exists() == bool(code) == (enable and start)
    assert found["servers"][0]["enabled"] == enable


@pytest.mark.service
def test_a_started_server_has_the_names_of_its_tools_checked():
    skill_file("clock", "allowed-tools: mcp__time__convert_tim")
    command = json.dumps(require("mcp-server-time"))
    configure(f'grants.clock = "time.*"\npolicy.deny = "time.get_time"\nmcp.time.command = {command}')
    assert report()[0] == 0
    code, found = report("--start-mcp")
    assert (code, [p["names"] for p in found["problems"]]) == (1, [["time.convert_tim"], ["time.get_time"]])
    assert "Did you mean 'time.convert_time'" in found["problems"][0]["message"]
