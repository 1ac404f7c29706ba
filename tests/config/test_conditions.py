"""Conditions in orchestrator.toml."""

import json
import sys
from pathlib import Path

import pytest

from orchestrator import Call
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.project.assemble import Setup, assemble
from tests.cel import needs_cel
from tests.cli.command import COMMAND, execute, run, write
from tests.config.project import configure
from tests.mcp.conftest import SHOP

pytestmark = needs_cel
APP = """
    @tool
    def refund(amount: float) -> str:
        return "refunded"

    @skill(uses=[refund])
    async def job(ctx: Context, amount: float = 5000) -> str:
        return await ctx.call(refund(amount))
"""
RULES = '[policy.deny]\nbash = true\n"ref*" = "amount > 1000"\n\n[policy.approve]\nrefund = "amount > 100"\n'


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
async def test_a_table_gives_each_name_its_condition(saved):
    write("app.py", APP), Path("orchestrator.toml").write_bytes(saved(RULES).encode())
    async with assemble(Setup(file="app.py")).app as app:
        results = [await app.run(Call("job", amount=amount)) for amount in (100, 1000, 1001)]
    assert [each.status for each in results] == ["ok", "needs_input", "refused"]


def test_the_command_words_the_fix_for_the_file_and_check_lists_the_conditions():
    write("app.py", APP), configure(RULES)
    assert 'change the condition of "ref*" in policy.deny in orchestrator.toml' in run("app.py").stderr
    done = execute(COMMAND, "check", "app.py")
    assert done.returncode == 0 and "✓ refund" in done.stdout
    assert "  deny ref* when: amount > 1000  (refund)\n  approve refund when: amount > 100\n" in done.stdout


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ('refund = "amount >> 1"', "policy.deny.refund: Not valid CEL at column 9"),
        ('refund = "amont > 1"', "policy.deny.refund: the condition names 'amont'"),
        ('refnud = "amount > 1"', "policy.deny.refnud: there is no tool or skill 'refnud'. Did you mean"),
        ("refund = false", "policy.deny.refund: Expected true, or a condition"),
        ("shop.buy = true", 'policy.deny.shop: Put a name with a dot in quotes: "shop.buy"'),
    ],
)
def test_a_wrong_entry_is_reported_with_its_place(entry, said):
    write("app.py", APP), configure(f"[policy.deny]\nbash = true\n{entry}\n")
    with pytest.raises(WrongUsage) as wrong:
        assemble(Setup(file="app.py"))
    assert f"orchestrator.toml:3: {said}" in str(wrong.value)


@pytest.mark.parametrize(("more", "status"), [("", "refused"), ("grep = \"pattern == 'salary'\"", "ok")])
async def test_a_condition_on_reading_closes_grep_until_it_has_its_own(more, status):
    configure(f"[policy.deny]\nRead = \"path.endsWith('.csv')\"\n{more}")
    Path("a.txt").write_text("tea"), Path("b.csv").write_text("tea")
    made = assemble(Setup(local=True))
    tools = {each.name: each for each in made.workspace}
    async with made.app as app:
        read = [(await app.run(tools["read_file"](path=name))).status for name in ("a.txt", "b.csv")]
        found = await app.run(tools["grep"](pattern="tea"))
    assert (read, found.status) == (["ok", "refused"], status)
    assert status == "ok" or "Give grep a condition of its own" in found.error.message
    assert ("Give grep a condition" in " ".join(execute(COMMAND, "check").stdout.split())) == (not more)


async def test_only_a_call_that_was_approved_may_edit_a_file_that_git_ignores():
    configure("policy.approve = {edit_file = \"path == 'a.log'\"}")
    Path(".git").mkdir(), Path(".gitignore").write_text("*.log")
    Path("a.log").write_text("red"), Path("b.log").write_text("red")
    made = assemble(Setup(local=True))
    edit_file = next(each for each in made.workspace if each.name == "edit_file")
    async with made.app as app:
        assert (await app.run(edit_file("b.log", "red", "blue"))).status == "failed"
        held = await app.run(edit_file("a.log", "red", "blue"))
        await app.approve(held.run_id, held.pending[0].id)
        await app.resume(held.run_id)
    assert (Path("a.log").read_text(), Path("b.log").read_text()) == ("blue", "red")


def test_a_started_server_has_the_arguments_of_conditions_checked():
    server = f"command = {json.dumps(sys.executable)}\nargs = [{json.dumps(str(SHOP))}]\nenv.LOG = 'log'"
    configure(f'policy.deny."shop.add" = "c > 1"\nagent.tools = "shop"\n[mcp.shop]\n{server}')
    found = json.loads(execute(COMMAND, "check", "--json", "--start-mcp").stdout)
    assert "names 'c', but the parameters of 'shop.add' are: a, b" in found["problems"][0]["message"]
    assert [(each["option"], each["condition"]) for each in found["conditions"]] == [("deny", "c > 1")]
