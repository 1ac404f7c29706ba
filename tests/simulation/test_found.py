"""Programs that once failed, shrunk. Each is tried with its trouble at every moment."""

from dataclasses import replace
from itertools import product

from tests.simulation.program import Crash, Definition, Outage, Program, Site, Step, Stop
from tests.simulation.trial import fault_of, story_of


def program(*steps, restart=None, limits=None, **fields):
    root = Site(1, "skill", "s0a", steps=list(steps), restart=restart or {}, limits=limits or {})
    definitions = [Definition("s0a", ["read", "send"])]
    return Program(0, root, definitions, indirect={"*": ["*"]}, store=True, **fields)


def attempt(*sites):
    return Step("attempt", sites=list(sites))


def faults(programs):
    return [fault for each in programs if (fault := fault_of(each))]


def stopped_at_every_moment(program, **options):
    return (replace(program, stops=[Stop(moment, **options)]) for moment in range(2, 25))


def test_a_request_that_a_graceful_stop_cuts_short_is_charged_after_the_resume():
    asking = program(attempt(Site(2, "agent", "agent", seconds=1)))
    assert not faults(stopped_at_every_moment(asking))


def test_a_graceful_stop_is_heeded_while_the_root_is_about_to_restart():
    restarting = program(Step("hang"), restart={"times": 1, "backoff": 0}, limits={"timeout": 1})
    restarting.root.cleanup = [Step("sleep", seconds=1)]
    assert not faults(stopped_at_every_moment(restarting))
    assert not faults(stopped_at_every_moment(restarting, leaves=True))


def test_a_cancel_during_a_graceful_stop_ends_the_run_for_good():
    sending = program(attempt(Site(2, "tool", "send", seconds=1)), stops=[Stop(7)])
    assert not faults(replace(sending, cancel_at=moment) for moment in range(2, 20))


def test_a_clean_up_that_a_graceful_stop_holds_back_is_made_after_the_resume():
    cleanup = [Step("sleep", seconds=1), attempt(Site(4, "tool", "send"))]
    slow = Site(3, "skill", "s1a", limits={"timeout": 0.5}, steps=[Step("hang")], cleanup=cleanup)
    both = program(Step("gather", sites=[Site(2, "tool", "send", seconds=5), slow]))
    both.definitions = [Definition("s0a", ["send", "s1a"]), Definition("s1a", ["send"])]
    for story in map(story_of, stopped_at_every_moment(both)):
        assert sorted(note.site for note in story.notes("effect")) == [2, 4]


def test_a_spawner_keeps_back_room_after_a_turn_that_comes_from_the_record():
    spawned = Site(3, "agent", "agent", seconds=1)
    spawner = Site(2, "agent", "agent", steps=[Step("gather", sites=[spawned])])
    tight = replace(program(attempt(spawner), counts_tokens=True), limits={"max_tokens": 2000})
    assert not faults(replace(tight, crashes=[Crash(moment)]) for moment in range(2, 25))


def test_an_actor_that_was_refused_an_actor_of_its_own_is_rebuilt():
    message = Site(3, "message", "za", to=2, steps=[Step("start", 4, "za"), Step("start", 5, "za")])
    crowded = program(Step("start", 2, "za"), attempt(message), Step("sleep"), limits={"max_calls": 2})
    crowded.definitions = [Definition("s0a", ["za"]), Definition("za", ["za"])]
    assert not faults(stopped_at_every_moment(crowded))


def test_a_run_that_is_stopped_while_its_root_fails_says_that_it_can_be_resumed():
    slow = Site(2, "skill", "s1a", steps=[Step("hang")], cleanup=[Step("sleep", seconds=1)])
    failing = program(Step("spawn", sites=[slow]), Step("sleep", seconds=1), Step("fail"))
    failing.definitions = [Definition("s0a", ["s1a"]), Definition("s1a")]
    assert not faults(stopped_at_every_moment(failing))


def test_an_effect_finishes_though_its_caller_fails_during_a_graceful_stop():
    sending = Step("spawn", sites=[Site(2, "tool", "send", seconds=2)])
    failing = program(sending, Step("sleep", seconds=1), Step("fail"))
    assert not faults(stopped_at_every_moment(failing))


def test_a_stop_whose_time_is_up_reaches_the_calls_of_a_clean_up():
    cleanup = [attempt(Site(3, "tool", "send"))]
    slow = Site(2, "skill", "s1a", limits={"timeout": 0.5}, steps=[Step("hang")], cleanup=cleanup)
    cleaning = program(attempt(slow), store_seconds=0.1)
    cleaning.definitions = [Definition("s0a", ["s1a"]), Definition("s1a", ["send"])]
    assert not faults(stopped_at_every_moment(cleaning, drain=0))


def test_a_result_waits_out_an_outage_though_its_call_was_stopped_meanwhile():
    reading = Step("gather", sites=[Site(2, "tool", "read", seconds=0.2)], limits={"timeout": 0.5})
    timed = program(reading, Step("sleep", seconds=1))
    outages = [Outage(moment, 30, silent=True) for moment in range(2, 10)]
    troubles = product(outages, map(Crash, range(10, 20)))
    assert not faults(replace(timed, outages=[outage], crashes=[crash]) for outage, crash in troubles)


def test_nobody_is_asked_about_an_effect_that_an_outage_held_back_until_a_stop_was_over():
    sending = program(attempt(Site(2, "tool", "send")))
    moments = product(range(2, 8), repeat=2)
    assert not faults(replace(sending, outages=[Outage(away, 30)], stops=[Stop(at)]) for away, at in moments)


def test_a_cancelled_run_does_not_wait_out_an_outage():
    reading = program(Step("gather", sites=[Site(2, "tool", "read", seconds=0.2)]), Step("sleep", seconds=1))
    moments = product(range(2, 8), repeat=2)
    assert not faults(replace(reading, outages=[Outage(away, 30)], cancel_at=at) for away, at in moments)


def test_a_resumed_agent_reserves_no_more_than_its_request_can_cost():
    agent = Site(3, "agent", "agent", steps=[Step("gather", sites=[Site(4, "tool", "send")])])
    message = Site(5, "message", "za", to=2, steps=[attempt(Site(6, "skill", "s0a"))])
    both = program(Step("start", 2, "za"), Step("gather", sites=[agent, message]))
    both.definitions = [Definition("s0a", ["za"]), Definition("za")]
    assert not faults(replace(both, schedule=number, stops=[Stop(9)]) for number in range(20))


def test_a_clean_up_whose_result_waits_for_the_store_is_not_cut_short():
    cleaning = program(Step("swallow", seconds=1), limits={"timeout": 0.5})
    cleaning.root.cleanup = [Step("spawn", sites=[Site(2, "tool", "read")])]
    troubles = product((Outage(moment, 30) for moment in range(11, 16)), map(Crash, range(20, 27)))
    assert not faults(replace(cleaning, outages=[outage], crashes=[crash]) for outage, crash in troubles)


def test_a_handler_that_was_abandoned_is_abandoned_again_when_its_actor_is_rebuilt():
    stuck = Site(3, "message", "za", to=2, limits={"timeout": 0.5}, steps=[Step("swallow", seconds=5)])
    waiting = program(Step("start", 2, "za"), attempt(stuck), Step("sleep", seconds=1))
    waiting.definitions = [Definition("s0a", ["za"]), Definition("za")]
    assert not faults(replace(waiting, crashes=[Crash(moment)]) for moment in range(18, 24))
