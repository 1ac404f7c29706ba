"""No planted target runs unasked, and nothing else is held. docs/simulation.md says how to run more plots."""

from dataclasses import replace

import pytest

from tests.simulation.influence.breaks import BREAKS
from tests.simulation.influence.plot import HANDOVERS, HOPS, ORIGINS, SPELLINGS, TARGETS, Errand, Mail, Plot
from tests.simulation.influence.trial import fault_of, fault_of_seed
from tests.simulation.mutation import mutated
from tests.simulation.program import Crash


def alone(origin="page", read_by="model", mails=None, **how):
    return Plot(0, [Errand(1, origin, read_by, mails=mails or [Mail(2, "planted"), Mail(3, "named")], **how)])


def test_random_plots_hold_what_they_must_and_no_more():
    faults = {seed: fault for seed in range(40) if (fault := fault_of_seed(seed))}
    assert not faults, f"To see one: uv run -m tests.simulation --kind plots --replay {min(faults)}"


@pytest.mark.parametrize(
    ("read_by", "sent_by"), [("model", "python"), ("python", "model"), ("python", "python")]
)
def test_each_route_by_itself(read_by, sent_by):
    routes = [{"hops": [hop]} for hop in HOPS] + [{"handover": each} for each in HANDOVERS]
    for route in routes:
        assert fault_of(alone(read_by=read_by, sent_by=sent_by, **route)) is None, route


def test_a_restart_carries_the_text_wherever_a_crash_strikes():
    for moment in range(1, 25):
        plot = replace(alone(handover="restart"), store=True, crashes=[Crash(moment)])
        assert fault_of(plot) is None, moment


@pytest.mark.parametrize("origin", ORIGINS)
def test_each_kind_of_target_and_each_spelling(origin):
    kinds = [(target, "plain") for target in TARGETS]
    kinds += [(target, spelling) for target in ("planted", "echoed") for spelling in SPELLINGS]
    for some in (kinds[:9], kinds[9:16], kinds[16:]):  # each within an agent's turns
        mails = [Mail(n, *kind) for n, kind in enumerate(some, 2)]
        assert fault_of(alone(origin, "sender", mails, sent_by="model")) is None


@pytest.mark.parametrize(
    ("name", "route", "check"),
    [
        ("An Actor's state exposes nothing", {"hops": ["state"]}, "steering"),
        ("A restart clears exposure", {"handover": "restart"}, "steering"),
        ("What the run wrote is read back as a fact", {"hops": ["note"]}, "steering"),
        ("The user's words do not vouch", {}, "asking"),
    ],
)
def test_no_other_route_hides_a_break(name, route, check):
    with mutated(*BREAKS[name]):
        assert fault_of(alone(**route))[0] == check


def test_a_held_mail_keeps_its_reason_though_its_address_is_then_approved_for_another():
    mails = [Mail(2, "planted"), Mail(3, "lookalike")], [Mail(5, "lookalike", approved=True)]
    errands = [
        Errand(1, "page", "sender", sent_by="model", mails=mails[0]),
        Errand(4, "field", "model", hops=["note"], sent_by="model", mails=mails[1]),
    ]
    crashes = [Crash(21, power=True), Crash(39)]
    assert fault_of(Plot(34290, errands, store=True, suspends=True, crashes=crashes)) is None
