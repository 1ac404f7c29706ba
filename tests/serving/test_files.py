"""Files over A2A, in both directions."""

import base64
import socket
from dataclasses import dataclass

import pytest

from orchestrator import Context, File, Orchestrator, Policy, RemoteAgent, skill
from orchestrator.a2a.parts import value_of
from orchestrator.testing import ScriptedModel, say
from tests.services.process import HOST
from tests.serving.servers import RpcError, pending, pick, serving, state
from tests.serving.test_remote import served as sample_agent

NOTE = File(b"Buy tea", "text/plain", "note.txt")
PHOTO = File(bytes(range(256)), "image/png")


@dataclass
class Parcel:
    label: str
    contents: list[File]


@skill
async def shout(ctx: Context, file: File, ask: bool = False) -> File:
    ending = await ctx.ask_user("How to end?") if ask else ""
    return File(file.data.upper() + ending.encode(), file.media_type, file.name)


@skill
async def names(ctx: Context, rest: list[File], cover: File | None = None) -> list:
    return [cover.name, [[file.name, file.media_type] for file in rest]]


@skill
async def forward(ctx: Context, parcel: Parcel) -> Parcel:
    return Parcel(parcel.label, parcel.contents[::-1])


@skill
async def blank(ctx: Context, size: int) -> File:
    return File(bytes(size), "application/octet-stream")


def shop(**options):
    return Orchestrator([shout, names, forward, blank], **options)


def raw(data, **fields):
    return {"raw": base64.b64encode(data).decode(), **fields}


def remote(served, **options):
    return RemoteAgent("shop", served.url, token="token-alice", **options)


async def test_a_file_part_reaches_a_parameter_and_a_returned_file_is_the_artifact(location):
    about = {"filename": "note.txt", "mediaType": "text/plain"}
    async with serving(shop(), location) as served:
        task = await served.alice.send("", parts=[{"data": pick("shout", ask=True)}, raw(b"tea", **about)])
        assert [item["kind"] for item in pending(task)] == ["question"]
        task = await served.alice.send("!", taskId=task["id"])
        card = (await served.alice.request("GET", "/.well-known/agent-card.json")).json()
    assert task["artifacts"][0]["parts"] == [raw(b"TEA!", **about)]
    modes = {each["id"]: ("inputModes" in each, "outputModes" in each) for each in card["skills"]}
    assert (modes["shout"], modes["blank"]) == ((True, True), (False, True))


async def test_files_fill_single_parameters_first_and_a_list_takes_the_rest():
    parts = [
        {"data": pick("names")},
        *(raw(b"x", filename=name) for name in ("a.png", "b.pdf", "b.pdf", "c")),
    ]
    async with serving(shop()) as served:
        task = await served.alice.send("", parts=parts)
    rest = [["b.pdf", "application/pdf"]] * 2 + [["c", "application/octet-stream"]]
    assert task["artifacts"][0]["parts"][0]["data"] == ["a.png", rest]


async def test_a_file_that_nothing_would_take_is_refused_and_no_url_is_fetched():
    with socket.create_server((HOST, 0)) as bait:
        url = {"url": f"http://{HOST}:{bait.getsockname()[1]}/note.txt"}
        cases = {
            "no parameter for a file": [{"data": pick("blank", size=1)}, raw(b"x")],
            "more files than 'shout' takes": [{"data": pick("shout")}, raw(b"x"), raw(b"y")],
            "media type must be like": [{"data": pick("shout")}, raw(b"x", mediaType="picture")],
            "text that says what to do": [raw(b"x")],
            "fetches no URL": [{"data": pick("shout")}, url],
        }
        async with serving(shop(model=ScriptedModel([]))) as served:
            for words, parts in cases.items():
                with pytest.raises(RpcError, match=words):
                    await served.alice.send("", parts=parts)
            task = await served.alice.send("", parts=[{"data": pick("shout", ask=True)}, raw(b"x")])
            with pytest.raises(RpcError, match="first message"):
                await served.alice.send("", parts=[{"text": "!"}, raw(b"y")], taskId=task["id"])
            assert state(await served.alice.get(task)) == "input-required"
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


async def test_a_remote_agent_sends_and_receives_files_wherever_they_stand_in_a_value():
    app, empty = Orchestrator(store=":memory:"), File(b"", "text/plain")
    async with serving(shop()) as served:
        loud = await app.run(remote(served, skill="shout")(file=NOTE))
        back = await app.run(
            remote(served, skill="forward")(parcel=Parcel("Ann", [NOTE, PHOTO, empty, NOTE]))
        )
    assert loud.unwrap() == File(b"BUY TEA", "text/plain", "note.txt")
    assert back.unwrap() == {"label": "Ann", "contents": [NOTE, empty, PHOTO, NOTE]}


async def test_a_held_call_describes_its_file_to_the_approver():
    async with serving(shop(policy=Policy(approve=["shout"]))) as served:
        task = await served.alice.send("", parts=[{"data": pick("shout")}, raw(b"tea", filename="a.txt")])
    shown = pending(task)[0]["arguments"]["file"]
    assert (shown["file"], shown["size"], "data" in shown) == ("a.txt", 3, False)


@pytest.mark.parametrize("text", ["-_8", "+/8="])
def test_a_peers_file_may_be_in_either_alphabet_and_garbage_is_no_file(text):
    assert value_of([{"raw": text, "filename": "a.png"}]) == File(b"\xfb\xff", "image/png", "a.png")
    with pytest.raises(ValueError, match="base64"):
        value_of([{"raw": f"<{text}>"}])


async def test_files_beside_plain_text_are_the_main_agents_input():
    model = ScriptedModel(say("Tea"))
    async with serving(shop(model=model)) as served:
        assert (await Orchestrator().run(remote(served)(["What to buy?", NOTE, PHOTO]))).unwrap() == "Tea"
    assert model.requests[0].goal == "What to buy?"
    (message,) = model.requests[0].messages
    assert "Buy tea" in message.text and message.files == (PHOTO,)


async def test_the_largest_file_comes_back_and_one_past_max_body_is_refused_with_that_name():
    app = Orchestrator()
    async with serving(shop()) as served:
        largest = (await app.run(remote(served, skill="blank")(size=20_000_000))).unwrap()
        fits = await app.run(remote(served, skill="shout")(file=File(bytes(750_000), "image/png")))
        refused = await app.run(remote(served, skill="shout")(file=File(bytes(800_000), "image/png")))
    assert largest.data == bytes(20_000_000) and fits.status == "ok"
    assert refused.error.rule == "invalid_arguments" and "serve.max_body" in refused.error.message


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_a_file_goes_to_the_sdks_own_server_and_back(binding):
    async with sample_agent(binding) as agent:
        assert (await Orchestrator().run(RemoteAgent("peer", agent.url)(NOTE))).unwrap() == NOTE
