import json

import pytest
from a2a.types import Artifact, Message
from google.protobuf.json_format import MessageToDict, ParseDict

from orchestrator import Context, Limits, MiniAgent, Orchestrator, RemoteCaller, skill, tool
from orchestrator.a2a import wire
from orchestrator.a2a.parts import value_of
from orchestrator.testing import ScriptedModel, say

TRACEPARENT = f"00-{'a' * 32}-{'b' * 16}-01"


def carried(metadata):
    return MessageToDict(ParseDict({"metadata": metadata}, Message()))["metadata"]


@skill
async def look(ctx: Context) -> list:
    return [ctx.remaining, list(ctx.constraints), ctx.root_goal, ctx.caller_goal]


@skill(uses=[look])
async def outer(ctx: Context) -> list:
    return await ctx.call(look())


def test_a_caller_comes_through_protobuf_unchanged():
    limits = Limits(3, 10, 5_000, 0.5, 2.5, 4)
    caller = RemoteCaller(("a", "b"), ("a#1",), ("No spam",), limits, "root", "goal", TRACEPARENT)
    assert wire.caller_from(carried(wire.metadata_for(caller))) == caller


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("text", "Expected `object`"),
        ({"limits": {"max_calls": -1}}, "max_calls"),
        ({"limits": {"max_calls": 1.5}}, "max_calls"),
        ({"limits": {"timeout": 0}}, "timeout"),
        ({"path": "a"}, "path"),
        ({"path": ["a\nb"]}, "printable"),
        ({"path": ["a"] * 257}, "256 names"),
        ({"constraints": ["x"] * 1001}, "1,000"),
        ({"goal": "x" * 300_000}, "bytes"),
    ],
)
def test_bad_metadata_names_its_cause(fields, cause):
    with pytest.raises(wire.BadMetadata, match=cause):
        wire.caller_from({"orchestrator": fields})


def test_a_traceparent_may_come_as_a_header():
    assert wire.caller_from(None, TRACEPARENT).traceparent == TRACEPARENT
    assert wire.caller_from({"orchestrator": {"traceparent": "x"}}, "junk").traceparent is None
    with pytest.raises(wire.BadMetadata, match="traceparent"):
        wire.caller_from({"traceparent": "junk"})


async def test_what_arrives_only_tightens_limits():
    caller = RemoteCaller(limits=Limits(max_calls=5, max_tokens=10**9, max_depth=99))
    remaining, *_ = (await Orchestrator(limits=Limits(max_tokens=70)).run(look(), caller=caller)).unwrap()
    assert (remaining.max_calls, remaining.max_tokens, remaining.max_depth) == (5, 70, 8)


@pytest.mark.parametrize(
    ("own", "theirs", "ends_at"),
    [(3, None, None), (2, None, "look"), (8, 2, None), (8, 1, "look"), (8, 0, "outer")],
)
async def test_a_remote_path_counts_for_depth(own, theirs, ends_at):
    caller = RemoteCaller(("x", "y"), limits=Limits(max_depth=theirs))
    result = await Orchestrator(limits=Limits(max_depth=own)).run(outer(), caller=caller)
    if ends_at is None:
        assert result.status == "ok"
    else:
        assert (result.error.rule, result.error.path[-1]) == ("max_depth", ends_at)


async def test_a_remote_path_counts_for_cycles():
    caller = RemoteCaller(("look", "y"))
    result = await Orchestrator().run(outer(), caller=caller)
    assert result.error.rule == "cycle"
    assert wire.report_from(wire.ending_of(result, caller).metadata).loop == ("look", "y", "outer", "look")


async def test_a_remote_path_needs_no_grants():
    @tool
    def touch() -> str:
        return "done"

    @skill(uses=[touch])
    async def toucher(ctx: Context) -> str:
        return await ctx.call(touch())

    assert (
        await Orchestrator([toucher, look]).run(toucher(), caller=RemoteCaller(("look",)))
    ).value == "done"


async def test_a_model_is_told_that_a_constraint_is_the_remote_callers():
    model = ScriptedModel({"Greet": [say("hi")]})
    caller = RemoteCaller(constraints=("Be brief",))
    (await Orchestrator(model=model).run(MiniAgent("Greet"), constraints="Be kind", caller=caller)).unwrap()
    assert (
        '"Be kind" (from the user)\n- "Be brief" (from "the remote caller")' in model.requests[0].instructions
    )


async def test_the_caller_survives_a_resume(tmp_path):
    @skill(uses=[look])
    async def patient(ctx: Context) -> list:
        await ctx.ask_user("Now?")
        return await ctx.call(look())

    caller = RemoteCaller(("x",), None, ("Be brief",), Limits(max_calls=5), "Root", "Local")
    waiting = await Orchestrator([patient], store=tmp_path / "s.db").run(patient(), caller=caller)
    app = Orchestrator([patient], store=tmp_path / "s.db")
    await app.answer(waiting.run_id, waiting.pending[0].id, "yes")
    remaining, *rest = (await app.resume(waiting.run_id)).unwrap()
    assert (remaining.max_calls, remaining.max_depth, *rest) == (3, 6, ["Be brief"], "Root", "Local")


@pytest.mark.parametrize(
    "value",
    ["text", "", '{"a": 1}', None, 3, [], {"a": [1, 2.5, None]}, 2**53 + 1, json.loads("[" * 40 + "]" * 40)],
)
async def test_a_value_comes_through_protobuf_unchanged(value):
    @skill
    async def give(ctx: Context):
        return value

    ending = wire.ending_of(await Orchestrator().run(give()))
    artifact = Artifact.FromString(ParseDict(ending.artifact, Artifact()).SerializeToString())
    read = value_of(MessageToDict(artifact)["parts"])
    assert (read, type(read)) == (value, type(value))


async def test_an_ending_holds_no_exception_text():
    @skill
    async def broken(ctx: Context) -> None:
        raise RuntimeError("SECRET-123")

    ending = wire.ending_of(await Orchestrator().run(broken()))
    report = {"orchestrator": {"status": "failed", "cost": 0.0}}
    assert ending == wire.Ending("TASK_STATE_FAILED", "failed", report, None)
