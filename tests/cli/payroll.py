"""A workflow that can be stopped in the middle of its third payment, and ways to see what became of it."""

import json
import re
import shlex
from pathlib import Path

from tests.cli.command import COMMAND, execute

PAYROLL = """
    @tool
    def pay(number: int) -> None:
        if number == 2:
            Path("paying").touch()
            while not Path("go").exists():
                time.sleep(0.01)
        print("paying", number, file=sys.stderr)
        with open("ledger", "a") as ledger:
            print(number, file=ledger)

    @skill(uses=[pay])
    async def payroll(ctx: Context) -> int:
        for number in range(5):
            await ctx.call(pay(number))
        return 5
"""


def paid():
    return [int(line) for line in Path("ledger").read_text().split()]


def stored(*flags):
    return json.loads(execute(COMMAND, "runs", "--json", *flags).stdout)


def statuses():
    return [run["status"] for run in stored()]


def follow_advice(output):
    """Run the last command that the output tells its reader to."""
    return execute(COMMAND, *shlex.split(re.findall(r": orchestrator (.*)", output)[-1]))
