"""Measure each workload on each contender, and print Markdown tables. Progress goes to stderr."""

import argparse
import sys
from collections import defaultdict
from itertools import product

from benchmarks.contenders import CONTENDERS
from benchmarks.environments import in_fresh_process
from benchmarks.report import markdown
from benchmarks.workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("-w", "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("-c", "--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("-r", "--rounds", type=int, default=5, help="samples per figure (default: 5)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more.")

    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    # Rounds are outermost, so that a slow minute on the machine falls on every contender alike.
    for number, key, name in product(range(options.rounds), options.workloads, options.contenders):
        contender, taken = CONTENDERS[name], samples[key, name]
        if key not in contender.gaps:
            taken.append(float(in_fresh_process("sample", name, key, pins=contender.pins)))
            print(f"{number + 1}/{options.rounds} {key} {name}: {taken[-1]:,.2f}", file=sys.stderr)
    print(markdown(samples))


if __name__ == "__main__":
    main()
