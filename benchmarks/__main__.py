"""Measure each workload on each contender, and print a Markdown table. Progress goes to stderr."""

import argparse
import sys
from collections import defaultdict
from importlib.metadata import distributions
from itertools import product

from benchmarks.contenders import CONTENDERS
from benchmarks.report import markdown
from benchmarks.sample import in_fresh_process
from benchmarks.workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("-w", "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("-c", "--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("-r", "--rounds", type=int, default=5, help="samples per figure (default: 5)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    peers = [CONTENDERS[name] for name in options.contenders if CONTENDERS[name].pin]
    if not all(list(distributions(name=peer.distribution)) for peer in peers):
        extras = " ".join(f"--with {peer.distribution}=={peer.pin}" for peer in peers)
        parser.error(f"A peer is not installed. Use: uv run {extras} -m benchmarks")

    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    # Rounds are outermost, so that a slow minute on the machine falls on every contender alike.
    for number, key, name in product(range(options.rounds), options.workloads, options.contenders):
        samples[key, name].append(value := float(in_fresh_process("sample", name, key)))
        print(f"{number + 1}/{options.rounds} {key} {name}: {value:,.2f}", file=sys.stderr)
    print(markdown(samples))


if __name__ == "__main__":
    main()
