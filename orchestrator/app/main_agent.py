"""The main agent: a root MiniAgent over an app's entry points."""

from typing import Any

from actors.definitions.mini_agent import AgentSpec, MiniAgent, reporting_partial
from actors.definitions.skill import Uses, read_uses
from actors.values.keywords import checks_keywords
from orchestrator.app.orchestrator import Orchestrator, engine_of

# Real work takes hundreds of turns. What bounds the spending is the run's limits.
MAX_TURNS = 500

INSTRUCTIONS = (
    "You are the main agent. Reach the user's goal with the skills and tools that you have. Prefer a skill "
    "that fits, and tell it all that it needs: it cannot see this conversation. Make calls that do not "
    "depend on each other in one turn: they run in parallel, except that writes, commands and the reads "
    "after them keep your order. Read a file before you change it, and check your work where you can. To "
    "check a statement that matters, read its sources or have them read, and then call verify. Report the "
    "independent count of its SUPPORT line, not how many agreed. Say plainly what failed or was refused."
)


@checks_keywords("main_agent")
def main_agent(
    app: Orchestrator,
    goal: str,
    tools: Uses = (),
    *,
    input: Any = None,
    conversation: str | None = None,
    instructions: str = "",
    max_turns: int = MAX_TURNS,
    can_ask: bool | None = None,
) -> MiniAgent[str]:
    """A call for `app.run`. It uses each entry point `with_tools`, and may call `tools` itself.

    `input` is data that goes with the goal, such as a log to sum up. With `conversation`, the goal is the
    next message of that stored conversation. With `can_ask` and a store, its model may ask the user a
    question. By default it may only where a command or a server knows that someone can answer.
    """
    given: dict[str, Any] = {} if input is None else {"input": input}
    skills = [skill.with_tools for skill in engine_of(app).registry.for_agents().values()]
    agent = MiniAgent(
        goal,
        [*skills, *read_uses(tools)],
        name="main",
        conversation=conversation,
        instructions=f"{INSTRUCTIONS}\n\n{instructions}".strip(),
        max_turns=max_turns,
        can_spawn=True,
        **given,
    )
    assert isinstance(agent.target, AgentSpec)
    agent.target.can_ask = can_ask
    return reporting_partial(agent)
