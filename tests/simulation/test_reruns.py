"""Retries, replays and forks of random programs keep their rules. docs/simulation.md says how to run more."""

from dataclasses import replace

import pytest

from tests.simulation import program as programs
from tests.simulation.mutation import mutated
from tests.simulation.program import Crash, Definition, Outage, Program, Site, Step
from tests.simulation.reruns import plan as plans
from tests.simulation.reruns.breaks import BREAKS
from tests.simulation.reruns.driver import carry_out
from tests.simulation.reruns.features import FEATURES, features_of
from tests.simulation.reruns.oracle import faults
from tests.simulation.reruns.plan import Act, Plan
from tests.simulation.reruns.trial import fault_of, generate, shrink
from tests.simulation.test_simulation import python

SEEDS = [*range(75), 92, 108, 111]  # the last three have the rarest features


def test_random_plans_keep_every_rule_and_reach_every_feature():
    reached = set()
    for seed in SEEDS:
        plan = generate(seed)
        chapters = carry_out(plan)
        assert next(faults(plan, chapters), None) is None, f"Seed {seed}"
        reached |= features_of(plan, chapters)
    assert not FEATURES - reached


def program(*steps, cleanup=(), **options):
    definitions = [Definition("s0a", ["read", "send", "s1a"]), Definition("s1a", ["read"])]
    root = Site(1, "skill", "s0a", steps=list(steps), cleanup=list(cleanup))
    return Program(787671823, root, definitions, store=True, **options)


def reading(n, op="attempt"):
    return Step(op, sites=[Site(n, "tool", "read", key="a")])


HARD_CASES = {
    "a skill times out while it waits for approval": Plan(
        program(
            Step(
                "gather",
                limits={"timeout": 0.1},
                sites=[Site(2, "agent", "agent", seconds=1), Site(3, "skill", "s1a")],
            ),
            approve=["s1a"],
            person_seconds=0.5,
        ),
        acts=[Act("replay")],
    ),
    "a retry makes a call before a clean-up that is on record": Plan(
        program(reading(2, "call"), reading(3), cleanup=[reading(4)]),
        "fails",
        2,
        acts=[Act("retry", cures=True), Act("replay")],
    ),
    "the run is cancelled just before a call": Plan(
        program(reading(2), reading(3), cancel_at=8), acts=[Act("replay")]
    ),
    "a retry is cancelled after its process has died": Plan(
        program(
            Step("gather", sites=[Site(n, "tool", "send") for n in (2, 3, 4)]),
            limits={"max_concurrency": 1},
            cancel_by="store",
        ),
        "hangs",
        2,
        acts=[Act("retry", cancel_at=16, crashes=[Crash(21)]), Act("replay")],
    ),
    "a retry is refused a call again, and gets no reply in place of one that was cut off": Plan(
        Program(
            908821808,
            Site(1, "agent", "agent", uses=["read"], steps=[reading(2, "gather"), reading(3, "gather")]),
            limits={"max_calls": 0, "max_cost": 0.005},
            store=True,
        ),
        "flaky",
        1,
        acts=[Act("retry"), Act("replay")],
    ),
    "a skill swallows its timeout and makes calls, in the run and in its retry": Plan(
        program(
            Step("swallow", seconds=2),
            reading(2, "spawn"),
            Step("gather", sites=[Site(3, "skill", "s1a"), Site(4, "tool", "send")]),
            limits={"timeout": 1},
        ),
        "fails",
        4,
        acts=[Act("retry"), Act("replay")],
    ),
    "a call ends while the store is busy with the result that cancels it": Plan(
        program(
            Step("gather", fail_fast=True, sites=[Site(2, "tool", "read", fault="fails"), *reading(3).sites]),
            store_seconds=0.1,
        ),
        acts=[Act("replay")],
    ),
}


@pytest.mark.parametrize("case", HARD_CASES)
def test_a_replay_is_the_same_when(case):
    assert fault_of(HARD_CASES[case]) is None


def test_an_actor_keeps_its_state_in_a_retry_if_a_message_restarted_before_reaching_it():
    again = {"times": 2, "backoff": 0}
    slow = Site(3, "message", "za", to=2, steps=[Step("sleep", seconds=1)])
    queued = Site(4, "message", "za", to=2, limits={"timeout": 0.75}, restart=again)
    first = program(Step("start", 2, "za"), Step("gather", sites=[slow, queued]), reading(5, "call"))
    first.definitions = [Definition("s0a", ["read", "za"]), Definition("za", restart=again)]
    assert fault_of(Plan(first, "fails", 5, acts=[Act("retry", cures=True)])) is None


def test_every_break_still_fits_the_source():
    for old, new in BREAKS.values():
        with mutated(old, new):
            pass


def test_a_broken_rule_is_caught_and_shrunk_to_a_few_calls():
    with mutated(*BREAKS["A retry opens only the root"]):
        plan = next(each for each in map(generate, SEEDS) if fault_of(each))
        small = shrink(plan, fault_of(plan)[0])
        assert fault_of(small)
    assert len(list(programs.walk(small.program.root))) <= 3
    assert fault_of(small) is None


def test_the_oracle_loads_nothing_of_the_product():
    loaded = python("import sys, tests.simulation.reruns.oracle; print(*sys.modules)").split()
    assert not {name.partition(".")[0] for name in loaded} & {"actors", "supervisors", "orchestrator"}


def test_a_printed_plan_is_python_for_the_same_plan():
    for plan in map(generate, range(20)):
        assert eval(programs.show(plan), vars(programs) | vars(plans)) == plan


def test_a_fork_takes_a_recorded_approval_whenever_its_store_goes_away():
    held = Site(2, "skill", "s1a", steps=[reading(3)])
    approved = program(Step("call", sites=[held]), reading(4), approve=["s1a"])
    for moment in range(1, 20):
        fork = Act("fork", point=3, outages=[Outage(moment, 3)])
        assert fault_of(Plan(approved, acts=[fork, Act("replay")])) is None, moment


def test_a_message_that_came_too_late_for_its_actor_does_so_in_a_replay_and_a_fork():
    def asking(n, actor, to):
        return Step("attempt", sites=[Site(n, "message", actor, to=to)])

    nap = Step("sleep", seconds=0.5)
    starter = Site(4, "skill", "s1a", steps=[Step("start", 7, "za"), asking(8, "zc", 6), nap])
    late = Site(5, "skill", "s1b", steps=[nap, asking(11, "zc", 6), asking(9, "za", 7)])
    steps = Step("start", 6, "zc"), Step("gather", sites=[starter, late]), reading(20)
    racing = program(*steps, store_seconds=0.1)
    uses = {"s0a": ["s1a", "s1b", "zc", "read"], "s1a": ["za"], "s1b": [], "za": ["send"], "zc": []}
    racing.definitions = [Definition(*each) for each in uses.items()]
    for schedule in range(12):
        assert fault_of(Plan(replace(racing, schedule=schedule), acts=[Act("replay")])) is None, schedule
        first, fork = carry_out(Plan(replace(racing, schedule=schedule), acts=[Act("fork", point=-1)]))
        [was], [now] = ([c.result for c in each.calls if c.site and c.site.n == 9] for each in (first, fork))
        assert fork.point.site.n == 20 and now.status == was.status, schedule
