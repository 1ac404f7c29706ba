"""uv run -m tests.simulation --seeds 0-9999"""

import argparse
import sys
import time
from collections import Counter

from tests.simulation.features import FEATURES, features_of
from tests.simulation.generator import generate
from tests.simulation.oracle import first_fault
from tests.simulation.program import show
from tests.simulation.trial import shrink, story_of, timeline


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


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description="See docs/simulation.md.")
    parser.add_argument("--seeds", type=seed_range, default="0-999", metavar="A-B", help="both included")
    parser.add_argument("--replay", type=int, metavar="SEED", help="show one, shrunk if it fails")
    options = parser.parse_args()
    return sweep(options.seeds) if options.replay is None else replay(options.replay)


sys.exit(0 if main() else 1)
