"""The benchmarks still run and still check their results. Nothing here depends on speed."""

import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import journal, support
from benchmarks.contenders import CONTENDERS, bare, ours
from benchmarks.report import markdown
from benchmarks.workloads import WORKLOADS, WrongResult


@pytest.mark.parametrize(
    ("key", "name"),
    [(key, name) for key in WORKLOADS for name in ("ours", "bare") if key not in CONTENDERS[name].gaps],
)
async def test_every_workload_gives_the_right_result(key, name):
    assert await WORKLOADS[key].measure({"ours": ours, "bare": bare}[name], 2) >= 0


@pytest.mark.parametrize("key", [key for key in WORKLOADS if key != "G"])
async def test_a_contender_that_skips_the_work_is_caught(key):
    @asynccontextmanager
    async def idle(*_):
        async def job():
            return 0

        yield job

    cheat = SimpleNamespace(
        sequence=idle, with_context=idle, fan_out=idle, tree=idle, waiting=idle, cancellable=idle, agent=idle
    )
    with pytest.raises(WrongResult, match="Expected"):
        await WORKLOADS[key].measure(cheat, 2)


async def test_a_contender_that_records_no_spans_is_caught():
    cheat = SimpleNamespace(sequence=lambda count, provider: ours.sequence(count))
    with pytest.raises(WrongResult, match="Only 0 spans"):
        await WORKLOADS["A-spans"].measure(cheat, 2)


def test_targets_are_judged_on_medians():
    table = markdown({("B", "ours"): [10, 10, 900], ("B-100k", "ours"): [130] * 3, ("C", "ours"): [1] * 3})
    assert "| 13.00\N{MULTIPLICATION SIGN} | ≤ 12\N{MULTIPLICATION SIGN} our B | **missed** |" in table
    assert table.count("not compared") == 2
    assert "| met |" in markdown({("B", "ours"): [10], ("B-100k", "ours"): [120]})


def test_the_command_prints_the_rows_and_columns_that_were_asked_for():
    command = [sys.executable, "-m", "benchmarks", "-w", "F-once", "-c", "ours", "-r", "1"]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    header, _, row = done.stdout.split("\n\n")[0].splitlines()
    assert "skill-orchestrator" in header and "asyncio" not in header
    assert row.startswith("| F-once |")


@pytest.mark.parametrize("key", support.SHAPES)
def test_every_shape_of_evidence_gives_its_count_and_the_hard_one_stops_at_the_bound(key):
    assert support.measure(support.SHAPES[key], 200).independent >= 1


@pytest.mark.parametrize("independent", [lambda count: count, None], ids=["count", "exact"])
def test_a_wrong_count_of_support_is_caught(independent):
    with pytest.raises(WrongResult, match="independent=1, exact=True"):
        support.measure(support.SHAPES["one"]._replace(independent=independent), 5)


@pytest.mark.parametrize("key", ["in-turn", "common", "chain"])
def test_memory_is_linear_where_exposures_written_out_would_be_quadratic(key):
    small, large = (support.megabytes(support.SHAPES[key], count) for count in (200, 800))
    assert large < 5 * small


@pytest.mark.parametrize("key", [key for key in journal.CASES if not key.startswith("lg-")])
async def test_every_journaled_workload_gives_the_right_result_and_leaves_a_file(key):
    assert (await journal.measure(journal.CASES[key], 3)).storage > 0


async def test_a_journaled_workload_that_skips_work_is_caught():
    lazy = journal.Case("", lambda count, path: journal.resuming(count - 1, path))
    with pytest.raises(WrongResult, match="Expected"):
        await journal.measure(lazy, 3)


async def test_storage_is_linear_in_the_calls():
    small, large = [(await journal.measure(journal.CASES["call"], count)).storage for count in (200, 2_000)]
    assert large <= small


def test_a_journaled_call_is_judged_against_the_peers_best_mode():
    figures = {"call": (10, 30, 1), "lg-sync": (100, 50, 1), "lg-async": (40, 200, 1)}
    table = journal.markdown({key: [journal.Sample(*each)] for key, each in figures.items()})
    assert (
        "lg-async | cpu | 0.25 | ≤ 0.5 | met" in table
        and "lg-sync | wall | 0.60 | ≤ 0.5 | **missed**" in table
    )
