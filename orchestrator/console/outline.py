"""A report without the run's insides, for those who are not operators.

A tool may read more than its skill tells the caller, and an error may quote anything. So this lists what
stays, and a field that the report gains later is left out until it is listed here.
"""

from collections.abc import Iterable

from orchestrator.report.calls import Row

_OF_THE_RUN = "id", "name", "goal", "status", "cancelled", "opening"
_OF_A_CALL = "id", "name", "kind", "status", "rule", "start", "end", "calls", "tokens", "cost", "unpriced"
_OF_A_REQUEST = "model", "input", "output", "cached", "cost", "start", "end"
_OF_AN_ITEM = "id", "kind", "time", "state", "by", "decided"


def outline(report: Row) -> Row:
    run: Row = _only(_OF_THE_RUN, report["run"]) | {"constraints": [], "limits": "", "next": None}
    calls = [_call(row, run["goal"]) for row in report["calls"]]
    nothing: Row = {"firstMessage": 0, "messages": [], "statements": [], "statementsLeftOut": 0}
    return _only(("cursor", "over", "axis"), report) | {"run": run, "calls": calls} | nothing


def _call(whole: Row, goal: str) -> Row:
    row = _only(_OF_A_CALL, whole) | {"brief": ""}
    if whole["id"] == "0":  # its result is the task's
        row |= _only(["value"], whole) | {"goal": goal}
    if "requests" in whole:
        row["requests"] = [_only(_OF_A_REQUEST, each) for each in whole["requests"]]
    if "asked" in whole:
        row["asked"] = [_only(_OF_AN_ITEM, each) | {"question": ""} for each in whole["asked"]]
    return row


def _only(names: Iterable[str], row: Row) -> Row:
    return {name: row[name] for name in names if name in row}
