"""Samples as a Markdown table."""

import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from statistics import median

from benchmarks.contenders import CONTENDERS
from benchmarks.workloads import WORKLOADS

Samples = Mapping[tuple[str, str], Sequence[float]]  # by workload and contender


def markdown(samples: Samples) -> str:
    keys = list(dict.fromkeys(key for key, _ in samples))
    names = list(dict.fromkeys(name for _, name in samples))
    rows = [["", "Workload", "Unit", *map(heading, names), "Ratio", "Target", ""]]
    rows.append(["---"] * 3 + ["--:"] * (len(names) + 1) + ["---"] * 2)
    for key in keys:
        figures = [figure(samples[key, name]) for name in names]
        rows.append([key, WORKLOADS[key].title, WORKLOADS[key].unit, *figures, *verdict(key, samples)])
    rounds = min(map(len, samples.values()))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + (
        f"\n\nCPU time: the median of {rounds}, ± half the range. Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores."
    )


def heading(name: str) -> str:
    title, distribution, _ = CONTENDERS[name]
    return f"{title} {version(distribution)}" if distribution else title


def figure(values: Sequence[float]) -> str:
    middle = median(values)
    digits = 0 if middle >= 100 else 1 if middle >= 1 else 2
    spread = (max(values) - min(values)) / 2 / middle if middle else 0
    return f"{middle:,.{digits}f} ±{spread:.0%}"


def verdict(key: str, samples: Samples) -> list[str]:
    target = WORKLOADS[key].target
    if target is None:
        return ["", "", ""]
    whose = "our" if target.contender == "ours" else f"{CONTENDERS[target.contender].title}'s"
    aim = f"≤ {target.ratio}\N{MULTIPLICATION SIGN} {whose} {target.workload}"
    ours, base = samples.get((key, "ours")), samples.get((target.workload, target.contender))
    if not ours or not base:
        return ["", aim, "not compared"]
    ratio = median(ours) / median(base)
    return [f"{ratio:.2f}\N{MULTIPLICATION SIGN}", aim, "met" if ratio <= target.ratio else "**missed**"]
