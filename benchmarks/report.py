"""Samples as Markdown tables."""

import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from statistics import median

from benchmarks.contenders import CONTENDERS
from benchmarks.workloads import FASTEST_PEER, WORKLOADS, Target

TIMES = "\N{MULTIPLICATION SIGN}"
Samples = Mapping[tuple[str, str], Sequence[float]]  # by workload and contender; empty for a gap


def markdown(samples: Samples) -> str:
    """Three narrow tables: ours beside the floor and the best peer, the targets, and every peer."""
    keys = list(dict.fromkeys(key for key, _ in samples))
    names = list(dict.fromkeys(name for _, name in samples))
    peers = [name for name in names if CONTENDERS[name].pins]
    others = [name for name in names if name not in peers]

    def cells(key: str, columns: list[str]) -> list[str]:
        taken = ((samples.get((key, name)), CONTENDERS[name].gaps.get(key, "")) for name in columns)
        return [figure(values) if values else gap for values, gap in taken]

    tables = [
        table(
            ["", "Workload", "Unit", *map(heading, others), "To the fastest peer"],
            "lll" + "r" * len(others) + "l",
            [
                [
                    key,
                    WORKLOADS[key].title,
                    WORKLOADS[key].unit,
                    *cells(key, others),
                    to_fastest(key, samples),
                ]
                for key in keys
            ],
        ),
        table(
            ["", "Target", "Measured", ""],
            "llrl",
            [[key, *verdict(key, target, samples)] for key in keys for target in WORKLOADS[key].targets],
        ),
    ]
    if peers:
        rows = [[key, *cells(key, peers)] for key in keys]
        tables.append(table(["", *map(heading, peers)], "l" + "r" * len(peers), rows))
    rounds = max(map(len, samples.values()))
    return "\n\n".join(tables) + (
        f"\n\nCPU time: the median of {rounds}, ± half the range. Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores."
    )


def table(header: list[str], alignment: str, rows: list[list[str]]) -> str:
    """`alignment` has an l or an r for each column."""
    rule = ["--:" if side == "r" else "---" for side in alignment]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def heading(name: str) -> str:
    title, pins = CONTENDERS[name].title, CONTENDERS[name].pins
    if name == "ours":
        return f"{title} {version(title)}"
    return f"{title} {pins[0].partition('==')[2]}" if pins else title


def figure(values: Sequence[float]) -> str:
    middle = median(values)
    digits = 0 if middle >= 100 else 1 if middle >= 1 else 2
    spread = (max(values) - min(values)) / 2 / middle if middle else 0
    return f"{middle:,.{digits}f}" + (f" ±{spread:.0%}" if len(values) > 1 else "")


def verdict(key: str, target: Target, samples: Samples) -> list[str]:
    name, other = target.contender, target.workload or key
    base: Sequence[float] | None
    if not name:
        unit, whose, base = f" {WORKLOADS[key].unit}", "", [1]
    elif name == FASTEST_PEER:
        unit, whose, base = TIMES, f" {name}'s {other}", samples.get((other, fastest_peer(other, samples)))
    else:
        owner = "our" if name == "ours" else f"{CONTENDERS[name].title}'s"
        unit, whose, base = TIMES, f" {owner} {other}", samples.get((other, name))
    aim = f"≤ {target.limit}{unit}{whose}"
    if not (ours := samples.get((key, "ours"))) or not base:
        return [aim, "", "not compared"]
    measured = median(ours) / median(base)
    return [aim, f"{measured:.2f}{unit}", "met" if measured <= target.limit else "**missed**"]


def fastest_peer(key: str, samples: Samples) -> str:
    """Its name, which is empty if no peer was measured."""
    peers = (name for name, peer in CONTENDERS.items() if peer.pins and samples.get((key, name)))
    return min(peers, key=lambda name: median(samples[key, name]), default="")


def to_fastest(key: str, samples: Samples) -> str:
    if not (name := fastest_peer(key, samples)) or not (ours := samples.get((key, "ours"))):
        return ""
    best, title = median(samples[key, name]), CONTENDERS[name].title
    text = f"{median(ours) / best:.2f}{TIMES} {title}"
    return text if median(ours) <= best else f"**{text}**"
