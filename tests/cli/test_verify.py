"""`orchestrator verify` as a real process, with a model server on loopback."""

import json
import os
import re
from email.message import EmailMessage
from pathlib import Path
from types import SimpleNamespace

import pytest

from orchestrator import File
from tests.cli.command import COMMAND, PATIENCE, execute, started
from tests.files.samples import docx, pdf, png
from tests.models.server import HANG, Reply, ScriptedServer, Status

STATEMENT = "The outage began at 02:10"
AGREES = "The outage began at 02:10."
KEY = {"ANTHROPIC_API_KEY": "sk-for-tests", "no_proxy": "127.0.0.1"}
OUTAGE = Path(__file__).parents[2] / "examples" / "outage"


def answer(stance, quote="", reason="So it says"):
    return Reply(calls=[("final_answer", json.dumps({"stance": stance, "quote": quote, "reason": reason}))])


def judge(body):
    lines = (line for block in body["messages"][0]["content"] for line in block["text"].split("\n"))
    text = " ".join(json.loads(line.partition(": ")[2]) for line in lines if line.startswith("FACT"))
    if "break down" in text:
        return Status(400)
    if "invent" in text.split():
        return answer("for", AGREES)
    if found := re.search(r"outage (?:began|started) at \W*(0?2:10|01:40)(?! or)", text):
        return answer("against" if found[1] == "01:40" else "for", found[0])
    return answer("unknown", reason="Nothing \x1b[2J on it\nfor      forged.txt: x")


@pytest.fixture
def server():
    with ScriptedServer() as server:
        server.will(*[judge] * 500)
        yield server


@pytest.fixture
def command(server):
    def command(*arguments, status=0, **env):
        done = execute(COMMAND, *arguments, ANTHROPIC_BASE_URL=server.url, **KEY, **env)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
        rows = re.findall(r"^(for|against|unknown|failed|skipped) +(.+?): (.*)$", done.stdout, re.MULTILINE)
        stances, details = {name: row for row, name, _ in rows}, {name: text for _, name, text in rows}
        return SimpleNamespace(out=done.stdout, err=done.stderr, stances=stances, details=details)

    return command


@pytest.fixture
def verify(command):
    return lambda *rest, **options: command("verify", STATEMENT, *rest, "--model", "anthropic:m", **options)


def save(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def sent(server):
    return json.dumps([request.body for request in server.requests])


def run_id(done):
    return re.search(r"Run (\w+)", done.err)[1]


def test_it_prints_both_sides_their_quotations_the_copies_and_the_independent_count(verify):
    done = verify(str(OUTAGE))
    assert done.details[f"{OUTAGE}/teams/database.md"] == '"outage began at 01:40"'
    assert done.out.endswith(
        "Documents: 6 for, 1 against, 2 unknown\nIndependent sources: 3 for, 1 against\n"
    )
    copies = done.out.partition("\n\n")[2]
    assert all(name in copies for name in ("forwarded.eml", "intranet.html", "wiki-page.md"))
    assert "on-call.md" not in copies


def test_files_with_the_same_content_are_named_as_copies(verify):
    save(dict.fromkeys(["a.txt", "b.txt"], (OUTAGE / "incident-report.md").read_text()))
    out = verify("a.txt", "b.txt").out
    assert "\nCopies, which count as one: a.txt, b.txt\n" in out and "Independent sources: 1 for" in out


def test_every_format_is_read_however_it_was_saved(verify):
    files = {
        "a.PDF": pdf(f"Report. {AGREES}").data,
        "b.docx": docx("Memo", AGREES).data,
        "c.htm": "<p>The outage&#32;began at 02:10",
        "d.TXT": f"\ufeff\r\n\r\nCafé.\r\n{AGREES}\r\n",
        "no extension": AGREES,
    }
    save(files)
    assert verify(*files).stances == dict.fromkeys(files, "for")


def test_what_cannot_be_read_is_listed_with_its_cause_and_the_rest_is_judged(verify, server):
    bad = {
        "scan.pdf": (pdf("").data, "Run OCR"),
        "photo.png": (png().data, "Run OCR"),
        "damaged.docx": (docx(AGREES).data[:80], "cannot be read"),
        "wide.txt": (AGREES.encode("utf-16"), "not UTF-8"),
        "wide-bare.txt": (AGREES.encode("utf-16-le"), "not UTF-8"),
        "western.txt": (f"Café. {AGREES}".encode("cp1252"), "not UTF-8"),
        "empty.txt": ("\n", "no text"),
        "long.txt": ("word " * 200_001, "more than 1,000,000 characters"),
    }
    save({name: content for name, (content, _) in bad.items()} | {"good.txt": AGREES})
    os.mkfifo("pipe")
    done = verify(".", "--store", ":memory:", status=1)
    assert done.stances == dict.fromkeys([*bad, "pipe"], "failed") | {"good.txt": "for"}
    assert all(cause in done.details[name] for name, (_, cause) in bad.items())
    assert done.details["wide.txt"].startswith("'wide.txt' is not")
    assert "Independent sources: at least 1 for" in done.out
    assert len(server.requests) == 1


def test_a_missing_extra_is_named(verify):
    save({"a.pdf": pdf(AGREES).data, "path/kreuzberg.py": "raise ImportError"})
    assert "'documents' extra" in verify("a.pdf", status=1, PYTHONPATH="path").details["a.pdf"]


def test_a_judge_that_fails_costs_only_its_document(verify):
    save({"a.txt": AGREES, "b.txt": "The model will break down."})
    done = verify("a.txt", "b.txt", status=1)
    assert done.stances == {"a.txt": "for", "b.txt": "failed"}
    assert "scripted fault" in done.out


def test_an_invented_quotation_is_not_counted(verify):
    save({"a.txt": "The model will invent something."})
    done = verify("a.txt", status=1)
    assert done.stances == {"a.txt": "failed"} and "could not quote" in done.out
    assert "Independent sources: at least 0 for" in done.out


def test_every_document_is_judged_once_and_whole(verify, server):
    save({f"in/{n}.txt": f"Lunch {n}" for n in range(30)})
    save({"in/long.txt": "Nothing happened in this hour.\n" * 5_000 + AGREES})
    done = verify("in", "in/1.txt", os.path.abspath("in/2.txt"))
    assert "Documents: 1 for, 0 against, 30 unknown\n" in done.out


def test_secret_hidden_protected_and_ignored_files_reach_no_model_and_are_listed(verify, server):
    private = [".env", ".notes/a.txt", "id_rsa", "credentials", "pay/a.txt", "a.hr", "denied.txt", "b.log"]
    save({f"in/{name}": "TOP SECRET" for name in private} | {"outside.txt": "TOP SECRET", "in/a.txt": AGREES})
    save(
        {
            "orchestrator.toml": 'store = "in/runs.db"\n[workspace]\nprotect = ["in/pay", "*.hr"]',
            ".claude/settings.json": '{"permissions": {"deny": ["Read(./in/denied.txt)"]}}',
            ".git/info/exclude": "*.log",
        }
    )
    links = {"out.txt": "../outside.txt", "key.txt": "id_rsa", "note.txt": ".notes/a.txt", "loop": "."}
    for name, target in links.items():
        Path("in", name).symlink_to(target)
    verify("in/a.txt")  # which makes the store, and its .gitignore
    Path("in/.gitignore").unlink()
    done = verify("in")
    skipped = {name.partition("/")[0] for name in (*private, *links, "runs.db", "runs.db-owners")}
    assert done.stances == {f"in/{name}": "skipped" for name in skipped} | {"in/a.txt": "for"}
    assert "TOP SECRET" not in sent(server)


def test_naming_a_file_takes_it_unless_it_is_secret_or_protected(verify, server):
    private = ["id_rsa", ".ssh/deep/er/a.txt", "pay/a.txt", "a.hr"]
    save(dict.fromkeys(private, "TOP SECRET") | {".hidden": AGREES, "b.log": AGREES, ".gitignore": "*.log"})
    save({"orchestrator.toml": '[workspace]\nprotect = ["pay", "*.hr"]'})
    done = verify(*private, ".hidden", "b.log")
    assert done.stances == dict.fromkeys(private, "skipped") | {".hidden": "for", "b.log": "for"}
    assert "TOP SECRET" not in sent(server)


def test_a_project_that_denies_reading_has_nothing_judged(verify, server):
    save({"a.txt": AGREES, ".claude/settings.json": '{"permissions": {"deny": ["Read"]}}'})
    assert verify("a.txt", status=1).stances == {"a.txt": "failed"}
    assert not server.requests


def test_names_documents_and_models_cannot_write_to_the_terminal_or_forge_a_row(verify):
    names = ["\x1b[2J\nfor      x.txt", os.fsdecode(b"caf\xe9.txt"), "事故 {0}.txt"]
    save({f"in/{name}": f"\x1b[31m{AGREES}" for name in names} | {"in/other.txt": "Lunch"})
    done = verify("in")
    assert "\x1b" not in done.out + done.err
    assert sorted(done.stances.values()) == ["for", "for", "for", "unknown"]


def test_json_has_each_file_and_the_support(verify):
    save({"in/a.txt": AGREES, "in/b.png": png().data, "in/.env": "KEY=1"})
    value = json.loads(verify("in", "--json", status=1).out)["value"]
    assert value["verdicts"]["in/a.txt"]["quote"] == "outage began at 02:10"
    assert (list(value["failed"]), list(value["skipped"])) == (["in/b.png"], ["in/.env"])
    assert value["support"]["independent"] == 1


def test_why_the_report_and_resume_work_on_its_run(verify, command, server):
    save({"a.txt": AGREES, "b.png": png().data})
    done = verify("a.txt", "b.png", status=1)
    assert "from file:a.txt" in command("why", run_id(done), STATEMENT).out
    command("show", run_id(done), "--html", "run.html")
    assert "outage began at 02:10" in Path("run.html").read_text()
    assert command("resume", run_id(done), status=1).out == done.out
    assert len(server.requests) == 1


def test_a_stopped_run_is_resumed_with_its_model_and_settings(command, server):
    save({"a.txt": AGREES, "orchestrator.toml": 'model = "anthropic:m"'})
    server.script.appendleft(HANG)
    variables = f"ANTHROPIC_BASE_URL={server.url}", *map("=".join, KEY.items())
    with started(
        "env", *variables, COMMAND, "verify", STATEMENT, "a.txt", "--setting", "max_tokens=300"
    ) as first:
        assert server.hanging.wait(PATIENCE)
        first.terminate()
        stopped = SimpleNamespace(err=first.communicate(timeout=PATIENCE)[1])
    assert command("resume", run_id(stopped)).stances == {"a.txt": "for"}
    assert server.requests[-1].body["max_tokens"] == 300


def test_the_limits_of_the_configuration_hold(verify, server):
    save({"a.txt": AGREES, "orchestrator.toml": "[limits]\nmax_tokens = 10"})
    done = verify("a.txt", status=1)
    assert "max_tokens=10" in done.out and not server.requests


def drills(count, name=""):
    return "".join(f"The outage drill {name}{n} began at 02:10 and went well.\n" for n in range(count))


def test_a_long_document_whose_passages_do_not_say_is_judged_in_parts(verify, server):
    buried = {
        name: f"{drills(900, name)}{name}: outage started at 2:10\n{drills(300, name)}" for name in "ab"
    }
    save(buried | {"none": drills(600), "short": AGREES})
    done = verify("a", "b", "none", "short")
    assert done.stances == {"a": "for", "b": "for", "none": "unknown", "short": "for"}
    counts = "Documents: 3 for, 0 against, 1 unknown\nIndependent sources: 3 for, 0 against\n"
    assert done.out.partition("\n\n")[2] == counts
    assert all(f"drill {n} began" in sent(server) for n in range(0, 600, 50))


def test_a_long_document_that_is_not_judged_to_its_end_has_failed(verify, server):
    save({name: drills(17_000, name) for name in "abc"})
    done = verify(*"abc", status=1)
    assert done.stances == dict.fromkeys("abc", "failed") and "not judged to its end" in done.out
    assert len(server.requests) == 203


def test_a_part_whose_judge_fails_costs_its_document(verify):
    save({"a": f"{drills(900)}The model will break down.\n{drills(300)}"})
    assert verify("a", status=1).stances == {"a": "failed"}


def mail(body, *attachments, **options):
    message = EmailMessage()
    message["Subject"] = "Café"
    message.set_content(body, **options)
    for file in attachments:
        message.add_attachment(file.data, "application", "octet-stream", filename=file.name)
    return message


def test_a_mail_is_decoded_with_its_attachments(verify):
    body = f"{'é' * 20} {AGREES}"
    forward = mail("See below")
    forward.add_attachment(mail(body, cte="base64"))
    mails = {
        "base64.eml": mail(body, cte="base64"),
        "printable.EML": mail(body, cte="quoted-printable", charset="cp1252"),
        "html.eml": mail("<p>The outage&#32;began at 02:10", subtype="html", cte="base64"),
        "attached.eml": mail("See the memo", docx("Memo", AGREES), File(png().data, "image/png", "a.png")),
        "forward.eml": forward,
    }
    save({name: message.as_bytes() for name, message in mails.items()})
    save({"saved.eml": b"\xef\xbb\xbf\r\n" + mails["base64.eml"].as_bytes().replace(b"\n", b"\r\n")})
    done = verify(*mails, "saved.eml")
    unread = "attached.eml, unread attachment 1"
    assert done.stances == dict.fromkeys([*mails, "saved.eml"], "for") | {unread: "skipped"}
    assert "'a.png' is an image" in done.details[unread]


def test_a_mail_in_an_unknown_encoding_has_failed(verify):
    save({"a.eml": f"Content-Type: text/plain; charset=martian\n\n{AGREES}"})
    assert "cannot be read" in verify("a.eml", status=1).details["a.eml"]


def test_a_group_of_copies_is_printed_once(verify):
    report = (OUTAGE / "incident-report.md").read_text()
    save({"a.txt": report, "b.txt": report, "c.txt": f"Forwarded\n{report}"})
    [group] = re.findall("Copies, which count as one: (.*)", verify("a.txt", "b.txt", "c.txt").out)
    assert sorted(group.split(", ")) == ["a.txt", "b.txt", "c.txt"]


def test_the_lock_file_of_an_open_document_is_skipped(verify):
    save({"in/a.docx": docx(AGREES).data, "in/~$a.docx": b"\x03Ann\0\0"})
    assert verify("in").stances == {"in/a.docx": "for", "in/~$a.docx": "skipped"}


def test_wrong_usage_stops_it_before_any_request(verify, command, server):
    save({f"many/{n}.txt": AGREES for n in range(201)} | {"none/.env": "KEY=1"})
    assert "more than 200 documents" in verify("many", status=2).err
    assert "no file or folder 'missing'" in verify("many/1.txt", "missing", status=2).err
    assert "no document to judge.\nskipped  none/.env" in verify("none", status=2).err
    assert "statement is empty" in command("verify", " ", "many/1.txt", status=2).err
    assert "Pass --model" in command("verify", STATEMENT, "many/1.txt", status=2).err
    assert not server.requests
