"""Sends what the store's outbox holds. It shares only the store with the tasks, so it never slows one."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Sequence
from typing import Self

from a2a.types import StreamResponse
from google.protobuf.json_format import MessageToJson

from actors.values.keywords import checks_keywords
from orchestrator.a2a.bulk import convert
from orchestrator.a2a.keys import Keys, Undecryptable
from orchestrator.a2a.push.sender import NotDelivered, Sender
from orchestrator.a2a.push.webhooks import unseal
from orchestrator.tasks import Delivery, Dispatch, Retry
from supervisors.store import StoreError

# Seconds between attempts: about two hours in all.
PAUSES = (1, 2, 4, 8, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600)
LEASE_MARGIN = 20
RECHECK_SECONDS = 5

_log = logging.getLogger("orchestrator.a2a.push")


@checks_keywords("dispatcher")
class Dispatcher:
    """Delivers for the length of an `async with` block. Any number of servers may each run one.

    An event's data is a serialised `StreamResponse`. At the end of the block, attempts under way get
    `grace` seconds; whatever is left stays in the outbox. One owner has at most `share` of the
    `concurrency` attempts, so that its dead endpoint holds up nobody else.
    """

    def __init__(
        self,
        dispatch: Dispatch,
        retry: Retry,
        keys: Keys,
        sender: Sender,
        *,
        pauses: Sequence[float] = PAUSES,
        concurrency: int = 256,
        share: int = 32,
        grace: float = 2,
    ) -> None:
        self._dispatch = dispatch
        self._retry = retry
        self._keys = keys
        self._sender = sender
        self._pauses = pauses
        self._concurrency = concurrency
        self._share = share
        self._grace = grace
        self._sending: dict[asyncio.Task[None], Delivery] = {}

    async def __aenter__(self) -> Self:
        self._claiming = asyncio.create_task(self._claim_for_ever())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._claiming.cancel()
        try:
            await asyncio.wait([self._claiming])
            if self._sending:
                await asyncio.wait(self._sending, timeout=self._grace)
        finally:
            unfinished = {task: delivery for task, delivery in self._sending.items() if task.cancel()}
        await asyncio.gather(*unfinished, return_exceptions=True)
        # Handed back, so that the next server need not wait for the leases to run out.
        await asyncio.gather(
            *(self._retry.later(each, 0) for each in unfinished.values()), return_exceptions=True
        )

    async def _claim_for_ever(self) -> None:
        failing = False
        while True:
            try:
                await self._claim()
                failing = False
            except Exception:
                if not failing:
                    _log.exception("The outbox cannot be read. Notifications wait until it can.")
                failing = True
                await asyncio.sleep(1)

    async def _claim(self) -> None:
        # Only as many as can start at once: a lease must not run out in a queue.
        room = self._concurrency - len(self._sending)
        if not room:
            await asyncio.wait(self._sending, return_when=asyncio.FIRST_COMPLETED)
            return
        lease = self._sender.timeout + LEASE_MARGIN
        for delivery in await self._dispatch.claim(room, lease, share=self._share, held=self._held()):
            task = asyncio.create_task(self._deliver(delivery))
            self._sending[task] = delivery
            task.add_done_callback(self._ended)
        busy = {owner for owner, count in self._held().items() if count >= self._share}
        await self._dispatch.wait(RECHECK_SECONDS, busy)

    def _held(self) -> Counter[str]:
        return Counter(delivery.subscriber.owner for delivery in self._sending.values())

    def _ended(self, task: asyncio.Task[None]) -> None:
        if self._held()[self._sending[task].subscriber.owner] >= self._share:
            self._dispatch.wake()
        del self._sending[task]

    async def _deliver(self, delivery: Delivery) -> None:
        try:
            if problem := await self._attempt(delivery):
                await self._failed(delivery, problem)
            else:
                await self._dispatch.done(delivery)
        except StoreError as error:
            _log.warning("%s is tried again when its lease ends: %s", _name(delivery), error)

    async def _attempt(self, delivery: Delivery) -> str | None:
        """Gives what went wrong, in words fit for the log."""
        owner, config_id = delivery.subscriber.owner, delivery.subscriber.config.id
        allowed = await self._dispatch.subscribers(delivery.task_id)
        config = next((s.config for s in allowed if (s.owner, s.config.id) == (owner, config_id)), None)
        if config is None:
            return None  # revoked, deleted or expired since the claim
        try:
            webhook = unseal(self._keys, owner, delivery.task_id, config)
            headers = {"Content-Type": "application/json", **webhook.headers()}
            body = await convert(owner, len(delivery.event.data), _as_json, delivery.event.data)
            await self._sender.post(webhook.url, headers, body.encode())
        except (NotDelivered, Undecryptable) as error:
            return str(error)
        except Exception as error:
            # Counted like any failure, or it would block its queue for ever. Its text may hold a secret.
            return f"Sending raised {type(error).__name__}."
        return None

    async def _failed(self, delivery: Delivery, problem: str) -> None:
        name, attempt = _name(delivery), delivery.attempt
        if attempt <= len(self._pauses):
            pause = self._pauses[attempt - 1] * random.uniform(1, 1.2)
            _log.warning("%s failed on attempt %d; the next is in %.1f s. %s", name, attempt, pause, problem)
            await self._retry.later(delivery, pause)
        elif await self._retry.abandon(delivery):
            _log.error("%s failed %d times, so its configuration is removed. %s", name, attempt, problem)


def _as_json(event: bytes) -> str:
    return MessageToJson(StreamResponse.FromString(event), indent=None)


def _name(delivery: Delivery) -> str:
    who = delivery.subscriber
    return f"The push of task {delivery.task_id} to {who.config.id!r:.100} of {who.owner!r:.200}"
