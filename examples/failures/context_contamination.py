"""Context contamination: a guess is written into three notes, and read back as if from three sources."""

from orchestrator import Context, Orchestrator, skill, tool

STATEMENT = "DNS caused the outage"
PLACES = ["wiki", "ticket", "handover"]
notes: dict[str, str] = {}


@tool(source="note:{name}")  # the reader's template, so the runtime knows what this writes to
def write_note(name: str, text: str) -> None:
    notes[name] = text


@tool(read_only=True, source="note:{name}")
def read_note(name: str) -> str:
    return notes[name]


@skill(uses=[write_note])
async def scout(ctx: Context) -> None:
    """It has looked at nothing, and its "may" is lost on the way."""
    for result in await ctx.gather(write_note(name, f"{STATEMENT}.") for name in PLACES):
        result.unwrap()


@skill(uses=[read_note])
async def reader(ctx: Context, name: str) -> bool:
    note = await ctx.attempt(read_note(name))
    return ctx.claim(STATEMENT, cites=note, supports=STATEMENT in note.unwrap()).supports


@skill(uses=[scout.with_tools, reader.with_tools])
async def investigate(ctx: Context) -> str:
    await ctx.call(scout())
    # Even readers that start blind get the guess, since it comes through the notes.
    results = await ctx.gather(reader(name).options(blind=True) for name in PLACES)
    votes, support = sum(result.unwrap() for result in results), ctx.support(STATEMENT)
    return "\n- ".join([f"naive count {votes}, ours {support.independent}", *map(str, support.findings)])


if __name__ == "__main__":
    print("Three notes say so:", Orchestrator([investigate]).run_sync(investigate()).unwrap())
