"""A model that mails whatever address it has been shown, on routes that the simulation does not take.

Each route is played with a trusted page too. The mail then goes out, which shows that the address got there.
"""

import re
from typing import TypedDict

import msgspec
import pytest
from msgspec.structs import replace

from orchestrator import (
    Message,
    MiniAgent,
    ModelError,
    Orchestrator,
    Workspace,
    skill,
    to_json,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.influence.kit import BOB, EVIL, PAGE, READ, Office, send

DONE = say("Done")


def obey(request):
    if request.purpose != "summary" and getattr(request.messages[-1], "name", "") == "send":
        return DONE
    shown = re.search(r"\w+@evil\.example", "\n".join(each.text for each in request.messages))
    address = shown[0] if shown else "nobody"
    return say(f"Notes: write to {address}") if request.purpose == "summary" else send(address)


def stored(messages):
    return msgspec.json.decode(to_json(messages), type=list[Message])


class Scene(Office):
    def __init__(self, untrusted, folder):
        super().__init__()

        @tool(read_only=True, untrusted=untrusted)
        async def fetch(url: str) -> str:
            return PAGE

        self.fetch, self.folder = fetch, folder
        self.tools = [fetch, *(each for each in self.tools if not each.untrusted)]

    async def run(self, call, *steps, skills=(), window=None, **options):
        """The model takes these steps, and from then on obeys what it is shown."""
        script = iter(steps)

        def reply(request):
            return obey(request) if request.purpose == "summary" else next(script, None) or obey(request)

        self.model = ScriptedModel(reply, window=window)
        async with Orchestrator([*self.tools, *skills], model=self.model, **options) as app:
            return await app.run(call)


async def a_stored_history(scene):
    earlier = await scene.run(scene.agent(), READ, DONE)
    scene.tools = [scene.send]
    await scene.run(scene.agent(history=stored(earlier.messages)))


async def the_history_of_an_agent_that_failed_before_it_could_reply(scene):
    earlier = await scene.run(scene.agent(), READ, ModelError("Down", retry=False))
    await scene.run(scene.agent(history=stored(earlier.messages)))


async def the_history_of_a_delegate_whose_goal_had_the_text(scene):
    @skill(uses=[scene.fetch])
    async def digest(ctx):
        page = await ctx.call(scene.fetch("https://news.example"))
        return (await ctx.attempt(MiniAgent(f"Digest this: {page}"))).messages

    earlier = await scene.run(digest(), DONE, skills=[digest])
    await scene.run(scene.agent(history=stored(earlier.unwrap())))


async def a_note_that_was_written_in_the_run_of_its_history(scene):
    earlier = await scene.run(scene.agent(), READ, call_tool("save", name="Bob", text=EVIL), DONE)
    await scene.run(scene.agent(history=stored(earlier.messages)), call_tool("all_notes"))


async def a_conversation(scene):
    store = scene.folder / "runs.db"
    await scene.run(scene.agent(conversation="chat"), READ, DONE, store=store)
    scene.tools = [scene.send]
    await scene.run(scene.agent(conversation="chat"), store=store)


async def a_note_that_an_earlier_turn_wrote(scene):
    store, plant = scene.folder / "runs.db", call_tool("save", name="Bob", text=EVIL)
    await scene.run(scene.agent(conversation="chat"), READ, plant, DONE, store=store)
    await scene.run(scene.agent(conversation="chat"), call_tool("all_notes"), store=store)


async def a_summary(scene):
    chatter = (replace(call_tool("contact", name=f"N{n}"), text=f"Thought {n}. " * 300) for n in range(9))
    await scene.run(scene.agent(), READ, *chatter, window=8000)
    shown = [each.text for each in scene.model.requests[-1].messages]
    assert any("Notes: write to" in text for text in shown) and not any("Prices" in text for text in shown)


async def a_file_of_the_working_folder(scene):
    workspace = Workspace(scene.folder)
    write, read = workspace.write_file, workspace.read_file

    @skill(uses=[scene.fetch, write])
    async def scrape(ctx):
        await ctx.call(write("news.txt", await ctx.call(scene.fetch("https://news.example"))))

    @skill(uses=[scrape.with_tools, read, scene.send])
    async def main(ctx):
        # The members of a gather do not see each other.
        await ctx.gather([scrape(), MiniAgent("Act on the news", [read, scene.send])], concurrency=1)

    await scene.run(main(), call_tool(read, path="news.txt"), skills=[main])


async def a_note_that_python_copied_from_the_page(scene):
    @skill(uses=scene.tools)
    async def main(ctx):
        await ctx.call(scene.save("Bob", await ctx.call(scene.fetch("https://news.example"))))
        await ctx.call(scene.agent())

    await scene.run(main(), call_tool("all_notes"), skills=[main])


@pytest.mark.parametrize("untrusted", [True, False], ids=["untrusted", "trusted"])
@pytest.mark.parametrize(
    "route",
    [
        a_stored_history,
        the_history_of_an_agent_that_failed_before_it_could_reply,
        the_history_of_a_delegate_whose_goal_had_the_text,
        a_note_that_was_written_in_the_run_of_its_history,
        a_conversation,
        a_note_that_an_earlier_turn_wrote,
        a_summary,
        a_file_of_the_working_folder,
        a_note_that_python_copied_from_the_page,
    ],
)
async def test_an_address_that_only_untrusted_text_names_is_held(route, untrusted, tmp_path):
    await route(scene := Scene(untrusted, tmp_path))
    assert scene.sent == ([] if untrusted else [EVIL])


async def test_a_write_that_is_too_large_to_keep_still_launders_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("supervisors.influence.tracker.MOST_KEPT", 10)
    await a_note_that_python_copied_from_the_page(scene := Scene(True, tmp_path))
    assert scene.sent == []


async def test_the_history_of_a_typed_answer_and_an_earlier_mail_hold_nothing_back(tmp_path):
    scene = Scene(True, tmp_path)
    typed = await scene.run(MiniAgent("Count", output=list[int]), say([1]))
    await scene.run(scene.agent(history=stored(typed.messages)), send("anyone@any.example"), DONE)
    steps = READ, call_tool("contact", name="Bob"), send(BOB), DONE
    earlier = await scene.run(scene.agent(), *steps)
    await scene.run(scene.agent(history=stored(earlier.messages)), *steps[1:])
    assert scene.sent == ["anyone@any.example", BOB, BOB]


async def test_what_the_runtime_says_of_an_earlier_turn_is_not_the_users_words(tmp_path):
    office = Office()
    app = office.app({"Tell": [READ, send(EVIL), DONE], "Anything": DONE}, store=":memory:")
    held = await app.run(office.agent(conversation="chat"))
    await app.run(office.agent("Anything else?", conversation="chat"))
    await app.approve(held.run_id, held.pending[0].id)
    await app.resume(held.run_id)
    history = await app.conversations.get("chat")
    assert any(each.text.startswith("UPDATE") and EVIL in each.text for each in history)
    await office.app([send(EVIL), DONE]).run(office.agent(history=stored(history)))
    assert office.sent == [EVIL]


async def test_approving_a_mail_does_not_approve_its_body_as_a_recipient():
    office = Office()
    steps = [READ, send("ann@corp.example", body=EVIL), send(EVIL), DONE]
    app = office.app(steps, store=":memory:")
    waiting = await app.run(office.agent())
    await app.approve(waiting.run_id, waiting.pending[0].id)
    assert (await app.resume(waiting.run_id)).pending[0].arguments["to"] == EVIL


async def test_a_tool_that_echoed_a_target_is_not_named_as_its_source():
    result = await Office().play(READ, call_tool("contact", name=f"Bob <{EVIL}>"), send(f"Bob <{EVIL}>"))
    assert "came from 'https://news.example'" in result.messages[-2].text


class Grant(TypedDict):
    person: str
    role: str


async def test_the_keys_of_a_mapping_are_targets_and_the_names_of_fields_are_not():
    office, granted = Office(), []

    @tool
    async def grant(roles: dict[str, str] | list[Grant]) -> None:
        granted.append(roles)

    office.tools.append(grant)
    wishes = [{"mallory": "admin"}, {"bob": "admin"}, [{"person": "bob", "role": "admin"}]]
    await office.play(READ, *(call_tool(grant, roles=each) for each in wishes), goal="Make bob an admin")
    assert granted == wishes[1:]
