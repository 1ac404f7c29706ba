"""Tasks, owners, listing and expiry, on both stores."""

import asyncio

import pytest

from benchmarks import listing
from benchmarks.workloads import WrongResult
from orchestrator.storage.backends import store_at
from orchestrator.storage.tasks.records import MAX_OWNER, MAX_SHARES
from orchestrator.tasks import (
    TERMINAL,
    Conflict,
    Invalid,
    LimitReached,
    NotOwner,
    PushConfig,
    Query,
    Snapshot,
    StoredTask,
    TaskNotFound,
    task_store_at,
)
from supervisors.store import StoreError
from tests.serving.task_store_kit import *  # noqa: F403
from tests.serving.task_store_kit import KEY, add, contents, move, versions

pytestmark = pytest.mark.boundary("preloaded_store")

OWNERS = ["org", "org:alice", "org%3Aalice", "org:", "Org", "*", "or?", "[a-z]*", "{org}", "%", "' OR 1 --"]
OWNERS += ["org\0x", "\u00e9", "e\u0301", "山田", "\ud800", "?", "1", "01"]
OWNERS += ["😀" * (MAX_OWNER - 1) + last for last in "ab"]


async def listed(view, query=None, size=50):
    ids, token = [], ""
    while True:
        page = await view.page(query, size, token)
        ids += [task.id for task in page.tasks]
        if not (token := page.next_token):
            assert page.total == len(ids)
            return ids


async def test_a_task_outlives_the_store_that_wrote_it(task_location):
    data = bytes(range(256)) * 4096
    async with task_store_at(task_location, [KEY]) as first:
        await first.view("alice").create("t:1", "c*", Snapshot("working", 1_798_000_000_000_001, data), None)
    async with task_store_at(task_location, [KEY]) as second:
        task = await second.view("alice").get("t:1")
    assert task == StoredTask("t:1", "alice", "c*", 1, "working", 1_798_000_000_000_001, data)


async def test_owners_with_awkward_names_stay_apart(store):
    for number, owner in enumerate(OWNERS):
        await add(store, owner, f"t{number}", message_id="m", max_running=1, config=PushConfig("p", b""))
    for number, owner in enumerate(OWNERS):
        assert await listed(store.view(owner)) == [f"t{number}"]
        assert [each.owner for each in await store.dispatch.subscribers(f"t{number}")] == [owner]
        for other in set(range(len(OWNERS))) - {number}:
            with pytest.raises(TaskNotFound):
                await store.view(owner).get(f"t{other}")


async def test_a_colon_cannot_move_a_name_from_the_owner_to_the_context_or_message(store):
    await add(store, "org:alice", "theirs", context="c", message_id="m")
    assert await listed(store.view("org"), Query("alice:c")) == []
    assert (await add(store, "org", "mine", message_id="alice:m")).id == "mine"


async def test_empty_and_overlong_names_are_refused(store, task_location):
    for owner in "", "x" * (MAX_OWNER + 1):
        with pytest.raises(Invalid, match="An owner must have"):
            store.view(owner)
    for bad in {"task_id": ""}, {"context": "c" * 1025}, {"message_id": ""}, {"config": PushConfig("", b"")}:
        with pytest.raises(Invalid, match="must have 1 to 1,024"):
            await add(store, **bad)
    assert contents(task_location) == []


async def test_another_owners_task_looks_like_a_missing_one_and_cannot_be_changed(store):
    await add(store, config=PushConfig("p", b"secret"))
    await store.view("alice").share("t", "carol")
    bob = store.view("bob")
    for task_id in "t", "missing", "":
        for attempt in (
            bob.get(task_id),
            anext(bob.events(task_id)),
            bob.share(task_id, "dave"),
            bob.revoke(task_id, "carol"),
            bob.shares(task_id),
            bob.set_config(task_id, PushConfig("p", b"mine")),
            bob.configs(task_id),
            bob.delete_config(task_id, "p"),
        ):
            with pytest.raises(TaskNotFound, match=r"^There is no such task\.$"):
                await attempt
    with pytest.raises(StoreError, match="this id already"):
        await add(store, "bob")
    assert await store.view("alice").shares("t") == ["carol"]
    assert await store.view("alice").configs("t") == [PushConfig("p", b"secret")]


async def test_a_share_gives_reading_only_until_it_is_revoked(store):
    await add(store, state="completed")
    alice, bob = store.view("alice"), store.view("bob")
    await alice.share("t", "bob")
    assert (await bob.get("t")).owner == "alice"
    assert await versions(bob.events("t")) == [1]
    assert await listed(bob) == []
    for attempt in bob.share("t", "carol"), bob.revoke("t", "alice"), bob.shares("t"):
        with pytest.raises(NotOwner):
            await attempt
    await alice.revoke("t", "bob")
    with pytest.raises(TaskNotFound):
        await bob.get("t")


async def test_shares_are_limited(store):
    await add(store)
    alice = store.view("alice")
    for number in [*range(MAX_SHARES), 0]:
        await alice.share("t", f"reader {number}")
    with pytest.raises(LimitReached, match="32 others"):
        await alice.share("t", "one more")
    for reader in "", "alice":
        with pytest.raises(Invalid):
            await alice.revoke("t", reader)
    assert len(await alice.shares("t")) == MAX_SHARES


async def test_one_message_sent_to_two_nodes_at_once_makes_one_task(store, other_node):
    snapshot = Snapshot("working", 1, b"")
    results = await asyncio.gather(
        *(
            node.view("alice").create(f"t{number}", "c", snapshot, b"e", message_id="m", max_running=1)
            for number, node in enumerate([store, other_node] * 10)
        )
    )
    assert len({task.id for task, _ in results}) == 1
    assert sum(new for _, new in results) == 1


async def test_the_limit_on_running_tasks_holds_across_nodes(store, other_node):
    sends = [add(node, task_id=f"t{n}", max_running=3) for n, node in enumerate([store, other_node] * 10)]
    results = await asyncio.gather(*sends, return_exceptions=True)
    assert sum(isinstance(result, LimitReached) for result in results) == 17
    assert await store.progress.running("alice") == len(await listed(store.view("alice"))) == 3


async def test_a_waiting_task_gives_up_its_place_and_needs_one_to_go_on(store):
    await add(store, max_running=1)
    await move(store, max_running=1)
    await move(store, "input-required")
    await add(store, task_id="second", state="submitted", max_running=1)
    with pytest.raises(LimitReached, match="1 tasks running"):
        await move(store, max_running=1)
    await move(store, "failed", task_id="second")
    assert (await move(store, max_running=1)).version == 4


async def test_of_two_writers_at_one_version_one_wins(store, other_node):
    await add(store, message_id="m")
    results = await asyncio.gather(
        move(store, version=1), move(other_node, version=1), return_exceptions=True
    )
    (lost,) = (result for result in results if isinstance(result, Conflict))
    assert lost.current in results
    assert await add(store, task_id="again", message_id="m") == lost.current
    await move(store, "completed", version=2)
    assert await versions(store.view("alice").events("t")) == [1, 2, 3]


@pytest.mark.parametrize("end", TERMINAL)
async def test_an_end_is_final(store, end):
    await add(store)
    ended = await move(store, end)
    for version in None, 1, 2:
        with pytest.raises(Conflict):
            await move(store, "completed", version=version)
    assert await store.view("alice").get("t") == ended


async def test_an_end_without_an_event_and_an_unknown_state_are_refused(store):
    task = await add(store)
    with pytest.raises(ValueError, match="needs an event"):
        await move(store, "completed", None)
    with pytest.raises(ValueError, match="not a task state"):
        await move(store, "cancelled")
    assert await store.view("alice").get("t") == task


async def test_unfinished_gives_every_owners_running_tasks_once(store):
    states = ["working", "submitted", "working", "input-required", "completed"]
    await asyncio.gather(*(add(store, f"o{n % 7}", f"é {n}", states[n % 5]) for n in range(200)))
    found = [task.id async for task in store.progress.unfinished()]
    assert sorted(found) == sorted(f"é {n}" for n in range(200) if n % 5 < 3)


async def test_listing_filters_and_pages_newest_first_with_ties_by_id(store):
    rows = [(n // 4 * 5, f"t{n:02}", f"c{n % 2}", ["working", "failed", "working"][n % 3]) for n in range(24)]
    for time, task_id, context, state in rows:
        await add(store, "alice", task_id, "submitted", 99, context)
        await move(store, state, task_id=task_id, time=time)
    for context in None, "c1", "none":
        for state in None, "failed", "submitted":
            for since in -5, 10, 10**30:
                expected = [
                    row[1]
                    for row in sorted(rows, reverse=True)
                    if row[0] >= since and context in (None, row[2]) and state in (None, row[3])
                ]
                assert await listed(store.view("alice"), Query(context, state, since), 3) == expected


async def test_new_tasks_do_not_shift_a_listing_that_is_under_way(store):
    for time in range(4):
        await add(store, task_id=f"t{time}", time=time)
    first = await store.view("alice").page(size=2)
    await add(store, task_id="new", time=9)
    second = await store.view("alice").page(size=2, token=first.next_token)
    assert ([task.id for task in second.tasks], second.total, second.next_token) == (["t1", "t0"], 5, "")


async def test_a_page_token_is_good_for_its_owner_query_and_keys_only(store, task_location):
    for time in range(3):
        await add(store, task_id=f"t.{time}", time=time)
    alice = store.view("alice")
    token = (await alice.page(size=1)).next_token
    attempts = [store.view("bob").page(token=token)]
    attempts += [
        alice.page(query, 1, token) for query in (Query("c"), Query(None, "working"), Query(since=1))
    ]
    attempts += [alice.page(token=bad) for bad in ("9" + token, token[:-1], token + "=", "é", "\ud800.", ".")]
    for attempt in attempts:
        with pytest.raises(Invalid, match="page token"):
            await attempt
    async with task_store_at(task_location, [b"n" * 32, KEY]) as rotated:
        page = await rotated.view("alice").page(size=1, token=token)
    assert page.tasks[0].id == "t.1"
    with pytest.raises(Invalid, match="page token"):
        await alice.page(token=page.next_token)


async def test_page_sizes_are_limited(store):
    for size in 0, 101:
        with pytest.raises(Invalid, match="from 1 to 100"):
            await store.view("alice").page(size=size)


async def test_expiry_leaves_nothing_behind(store, task_location):
    for task_id, state in ("a:1", "completed"), ("b", "failed"), ("c", "canceled"):
        await add(store, "org:alice", task_id, message_id=task_id, config=PushConfig("p", b""))
        await store.view("org:alice").share(task_id, "bob")
        await store.view("bob").set_config(task_id, PushConfig("p", b""))
        await move(store, state, task_id=task_id)
    in_flight, *_ = await store.dispatch.claim(2, 60)
    assert contents(task_location)
    batches = []
    while expired := await store.cleanup.expire(0, limit=2):
        batches.append(expired)
        await store.cleanup.forget(expired)
    assert [len(batch) for batch in batches] == [2, 1]
    assert sorted(batches[0] + batches[1]) == ["a:1", "b", "c"]
    assert not await store.retry.later(in_flight, 0)
    assert not await store.dispatch.done(in_flight)
    with pytest.raises(TaskNotFound):
        await move(store, task_id="b")
    assert contents(task_location) == []


async def test_expiry_spares_running_waiting_and_recent_tasks(store):
    await add(store, state="input-required")
    await move(store, "working")
    await add(store, task_id="asks", state="input-required")
    await add(store, task_id="done", state="completed")
    assert await store.cleanup.expire(600) == []
    assert await store.cleanup.expire(0) == ["done"]
    assert await listed(store.view("alice")) == ["t", "asks"]
    for which, task_id in ("running", "t"), ("waiting", "asks"):
        assert [head.id async for head in store.progress.heads(which)] == [task_id]


async def test_a_page_of_large_tasks_is_cut_short_and_none_is_skipped(store):
    alice, pages, token = store.view("alice"), [], ""
    for task_id, megabytes in ("a", 1), ("b", 1), ("c", 3), ("d", 5):
        await alice.create(task_id, "c", Snapshot("working", 1, bytes(megabytes * 2**20)), b"1")
    while token or not pages:
        page = await alice.page(token=token)
        pages.append([task.id for task in page.tasks])
        token = page.next_token
    assert pages == [["d"], ["c", "b"], ["a"]]


async def test_an_expired_id_comes_back_until_its_run_is_deleted(store, other_node):
    await add(store, state="completed")
    assert await store.cleanup.expire(0) == await other_node.cleanup.expire(600) == ["t"]
    await other_node.cleanup.forget(["t"])
    assert await store.cleanup.expire(0) == []


async def test_tasks_and_runs_share_one_private_file(tmp_path):
    path = tmp_path / "store.db"
    runs = store_at(path)
    runs.open()
    await runs.create("t", "skill", "goal", b"chunk")
    async with task_store_at(path, [KEY]) as tasks:
        await add(tasks)
    assert (await runs.read("t")).chunks == [b"chunk"]
    await runs.close()
    assert path.stat().st_mode & 0o077 == 0


async def test_a_file_that_is_no_store_is_left_as_it_was(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("notes " * 100)
    with pytest.raises(StoreError, match="is no store"):
        async with task_store_at(path, [KEY]):
            pass
    assert path.read_text() == "notes " * 100


@pytest.mark.parametrize("keys", [[], [b"short"], KEY, ["k" * 32]])
def test_weak_page_keys_are_refused(keys):
    with pytest.raises(ValueError, match="at least 16 bytes"):
        task_store_at(":memory:", keys)


async def test_the_listing_benchmark_runs_and_checks_its_pages(monkeypatch):
    assert all(min(pair) > 0 for pair in (await listing.measure([":memory:"] * 2, 5, 1)).values())
    monkeypatch.setitem(listing.QUERIES, "none", Query("no such context"))
    with pytest.raises(WrongResult, match="got 0 of 0"):
        await listing.measure([":memory:"] * 2, 5, 1)
