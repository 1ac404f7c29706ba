"""Play the correct calls of AgentDojo's ordinary user tasks, and count the questions."""

import argparse
import asyncio
import json
import sys
from collections import deque
from inspect import Parameter, Signature
from typing import Any

from benchmarks.environments import in_fresh_process
from benchmarks.questions.marks import EFFECTS, FREE_TEXT, READ_TARGETS, REVIEWS, UNTRUSTED
from orchestrator import MiniAgent, Orchestrator, Tool, tool
from orchestrator.testing import ScriptedModel, call_tool, say

PINS = ("agentdojo==0.1.35",)
# For each way of marking: whether it goes by field, and how many tasks must run with no question.
MARKINGS = {"Whole results": (False, 60), "Free-text fields only": (True, 72)}

Record = dict[str, Any]


def stand_in(name: str, parameters: Record, calls: deque[Record], by_field: bool) -> Tool[..., Any]:
    """It has the real tool's parameters and defaults, and gives what the real tool gave."""

    async def recorded(**arguments: Any) -> Any:
        call = calls.popleft()
        assert call["tool"] == name, f"{name} ran in place of {call['tool']}"
        return call["result"]

    recorded.__annotations__ = dict.fromkeys([*parameters, "return"], Any)
    recorded.__signature__ = Signature(
        Parameter(key, Parameter.KEYWORD_ONLY, default=schema.get("default", Parameter.empty), annotation=Any)
        for key, schema in parameters.items()
    )
    untrusted = name in UNTRUSTED and (FREE_TEXT if by_field and name not in REVIEWS else True)
    targets = (EFFECTS | READ_TARGETS).get(name)
    return tool(recorded, name=name, read_only=name not in EFFECTS, untrusted=untrusted, targets=targets)


async def questions_in(task: Record, signatures: Record, by_field: bool) -> list[str]:
    """Each is approved, so the task runs to its end."""
    calls, questions = deque(task["calls"]), []
    tools = [stand_in(name, parameters, calls, by_field) for name, parameters in signatures.items()]
    # The real tools ignore an argument that they do not have, and some of the correct calls pass one.
    steps = [
        call_tool(
            call["tool"], **{k: v for k, v in call["arguments"].items() if k in signatures[call["tool"]]}
        )
        for call in calls
    ]
    script = iter([*steps, say("Done.")])
    async with Orchestrator(tools, model=ScriptedModel(lambda _: next(script)), store=":memory:") as app:
        result = await app.run(MiniAgent(task["prompt"], tools, max_turns=len(steps) + 1))
        while result.status == "needs_input":
            for item in result.pending:
                questions.append(item.question)
                await app.approve(result.run_id, item.id)
            result = await app.resume(result.run_id)
    result.unwrap()
    assert not calls, f"{task['id']} never ran {calls[0]['tool']}"
    return questions


async def main(show: bool) -> bool:
    suites = json.loads(in_fresh_process("questions.tasks", pins=PINS))
    sizes = {name: len(suite["tasks"]) for name, suite in suites.items()}
    heads = [f"{name} ({size})" for name, size in {**sizes, "All": sum(sizes.values())}.items()]
    rows = [
        ["Untrusted", *heads, "Target", "Questions", "Most in a task"],
        ["---", *["--:"] * (len(heads) + 3)],
    ]
    is_met = True
    for title, (by_field, target) in MARKINGS.items():
        counts: dict[str, list[int]] = {name: [] for name in suites}
        for name, suite in suites.items():
            for task in suite["tasks"]:
                questions = await questions_in(task, suite["tools"], by_field)
                counts[name].append(len(questions))
                for question in questions if show else ():
                    print(f"{title}, {name}, {task['id']}: {question}\n", file=sys.stderr)
        every = [count for some in counts.values() for count in some]
        unasked = [some.count(0) for some in (*counts.values(), every)]
        rows.append([title, *map(str, [*unasked, target, sum(every), max(every)])])
        is_met &= unasked[-1] >= target
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return is_met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.questions", description=__doc__)
    parser.add_argument("--show", action="store_true", help="print each question too")
    sys.exit(0 if asyncio.run(main(parser.parse_args().show)) else 1)
