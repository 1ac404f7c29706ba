"""The page: data, style and script in one file, under a policy that allows nothing else."""

import base64
import hashlib
import json
import time
from importlib.resources import files
from string import Template
from typing import Any

from orchestrator.report.axis import axis
from orchestrator.report.calls import CallTable
from orchestrator.report.evidence import statements
from orchestrator.report.values import shown, text
from orchestrator.runs.journal_events import view_of
from orchestrator.runs.view import RunView
from supervisors.journal.history import History

_SCRIPTS = "dom.js", "timeline.js", "details.js", "evidence.js", "main.js"


def html_report(history: History) -> str:
    """The whole page, in ASCII, for a run in any state."""
    style = _asset("page.css")
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # With no "<" in it, no text can end the element that holds the data.
    data = json.dumps(report_data(view_of(history)), separators=(",", ":")).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)


def report_data(view: RunView) -> dict[str, Any]:
    """What the page's scripts draw, for a view that was fed from a journal."""
    info = view.info
    assert info is not None
    line = axis(view, info, time.time())
    table = CallTable(view, info, line.end)
    counted, left_out = statements(view, table.index)
    return {
        "run": {
            "id": text(info.run_id),
            "name": text(info.name),
            "goal": text(info.goal),
            "status": info.status,
            "constraints": list(map(text, view.constraints)),
            "limits": shown(view.limits) if view.limits else "",
            "cancelled": [
                {"by": text(each.by), "time": each.time}
                for each in view.decisions.values()
                if each.action == "cancel"
            ],
        },
        "axis": line._asdict(),
        "calls": table.rows,
        "messages": table.messages,
        "statements": counted,
        "statementsLeftOut": left_out,
    }


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="ascii")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
