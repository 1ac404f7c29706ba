"""A run that was resumed, or lost its store for a while, against the same program left undisturbed.

Two runs may differ wherever a race decides. So a site is compared only if no race touched it, or anything
below it, in either run. If that holds for the root, the whole outcome is compared.
"""

import math
import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from tests.simulation.oracle.story import is_put_away, named
from tests.simulation.program import WRITERS, walk

# These count their tries in the world, where a crash can use one up.
COUNTED_FAULTS = ("flaky", "cut short", "outage")
RACING_STEPS = ("flaky", "cancel", "give up")


class Comparison:
    def __init__(self, story):
        self.story, self.rules = story, story.rules
        failures = [note.at for note in story.notes("write failed")]
        resumes = [life.notes[0].at for life in story.running_lives[1:] if life.notes]
        self._since = min(failures + resumes, default=None)

    @cached_property
    def _twin(self):
        story, program = self.story, self.story.program
        calm = replace(program, crashes=[], stops=[], outages=[], suspends=False, cancel_at=0)
        calm.schedule += 1
        calm.store = _may_need_a_person(self.rules)  # a run without one is much quicker
        return type(story)(calm, story.rerun(calm), None)

    @cached_property
    def _raced(self):
        """The numbers of the sites that cannot be compared. With nothing to compare, it is all of them."""
        if self._since is not None:
            raced = _raced_by_design(self.rules) | _raced_in(self.story)
            if self.story.program.root.n not in raced or self._disturbed(raced):
                return raced | _raced_in(self._twin)
        return set(self.rules.sites)

    def _disturbed(self, raced):
        """The calls that came to their own end after the first disturbance."""
        calls = (call for call in _outcomes(self.story) if call.site.n not in raced)
        return [call for call in calls if call.end.at > self._since]

    @property
    def is_whole(self):
        return self.story.program.root.n not in self._raced

    @cached_property
    def pairs(self):
        """Each call that can be compared, with its like in the undisturbed run."""
        if len(self._raced) == len(self.rules.sites):
            return []
        theirs = {call.site.n: call for call in _outcomes(self._twin)}
        return [(call, theirs[call.site.n]) for call in self._disturbed(self._raced) if call.site.n in theirs]

    def differences(self):
        for ours, theirs in self.pairs:
            exact = self._had_the_same_inputs(ours, theirs)
            gist = _gist(self.story, ours.life, ours.result, exact)
            other = _gist(self._twin, theirs.life, theirs.result, exact)
            if gist != other:
                yield f"{ours} ends as {gist}, but undisturbed as {other}"
        if self.is_whole:
            exact = self._may_be_exact
            ours, theirs = (_whole(story, exact) for story in (self.story, self._twin))
            if ours != theirs:
                yield f"It ends as {ours}, but undisturbed as {theirs}"

    @cached_property
    def _may_be_exact(self):
        """Tokens are counted only when a budget is tight, and then a model may be shown less."""
        is_tight = self.story.notes("count") or self._twin.notes("count")
        return not (is_tight or _shares_state(self.rules) or _may_skip_a_restart(self.rules))

    def _had_the_same_inputs(self, ours, theirs):
        """Then what it has seen, and what it has used, must be the same too."""
        if not self._may_be_exact or ours.site.kind == "tool":
            return False
        if any(call.span.restarts for story in (self.story, self._twin) for call in story.calls):
            ids = defaultdict(set)  # a call that is made again gets part of its work from the record
            for story in self.story, self._twin:
                for call in story.calls:
                    ids[story, call.site and call.site.n].add(call.id)
            if len(ids[self.story, ours.site.n]) > 1 or len(ids[self._twin, ours.site.n]) > 1:
                return False
        if self.is_whole:
            return True
        below = list(walk(ours.site))
        return (
            _told(ours) == _told(theirs)
            and not any(site.handed or site.judges or site.kind == "message" for site in below)
            and not any(step.op in ("peek", "support") for site in below for step in site.steps)
        )


def comparison_of(story):
    if not hasattr(story, "comparison"):
        story.comparison = Comparison(story)
    return story.comparison


def undisturbed(story):
    return comparison_of(story).differences()


def _may_need_a_person(rules):
    return any(rules.is_held(s) or s.kind == "question" or rules.restart(s) for s in rules.sites.values())


def _outcomes(story):
    return (call for call in story.calls if call.site and call.result and not call.is_put_away)


def _told(call):
    return call.started.goal, call.started.arguments.get("told"), call.started.arguments.get("input")


def _with_those_above(rules, sites):
    return {above.n for site in sites for above in rules.paths[site.n]}


def _raced_by_design(rules):
    def is_racy(site):
        return (
            site.fault in COUNTED_FAULTS
            or any(s.op in RACING_STEPS or (s.op == "as_completed" and s.count) for s in site.steps)
            # A message from outside its starter's subtree races the start and the end of its Actor.
            or (site.to and rules.starters[site.to] not in rules.paths[site.n])
        )

    racy = [site for site in rules.sites.values() if is_racy(site)]
    return _with_those_above(rules, racy)


def _raced_in(story):
    rules, racy = story.rules, []
    restarted = {
        (life, event.id)
        for life in story.lives
        for event in life.events
        if named(event) == "CallRestarted" and _was_raced(event.error)
    }
    for call in story.calls:
        if (
            _ended_by_a_race(call)
            or (call.life, call.id) in restarted
            or call.notes["no ref"]
            or (call.cleans_up and not call.is_put_away)  # it may do less than it otherwise would
        ):
            racy.append(call.site or call.parent.site)
    if story.notes("cancel asked"):
        racy.append(story.program.root)
    if racy or _shares_state(rules) or _raced_by_design(rules):  # a decision rests on all that came before
        racy += (site for site in rules.sites.values() if any(step.op == "decide" for step in site.steps))
    return _with_those_above(rules, racy)


def _ended_by_a_race(call):
    """The store may have an end that its process did not live to show, other than by tidying up."""
    error = getattr(call.ended.result, "error", None)
    if not error or error.path != call.path or is_put_away(error):
        return False
    return _was_raced(error) and (call.end or "The run was cancelled" not in error.message)


def _was_raced(error):
    return (
        error.status in ("cancelled", "timed_out")
        or error.rule in ("max_calls", "max_tokens", "max_cost")
        or any(words in error.message for words in ("has stopped", "leaves no time", "wait for ever"))
    )


def _shares_state(rules):
    """What an Actor or a written document passes on depends on who came first."""
    sites = rules.sites.values()
    if any(
        site.name in WRITERS or (site.kind == "message" and not _is_in_turn(rules, site)) for site in sites
    ):
        return True
    # So does what a judge quotes, if it is handed results in the order in which they came.
    is_unordered = any(step.op == "as_completed" for step in rules.steps.values())
    return is_unordered and any(site.handed and site.judges for site in sites)


def _may_skip_a_restart(rules):
    """None is made if its backoff would outlast a timeout above, and a resume starts those anew."""
    return any(
        "timeout" in rules.program.limits
        or "timeout" in rules.own_limits(above)
        or (above.n in rules.steps and "timeout" in rules.steps[above.n].limits)
        for site in rules.sites.values()
        if rules.restart(site).get("backoff")
        for above in rules.paths[site.n]
    )


def _is_in_turn(rules, message):
    """The root sends it, and waits for the reply."""
    return len(rules.paths[message.n]) == 2 and rules.steps[message.n].op in ("call", "attempt")


def _whole(story, exact):
    """The stored result, the effects that were made, and whether a person was asked about a repeat."""
    last = story.lives[-1]
    effects = sorted({note.site for note in story.notes("effect")})
    return (
        _gist(story, last, last.result, exact),
        effects,
        exact and any("-d" in item for item in story.items),
    )


def _beyond_the_answers(story, life, result):
    """The tokens charged for requests that were cut short, and in excess where a model did not report any."""
    tokens = 0
    for call in (call for call in story.calls if call.requests and call.is_under(result)):
        horizon = math.inf if call.life is life else life.found.get(call.life, 0)
        for request in (each for each in call.requests if each.end and each.end.at < horizon):
            used = 0 if call.stopped_before(request.end) else sum(request.note.billed[:2])
            tokens += request.charged.usage.input + request.charged.usage.output - used
    return tokens


def _gist(story, life, result, exact):
    def in_order(got):
        if not isinstance(got, list):
            return got
        return sorted((in_order(each) for each in got if exact or not _is_support(each)), key=repr)

    told = result.value if result.status == "ok" else result.error.rule
    if isinstance(told, dict):
        told = in_order(told["got"]), exact and told["saw"]
    elif result.status == "ok" and not exact:
        told = told.partition("]")[0] if str(told).startswith("Done") else None  # the calls that failed
    if not exact:
        return result.status, told
    # The label of a Ref has a number that depends on the order of earlier calls, and so has its length.
    shows_refs = any(re.search(r"z\w #\d", note.shown) for note in story.notes("request"))
    tokens = None if shows_refs else result.usage.tokens - _beyond_the_answers(story, life, result)
    return result.status, told, result.usage.calls, tokens


def _is_support(got):
    return isinstance(got, list) and got[:1] == ["support"]
