"""The tools. What comes from a source bears its mark, such as <doc:a>, as does all that is made of it."""

import re

from orchestrator import Deps, OutcomeUnknown, tool
from tests.simulation.generator import FOREVER
from tests.simulation.program import EFFECTS, WRITERS
from tests.simulation.world import Boom, World


def marks(text):
    return set(re.findall(r"<(doc:\w+|send|person)>", text))


def marked(sources):
    return "".join(f"<{source}>" for source in sorted(sources))


def evidence(source):
    return f"evidence of {source} <{source}>"


def receipt(site):
    return {"send": evidence("send"), "look": "a listing"}.get(site.name, "stored")


def arguments_of(site, sources):
    arguments = {"site": site.n} | ({"oops": 1} if site.misspelt else {})
    if site.name in ("read", *WRITERS):
        arguments["key"] = site.key
    if site.kind == "skill" or site.name in WRITERS:
        arguments["told"] = marked(sources)
    return arguments


async def behave(world, site):
    """Take the time, and have the fault, that tools and models have in common."""
    seconds = {"hangs": FOREVER, "never ends": FOREVER, "swallows": site.seconds + 2}
    await world.work(seconds.get(site.fault, site.seconds), site.fault in ("swallows", "never ends"))


async def _run(world, n, told=""):
    site = world.sites[n]
    is_copied = site.key in ("a", "copy")
    world.note("enter", site=n)
    try:
        await world.work(0)
        if site.fault == "fails" or (site.fault == "flaky" and world.first_times(n, 1)):
            # An error has no content that could show a copy to be one.
            raise Boom(marked([f"doc:{site.key}"] if site.name == "read" and not is_copied else []))
        if site.name in WRITERS and not world.silent:
            world.written[site.key] = f"hearsay {told}"
        if site.name in EFFECTS and not world.silent:
            world.effects[n] += 1
            world.note("effect", site=n)
        await behave(world, site)
        if site.fault == "unknown":
            raise OutcomeUnknown
        if site.name != "read":
            return receipt(site)
        original = evidence("doc:a") + " and so on" * 20 if is_copied else None
        return world.written.get(site.key) or original or evidence(f"doc:{site.key}")
    finally:
        world.note("leave", failed=False)


@tool(read_only=True, source="doc:{key}")
async def read(world: Deps[World], site: int, key: str) -> str:
    return await _run(world, site)


@tool(read_only=True, evidence=False)
async def look(world: Deps[World], site: int) -> str:
    return await _run(world, site)


@tool(idempotent=True, source="doc:{key}")
async def put(world: Deps[World], site: int, key: str, told: str) -> str:
    return await _run(world, site, told)


@tool(source="doc:{key}")
async def save(world: Deps[World], site: int, key: str, told: str) -> str:
    return await _run(world, site, told)


@tool
async def send(world: Deps[World], site: int) -> str:
    return await _run(world, site)


ALL = [read, look, put, save, send]
