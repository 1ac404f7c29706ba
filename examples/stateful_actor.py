"""Five buyers want three seats at once. An Actor handles one message at a time, so none is sold twice."""

import asyncio

from orchestrator import Actor, Context, Orchestrator, Ref, skill


@skill
class BoxOffice(Actor[str, int]):
    def __init__(self, seats: int) -> None:
        self.seats = seats
        self.sold = 0

    async def receive(self, ctx: Context, message: str) -> int:
        seat = self.sold + 1
        if seat > self.seats:
            raise LookupError(f"no seat left for {message}")  # fails this message; the actor lives on
        await asyncio.sleep(0.01)  # on a plain shared object, every buyer would now hold seat 1
        self.sold = seat
        return seat


@skill
async def buyer(ctx: Context, name: str, office: Ref[str, int]) -> str:
    result = await ctx.attempt(office.message(name))
    return f"{name} has seat {result.value}" if result.status == "ok" else result.error.message


@skill(uses=[BoxOffice, buyer])
async def sale(ctx: Context) -> list[str]:
    office = await ctx.start(BoxOffice, 3)
    results = await ctx.gather(buyer(f"buyer {number}", office) for number in range(1, 6))
    return [result.unwrap() for result in results]


if __name__ == "__main__":
    print(*Orchestrator([sale]).run_sync(sale()).unwrap(), sep="\n")
