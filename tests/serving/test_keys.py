"""Compound keys are reversible, so no two lists of names share one."""

import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator.storage.tasks.keys import key, parts

NAMES = st.text(st.characters() | st.sampled_from(":%3A*?[]{}\\\0\ud800"))


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(NAMES, min_size=1, max_size=4))
@example(["org:alice", "task"])
@example(["org%3Aalice", ""])
@example(["\ud83d\ude00", "\U0001f600"])
def test_a_key_gives_back_its_parts_and_holds_nothing_that_redis_treats_specially(names):
    assert parts(key(*names)) == names
    assert re.fullmatch(r"[A-Za-z0-9_.~%:-]*", key(*names))


def test_moving_a_colon_between_parts_gives_another_key():
    assert key("org:alice", "task") != key("org", "alice:task")
