"""The keys of runs, and how the server searches their summaries."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast
from urllib.parse import quote, unquote

import msgspec

from orchestrator.storage.redis.connection import FORMAT_KEY, VERSION
from supervisors.journal import entries
from supervisors.journal.summary import decoded
from supervisors.store import UNFINISHED, RunInfo, RunQuery, RunStatus, Summary, group_of, searched_text

ASKING = "orchestrator:runs-asking"  # the unfinished runs that have asked a person
SUMMARISED = "orchestrator:runs-summarised"  # set once no unfinished run of format 1 lacks a summary
_RUN = "orchestrator:run:"

# It looks at the runs in ARGV[3...], or else at the next ones whose place in the index is below ARGV[2].
# It answers with where to go on, and the runs as JSON text, which is far quicker to parse than a reply.
# A run with no summary passes the tests that need one, and is tested by the caller.
_STEP = f"""
local query, ids, most = cjson.decode(ARGV[1]), {{unpack(ARGV, 3)}}, 2000
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local scanning = #ids == 0
if scanning then ids = redis.call('ZREVRANGEBYSCORE', KEYS[1], ARGV[2], '-inf', 'LIMIT', 0, most) end

local function passes(run)
    if query.statuses and not query.statuses[redis.call('HGET', run, 'status')] then return false end
    if query.skill and query.skill ~= redis.call('HGET', run, 'name') then return false end
    local whose = query.owners and redis.call('HGET', run, 'whose')
    if whose and not query.owners[whose] then return false end
    local words = query.search and redis.call('HGET', run, 'words')
    if words and not words:find(query.search, 1, true) then return false end
    local created = (query.since or query.before) and tonumber(redis.call('HGET', run, 'created'))
    if not created then return true end
    return created / 1000 >= (query.since or -math.huge) and created / 1000 < (query.before or math.huge)
end

local found, briefs, last = {{}}, {{}}, #ids == most and ids[most]
for _, id in ipairs(ids) do
    local run = '{_RUN}' .. id
    local passed = passes(run)
    local brief = passed and query.brief and redis.call('HMGET', run, 'name', 'summary')
    if brief and brief[2] then
        briefs[#briefs + 1] = brief
    elseif passed then
        local row = redis.call('HMGET', run, 'name', 'goal', 'status', 'created', 'updated',
            'summary', 'expires')
        local expires = tonumber(table.remove(row)) or 0
        if row[3] then found[#found + 1] = {{id, row, expires > now and 1 or 0}} end
        if #found == query.limit then last = id break end
    end
end
local rest = scanning and last and '(' .. redis.call('ZSCORE', KEYS[1], last) or ''
return {{rest, #found > 0 and cjson.encode(found) or '[]', #briefs > 0 and cjson.encode(briefs) or '[]'}}
"""

_MARK = f"""
if redis.call('GET', '{FORMAT_KEY}') ~= '{VERSION}' then return end
for _, run in ipairs(ARGV) do
    if not redis.call('HGET', run, 'summary') then return end
end
redis.call('SET', KEYS[1], 1)
"""


class Row(NamedTuple):
    info: RunInfo
    summary: Summary


def quoted(name: str) -> str:
    return quote(name, safe="", errors="surrogatepass")


def run_key(run_id: str) -> str:
    return _RUN + quoted(run_id)


def index_key(group: str) -> str:
    return f"orchestrator:runs{quoted(group)}"


def arguments(run_id: str, summary: Summary, status: str, heading: tuple[str, str] | None) -> list[Any]:
    """What a script takes to keep a summary. Given the name and goal, it keeps the text to search too."""
    if group_of(run_id):
        return []
    asked = summary.asked if summary.asked is not None and status in UNFINISHED else ""
    words = [searched_text(run_id, *heading).encode(errors="replace")] if heading else []
    return [quoted(run_id), entries.encode(summary), ascii(summary.owner), asked, *words]


def step(
    index: str, query: RunQuery, below: str, ids: Sequence[bytes] = (), brief: bool = False
) -> tuple[Any, ...]:
    """One step of a search. With `brief`, a run that has a summary gives only that and its skill."""
    statuses, owners = query.stored_statuses, query.owners
    tests = {
        "statuses": None if statuses is None else dict.fromkeys(statuses, True),
        "owners": None if owners is None else dict.fromkeys(map(ascii, owners), True),
        "skill": query.skill and query.skill.encode(errors="replace").decode(),
        "search": query.search.encode(errors="replace").decode() or None,
        "since": query.since,
        "before": query.until,
        "limit": query.limit,
        "brief": brief,
    }
    given = msgspec.json.encode({name: test for name, test in tests.items() if test is not None})
    return "EVAL", _STEP, 1, index, given, below, *ids


def mark_if_summarised(unfinished: Sequence[Row]) -> tuple[Any, ...]:
    return "EVAL", _MARK, 1, SUMMARISED, *(run_key(each.info.run_id) for each in unfinished)


def records(found: bytes) -> Iterator[tuple[str, list[Any], int]]:
    for name, fields, active in msgspec.json.decode(found.decode(errors="replace")):
        yield unquote(name, errors="surrogatepass"), fields, active


def briefs(found: bytes) -> list[tuple[str, Summary]]:
    pairs = msgspec.json.decode(found.decode(errors="replace"))
    return [(name, decoded(summary.encode())) for name, summary in pairs]


def row(run_id: str, fields: Sequence[Any], active: int, summary: Summary | None = None) -> Row:
    """`fields` are bytes from a plain reply, or text from a search."""
    name, goal, status, created, changed, kept = (
        each.decode(errors="replace") if type(each) is bytes else each for each in fields
    )
    summary = decoded(kept.encode()) if kept else summary or Summary()
    status = cast(RunStatus, "interrupted" if status == "running" and not active else status)
    times = int(created) / 1000, int(changed) / 1000
    return Row(
        RunInfo(
            run_id, name, goal, status, *times, bool(active), summary.owner, summary.tokens, summary.cost
        ),
        summary,
    )
