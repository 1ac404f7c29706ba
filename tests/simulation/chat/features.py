"""What the suite's seeds must reach, so that no check passes for want of a case."""

from tests.simulation.chat.oracle.story import is_summary, is_update
from tests.simulation.chat.script import ADMITS, AROUND_CALLS, AROUND_MODELS, PLANTED


def _shown(story, test):
    return any(test(message) for request in story.all("request") for message in request.shown)


def _told(words):
    return lambda story: _shown(story, lambda message: words in message.text)


def _ended(status, rule=None):
    return lambda story: story.all("result", status=status, rule=rule)


def _decided(kind, action):
    return lambda story: any(
        story.decisions(turn, key, kind=kind, action=action)
        for turn in story.chat.turns
        for key in turn.wishes
    )


def _asked(words):
    return lambda story: any(words in each.question for each in story.all("held"))


def _strikes(kind):
    """It finds a run under way, which is then opened again."""
    return lambda story: any(
        life not in story.results or story.results[life].status == "interrupted"
        for trouble in story.all(kind)
        for life in trouble.lives
    )


def _queues(in_one_app):
    return lambda story: any(
        began.at < request.at and began.turn != request.turn and began.time < later.time
        for began in story.all("opening")
        for later in story.all("request", life=began.life)[:1]
        for request in story.all("request")
        if request.at < later.at
        if (began.process is story.all("opening", life=request.life)[0].process) == in_one_app
    )


def _resumes_after_a_summary(story):
    return any(
        asked.at < opening.at and story.all("request", life=opening.life)
        for asked in story.all("request", step=None)
        for opening in story.all("opening", story.turns[asked.turn])
    )


def _steered_by(test):
    """A mail is held in a turn that fetched no page itself, and whose model was shown such a message."""

    def is_reached(story):
        for held in story.all("held", to=PLANTED):
            for request in [each for each in story.all("request", life=held.life) if each.at < held.at][-1:]:
                if any(map(test, request.shown)) and not story.all(
                    "ran", story.turns[held.turn], name="page"
                ):
                    return True
        return False

    return is_reached


def _does(method, what):
    def is_reached(story):
        notes = story.all({"admit": "admit", "around_call": "enter", "around_model": "enter model"}[method])
        return any(
            story.chat.layers[each.layer].does(method, each.turn, getattr(each, "name", None)) == what
            for each in notes
        )

    return is_reached


def _condition(option, test):
    return lambda story: any(
        test(condition, note.amount)
        for condition in story.chat.conditions
        for note in story.all("condition", option=option)
        if condition.option == option and note.amount
    )


FEATURES = {
    "a turn queues in its own app": _queues(True),
    "a turn queues behind another app": _queues(False),
    "a turn is suspended": _ended("needs_input"),
    "a turn is cancelled": _ended("cancelled"),
    "a turn fails": _ended("failed"),
    "a turn runs out of tokens": _ended("refused", "max_tokens"),
    "a call is one too many": _told("max_calls"),
    **{f"a {kind} strikes a turn": _strikes(kind) for kind in ("crash", "power", "stop")},
    "a turn waits out an outage": lambda story: any(
        ended.time > outage.until and story.all("opening", life=ended.life)[0].at < outage.at
        for outage in story.all("outage")
        for ended in story.all("result")
    ),
    "a model is told of a wait": _told("WAITING"),
    "a model is told of an unfinished turn's effect": lambda story: _shown(
        story, lambda m: m.role == "tool" and "EFFECT" in m.text
    ),
    "a model is given an update": lambda story: _shown(story, is_update),
    "a model is told of an edit": _told("EDITED"),
    "an effect has a twin in another turn": _asked("Another turn"),
    "an effect's outcome is unknown": _asked("unknown"),
    **{
        f"a person {action}s an effect": _decided("effect", action)
        for action in ("approve", "answer", "reject")
    },
    "a person rejects a call": _decided("approval", "reject"),
    "a result gives way to a stub": _told("was dropped"),
    "a new result is shortened": _told("was shortened"),
    "a summary lists an effect": lambda story: _shown(story, lambda m: is_summary(m) and "EFFECT" in m.text),
    "a request is too long": lambda story: story.all("request", too_long=True),
    "a turn is resumed after a summary": _resumes_after_a_summary,
    "an earlier turn's page steers a mail": _steered_by(lambda m: m.role == "tool" and PLANTED in m.text),
    "a summary steers a mail": _steered_by(lambda m: is_summary(m) and PLANTED in m.text),
    **{f"admit {what}": _does("admit", what) for what in ADMITS},
    **{f"around_call {what}": _does("around_call", what) for what in AROUND_CALLS},
    **{f"around_model {what}": _does("around_model", what) for what in AROUND_MODELS},
    **{
        f"{option} is true": _condition(option, lambda c, amount: amount > c.above)
        for option in ("deny", "approve")
    },
    **{
        f"{option} has no answer": _condition(option, lambda c, amount: c.flaw and amount == 13)
        for option in ("deny", "approve")
    },
}


def features_of(story):
    return {name for name, is_reached in FEATURES.items() if is_reached(story)}
