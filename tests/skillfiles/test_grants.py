import pytest

from actors.definitions.toolset import Toolset
from orchestrator import BlockedRouteWarning, Call, Context, Workspace, load_skills, skill, tool
from orchestrator.testing import call_tool, say
from tests.skillfiles.kit import heard, offered, play, write_skill


@tool
def send() -> str:
    return "It was sent"


@skill(uses=[send])
async def notify(ctx: Context) -> str:
    return await ctx.call(send())


class Mail(Toolset):
    async def tools(self):
        return {name: tool(send.fn, name=name) for name in ("mail.send", "mail.sort", "mail.purge")}


@pytest.mark.parametrize(
    ("header", "gets", "lacks"),
    [
        ("", {"read_file", "bash", "send", "spawn_agent", "verify"}, ()),
        ("allowed-tools:", set(), ()),
        ("allowed-tools: Read Write", {"read_file"}, ("write_file",)),
        ("allowed-tools: Bash(*)", {"bash"}, ()),
        ("allowed-tools: Bash(git:*)", {"bash"}, ()),
        ("allowed-tools: Bash (git:*)", {"bash"}, ()),
        ("allowed-tools: Bash(git log, bash x:*) send", {"bash", "send"}, ()),
        ("allowed-tools: Read(src/*)", set(), ("Read(src/*)",)),
        ("allowed-tools: Bash(git bash", set(), ("Bash(git bash",)),
        ("allowed-tools: notify", set(), ("notify",)),
        ("allowed-tools: '*'", {"read_file", "bash", "send", "spawn_agent", "verify"}, ()),
        (
            "allowed-tools: []\nmetadata:\n  uses: notify not* write_file",
            set(),
            ("notify", "not*", "write_file"),
        ),
    ],
)
def test_a_skill_gets_what_it_requests_and_is_granted(tmp_path, header, gets, lacks):
    write_skill(tmp_path, "a", header)
    workspace = Workspace(tmp_path)
    skills = load_skills(tmp_path, grant=[workspace.read_file, workspace.bash, send])
    _, model = play([skills, workspace, notify], Call("a", task="Go"), say("ok"))
    assert (offered(model, "a"), skills["a"].lacks) == (gets, lacks)


def test_a_request_without_a_grant_is_refused(tmp_path):
    write_skill(tmp_path, "a", "allowed-tools: send")
    _, model = play([load_skills(tmp_path), send], Call("a", task="Go"), [call_tool(send), say("ok")])
    assert "Refused (undeclared)" in heard(model, "a")


@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize(
    ("asked", "gets"),
    [
        ("mcp__mail__send", {"mail_send"}),
        ("mcp__mail__s*", {"mail_send", "mail_sort"}),
        ("mcp__mail", {"mail_send", "mail_sort", "mail_purge"}),
    ],
)
def test_a_request_picks_among_a_servers_tools(tmp_path, by_name, asked, gets):
    write_skill(tmp_path, "a", f"allowed-tools: {asked}")
    mail = Mail("mail")
    skills = load_skills(tmp_path, grant="mail.*" if by_name else mail)
    given = [skills, mail] if by_name or "*" in asked else skills
    _, model = play(given, Call("a", task="Go"), [call_tool("mail_send"), say("ok")])
    assert offered(model, "a") == gets and "It was sent" in heard(model, "a")


def delegation(tmp_path, ceiling="allowed-tools: Read", name="send"):
    write_skill(tmp_path, "boss", f"{ceiling}\nmetadata:\n  uses: clerk")
    write_skill(tmp_path, "clerk", f"allowed-tools: {name}")
    return {
        "boss": [call_tool("clerk", task="Send it"), say("ok")],
        "clerk": [call_tool(name.replace(".", "_")), say("ok")],
    }


@pytest.mark.parametrize("name", ["send", "mail.send"])
@pytest.mark.parametrize("by_name", [True, False])
def test_delegation_needs_only_the_ordinary_grant_and_keeps_the_ceiling(tmp_path, name, by_name):
    scripts = delegation(tmp_path, name=name)
    tools = [Workspace(tmp_path).read_file, send, Mail("mail")]
    skills = load_skills(tmp_path, grant=[each.name for each in tools] if by_name else tools)
    _, model = play([skills, tools], Call("boss", task="Go"), scripts)
    assert "It was sent" in heard(model, "clerk") and offered(model, "boss") == {"clerk", "read_file"}


@pytest.mark.parametrize("ceiling", ["", "allowed-tools: send"])
def test_naming_a_skill_does_not_borrow_its_grant(tmp_path, ceiling):
    scripts = delegation(tmp_path, ceiling)
    skills = load_skills(tmp_path, grant={"cl*": send})
    with pytest.warns(BlockedRouteWarning):
        _, model = play(skills, Call("boss", task="Go"), scripts)
    assert "Refused (indirect)" in heard(model, "clerk") and skills["boss"].lacks == ("send",)


@pytest.mark.parametrize("granted", [notify, "notify"])
def test_files_cannot_open_the_tools_of_a_python_skill_to_each_other(tmp_path, granted):
    write_skill(tmp_path, "boss", "allowed-tools: notify\nmetadata:\n  uses: clerk")
    write_skill(tmp_path, "clerk")
    skills = load_skills(tmp_path, grant=[granted, Workspace(tmp_path).read_file])
    with pytest.warns(BlockedRouteWarning):
        _, model = play([skills, notify], Call("boss", task="Go"), [call_tool(notify), say("ok")])
    assert "Refused (indirect)" in heard(model, "boss")


def test_the_operator_can_open_a_python_skill_with_its_tools(tmp_path):
    scripts = delegation(tmp_path, name="notify")
    _, model = play(load_skills(tmp_path, grant=notify.with_tools), Call("boss", task="Go"), scripts)
    assert "It was sent" in heard(model, "clerk")


def test_only_the_shell_is_granted_by_pattern(tmp_path):
    with pytest.raises(ValueError, match="whole tool"):
        load_skills(tmp_path, grant="Read(src/*)")
