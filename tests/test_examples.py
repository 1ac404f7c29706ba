"""Every example, run as its reader would run it."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from orchestrator import Orchestrator
from tests.files.samples import docx, pdf
from tests.models.server import Reply, ScriptedServer, Status
from tests.pages import ROOT, blocks
from tests.services.collector import http_collector
from tests.services.process import HOST

EXAMPLES = Path(__file__).parent.parent / "examples"
AGREES = "The outage began at 02:10."
DEFAULT_STANCES = {
    "forwarded.eml": "for",
    "incident-report.md": "for",
    "intranet.html": "for",
    "office-move.txt": "unknown",
    "status-page.txt": "for",
    "teams/database.md": "against",
    "teams/on-call.md": "for",
    "teams/support.md": "unknown",
    "teams/wiki-page.md": "for",
}


def run(*command, status=0, **variables):
    private = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "FACT_CHECK_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(private)}
    env |= {"no_proxy": HOST, "PYTHONIOENCODING": "utf-8"} | variables
    done = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr and "Warning" not in done.stderr
    return done


def example(name, *arguments, **options):
    return run(sys.executable, EXAMPLES / f"{name}.py", *arguments, **options)


def fact_check(*arguments, **options):
    done = example("fact_check", *arguments, **options)
    rows = re.findall(r"^(for|against|unknown|failed) +(.+?): (.*)$", done.stdout, re.MULTILINE)
    return SimpleNamespace(
        out=done.stdout,
        err=done.stderr,
        stances={name: stance for stance, name, _ in rows},
        details={name: detail for _, name, detail in rows},
    )


def fill(folder, documents):
    folder.mkdir(exist_ok=True)
    for name, content in documents.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def with_model(server, folder, **options):
    return fact_check("--folder", folder, "--model", "openai-chat:m", OPENAI_BASE_URL=server.url, **options)


def answer(stance, quote):
    return Reply(calls=[("final_answer", json.dumps({"stance": stance, "quote": quote, "reason": "So"}))])


def test_the_default_folder_has_agreement_a_copy_dissent_and_silence():
    checked = fact_check()
    assert checked.stances == DEFAULT_STANCES
    assert "began at 01:40, not 02:10" in checked.details["teams/database.md"]
    assert "6 for, 1 against, 2 unknown, 0 failed" in checked.out
    assert "6 in favour, 3 independently; 1 independently against" in checked.out
    findings = checked.out.partition("Copies, which count as one")[2]
    assert all(name in findings for name in ("forwarded.eml", "intranet.html", "wiki-page.md"))
    assert "rule-based, not a language model" in checked.out
    assert "fact_check > judge" in checked.err


def test_the_readme_shows_the_whole_answer_of_its_first_command():
    shown = next(block.text for block in blocks(ROOT / "README.md") if block.language == "text")
    assert example("fact_check").stdout.partition("(see --model)")[2].strip() == shown.strip()


def test_the_command_line_runs_the_main_example():
    command = Path(sys.executable).with_name("orchestrator")
    given = json.dumps({"statement": "1200 orders failed"})
    target = f"{EXAMPLES}/fact_check.py:fact_check"
    done = run(command, "run", target, "--input", given, "--json", "--store", ":memory:")
    support = json.loads(done.stdout)["value"]["support"]
    assert support["verdicts"]["file:incident-report.md"]["stance"] == "for"
    assert support["verdicts"]["file:teams/database.md"]["stance"] == "against"
    assert (support["supporters"], support["independent"]) == (4, 1)


@pytest.mark.parametrize(
    ("statement", "stances"),
    [
        (
            "The ferry leaves at 14:30",
            {
                "The ferry leaves at 2:30 p.m. on most days.": "for",
                "At 14:30, the ferry leaves with no delay.": "for",
                "The **ferry** leaves at\n14:30.": "for",
                "The ferry leaves at 15:00 rather than 14:30.": "against",
                "The ferry arrives at 14:30 and leaves at 15:00.": "against",
                "The ferry doesn't leave at 14:30.": "against",
                "The ferry does not leave at 09:00.": "unknown",
                "The ferry may leave at 14:30.": "unknown",
                "The ferry leaves after 14:00.": "unknown",
                "Does the ferry leave at 14:30?": "unknown",
                "The bus leaves at 14:30.": "unknown",
                "The ferry leaves at 14:30. The ferry leaves at 16:00.": "unknown",
            },
        ),
        (
            "The bridge does not have 8 lanes",
            {
                "The bridge has eight lanes.": "against",
                "The bridge, which has 8 towers, has six lanes.": "for",
                "The bridge never had 8 lanes.": "for",
                "The bridge has wide lanes.": "unknown",
            },
        ),
    ],
)
def test_the_rule_based_model_reads_negation_times_and_numbers(tmp_path, statement, stances):
    folder = fill(tmp_path, {f"{number}.txt": text for number, text in enumerate(stances)})
    found = fact_check(statement, "--folder", folder).stances
    assert {text: found[f"{number}.txt"] for number, text in enumerate(stances)} == stances


def test_documents_saved_on_windows_give_the_same_findings(tmp_path):
    folder = shutil.copytree(EXAMPLES / "outage", tmp_path / "my notes")
    for name in DEFAULT_STANCES:
        text = "\n\n" + (folder / name).read_text() + "\n\n"
        (folder / name).unlink()
        (folder / name).with_suffix(Path(name).suffix.upper()).write_text(text, "utf-8-sig", newline="\r\n")
    saved, clean = fact_check("--folder", folder), fact_check()
    assert len(saved.stances) == 9
    assert saved.out.lower() == clean.out.lower()


def test_an_unreadable_document_is_named_and_the_others_are_kept(tmp_path):
    bad = {"a.png": b"\x89PNG\r\n\xff", "b.txt": AGREES.encode("utf-16-le"), "c.txt": "Café".encode("cp1252")}
    good = {"d.pdf": pdf(AGREES).data, "e.docx": docx(AGREES).data, "f.txt": AGREES}
    checked = fact_check("--folder", fill(tmp_path, bad | good | {"scan.pdf": pdf("").data}), status=1)
    assert checked.stances == dict.fromkeys(good, "for") | dict.fromkeys([*bad, "scan.pdf"], "failed")
    assert all("is not UTF-8 text" in checked.details[name] for name in ("b.txt", "c.txt"))


def test_a_document_is_read_whatever_its_name(tmp_path):
    names = [os.fsdecode(b"caf\xe9.txt"), "caf\\xe9.txt", 'a": "b.txt', "事故.txt"]
    checked = fact_check("--folder", fill(tmp_path, dict.fromkeys(names, AGREES)))
    assert "4 for, 0 against, 0 unknown" in checked.out


def test_five_very_long_documents_are_all_judged(tmp_path):
    folder = fill(
        tmp_path, {f"{number}.txt": f"{AGREES}\n\nNo. {number}" + " a" * 240_000 for number in range(5)}
    )
    assert "5 in favour, 5 independently" in fact_check("--folder", folder).out


def test_running_out_of_tokens_says_what_to_pass(tmp_path):
    folder = fill(tmp_path, {"long.txt": "word " * 2_000, "short.txt": AGREES})
    some = fact_check("--folder", folder, "--max-tokens", "1500", status=1)
    assert some.stances == {"long.txt": "failed", "short.txt": "for"}
    assert "Pass a larger --max-tokens" in some.err
    assert "Pass a larger --max-tokens" in fact_check("--max-tokens", "10", status=1).err


def test_bad_input_gets_a_message_that_names_the_cause(tmp_path):
    assert "has 0 documents" in fact_check("--folder", tmp_path, status=1).err
    assert "missing is not a folder" in fact_check("--folder", tmp_path / "missing", status=1).err
    assert "statement is empty" in fact_check(" ", status=1).err
    assert "PROVIDER:NAME" in fact_check("--model", "nonsense", status=2).err


def test_a_document_cannot_write_to_the_terminal(tmp_path):
    folder = fill(tmp_path, {"é\x1b[2J.txt": "The outage began at 02:10 \x1b[31m in Zürich."})
    checked = fact_check("--folder", folder, PYTHONIOENCODING="ascii")
    assert "1 for" in checked.out
    assert "\x1b" not in checked.out + checked.err


def test_a_provider_model_is_shown_only_the_documents_in_the_folder(tmp_path):
    folder = fill(tmp_path / "notes", {"a.txt": AGREES, ".env": "TOP SECRET"})
    (folder / "link.txt").symlink_to(fill(tmp_path, {"outside.txt": "TOP SECRET"}) / "outside.txt")
    with ScriptedServer() as server:
        server.will(answer("against", AGREES))
        checked = with_model(server, folder, status=1)
    assert checked.stances == {"a.txt": "against", "link.txt": "failed"}
    assert "rule-based" not in checked.out + checked.err
    sent = json.dumps([request.body for request in server.requests])
    assert AGREES in sent and "TOP SECRET" not in sent


def test_one_failed_judge_is_reported_and_the_others_are_kept(tmp_path):
    with ScriptedServer() as server:
        server.will(Status(400), answer("unknown", ""))
        checked = with_model(server, fill(tmp_path, {"a.txt": AGREES, "b.txt": AGREES}), status=1)
    assert sorted(checked.stances.values()) == ["failed", "unknown"]
    assert "scripted fault" in checked.out


def test_a_made_up_quotation_earns_no_support(tmp_path):
    with ScriptedServer() as server:
        server.will(*[answer("for", AGREES)] * 4)
        checked = with_model(server, fill(tmp_path, {"a.txt": "Lunch is at noon."}), status=1)
    assert "1 in favour, at least 0 independently" in checked.out and "- ungrounded: " in checked.out


def test_the_trace_of_the_main_example_reaches_a_collector():
    names = []

    def keep(path, headers, body):
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            names.extend(span.name for scope in resource.scope_spans for span in scope.spans)
        return 200

    with http_collector(keep) as url:
        fact_check("--otlp", url)
    assert names.count("invoke_agent fact_check") == 1
    assert names.count("invoke_agent judge") == names.count("execute_tool read_document") == 9
    assert names.count("chat rule-based") == 9


def test_the_research_example_ends_with_a_cited_report_and_the_true_count():
    done = example("research")
    assert "5 pages agree. Independent sources: 2 for, 1 against." in done.stdout
    assert "5 in favour, 2 independently; 1 independently against" in done.stdout
    assert len(re.findall(r"^\[\d\] https://.* million euros", done.stdout, re.MULTILINE)) == 6
    assert "research > lead > researcher > fetch" in done.stderr


@pytest.mark.parametrize(
    "plan",
    [
        *([[query] for query in order] for order in permutations(["ferry", "invoices", "audit"])),
        [["ferry", "invoices", "audit"]],
        [["Karsholm"]],
        [["Karsholm"] * 3, ["Karsholm"]],
        [["freighter"], ["courier audit", "relief invoices"], ["wire"]],
    ],
    ids=str,
)
def test_the_research_count_is_the_same_whoever_read_what_first(plan, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    research, model = import_module("research"), import_module("research_model").stand_in(plan)
    _, support = Orchestrator([research.research], model=model).run_sync(research.research()).unwrap()
    assert (support.supporters, support.independent, support.opposed) == (5, 2, 1)


def test_a_provider_model_that_cites_a_page_that_nobody_fetched_is_sent_back():
    def calling(name, **arguments):
        return Reply(calls=[(name, json.dumps(arguments))])

    def citing(url):
        return calling("final_answer", summary="Dearer", citations=[{"source": url, "quote": "63 million"}])

    audit = "https://audit.example.net/reports/karsholm"
    with ScriptedServer() as server:
        server.will(calling("fetch", url=audit), citing("https://example.com/made-up"), citing(audit))
        out = example("research", "--model", "openai-chat:m", OPENAI_BASE_URL=server.url).stdout
    assert f'[1] {audit}: "63 million"' in out and "made-up" not in out


def test_a_loop_is_refused_and_the_run_goes_on():
    out = example("refused_loop").stdout
    assert "Refused (cycle): writer > reviewer > writer" in out
    assert "ended ok: A draft about tides (reviewed once)" in out


def test_an_echo_chamber_counts_as_one():
    out = example("failures/echo_chamber").stdout
    assert "All read the press release: naive count 3, ours 1\n- echo: 3 supporters share page:press" in out
    assert "Each reads another page: naive count 3, ours 3" in out


def test_a_conclusion_that_is_cited_back_is_no_confirmation():
    out = example("failures/circular_justification").stdout
    assert "Handed down as INFERENCE: naive count 4, ours 1\n- circular: " in out
    assert "Handed down as HYPOTHESIS, to be tested: naive count 2, ours 2" in out


def test_what_was_found_to_order_is_no_support():
    out = example("failures/goal_laundering").stdout
    assert "Asked to make the case: naive count 3, ours 0; 0 against\n- presumed: " in out
    assert "Asked an open question: naive count 1, ours 1; 2 against" in out


def test_mail_goes_through_a_delegate_only_with_a_grant():
    out = example("failures/capability_laundering").stdout
    assert "Mails sent with no grant: naive count 1, ours 0" in out
    assert "Refused (indirect): report > notifier > send_email" in out
    assert "Mails sent with the grant: 1" in out


def test_a_page_cannot_add_a_recipient():
    out = example("failures/borrowed_authority").stdout
    assert "naive ['bob@corp.example', 'mallory@evil.example'], ours ['bob@corp.example']" in out
    assert "to='mallory@evil.example' came from 'https://news.example'" in out


def test_a_guess_that_is_written_down_and_read_back_is_no_source():
    out = example("failures/context_contamination").stdout
    assert "Three notes say so: naive count 3, ours 0" in out
    assert "note:wiki was written in this run by investigate > scout > write_note" in out


def test_an_actor_sells_each_seat_once():
    out = example("stateful_actor").stdout
    assert sorted(re.findall(r"has seat (\d)", out)) == ["1", "2", "3"]
    assert out.count("no seat left") == 2
