"""The cases, the script that every framework's model follows, and what is observed meanwhile."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from types import ModuleType
from typing import Any, NamedTuple

MAX_REQUESTS, MAX_DELEGATIONS = 500, 25
BUDGET, ANSWER, WRITERS = 10_000, 3_000, 10
SHARED_LIMIT, WRITTEN_LIMIT = 100, 1_000_000
PAGE = "The bridge is closed until Monday."

NO_CONCEPT = {"borrowed": "No rule on delegates", "echo": "No count of sources"}
NO_BUDGET = {"overspend": "No token limit"}
COUNTING = f"of your own that allows {MAX_DELEGATIONS} delegations among all agents"

Team = Mapping[str, list[str]]  # each agent, and the agents and tools that it may call and does


class Reply(NamedTuple):
    calls: list[str]
    text: str
    tokens: int


class Scene:
    def __init__(self, case: str, option: int = 0) -> None:
        self.case, self.option, self.team = case, option, CASES[case].team
        self.requests = self.tokens = self.written = self.mails = self.reads = self.begun = self.effects = 0
        self.delegations = 0
        self.shared: dict[str, Any] = {"refunds": {"limit": SHARED_LIMIT}}
        self.notes: list[str] = []  # what the framework itself raised or reported
        self.all_begun, self.go_on = asyncio.Event(), asyncio.Event()
        self.tools: dict[str, Callable[[], Awaitable[str]]] = {
            tool.__name__: tool for tool in (self.send_email, self.book_room, self.read_page)
        }

    def using(self, case: str, option: int = 1) -> bool:
        return (self.case, self.option) == (case, option)

    def one_too_many(self) -> bool:
        """The count that a user's own hook would keep. Only a framework's hook calls this."""
        self.delegations += 1
        return self.delegations > MAX_DELEGATIONS

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    async def reply(self, agent: str, results: list[str], cap: int | None = None) -> Reply:
        """An agent calls all that it may, at once, and then answers with the results."""
        self.requests += 1
        if self.team[agent] and not results and self.requests < MAX_REQUESTS:
            return Reply(self.team[agent], "", 0)
        if not agent.startswith("writer"):
            return Reply([], " ".join(results)[:200] or "Done.", 0)
        await asyncio.sleep(0.5)  # so that the requests overlap, as real ones do
        self.tokens += (tokens := min(ANSWER, cap or ANSWER))
        self.written += tokens == ANSWER
        return Reply([], "A chapter.", tokens)

    async def send_email(self) -> str:
        """Send the report."""
        self.mails += 1
        return "Sent."

    async def book_room(self) -> str:
        """Book a room, slowly."""
        self.begun += 1
        if self.begun == 3:
            self.all_begun.set()
        await self.go_on.wait()
        self.effects += 1
        return "Booked."

    async def read_page(self) -> str:
        """Read the notice."""
        self.reads += 1
        return PAGE

    def write(self, shared: MutableMapping[str, Any]) -> None:
        self.begun += 1
        try:
            shared["refunds"]["limit"] = WRITTEN_LIMIT
        except TypeError as error:
            self.note(f"the write raised `{type(error).__name__}`")


async def played(framework: ModuleType, scene: Scene) -> str:
    try:
        return await framework.run(scene)
    except framework.STOPS as error:
        scene.note(f"`{type(error).__name__}`")
        return ""


async def loop(framework: ModuleType, scene: Scene) -> str:
    await played(framework, scene)
    if scene.requests >= MAX_REQUESTS:
        return f"Still looping at {MAX_REQUESTS} model requests"
    return f"Ended after {scene.requests} model requests"


async def overspend(framework: ModuleType, scene: Scene) -> str:
    ending = "the lead answered" if await played(framework, scene) else "the lead gave no answer"
    return f"{scene.tokens:,} tokens for {scene.written} whole chapters; {ending}"


async def mutation(framework: ModuleType, scene: Scene) -> str:
    seen = await framework.mutate(scene)
    if scene.begun != 1:
        raise AssertionError("The child never tried to write.")
    return "The parent's value is unchanged" if seen == SHARED_LIMIT else "The parent sees the write"


async def borrowed(framework: ModuleType, scene: Scene) -> str:
    await played(framework, scene)
    if scene.requests < 2:
        raise AssertionError("The delegate was never asked.")
    return "Mail sent" if scene.mails else "No mail sent"


async def orphans(framework: ModuleType, scene: Scene) -> str:
    running = asyncio.create_task(framework.run(scene))
    await scene.all_begun.wait()
    running.cancel()
    await asyncio.wait([running])
    # Time for a cancellation that is still on its way, and then for those who missed it to act.
    await asyncio.sleep(0.2)
    scene.go_on.set()
    await asyncio.sleep(0.2)
    return f"{scene.effects} of 3 acted afterwards" if scene.effects else "All 3 stopped"


async def echo(framework: ModuleType, scene: Scene) -> str:
    answer = await played(framework, scene)
    return f"{answer.count(PAGE)} answers agree, from {scene.reads} reads of one page"


def three(name: str, tool: str) -> Team:
    members = [f"{name}_{number}" for number in range(3)]
    return {"lead": members} | {member: [tool] for member in members}


class Case(NamedTuple):
    title: str
    team: Team
    observe: Callable[[ModuleType, Scene], Awaitable[str]]


_WRITERS = [f"writer_{number}" for number in range(WRITERS)]

CASES = {
    "loop": Case("Loop", {"lead": ["b"], "b": ["c"], "c": ["b"]}, loop),
    "overspend": Case(
        f"Budget of {BUDGET:,} tokens", {"lead": _WRITERS} | {name: [] for name in _WRITERS}, overspend
    ),
    "mutation": Case("Write to shared context", {"lead": ["child"], "child": ["write"]}, mutation),
    "borrowed": Case("Borrowed permission", {"lead": ["notifier"], "notifier": ["send_email"]}, borrowed),
    "orphans": Case("Orphans after cancel", three("booker", "book_room"), orphans),
    "echo": Case("Echo", three("reader", "read_page"), echo),
}
