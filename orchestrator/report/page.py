"""The report's script, and the file that has it with a run's data, under a policy that allows no more."""

import base64
import hashlib
import json
from functools import cache
from importlib.resources import files
from string import Template

from orchestrator.report.feed import ReportFeed
from supervisors.journal.history import History

# Together they are the body of `mountReport`, so each report on a page has a state of its own.
_PARTS = "frame", "data", "timeline", "details", "approvals", "evidence", "search", "address", "main"


def html_report(history: History) -> str:
    """The whole page, in ASCII, for a run in any state."""
    style, script = _asset("offline.css"), report_script() + _asset("offline.js")
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # With no "<" in it, no text can end the element that holds the data.
    data = json.dumps(ReportFeed(history).since(None), separators=(",", ":")).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)


@cache
def report_script() -> str:
    """A JavaScript module, with its style, whose `mountReport(host)` draws what a `ReportFeed` gives.

    `mountReport(element, { address, onAddress })` gives a report. It calls `onAddress` with a query string
    whenever the view changes, and `address` restores such a view.

    - `report.update(data)` draws the feed's next answer, and keeps the selection, folds, scroll and search.
    - `report.cursor` is what to pass to `feed.since` next.
    - `report.go(address)` shows another view, and `report.destroy()` removes the report.

    The report takes the page's `color-scheme`, and needs no inline script or style.
    """
    body = "\n".join(_asset(f"{part}.js") for part in _PARTS)
    return (
        f"const STYLE = {json.dumps(_asset('page.css'))};\n{_asset('dom.js')}\n"
        f"export function mountReport(host, options = {{}}) {{\n{body}\nreturn report;\n}}\n"
    )


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="ascii")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
