"""Samples as a Markdown table."""

import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from statistics import median

from benchmarks.contenders import CONTENDERS
from benchmarks.workloads import FASTEST_PEER, WORKLOADS

Samples = Mapping[tuple[str, str], Sequence[float]]  # by workload and contender; empty for a gap


def markdown(samples: Samples) -> str:
    keys = list(dict.fromkeys(key for key, _ in samples))
    names = list(dict.fromkeys(name for _, name in samples))
    rows = [["", "Workload", "Unit", *map(heading, names), "Ratio", "Target", "", "To the fastest peer"]]
    rows.append(["---"] * 3 + ["--:"] * (len(names) + 1) + ["---"] * 3)
    for key in keys:
        figures = [
            figure(samples[key, name]) if samples[key, name] else CONTENDERS[name].gaps[key] for name in names
        ]
        ratios = [*verdict(key, samples), to_fastest(key, samples)]
        rows.append([key, WORKLOADS[key].title, WORKLOADS[key].unit, *figures, *ratios])
    rounds = max(map(len, samples.values()))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + (
        f"\n\nCPU time: the median of {rounds}, ± half the range. Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores."
    )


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


def verdict(key: str, samples: Samples) -> list[str]:
    target = WORKLOADS[key].target
    if target is None:
        return ["", "", ""]
    name = target.contender
    if name == FASTEST_PEER:
        name, whose = fastest_peer(target.workload, samples), f"{FASTEST_PEER}'s"
    else:
        whose = "our" if name == "ours" else f"{CONTENDERS[name].title}'s"
    aim = f"≤ {target.ratio}\N{MULTIPLICATION SIGN} {whose} {target.workload}"
    ours, base = samples.get((key, "ours")), samples.get((target.workload, name))
    if not ours or not base:
        return ["", aim, "not compared"]
    ratio = median(ours) / median(base)
    return [f"{ratio:.2f}\N{MULTIPLICATION SIGN}", aim, "met" if ratio <= target.ratio else "**missed**"]


def fastest_peer(key: str, samples: Samples) -> str:
    """Its name, which is empty if no peer was measured."""
    peers = (name for name, peer in CONTENDERS.items() if peer.pins and samples.get((key, name)))
    return min(peers, key=lambda name: median(samples[key, name]), default="")


def to_fastest(key: str, samples: Samples) -> str:
    if not (name := fastest_peer(key, samples)) or not (ours := samples.get((key, "ours"))):
        return ""
    best, title = median(samples[key, name]), CONTENDERS[name].title
    text = f"{median(ours) / best:.2f}\N{MULTIPLICATION SIGN} {title}"
    return text if median(ours) <= best else f"**{text}**"
