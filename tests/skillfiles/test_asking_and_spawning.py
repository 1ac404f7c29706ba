import pytest

from orchestrator import Call, Orchestrator, Policy, Workspace, load_skills, main_agent
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.skillfiles.kit import heard, offered, play, write_skill

ATTENDED = {"attended": True}


async def test_the_main_agent_asks_once_and_reads_the_answer_after_a_resume():
    model = ScriptedModel([call_tool("ask_user", question="Which city?"), say("Booked")])
    async with Orchestrator(model=model, store=":memory:") as app:
        waiting = await app.run(main_agent(app, "Book a trip", can_ask=True))
        (item,) = waiting.pending
        await app.answer(waiting.run_id, item.id, "Oslo")
        done = await app.resume(waiting.run_id)
    assert (item.question, done.unwrap()) == ("Which city?", "Booked")
    assert 'FACT from "person": "Oslo"' in heard(model, "main")


@pytest.mark.parametrize(
    ("header", "options", "origin", "tools"),
    [
        ("", {}, ATTENDED, {"ask_user", "spawn_agent"}),
        ("", {}, {}, {"spawn_agent"}),
        ("", {"policy": Policy(deny=["ask_user", "spawn_agent"])}, ATTENDED, set()),
        ("allowed-tools: Read", {}, ATTENDED, set()),
        ("allowed-tools: AskUserQuestion Task", {}, {}, {"ask_user", "spawn_agent"}),
        ("allowed-tools: AskUserQuestion Agent", {"store": None}, {}, {"spawn_agent"}),
        ("disallowed-tools: AskUserQuestion, Task(Explore)", {}, ATTENDED, set()),
    ],
)
def test_a_skill_may_ask_where_someone_can_answer_and_spawn(tmp_path, header, options, origin, tools):
    write_skill(tmp_path, "a", header)
    skills, model = load_skills(tmp_path), ScriptedModel([say("ok")])
    app = Orchestrator(skills, model=model, **{"store": ":memory:"} | options)
    app.run_sync(Call("a", task="Go"), origin=origin).unwrap()
    assert offered(model, "a") - {"verify"} == tools and not tools & set(skills["a"].lacks)


def test_what_a_skill_disallows_it_cannot_do_through_another(tmp_path):
    write_skill(tmp_path, "a", "disallowed-tools: AskUserQuestion Agent\nmetadata:\n  uses: b")
    write_skill(tmp_path, "b", "allowed-tools: AskUserQuestion Agent")
    tries = [call_tool("ask_user", question="Well?"), call_tool("spawn_agent", goal="Help")]
    model = ScriptedModel({"a": [call_tool("b", task="Go"), say("ok")], "b": [tries, say("ok")]})
    app = Orchestrator(load_skills(tmp_path), model=model, store=":memory:")
    assert app.run_sync(Call("a", task="Go")).unwrap() == "ok"
    assert heard(model, "b").count("Refused (undeclared)") == 2


def test_a_spawned_agent_has_the_skills_tools_files_and_limits_and_no_more(tmp_path):
    header = "allowed-tools: Glob Task\nmetadata:\n  max-calls: 3"
    write_skill(tmp_path, "a", header, **{"steps.md": "Step one"})
    reading = call_tool("read_skill_file", path="steps.md")
    spawns = [
        call_tool("spawn_agent", goal="Help", uses=uses) for uses in (["bash"], ["glob", "read_skill_file"])
    ]
    scripts = {"a": [*spawns, say("ok")], "agent": [[reading] * 3, say("Read")]}
    workspace = Workspace(tmp_path)
    _, model = play([load_skills(tmp_path, grant=workspace), workspace.bash], Call("a", task="Go"), scripts)
    assert offered(model, "agent") == {"glob", "read_skill_file", "spawn_agent", "verify"}
    assert "only what its spawner has" in heard(model, "a")
    assert "Step one" in heard(model, "agent") and "max_calls" in heard(model, "agent")


def test_a_spawned_agent_can_use_the_skills_that_its_spawner_can(tmp_path):
    write_skill(tmp_path, "a", "allowed-tools: Task\nmetadata:\n  uses: b")
    write_skill(tmp_path, "b", "allowed-tools: Glob")
    scripts = {
        "a": [call_tool("spawn_agent", goal="Help"), say("ok")],
        "agent": [call_tool("b", task="List"), say("ok")],
        "b": [call_tool("glob", pattern="**/*.md"), say("ok")],
    }
    _, model = play(load_skills(tmp_path, grant=Workspace(tmp_path).read_only), Call("a", task="Go"), scripts)
    assert "b/SKILL.md" in heard(model, "b")
