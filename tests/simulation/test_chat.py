"""Random chats keep every rule. docs/simulation.md says how to run more of them."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.chat import script
from tests.simulation.chat.breaks import BREAKS
from tests.simulation.chat.features import FEATURES, features_of
from tests.simulation.chat.oracle import first_fault
from tests.simulation.chat.script import Chat, Layer, Trouble, Turn, Wish
from tests.simulation.chat.trial import fault_of, generate, story_of
from tests.simulation.mutation import mutated
from tests.simulation.program import show

SEEDS = range(130)


def test_random_chats_keep_every_rule_and_reach_every_feature():
    stories = {seed: story_of(generate(seed)) for seed in SEEDS}
    assert not {seed: fault for seed, story in stories.items() if (fault := first_fault(story))}
    assert not set(FEATURES).difference(*map(features_of, stories.values()))


def test_every_break_still_fits_the_source():
    for old, new in BREAKS.values():
        with mutated(old, new):
            pass


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("An overtaken turn's answer is lost", "transcript"),
        ("A summary lists no effects", "compaction"),
        ("around_model runs in reverse order", "order"),
        ("A condition sees no defaults", "conditions"),
    ],
)
def test_a_broken_rule_is_caught(name, check):
    with mutated(*BREAKS[name]):
        assert next(filter(None, map(fault_of, map(generate, SEEDS))))[0] == check


def test_the_oracle_loads_nothing_of_the_product():
    code = "import sys, tests.simulation.chat.oracle; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True)
    assert not {name.partition(".")[0] for name in loaded.split()} & {"actors", "supervisors", "orchestrator"}


def test_a_printed_chat_is_python_for_the_same_run():
    def moments(chat):
        return [(note.what, note.turn, note.time) for note in story_of(chat).notes]

    for chat in map(generate, range(3)):
        assert moments(eval(show(chat), vars(script))) == moments(chat)


def faults_at_each(moments, kind, turns, **more):
    """With the trouble at each of these moments, so that one write more or less does not hide a fault."""
    chats = (Chat(0, turns, troubles=[Trouble(kind, moment)], **more) for moment in moments)
    return [(chat.troubles, fault) for chat in chats if (fault := fault_of(chat))]


def test_a_turn_that_was_answered_outlasts_a_loss_of_power():
    assert not faults_at_each(range(12, 16), "power", [Turn(1), Turn(2, at=1)])


def test_turns_that_are_stopped_at_any_point_come_back_with_whole_histories_and_one_answer_each():
    turns = [Turn(1, steps=[[Wish("read", 1)]], pause=0.5), Turn(2, pause=0.2), Turn(3)]
    assert not faults_at_each(range(6, 23), "stop", turns)


def test_a_turn_that_is_cancelled_while_it_closes_a_dead_one_leaves_the_conversation_whole():
    turns = [Turn(1, pause=2), Turn(2, at=1, cancel_at=2), Turn(3, at=3)]
    assert not faults_at_each([4], "crash", turns, store_seconds=0.001)


def test_turns_that_are_cancelled_in_an_outage_are_kept_though_their_conversation_is_new():
    for turns in [Turn(1, cancel_after=0.2)], [Turn(1), Turn(2, cancel_after=0.2)]:
        for moment in range(1, 8):
            chat = Chat(0, turns, [Layer("observes")], troubles=[Trouble("outage", moment, seconds=3)])
            assert fault_of(chat) is None, moment


def test_an_effect_that_another_turn_makes_after_all_is_asked_about_anew():
    first = Turn(1, steps=[[Wish("pay", 1, again=True)]], pause=1)
    second = Turn(2, at=0.5, steps=[[Wish("pay", 1, again=True)]], person_seconds=1)
    assert not faults_at_each(range(9, 14), "crash", [first, second])


def test_a_refusal_that_the_conversation_has_is_not_decided_afresh_after_a_crash():
    turns, layers = [Turn(1, steps=[[Wish("read", 1)]])], [Layer("refuses", on="read", turns=[1])]
    assert not faults_at_each(range(11, 16), "crash", turns, layers=layers)


def test_a_summary_lists_an_effect_in_doubt_that_a_person_did_not_let_run_again():
    turns = [Turn(1, size=500, steps=[[Wish("pay", 1, rejected=True)], [Wish("read", 2, size=2000)]])]
    assert not faults_at_each(range(11, 14), "crash", turns, window_bytes=5200)


def test_a_resume_shortens_no_result_that_fits():
    turns = [Turn(1, size=500, steps=[[Wish("pay", 1, size=600)]])]
    assert not faults_at_each(range(12, 16), "stop", turns, window_bytes=5200)


def test_an_unknown_window_is_learnt_from_a_model_that_counts_tokens():
    turns = [Turn(n, at=n, size=600) for n in range(1, 5)]
    assert not fault_of(Chat(0, turns, window_bytes=5200, window_is="unknown", counts_tokens=True))


def test_text_that_is_denser_than_expected_does_not_shrink_the_window_for_good():
    turns = [
        Turn(n, at=n, size=600, steps=[[Wish("read", n, size=size)]]) for n, size in [(1, 9000), (2, 800)]
    ]
    requests = story_of(Chat(0, turns, window_bytes=5200, bytes_per_token=2)).all("request", turns[1])
    assert requests[0].too_long and requests[-1].shown[-1].text.endswith('End."')


def test_an_effect_of_a_failed_turn_is_asked_about_although_middleware_answered_for_it():
    pays = [[Wish("pay", 1, amount=50)]]
    again = [[Wish("pay", 1, amount=50, again=True)]]
    layer = script.Layer(around_call="swallows", around_model="fails after", on="agent", turns=[1])
    chat = Chat(0, [Turn(1, steps=pays), Turn(2, at=2, steps=again)], layers=[layer])
    assert fault_of(chat) is None
    assert story_of(chat).all("held", kind="effect")
