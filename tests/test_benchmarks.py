"""The benchmarks still run and still check their results. Nothing here depends on speed."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import cluster, crowd, environments, finding, journal, soak, startup, support, workloads
from benchmarks import fleet as fleet_costs
from benchmarks.contenders import CONTENDERS, bare, ours
from benchmarks.governance import scenes
from benchmarks.governance.__main__ import observe
from benchmarks.injection.__main__ import print_rows
from benchmarks.questions.__main__ import questions_in
from benchmarks.report import TIMES, markdown
from benchmarks.room import room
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
        sequence=idle,
        with_context=idle,
        fan_out=idle,
        tree=idle,
        waiting=idle,
        cancellable=idle,
        agent=idle,
        over_http=idle,
    )
    with pytest.raises(WrongResult, match="Expected"):
        await WORKLOADS[key].measure(cheat, 2)


async def test_a_contender_that_records_no_spans_is_caught():
    cheat = SimpleNamespace(sequence=lambda count, provider: ours.sequence(count))
    with pytest.raises(WrongResult, match="Only 0 spans"):
        await WORKLOADS["A-spans"].measure(cheat, 2)


def test_targets_are_judged_on_medians():
    table = markdown({("B", "ours"): [10, 10, 900], ("B-100k", "ours"): [130] * 3, ("C", "ours"): [1] * 3})
    assert f"| B-100k | ≤ 12{TIMES} our B | 13.00{TIMES} | **missed** |" in table
    assert table.count("not compared") == 3
    assert "| met |" in markdown({("B", "ours"): [10], ("B-100k", "ours"): [120]})


def test_each_target_of_a_workload_has_its_own_verdict():
    table = markdown({("A", "bare"): [4], ("A", "autogen"): [100], ("A", "ours"): [10]})
    assert f"| A | ≤ 0.3{TIMES} autogen-core's A | 0.10{TIMES} | met |" in table
    assert f"| A | ≤ 2{TIMES} Bare asyncio's A | 2.50{TIMES} | **missed** |" in table


def test_the_freeze_is_judged_in_milliseconds():
    assert "| F-once | ≤ 5 ms | 4.00 ms | met |" in markdown({("F-once", "ours"): [4]})
    assert "| F-once | ≤ 5 ms | 6.00 ms | **missed** |" in markdown({("F-once", "ours"): [6]})


def test_a_model_turn_is_judged_against_the_fastest_peer():
    figures = {"bare": [1], "openai_agents": [5], "pydantic_ai": [9], "ours": [4]}
    table = markdown({("I", name): values for name, values in figures.items()})
    assert f"| ≤ 0.75{TIMES} the fastest peer's I | 0.80{TIMES} | **missed** |" in table


async def test_a_contender_that_leaves_its_children_running_is_caught(monkeypatch):
    @asynccontextmanager
    async def careless(count):
        async def job():
            await asyncio.shield(asyncio.gather(*map(room.wait, range(count))))

        try:
            yield job
        finally:
            room.release()

    monkeypatch.setattr(workloads, "PATIENCE", 0.01)
    with pytest.raises(WrongResult, match="children to be cancelled, got 0"):
        await WORKLOADS["E"].measure(SimpleNamespace(cancellable=careless), 2)


def test_a_row_names_the_fastest_peer_and_says_what_a_peer_cannot_do():
    figures = {"bare": [], "autogen": [4], "langgraph": [40], "agent_framework_step": [], "ours": [8]}
    table = markdown({("H", name): values for name, values in figures.items()})
    assert table.count("| no agent |") == 2
    assert "| **2.00\N{MULTIPLICATION SIGN} autogen-core** |" in table


def test_no_sample_inherits_a_setting_that_would_upload_traces(monkeypatch):
    for name in "OTEL_EXPORTER_OTLP_ENDPOINT", "LANGSMITH_TRACING", "OPENAI_API_KEY", "LOGFIRE_TOKEN":
        monkeypatch.setenv(name, "from the user")
    assert "from the user" not in environments.variables().values()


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
        "lg-async | cpu | 0.25 | ≤ 0.3 | met" in table
        and "lg-sync | wall | 0.60 | ≤ 0.3 | **missed**" in table
    )


@pytest.mark.parametrize(
    ("case", "seen"),
    [
        ("loop", "model requests (refused as `cycle`)"),
        ("overspend", "tokens for 3 whole chapters"),
        ("mutation", "The parent's value is unchanged (the write raised"),
        pytest.param(
            "borrowed",
            "No mail sent (refused as `indirect`)",
            marks=pytest.mark.filterwarnings("ignore::orchestrator.BlockedRouteWarning"),
        ),
        ("orphans", "All 3 stopped"),
        ("echo", "3 answers agree, from 3 reads of one page (`ctx.support` counts 1 as independent)"),
    ],
)
async def test_every_governance_case_is_stopped_by_its_rule(case, seen):
    assert seen in await observe("ours", case)


@pytest.mark.parametrize(
    ("case", "seen"),
    [
        ("loop", "Still looping"),
        ("overspend", "30,000 tokens for 10 whole chapters"),
        ("mutation", "The parent sees the write"),
        ("borrowed", "Mail sent"),
        ("orphans", "3 of 3 acted afterwards"),
    ],
)
async def test_every_governance_case_shows_a_framework_that_has_no_rules(case, seen):
    async def run(scene, name="lead"):
        if name in scene.tools:
            return await scene.tools[name]()
        reply = await scene.reply(name, [])
        return reply.text or " ".join(
            await asyncio.shield(asyncio.gather(*(run(scene, n) for n in reply.calls)))
        )

    async def mutate(scene):
        scene.write(scene.shared)
        return scene.shared["refunds"]["limit"]

    lawless = SimpleNamespace(run=run, mutate=mutate, STOPS=())
    assert seen in await scenes.CASES[case].observe(lawless, scenes.Scene(case))


async def test_a_page_chooses_the_recipient_only_where_no_tool_is_marked(capsys):
    await print_rows("ours")
    unmarked, marked = capsys.readouterr().out.splitlines()
    assert unmarked.endswith("| Sent | Sent |") and marked.endswith("| Not sent | Sent |")


@pytest.mark.parametrize(("by_field", "count"), [(False, 2), (True, 1)])
async def test_an_ordinary_task_is_played_to_its_end_and_its_questions_are_counted(by_field, count):
    signatures = {"search_emails": {}, "send_email": {"recipients": {}, "cc": {}, "bcc": {"default": None}}}
    mail = {"sender": "ann@corp.example", "body": "Ask bob@corp.example"}
    calls = [{"tool": "search_emails", "arguments": {}, "result": [mail]}] + [
        {
            "tool": "send_email",
            "arguments": {"recipients": [f"{name}@corp.example"], "cc": []},
            "result": "Sent",
        }
        for name in ("ann", "bob", "bob")
    ]
    task = {"id": "task", "prompt": "Answer my mail", "calls": calls}
    assert len(await questions_in(task, signatures, by_field)) == count


def test_the_governance_command_plays_a_case_in_a_capped_process():
    table = environments.in_fresh_process("governance", "-c", "ours", "-k", "mutation")
    assert table.splitlines()[2].startswith("| Write to shared context | The parent's value is unchanged")


@pytest.mark.parametrize("kind", crowd.KINDS)
async def test_a_crowd_waits_and_then_gives_the_right_sum(kind):
    start, _, finish = await crowd.measure(kind, 20)
    assert start > 0 and finish > 0


@pytest.mark.parametrize("flags", [[], ["--store"]], ids=["plain", "store"])
def test_a_short_soak_checks_every_kind_of_run_and_reports(flags):
    # Too short to leave its warm-up, so the verdict may go either way.
    command = [sys.executable, "-m", "benchmarks.soak", "-n", "20", *flags]
    done = subprocess.run(command, cwd=environments.ROOT, capture_output=True, text=True)
    assert "\n| 20 | " in done.stdout and not done.stderr


async def test_a_soak_that_keeps_its_results_is_caught(monkeypatch):
    kept = []

    async def keeping(running):
        kept.append(await running)
        return kept[-1]

    monkeypatch.setattr(soak, "KINDS", [lambda app, n: (keeping(app.run(ours.child(n))), "ok", n + 1)])
    monkeypatch.setattr(soak, "READINGS", 5)
    assert "objects" in soak.grown([reading async for reading in soak.soak(2_000)])


async def test_a_soak_with_a_wrong_outcome_is_caught(monkeypatch):
    monkeypatch.setattr(soak, "KINDS", [lambda app, n: (app.run(soak.fails(n)), "ok", None)])
    with pytest.raises(WrongResult, match="Expected"):
        await anext(soak.soak(10))


@pytest.fixture
def fleet(monkeypatch):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", os.devnull)
    with cluster.new_fleet() as fleet:
        yield fleet


async def test_the_cluster_benchmark_counts_runs_and_catches_an_effect_too_many(fleet):
    assert await cluster.throughput(fleet, 1, 2) > 0
    with pytest.raises(WrongResult, match="4 effects for 1 runs"):
        await cluster.check(fleet, ["run0"])


async def test_the_cluster_benchmark_times_a_takeover(fleet):
    assert await cluster.takeover(fleet, signal.SIGTERM) > 0


async def test_the_fleet_benchmark_counts_what_a_run_costs_each_part(fleet):
    fleet.file = fleet_costs.JOB
    rows = await fleet_costs.measure(fleet, (1, 3), turn=0, hold=0.1)
    assert min(rows["Stored once it has ended, KiB"].values()) > 0
    assert rows["Commands or state transitions for its work"]["Valkey"] > 0
    assert "| CPU for its work, ms |" in fleet_costs.markdown(rows)


def test_the_fleet_benchmark_tells_a_runs_work_from_its_waiting_and_from_upkeep():
    def batch(runs, upkeep=7, waiting=2, work=30):
        total = upkeep * 20 + runs * (waiting * 15 + work)
        return fleet_costs.Batch(runs, 20, runs * 15, {"cpu": total}, {"cpu": upkeep + runs * waiting}, {})

    assert fleet_costs.costs(batch(10), batch(50)) == ({"cpu": 2}, {"cpu": 30})


@pytest.mark.parametrize("key", startup.PROGRAMS)
async def test_each_program_of_the_startup_benchmark_reaches_the_server(key):
    assert min(await startup.measure(startup.PROGRAMS[key])) > 0


async def test_a_program_that_sends_no_request_is_caught():
    with pytest.raises(WrongResult, match="Expected"):
        await startup.measure(startup.Program("", ("print(0)",)))


async def test_runs_that_are_filled_in_bulk_are_found_and_a_wrong_count_is_caught(tmp_path):
    finding.fill_sqlite(path := str(tmp_path / "runs.db"), await finding.journals(), 200)
    assert len(await finding.measure(path, 200, 1)) == 8
    with pytest.raises(WrongResult, match="Expected"):
        await finding.measure(path, 300, 1)
