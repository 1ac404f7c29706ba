"""Users' own classes and annotations mean what they mean elsewhere."""

from __future__ import annotations

import abc
import dataclasses
import itertools
import json
from typing import TYPE_CHECKING, Annotated

import msgspec
import pydantic
import pytest
from pydantic import Field

from orchestrator import Actor, Call, MiniAgent, Orchestrator, skill, to_json, tool
from orchestrator import Context as Ctx
from orchestrator import Deps as Given
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.core.kit import value_of

if TYPE_CHECKING:
    from sqlite3 import Connection

    from orchestrator import Context as Unimported


class Contact(pydantic.BaseModel):
    name: str
    phone_number: str | None = Field(None, alias="phoneNumber")


@dataclasses.dataclass
class Card:
    contact: Contact
    copies: Annotated[int, Field(le=3)] = 1


@dataclasses.dataclass
class Cat:
    lives: int


@dataclasses.dataclass
class Dog:
    tricks: int


async def offered(definition):
    """The schema that a model is shown."""
    model = ScriptedModel(say("Done"))
    (await Orchestrator(model=model).run(MiniAgent("Look", [definition]))).unwrap()
    return model.requests[0].tools[0].parameters


@tool
async def save(contact: Contact | None = None, card: Card | None = None) -> str | None:
    return (contact or card.contact).phone_number


async def test_an_aliased_field_survives_being_read_and_sent_back():
    read = json.loads(to_json(Contact(name="Ann", phoneNumber="555")))
    app = Orchestrator([save])
    for contact in read, {"name": "Ann", "phoneNumber": "555"}:
        assert (await app.run(Call("save", contact=contact))).unwrap() == "555"
        assert (await app.run(Call("save", card={"contact": contact}))).unwrap() == "555"


async def test_a_pydantic_constraint_in_a_dataclass_holds_for_json():
    result = await Orchestrator().run(save(card={"contact": {"name": "Ann"}, "copies": 99}))
    assert "less than or equal to 3" in result.error.message


@tool
def mail(
    to: str = Field(description="Who gets it"),
    copies: int = Field(1, le=3),
    sender: str = Field("me", alias="from"),
    tags: list[str] = Field(default_factory=list),  # noqa: B008
):
    return to, copies, sender, tags


async def test_a_field_as_a_default_gives_its_default_and_its_constraints():
    app = Orchestrator([mail])
    assert (await app.run(mail("ann"))).unwrap() == mail.fn("ann") == ("ann", 1, "me", [])
    assert (await app.run(Call("mail", to="ann", **{"from": "bob"}))).unwrap() == ("ann", 1, "bob", [])
    assert "needs the argument 'to'" in (await app.run(mail())).error.message
    assert "less than or equal to 3" in (await app.run(mail("ann", 99))).error.message


async def test_a_model_is_shown_what_a_field_says():
    schema = await offered(mail)
    assert schema["required"] == ["to"] and list(schema["properties"]) == ["to", "copies", "from", "tags"]
    assert schema["properties"]["to"] == {"type": "string", "description": "Who gets it"}
    assert schema["properties"]["copies"] == {"type": "integer", "maximum": 3, "default": 1}


async def test_skills_and_actors_take_fields_too():
    @skill
    class Tally(Actor[int, int]):
        def __init__(self, total: int = Field(10)):
            self.total = total

        async def receive(self, ctx: Ctx, message: int = Field(le=5)) -> int:
            return self.total + message

    async def main(ctx: Ctx, step: int = Field(2)):
        return await ctx.call((await ctx.start(Tally)).message(step))

    assert await value_of(main, [Tally]) == 12


async def test_a_default_factory_does_not_make_a_recorded_effect_look_new(tmp_path):
    numbers = itertools.count(1)

    @tool
    async def pay(key: int = Field(default_factory=lambda: next(numbers))) -> int:
        return key

    @skill(uses=[pay])
    async def main(ctx):
        key = await ctx.call(pay())
        await ctx.ask_user("Go on?")
        return key

    app = Orchestrator([main], store=tmp_path / "runs.db")
    waiting = await app.run(main())
    await app.answer(waiting.run_id, waiting.pending[0].id, "Yes")
    assert (await app.resume(waiting.run_id)).unwrap() == 1


@tool
async def adopt(pets: Annotated[list[Cat | Dog], msgspec.Meta(min_length=1)]):
    return pets


async def test_a_constrained_list_takes_a_union_of_records():
    app = Orchestrator(model=ScriptedModel([call_tool(adopt, pets=[{"tricks": 2}]), say("Done")]))
    assert (await app.run(adopt([Cat(9), Dog(2)]))).unwrap() == [Cat(9), Dog(2)]
    assert "length >= 1" in (await app.run(adopt([]))).error.message
    assert not (await app.run(MiniAgent("Adopt", [adopt]))).messages[2].is_error
    pets = (await offered(adopt))["properties"]["pets"]
    assert (pets["type"], pets["minItems"], len(pets["items"]["anyOf"])) == ("array", 1, 2)


async def test_context_and_deps_may_be_imported_under_other_names():
    @tool
    async def peek(db: Given[Connection]):
        return db

    @skill(uses=[peek])
    async def inner(ctx: Unimported):
        return await ctx.call(peek())

    async def main(c: Ctx):
        return await c.call(inner())

    assert await value_of(main, [inner.with_tools], deps="the database") == "the database"


@pytest.mark.parametrize("base", [object, abc.ABC, msgspec.Struct, pydantic.BaseModel])
@pytest.mark.parametrize("fields", [{"number": 1}, {}])
async def test_no_hook_of_a_record_class_hears_of_its_read_only_form(base, fields):
    registry = []

    class Registering(type(base)):
        def __new__(cls, *args, **options):
            registry.append(made := super().__new__(cls, *args, **options))
            return made

    class Event(base, metaclass=Registering):
        def __init_subclass__(cls, **options):
            super().__init_subclass__(**options)
            registry.append(cls)

        @classmethod
        def __pydantic_init_subclass__(cls):
            registry.append(cls)

    paid = Registering(
        "Paid", (Event,), {"__annotations__": dict.fromkeys(fields, int), "__module__": __name__}
    )
    if base in (object, abc.ABC):
        dataclasses.dataclass(paid)
    before = list(registry)

    async def main(ctx):
        event = ctx.shared["event"]
        assert isinstance(event, paid) and event == paid(**fields) and json.loads(to_json(event)) == fields
        with pytest.raises(TypeError, match="read-only"):
            event.number = 2
        return event

    assert type(await value_of(main, shared={"event": paid(**fields)})) is paid
    assert registry == before
