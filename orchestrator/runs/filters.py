"""Checking the filters that a user gives for stored runs."""

import math
from collections.abc import Collection
from datetime import datetime
from typing import TypeAlias, get_args

from actors.calls.result import Failure
from actors.values.options import require_type, strings, suggestion
from supervisors.store import RunQuery

Names: TypeAlias = str | Collection[str] | None
Moment: TypeAlias = datetime | float | None
STATUSES = "running", "ok", *get_args(Failure)


def run_query(
    status: Names = None,
    owner: Names = None,
    skill: str | None = None,
    since: Moment = None,
    until: Moment = None,
    search: str | None = None,
    limit: int | None = None,
    after: str | None = None,
) -> RunQuery:
    for option, text in ("skill=", skill), ("search=", search), ("after=", after):
        require_type(option, text, str)
    if limit is not None and (type(limit) is not int or not 0 < limit < 2**53):
        raise ValueError(f"The limit is a whole number above 0, not {limit!r}.")
    statuses = None if status is None else frozenset(strings("status=", status))
    for each in statuses or ():
        if each not in STATUSES:
            raise ValueError(
                f"There is no status {each!r}.{suggestion(each, STATUSES)} Use one of: {', '.join(STATUSES)}."
            )
    owners = None if owner is None else frozenset(strings("owner=", owner))
    period = _seconds("since=", since), _seconds("until=", until)
    return RunQuery(statuses, owners, skill, *period, (search or "").casefold(), after, limit)


def _seconds(option: str, moment: Moment) -> float | None:
    if moment is None or isinstance(moment, datetime):
        return moment.timestamp() if moment else None
    if not isinstance(moment, int | float) or not math.isfinite(moment):
        raise TypeError(f"{option} takes a datetime or seconds since 1970, not {moment!r}.")
    return float(moment)
