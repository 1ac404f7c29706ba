"""Random programs keep every rule. docs/simulation.md says how to run more of them."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation import program as programs
from tests.simulation.breaks import BREAKS
from tests.simulation.features import FEATURES, features_of
from tests.simulation.generator import generate
from tests.simulation.influence import breaks as plot_breaks
from tests.simulation.mutation import DoesNotApply, mutated
from tests.simulation.oracle import first_fault
from tests.simulation.trial import fault_of, shrink, story_of, timeline

ROOT = Path(__file__).parents[2]
SEEDS = range(400)
RUN_THE_COMMAND = "runpy.run_module('tests.simulation', run_name='__main__', alter_sys=True)"


@pytest.fixture(scope="module")
def outcomes():
    stories = (story_of(generate(seed)) for seed in SEEDS)
    return [(fault := first_fault(story), set() if fault else features_of(story)) for story in stories]


def test_random_programs_keep_every_rule(outcomes):
    faults = {seed: fault for seed, (fault, _) in zip(SEEDS, outcomes, strict=True) if fault}
    assert not faults, f"To shrink one: uv run -m tests.simulation --replay {min(faults)}"


def test_an_actor_is_rebuilt_from_a_message_whose_sender_restarted_with_an_actor_of_its_own():
    assert fault_of(generate(4028)) is None


def test_they_reach_every_feature(outcomes):
    assert not FEATURES.difference(*(reached for _, reached in outcomes))


def test_a_broken_rule_is_caught_and_shrunk_to_a_few_calls():
    with mutated(*BREAKS["One call too many"]):
        program = next(each for each in map(generate, SEEDS) if fault_of(each))
        small = shrink(program, "limits")
        assert fault_of(small)[0] == "limits"
    assert len(list(programs.walk(small.root))) <= 3 < len(list(programs.walk(program.root)))
    assert fault_of(small) is None


@pytest.mark.parametrize(
    ("name", "check", "first"),
    [
        ("The deadline runs on while a person is awaited", "deadlines", 11),
        ("An effect with new arguments runs unasked", "effects", 7),
        ("A stop waits beyond its drain", "stops", 3),
        ("An outage is not waited out", "outages", 3),
    ],
)
def test_a_scene_catches_the_break_that_it_was_made_for(name, check, first):
    with mutated(*BREAKS[name]):
        faults = (fault_of(generate(seed)) for seed in SEEDS[first::20])
        assert next(filter(None, faults))[0] == check


def test_a_break_that_no_longer_fits_the_source_is_an_error():
    with pytest.raises(DoesNotApply, match="stands 0 times"), mutated("no such line", "pass"):
        pass


def test_every_break_still_fits_the_source():
    for old, new in (BREAKS | plot_breaks.BREAKS).values():
        with mutated(old, new):
            pass


def test_the_command_tries_seeds_replays_one_and_tries_a_break():
    def command(*arguments):
        return python(f"import runpy, sys; sys.argv[1:] = {arguments}; {RUN_THE_COMMAND}")

    assert command("--seeds", "3-5").startswith("3 seeds, 0 faults")
    for kind in ("reruns", "chats", "plots"):
        assert command("--kind", kind, "--seeds", "3-5").startswith("3 seeds, 0 faults")
    assert command("--replay", "3").startswith(programs.show(generate(3)))
    assert "| One call too many | limits |" in command("--breaks", "call too many")


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True
    ).stdout


def test_the_oracle_loads_nothing_of_the_product():
    loaded = python("import sys, tests.simulation.oracle.influence; print(*sys.modules)").split()
    assert "tests.simulation.oracle.limits" in loaded
    assert not {name.partition(".")[0] for name in loaded} & {"actors", "supervisors", "orchestrator"}


def told(seeds):
    return "\n".join(line for seed in seeds for line in timeline(story_of(generate(seed))))


def test_a_seed_gives_the_same_run_in_another_process():
    code = "from tests.simulation.test_simulation import told; print(told(range(25)))"
    assert python(code, PYTHONHASHSEED="1") == told(range(25)) + "\n"


def test_the_schedule_changes_the_order_of_work():
    reads = [programs.Site(n, "tool", "read", key="a", seconds=1) for n in (2, 3, 4)]
    root = programs.Site(1, "skill", "s0a", steps=[programs.Step("gather", sites=reads)])
    orders = set()
    for schedule in range(40):
        story = story_of(programs.Program(schedule, root, [programs.Definition("s0a", ["read"])]))
        orders.add(tuple(call.id for call in sorted(story.calls, key=lambda call: call.end.at)))
    assert len(orders) == 6


def test_a_printed_program_is_python_for_the_same_program():
    for program in map(generate, range(50)):
        assert eval(programs.show(program), vars(programs)) == program
