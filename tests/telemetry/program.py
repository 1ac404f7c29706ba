"""A user's program, for tests that need a process of its own: its globals, its stderr and its exit."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from orchestrator import (
    AssistantMessage,
    Call,
    Context,
    Limits,
    MiniAgent,
    Model,
    ModelResponse,
    Orchestrator,
    Refused,
    TokenUsage,
    ToolCall,
    skill,
    tool,
)

# Each span of `review`, with its parent.
TREE = [
    ("chat counting", "invoke_agent reader"),
    ("chat counting", "invoke_agent reader"),
    ("execute_tool lookup", "invoke_agent reader"),
    ("execute_tool send_email", "invoke_agent review"),
    ("invoke_agent reader", "invoke_agent review"),
    ("invoke_agent review", None),
    ("query", "execute_tool lookup"),
]


class Counting(Model):
    """Makes the given tool calls, one a turn, and then answers. Each turn costs 100 + 7 tokens."""

    name = "counting"

    def __init__(self, *calls, answer="done"):
        self.calls = calls
        self.answer = answer

    async def request(self, request, on_text):
        turn = sum(isinstance(message, AssistantMessage) for message in request.messages)
        calls = tuple(ToolCall(f"call-{turn}", *call) for call in self.calls[turn : turn + 1])
        return ModelResponse(AssistantMessage("" if calls else self.answer, calls), TokenUsage(100, 7))


@tool(read_only=True)
def lookup(key: str) -> str:
    """Look a key up."""
    from opentelemetry import trace

    with trace.get_tracer("user").start_as_current_span("query"):
        return key.upper()


@tool
async def send_email(text: str) -> str:
    """Send mail."""
    return text


@skill(uses=[lookup])
async def review(ctx: Context) -> str:
    with suppress(Refused):
        await ctx.call(Call("send_email", text="hello"))
    return await ctx.call(MiniAgent("Read", uses=[lookup], name="reader"))


@skill(uses=[send_email])
async def burst(ctx: Context, count: int, size: int = 0) -> int:
    return len(await ctx.gather(send_email("x" * size) for _ in range(count)))


def play(call):
    model = Counting(("lookup", '{"key": "a"}'))
    app = Orchestrator([review, burst], model=model, limits=Limits(max_calls=100_000))
    print(app.run_sync(call).status)


def run(code, **env):
    """Run `code` in a new interpreter, check that its runs were ok, and return its stderr."""
    prelude = f"from orchestrator import setup_telemetry\nfrom {__name__} import burst, play, review\n"
    done = subprocess.run(
        [sys.executable, "-c", prelude + code],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"no_proxy": "*"} | env,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert (done.returncode, set(done.stdout.split())) == (0, {"ok"}), done.stderr
    return done.stderr
