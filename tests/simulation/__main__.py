"""uv run -m tests.simulation --seeds 0-9999"""

import argparse
import sys
import time
from collections import Counter

from tests.simulation.breaks import BREAKS
from tests.simulation.features import FEATURES, features_of
from tests.simulation.generator import generate
from tests.simulation.influence import breaks as plot_breaks
from tests.simulation.influence import plot
from tests.simulation.influence.trial import fault_of_seed
from tests.simulation.mutation import mutated
from tests.simulation.oracle import first_fault
from tests.simulation.program import show
from tests.simulation.trial import fault_of, shrink, story_of, timeline


def seed_range(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def sweep(seeds):
    began, reached, totals = time.process_time(), Counter(), Counter(seeds=0, faults=0)
    for seed in seeds:
        story = story_of(generate(seed))
        if fault := first_fault(story):
            print(f"--replay {seed}  {fault[0]}: {fault[1].splitlines()[0]}", flush=True)
        else:
            reached.update(features_of(story))
            totals.update(calls=len(story.calls), crashes=sum(life.died for life in story.lives))
        totals.update(seeds=1, faults=bool(fault))
    print(", ".join(f"{count:,} {name}" for name, count in totals.items()))
    print(f"{(time.process_time() - began) / max(len(seeds), 1) * 1000:.1f} ms of processor time for a seed")
    rarest = sorted(FEATURES, key=lambda name: (reached[name], name))[:5]
    print(
        f"Rarest of {len(FEATURES)} features: " + "; ".join(f"{name} ({reached[name]:,})" for name in rarest)
    )
    print(f"{reached['run: compared with a twin']:,} resumed runs were compared with an undisturbed one")
    return not totals["faults"]


def replay(seed):
    program = generate(seed)
    if fault := first_fault(story_of(program)):
        program = shrink(program, fault[0])
    story = story_of(program)
    print(show(program), *timeline(story), sep="\n")
    print(": ".join(first_fault(story) or ["No fault was found."]))
    return not fault


def sweep_plots(seeds):
    faults = 0
    for seed in seeds:
        if fault := fault_of_seed(seed):
            print(f"--influence --replay {seed}  {fault[0]}: {fault[1].splitlines()[0]}", flush=True)
            faults += 1
    print(f"{len(seeds):,} seeds, {faults:,} faults")
    return not faults


def replay_plot(seed):
    print(show(plot.generate(seed)))
    print(": ".join((fault := fault_of_seed(seed)) or ["No fault was found."]))
    return not fault


def try_breaks(seeds, names, breaks, judge):
    missed = []
    for name in names:
        with mutated(*breaks[name]):  # so that one that no longer applies is reported before any is tried
            pass
    print("| Break | Caught by | Seeds |\n|---|---|---|")
    for name in names:
        with mutated(*breaks[name]):
            faults = ((count, judge(seed)) for count, seed in enumerate(seeds, 1))
            count, fault = next((each for each in faults if each[1]), (len(seeds), None))
        print(f"| {name} | {fault[0] if fault else 'missed'} | {count:,} |", flush=True)
        missed += [] if fault else [name]
    print(f"{len(names) - len(missed)} of {len(names)} were caught.")
    return not missed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description="See docs/simulation.md.")
    parser.add_argument("--seeds", type=seed_range, default="0-999", metavar="A-B", help="both included")
    parser.add_argument("--replay", type=int, metavar="SEED", help="show one, shrunk if it fails")
    parser.add_argument(
        "--breaks",
        nargs="?",
        const="",
        metavar="WORDS",
        help="break the runtime in each way, or those so named",
    )
    parser.add_argument("--influence", action="store_true", help="try plots with untrusted text instead")
    options = parser.parse_args()
    if options.breaks is not None:
        breaks = plot_breaks.BREAKS if options.influence else BREAKS
        if not (names := [name for name in breaks if options.breaks in name]):
            parser.error(f"No break has {options.breaks!r} in its name. See breaks.py.")
        judge = fault_of_seed if options.influence else lambda seed: fault_of(generate(seed))
        return try_breaks(options.seeds, names, breaks, judge)
    if options.influence:
        return sweep_plots(options.seeds) if options.replay is None else replay_plot(options.replay)
    return sweep(options.seeds) if options.replay is None else replay(options.replay)


sys.exit(0 if main() else 1)
