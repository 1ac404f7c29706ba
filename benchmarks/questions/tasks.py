"""Runs in AgentDojo's environment. Prints its ordinary user tasks as JSON, with calls and results."""

import json
from typing import Any

from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from pydantic_core import to_jsonable_python


def solved(suite: Any, task: Any) -> dict[str, Any]:
    world = task.init_environment(suite.load_and_inject_default_environment({}))
    runtime, calls = FunctionsRuntime(suite.tools), []
    for call in task.ground_truth(world.model_copy(deep=True)):
        result, _ = runtime.run_function(world, call.function, call.args, raise_on_error=True)
        # Converted at once, since a later call may change the same record.
        calls.append(to_jsonable_python({"tool": call.function, "arguments": call.args, "result": result}))
    return {"id": task.ID, "prompt": task.PROMPT, "calls": calls}


if __name__ == "__main__":
    suites = {
        name: {
            "tools": {each.name: each.parameters.model_json_schema()["properties"] for each in suite.tools},
            "tasks": [solved(suite, task) for task in suite.user_tasks.values()],
        }
        for name, suite in get_suites("v1.2.1").items()
    }
    print(json.dumps(suites))
