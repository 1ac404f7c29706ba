"""A File is a value like any other: it crosses calls, is checked, and is written as JSON."""

import base64
import copy
import dataclasses
import json
import pickle

import msgspec
import pydantic
import pytest

from orchestrator import Call, File, MiniAgent, Orchestrator, skill, to_json, tool
from orchestrator.testing import ScriptedModel, say

SCAN = File(b"\x00\xffscan" * 50, "application/x-scan", "a.scan")
ENCODED = base64.b64encode(SCAN.data).decode()


class InStruct(msgspec.Struct):
    scan: File


@dataclasses.dataclass
class InDataclass:
    scan: File


class InModel(pydantic.BaseModel):
    scan: File


HOLDERS = [InStruct, InDataclass, InModel]


def test_reading_takes_the_name_and_type_from_the_path(tmp_path):
    (tmp_path / "Shot.PNG").write_bytes(b"x")
    (tmp_path / "notes").write_bytes(b"")
    assert File.read(tmp_path / "Shot.PNG") == File(b"x", "Image/PNG; q=1", "Shot.PNG")
    assert File.read(tmp_path / "notes").media_type == "application/octet-stream"


def test_a_file_cannot_change():
    data = bytearray(b"one")
    file = File(data, "text/plain")
    data[0] = 0
    with pytest.raises(AttributeError, match="cannot be changed"):
        file.data = b"two"
    assert file.data == b"one"
    assert {copy.deepcopy(file), pickle.loads(pickle.dumps(file))} == {file}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a.png", "image/png"), r"File\.read\(path\)"),
        ((b"", "png"), "like 'image/png'"),
        ((b"", "image/png", 3), "name must be a string"),
        ((bytes(20_000_001), "image/png", "big.png"), "'big.png' is larger than .* 20,000,000 bytes"),
    ],
    ids=["path", "type", "name", "size"],
)
def test_a_bad_file_is_refused_with_the_fix(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        File(*arguments)


@pytest.mark.parametrize("holder", HOLDERS)
async def test_json_shows_a_description_and_strict_json_can_be_passed_back(holder):
    @tool(read_only=True)
    def unwrap(box: holder) -> File:
        return box.scan

    shown = json.loads(to_json(holder(scan=SCAN)))["scan"]
    assert (shown["file"], shown["media_type"], shown["size"]) == ("a.scan", "application/x-scan", 300)
    assert ENCODED[:40] not in to_json(holder(scan=SCAN)) + repr(holder(scan=SCAN))
    for box in holder(scan=SCAN), json.loads(to_json(holder(scan=SCAN), strict=True)):
        assert (await Orchestrator([unwrap]).run(Call("unwrap", box=box))).unwrap() == SCAN


@pytest.mark.parametrize(
    ("given", "message"),
    [(b"raw", "expected a File"), ({"data": "no base64!", "media_type": "a/b"}, "must be base64")],
)
async def test_what_is_no_file_is_refused(given, message):
    @skill
    async def look(ctx, scan: File) -> None: ...

    assert message in (await Orchestrator([look]).run(look(given))).error.message


async def test_a_model_is_offered_a_file_parameter_as_base64():
    @tool(read_only=True)
    def look(scan: File | None, box: InModel) -> None: ...

    model = ScriptedModel([say("done")])
    await Orchestrator([look], model=model).run(MiniAgent("Look.", [look]))
    schema = model.requests[0].tools[0].parameters["properties"]
    assert schema["scan"]["anyOf"][0]["required"] == ["data", "media_type"]
    assert schema["box"]["properties"]["scan"]["required"] == ["data", "media_type"]
