"""Retries, replays and forks of random programs keep their rules. docs/simulation.md says how to run more."""

from tests.simulation import program as programs
from tests.simulation.mutation import mutated
from tests.simulation.reruns import plan as plans
from tests.simulation.reruns.breaks import BREAKS
from tests.simulation.reruns.driver import carry_out
from tests.simulation.reruns.features import FEATURES, features_of
from tests.simulation.reruns.oracle import faults
from tests.simulation.reruns.trial import fault_of, generate, shrink
from tests.simulation.test_simulation import python

SEEDS = [*range(80), 120]  # the last has the rarest feature


def test_random_plans_keep_every_rule_and_reach_every_feature():
    reached = set()
    for seed in SEEDS:
        plan = generate(seed)
        chapters = carry_out(plan)
        assert next(faults(plan, chapters), None) is None, f"Seed {seed}"
        reached |= features_of(plan, chapters)
    assert not FEATURES - reached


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
