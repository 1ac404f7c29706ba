"""The workflow of the drill, which runs a copy of this file and edits its prompt."""

import os
import time

from orchestrator import Context, Limits, MiniAgent, Orchestrator, Policy, ProviderModel, skill, tool

EDITION = 0


def _write(entry):
    """It takes time on both sides of the write, so that a kill can land before it or after it."""
    time.sleep(0.03)
    with open("ledger", "a") as ledger:
        ledger.write(f"{entry}\n")
    time.sleep(0.03)
    return f"receipt for {entry}"


@tool
def post(entry: str) -> str:
    """Write an entry to the ledger."""
    return _write(entry)


@tool
def post_large(entry: str) -> str:
    """Write an entry that a person has to approve."""
    return _write(entry)


@skill(uses=[post])
async def transfer(ctx: Context, debit: str, credit: str) -> list[str]:
    return [await ctx.call(post(debit)), await ctx.call(post(credit))]


@skill(uses=[transfer.with_tools, post, post_large])
async def close_books(ctx: Context, days: list[list[str]]) -> list[str]:
    """Of each day's entries, skills post the first four side by side, and an agent the others."""
    receipts = []
    for entries in days:
        for result in await ctx.gather([transfer(*entries[:2]), transfer(*entries[2:4])]):
            receipts += result.unwrap()
        clerk = MiniAgent(
            f"Post these entries: {' '.join(entries[4:])}.",
            uses=[post, post_large],
            instructions=f"Follow edition {EDITION} of the handbook. The time is {time.time()}.",
            name="clerk",
        )
        receipts += (await ctx.call(clerk)).splitlines()
    return receipts


app = Orchestrator(
    [close_books],
    model=ProviderModel("openai-chat:clerk", base_url=os.environ["MODEL_URL"], api_key="none"),
    policy=Policy(approve=["post_large"]),
    limits=Limits(max_calls=10_000),
)
