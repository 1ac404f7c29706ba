"""uv run -m tests.simulation --seeds 0-9999"""

import argparse
import gc
import sys
import time
from collections import Counter
from functools import partial
from multiprocessing import get_context

from tests.simulation.kinds import KINDS
from tests.simulation.mutation import mutated
from tests.simulation.program import show

BATCH = 250


def seed_range(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def try_seeds(name, seeds):
    """How many failed, the processor time, and how many reached each feature."""
    kind, began, failed, reached = KINDS[name], time.process_time(), 0, Counter()
    for seed in seeds:
        try:
            fault, features = kind.judge(kind.generate(seed))
        except Exception as error:  # one seed must not end a sweep of hours
            fault, features = ("simulation", repr(error)), ()
        if fault:
            print(f"--kind {name} --replay {seed}  {fault[0]}: {fault[1].splitlines()[0]}", flush=True)
            failed += 1
        reached.update(set(features))
    return failed, time.process_time() - began, reached


def sweep(name, seeds, jobs, all_features):
    batches = [seeds[start : start + BATCH] for start in range(0, len(seeds), BATCH)]
    with get_context("fork").Pool(jobs) as pool:
        failed, seconds, reached = zip(*pool.imap(partial(try_seeds, name), batches), strict=True)
    print(f"{len(seeds):,} seeds, {sum(failed):,} faults")
    print(f"{sum(seconds) / len(seeds) * 1000:.1f} ms of processor time for a seed")
    counts = sum(reached, Counter())
    if rarest := sorted(KINDS[name].features, key=lambda feature: (counts[feature], feature)):
        print(f"Seeds that reached each of {len(rarest)} features, the rarest first:")
        for feature in rarest if all_features else rarest[:5]:
            print(f"{counts[feature]:9,} {feature}")
    return not any(failed)


def replay(kind, seed):
    case = kind.generate(seed)
    if fault := kind.judge(case)[0]:
        case = kind.shrink(case, fault[0])
    print(show(case), *kind.timeline(case), sep="\n")
    print(": ".join(kind.judge(case)[0] or ["No fault was found."]))
    return not fault


def try_breaks(kind, seeds, names):
    missed = []
    for name in names:
        with mutated(
            *kind.breaks[name]
        ):  # so that one that no longer applies is reported before any is tried
            pass
    print("| Break | Caught by | Seeds |\n|---|---|---|")
    for name in names:
        with mutated(*kind.breaks[name]):
            faults = ((count, kind.judge(kind.generate(seed))[0]) for count, seed in enumerate(seeds, 1))
            count, fault = next((each for each in faults if each[1]), (len(seeds), None))
        print(f"| {name} | {fault[0] if fault else 'missed'} | {count:,} |", flush=True)
        missed += [] if fault else [name]
    print(f"{len(names) - len(missed)} of {len(names)} were caught.")
    return not missed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description="See docs/simulation.md.")
    parser.add_argument("--kind", choices=KINDS, default="programs")
    parser.add_argument("--seeds", type=seed_range, default="0-999", metavar="A-B", help="both included")
    parser.add_argument("--jobs", type=int, help="processes that try seeds (default: one for each core)")
    parser.add_argument("--features", action="store_true", help="count every feature, not only the rarest")
    parser.add_argument("--replay", type=int, metavar="SEED", help="show one, shrunk if it fails")
    parser.add_argument(
        "--breaks",
        nargs="?",
        const="",
        metavar="WORDS",
        help="break the runtime in each way, or those so named",
    )
    options = parser.parse_args()
    kind = KINDS[options.kind]
    if not options.seeds:
        parser.error("--seeds needs the lower number first.")
    # With its defaults, the garbage collector takes a tenth of a sweep.
    gc.freeze()
    gc.set_threshold(100_000)
    if options.breaks is not None:
        if not (names := [name for name in kind.breaks if options.breaks in name]):
            parser.error(f"No break has {options.breaks!r} in its name. See breaks.py.")
        return try_breaks(kind, options.seeds, names)
    if options.replay is not None:
        return replay(kind, options.replay)
    return sweep(options.kind, options.seeds, options.jobs, options.features)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
