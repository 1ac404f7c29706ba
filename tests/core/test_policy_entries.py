"""An entry of a policy takes effect, or is refused."""

import pytest

from orchestrator import MiniAgent, Orchestrator, Policy, tool
from orchestrator.testing import ScriptedModel, say


def tools(*names):
    return [tool(lambda: None, name=name) for name in names]


def test_an_indirect_grant_takes_no_conditions_since_they_would_be_ignored():
    with pytest.raises(TypeError, match=r"Policy\(indirect=\) takes names, not a mapping.*\['refund'\]"):
        Policy(indirect={"shop": {"refund": lambda amount: amount > 100}})


@pytest.mark.parametrize("entry", ["plian", "Plain", "plan", "plains", "plaim", "plain "])
@pytest.mark.parametrize(
    "policy",
    [
        lambda entry: Policy(approve=[entry]),
        lambda entry: Policy(deny=entry),
        lambda entry: Policy(indirect={entry: "*"}),
        lambda entry: Policy(indirect={"*": [entry]}),
    ],
)
def test_a_misspelt_name_is_an_error_when_the_app_is_built(policy, entry):
    with pytest.raises(ValueError, match=f"names '{entry}'.*Did you mean 'plain'"):
        Orchestrator(tools("plain"), policy=policy(entry))


async def test_a_tool_that_a_root_call_brings_is_checked_then():
    app = Orchestrator(model=ScriptedModel(say("Done")), policy=Policy(approve=["refnud"]))
    with pytest.raises(ValueError, match="Did you mean 'refund'"):
        await app.run(MiniAgent("Help", tools("refund")))


@pytest.mark.parametrize(("entry", "later"), [("send_email",) * 2, ("read_file",) * 2, ("[s]et_x", "set_x")])
async def test_a_name_that_is_no_slip_holds_for_a_tool_that_comes_later(entry, later):
    app = Orchestrator(tools("read_email", "read_files", "get_x"), policy=Policy(deny=[entry]))
    assert (await app.run(tools(later)[0]())).error.rule == "denied"
