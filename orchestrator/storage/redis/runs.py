"""Runs in Redis or Valkey, which many machines may share. An owner has a lease, and a token as its fence.

A thread renews each lease, so a blocked event loop keeps its runs. A lease also runs out while the server is
down, so another process first watches it for half a lease, in which a live owner can renew it. An append
whose reply was lost is sent again, and kept once. If a failover loses entries, their owner notices and stops.
"""

import asyncio
import threading
import time
import uuid
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import redis
import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import ExponentialBackoff

from orchestrator.storage.redis import listing
from orchestrator.storage.redis import run_scripts as scripts
from orchestrator.storage.redis.connection import (
    FORMAT_KEY,
    keeping_cancellation,
    pooled_client,
    require_known,
    store_error,
    will_pass,
)
from orchestrator.storage.redis.decision_counts import DecisionCounts
from orchestrator.storage.redis.listing import index_key, quoted, run_key
from orchestrator.storage.redis.url import EVICTION, NO_AOF, OPTION, parse_url
from supervisors.journal.summary import news_in, summarise, updated
from supervisors.journal.write_buffer import PATIENCE
from supervisors.store import (
    UNFINISHED,
    Decision,
    NotStored,
    Outage,
    RunActive,
    RunInfo,
    RunQuery,
    RunStatus,
    StoredRun,
    StoreError,
    Summary,
    group_of,
)

LEASE_SECONDS = 5.0
STALE_SECONDS = 2.0
_TIMEOUT, _BATCH, _LOOKS = 30, 500, 5
_REFUSALS = {
    b"missing": "There is no run {run!r} in {store}. To list them: orchestrator runs",
    b"exists": "There is a run {run!r} already. Resume it, or choose another run_id.",
    b"active": "The run {run} is already active. Wait for it, or stop the process that has it.",
    b"replaced": "The run {run} has been taken over by another process.",
    b"lost": "{store} has lost writes of run {run}. Run it with appendonly yes and appendfsync always.",
    b"damaged": "The journal of run {run} is damaged. Restore {store} from a backup.",
}


@dataclass
class _Client:
    """One event loop's connections."""

    redis: redis.asyncio.Redis
    decision_counts: DecisionCounts
    users: int = 0
    checked: bool = False


@dataclass
class _Lease:
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    chunks: int = 1
    renewed: bool = True
    summary: Summary | None = None  # None until it is needed. Only the owner changes it.


class _Lapsed(Exception):
    """The run's owner has not signed off, and its lease ran out at this time."""


class RedisStore:
    def __init__(self, url: str, lease: float = LEASE_SECONDS) -> None:
        self._url, self.summary, self._accepted = parse_url(url)
        self.secret_url, self._lease = url, lease
        self._clients: dict[asyncio.AbstractEventLoop, _Client] = {}
        self._owned: dict[str, _Lease] = {}
        self._guard = threading.Lock()
        self._renewer: threading.Thread | None = None

    def open(self) -> None:
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            client = pooled_client(
                self._url,
                timeout=None,
                socket_timeout=_TIMEOUT,
                socket_connect_timeout=5,
                retry=Retry(ExponentialBackoff(cap=1, base=0.05), 5, (redis.ConnectionError,)),
            )
            self._clients[loop] = _Client(client, DecisionCounts(self._send))
        self._clients[loop].users += 1

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        self._clients[loop].users -= 1
        if not self._clients[loop].users:
            client = self._clients.pop(loop)
            client.decision_counts.close()
            await client.redis.aclose()

    async def _send(self, *commands: tuple[Any, ...]) -> list[Any]:
        """The replies, among which are the errors of commands that the server will go on refusing."""
        client = self._clients[asyncio.get_running_loop()]
        try:
            if not client.checked:
                require_known(await client.redis.get(FORMAT_KEY), self.summary)
                client.checked = True
            async with client.redis.pipeline(transaction=False) as pipeline:
                for command in commands:
                    pipeline.execute_command(*command)
                with keeping_cancellation():
                    replies: list[Any] = await pipeline.execute(raise_on_error=False)
            for reply in replies:
                if isinstance(reply, Exception) and will_pass(reply):
                    raise reply
            return replies
        except (redis.RedisError, OSError) as error:
            if isinstance(error, redis.ReadOnlyError):  # after a failover, its name leads to another server
                await client.redis.connection_pool.disconnect(inuse_connections=False)
            raise store_error(error, self.summary) from None

    def _checked(self, reply: Any) -> Any:
        if isinstance(reply, Exception):
            raise store_error(reply, self.summary)
        return reply

    async def require_durable(self) -> None:
        """Refuse a server that may forget a run. It does without CONFIG, which managed servers disable."""
        synced, memory = await self._send(("WAITAOF", 1, 0, 1), ("INFO", "memory"))
        if isinstance(synced, Exception) and NO_AOF not in self._accepted:
            raise StoreError(self._no_aof(synced))
        if EVICTION in self._accepted:
            return
        policy = None if isinstance(memory, Exception) else memory.get("maxmemory_policy")
        if policy is None:
            cause = "does not say whether it evicts keys. Allow this user the command INFO"
            raise StoreError(self._risk(EVICTION, cause))
        if policy.startswith("allkeys"):  # the volatile policies evict only keys that expire, and ours do not
            cause = f"may evict runs, as its maxmemory-policy is {policy}. Set maxmemory-policy noeviction"
            raise StoreError(self._risk(EVICTION, cause))

    def _no_aof(self, reply: object) -> str:
        return self._risk(
            NO_AOF,
            f"does not confirm that writes are on disk ({reply}), so an effect could repeat after a restart. "
            "Set appendonly yes and appendfsync always, on Valkey or on Redis 7.2 or later",
        )

    def _risk(self, name: str, cause: str) -> str:
        both = ",".join(sorted({name, *self._accepted}))
        return f"The store {self.summary} {cause}.\nTo accept the risk, put ?{OPTION}={both} in its URL."

    def _command(self, script: str, run_id: str, token: str, *arguments: Any) -> tuple[Any, ...]:
        key = run_key(run_id)
        keys = key, f"{key}:chunks", f"{key}:decisions", index_key(group_of(run_id)), listing.ASKING
        return "EVAL", script, len(keys), *keys, token, int(self._lease * 1000), *arguments

    async def _do(
        self, script: str, run_id: str, *arguments: Any, token: str = "", sync: bool = False
    ) -> Any:
        wait = [("WAITAOF", 1, 0, _TIMEOUT * 500)] if sync and NO_AOF not in self._accepted else []
        reply, *confirmations = await self._send(self._command(script, run_id, token, *arguments), *wait)
        word, *data = self._checked(reply)
        if word == b"lapsed":
            raise _Lapsed(*data)
        if word != b"ok":
            raise self._refusal(word, run_id)
        for synced in confirmations:
            if isinstance(synced, Exception) or not synced[0]:
                raise Outage(self._no_aof(synced if isinstance(synced, Exception) else "WAITAOF timed out"))
        return data

    async def _do_if_unowned(self, script: str, run_id: str, *arguments: Any, token: str = "") -> Any:
        """A lease that ran out lately is watched for half its length, in which a live owner renews it."""
        watched, looks = b"", 0
        while True:
            proof = watched if looks >= _LOOKS else b""
            try:
                return await self._do(script, run_id, proof, int(PATIENCE * 1000), *arguments, token=token)
            except _Lapsed as lapsed:
                # Answers are counted, and not seconds, since the server may be away again meanwhile.
                looks = looks + 1 if lapsed.args[0] == watched else 1
                [watched] = lapsed.args
            await asyncio.sleep(self._lease / 2 / _LOOKS)

    def _refusal(self, word: bytes, run_id: str) -> StoreError:
        kind = {b"active": RunActive, b"replaced": RunActive, b"missing": NotStored}.get(word, StoreError)
        return kind(_REFUSALS[word].format(run=run_id, store=self.summary))

    async def _own(self, script: str, run_id: str, *arguments: Any) -> list[Any]:
        """The lease is noted first, so that `release` frees the run even if this wait is cancelled."""
        is_new = script is scripts.CREATE
        with self._guard:
            if run_id in self._owned:
                raise self._refusal(b"exists" if is_new else b"active", run_id)
            lease = self._owned[run_id] = _Lease()
            if self._renewer is None:
                self._renewer = threading.Thread(target=self._renew, name="orchestrator-leases", daemon=True)
                self._renewer.start()
        try:
            await self.require_durable()
            do = self._do if is_new else self._do_if_unowned
            count, *rest = await do(script, run_id, *arguments, token=lease.token)
        except StoreError:
            self._disown(run_id)
            raise
        lease.chunks = int(count)
        return list(rest)

    def stop_renewing(self, run_id: str) -> None:
        """Let a run's lease run out, so that another process can take it. Any thread may call this."""
        if lease := self._owned.get(run_id):
            lease.renewed = False

    def _disown(self, run_id: str) -> _Lease | None:
        with self._guard:
            return self._owned.pop(run_id, None)

    def _renew(self) -> None:
        """In a thread, so that a busy event loop does not pass for a dead process."""
        with redis.Redis.from_url(self._url, socket_timeout=self._lease / 2.5) as client:
            while True:
                time.sleep(self._lease / 5)
                with self._guard:
                    if not (owned := list(self._owned.items())):
                        self._renewer = None
                        return
                for start in range(0, len(owned), _BATCH):
                    batch = [(run, lease) for run, lease in owned[start : start + _BATCH] if lease.renewed]
                    keys, tokens = [run_key(run) for run, _ in batch], [lease.token for _, lease in batch]
                    with suppress(redis.RedisError, OSError):  # the next append reports a lasting fault
                        client.eval(scripts.RENEW, len(keys), *keys, "", int(self._lease * 1000), *tokens)

    async def create(self, run_id: str, name: str, goal: str, chunk: bytes) -> None:
        summary, heading = summarise([chunk]), (_text(name), _text(goal))
        kept = listing.arguments(run_id, summary, "running", heading)
        await self._own(scripts.CREATE, run_id, quoted(run_id), *heading, _sealed(chunk), *kept)
        self._owned[run_id].summary = summary

    async def acquire(self, run_id: str) -> None:
        await self._own(scripts.ACQUIRE, run_id)

    async def take_over(self, run_id: str, attempt: int) -> int:
        """`acquire`, unless an attempt with this number or a higher one has had the run.

        Returns how many of the run's owners have gone silent and been replaced.
        """
        [deaths] = await self._own(scripts.TAKE_OVER, run_id, attempt)
        return int(deaths)

    async def extent(self, run_id: str) -> tuple[int, int] | None:
        """How many chunks and decisions a run has, which is cheap to ask. None if there is no such run."""
        key = run_key(run_id)
        replies = await self._send(("HGET", key, "chunks"), ("HLEN", f"{key}:decisions"))
        chunks, decisions = map(self._checked, replies)
        return None if chunks is None else (int(chunks), decisions)

    async def append(self, run_id: str, chunk: bytes, status: RunStatus, sync: bool) -> None:
        lease = self._owned.get(run_id) or _Lease()
        heading = None
        if lease.summary is None:
            row = await self._found(run_id, *await self._do(scripts.INFO, run_id))
            lease.summary, heading = row.summary, (row.info.name, row.info.goal)
        summary = updated(lease.summary, news_in(chunk))
        # Once a run has asked, its status decides whether it is in the index of those that ask.
        changed = heading or summary is not lease.summary or summary.asked is not None
        kept = listing.arguments(run_id, summary, status, heading) if changed else []
        write = lease.chunks, _sealed(chunk), status, *kept
        asked = time.monotonic()
        await self._do(scripts.APPEND, run_id, *write, token=lease.token, sync=sync)
        # An effect comes next. If the process was paused meanwhile, the answer may be from before a takeover.
        while sync and time.monotonic() - asked > STALE_SECONDS:
            asked = time.monotonic()
            await self._do(scripts.APPEND, run_id, *write, token=lease.token)
        lease.chunks, lease.summary = lease.chunks + 1, summary

    async def release(self, run_id: str) -> None:
        if lease := self._disown(run_id):
            await self._do(scripts.RELEASE, run_id, token=lease.token)

    async def info(self, run_id: str) -> RunInfo:
        return (await self._found(run_id, *await self._do(scripts.INFO, run_id))).info

    async def read(self, run_id: str, after: int = 0, decisions_after: int = 0) -> StoredRun:
        fields, active, count, sealed, decisions = await self._do(
            scripts.READ, run_id, after, decisions_after
        )
        chunks = [each[4:] for each in sealed]
        if len(chunks) != max(int(count) - after, 0) or any(_sealed(each[4:]) != each for each in sealed):
            raise self._refusal(b"damaged", run_id)
        info = (await self._found(run_id, fields, active)).info
        return StoredRun(info, chunks, self._decoded(run_id, decisions))

    async def decide(self, run_id: str, decision: Decision) -> None:
        plain = msgspec.structs.replace(decision, text=_text(decision.text), by=_text(decision.by))
        mine = msgspec.json.encode((uuid.uuid4().hex, plain))  # tells a resend from an equal decision
        [first] = await self._do(scripts.DECIDE, run_id, quoted(decision.id), mine, sync=True)
        if first != mine:
            [earlier] = self._decoded(run_id, [first])
            raise StoreError(f"{decision.id} was already decided by {earlier.by}: {earlier.action}.")

    async def decisions(self, run_id: str, after: int = 0) -> list[Decision]:
        counts = self._clients[asyncio.get_running_loop()].decision_counts
        if run_id in self._owned and await counts.of(run_id) == after:
            return []
        return self._decoded(run_id, *await self._do(scripts.DECISIONS, run_id, after))

    def _decoded(self, run_id: str, stored: list[bytes]) -> list[Decision]:
        try:
            return [msgspec.json.decode(each, type=tuple[str, Decision])[1] for each in stored]
        except (msgspec.DecodeError, TypeError):
            raise self._refusal(b"damaged", run_id) from None

    async def runs(self, group: str = "") -> list[RunInfo]:
        return [row.info async for row in self._scan(index_key(group), RunQuery())]

    async def find(self, query: RunQuery) -> list[RunInfo]:
        return [row.info async for row in self._scan(index_key(""), query)]

    async def summaries(self, query: RunQuery) -> list[tuple[str, Summary]]:
        below, found = "+inf", []
        while below:
            step = listing.step(index_key(""), query, below, brief=True)
            [(rest, whole, briefs)] = map(self._checked, await self._send(step))
            found += listing.briefs(briefs)
            found += [(row.info.name, row.summary) for row in await self._matching(query, whole)]
            below = rest.decode()
        return found

    async def asking(self, query: RunQuery) -> list[tuple[float, str]]:
        query = RunQuery(frozenset(UNFINISHED), query.owners, query.skill)
        # The index of those that ask is whole only once every unfinished run has a summary.
        [whole] = map(self._checked, await self._send(("EXISTS", listing.SUMMARISED)))
        if whole:
            [ids] = map(self._checked, await self._send(("ZRANGE", listing.ASKING, 0, -1)))
            rows = []
            for start in range(0, len(ids), _BATCH):
                rows += (await self._rows(index_key(""), query, "", ids[start : start + _BATCH]))[1]
        else:
            rows = [row async for row in self._scan(index_key(""), RunQuery(query.statuses))]
            with suppress(StoreError):  # as in `_row`
                await self._send(listing.mark_if_summarised(rows))
        asking = [row for row in rows if query.matches(row.info)]
        return [(row.summary.asked, row.info.run_id) for row in asking if row.summary.asked is not None]

    async def _scan(self, index: str, query: RunQuery) -> AsyncIterator[listing.Row]:
        """Newest first. Each step looks at a few runs, so that other clients have their turns."""
        below, wanted = "+inf", query.limit
        if query.after is not None:
            [place] = map(self._checked, await self._send(("ZSCORE", index, quoted(query.after))))
            if place is None:
                raise self._refusal(b"missing", query.after)
            below = f"({float(place)}"
        while below and wanted != 0:
            below, rows = await self._rows(index, msgspec.structs.replace(query, limit=wanted), below)
            for row in rows:
                yield row
            wanted = wanted and wanted - len(rows)

    async def _rows(
        self, index: str, query: RunQuery, below: str, ids: Sequence[bytes] = ()
    ) -> tuple[str, list[listing.Row]]:
        [(rest, found, _)] = map(self._checked, await self._send(listing.step(index, query, below, ids)))
        return rest.decode(), await self._matching(query, found)

    async def _matching(self, query: RunQuery, found: bytes) -> list[listing.Row]:
        rows = [await self._row(*each) for each in listing.records(found)]
        return [row for row in rows if row and query.matches(row.info)]

    async def _row(self, run_id: str, fields: Sequence[Any], active: int) -> listing.Row | None:
        """A run of format 1 has no summary, so one is made from its journal. None if it has just gone."""
        if fields[-1] or group_of(run_id):
            return listing.row(run_id, fields, active)
        try:
            fields, active, count, sealed, _ = await self._do(scripts.READ, run_id, 0, 0)
        except NotStored:
            return None
        row = listing.row(run_id, fields, active, summarise(each[4:] for each in sealed))
        kept = listing.arguments(run_id, row.summary, row.info.status, (row.info.name, row.info.goal))
        with suppress(StoreError):  # a server that is full or read-only can still be listed
            await self._do(scripts.BACKFILL, run_id, count, *kept)
        return row

    async def _found(self, run_id: str, fields: Sequence[Any], active: int) -> listing.Row:
        if row := await self._row(run_id, fields, active):
            return row
        raise self._refusal(b"missing", run_id)

    async def delete(self, run_id: str) -> None:
        await self._do_if_unowned(scripts.DELETE, run_id, quoted(run_id))


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()


def _sealed(chunk: bytes) -> bytes:
    return zlib.crc32(chunk).to_bytes(4) + chunk
