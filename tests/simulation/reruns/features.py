"""What the plans are meant to reach. If no seed did, a check could pass only because it is never tried."""

from tests.simulation.reruns.oracle import ACTING, twin_of, was_held

_MET = "an Actor", "a MiniAgent", "a restart", "an effect", "a person", "a budget"
FEATURES = {
    *(f"{act}: {what}" for act in ("retry", "replay", "fork") for what in _MET),
    *(f"{act}: {what}" for act in ("retry", "fork") for what in ("a crash", "a graceful stop", "an outage")),
    *(f"replay: a call was {edit}" for edit in ("added", "dropped", "changed")),
    "retry: compared with a twin",
    "retry: under a higher limit",
    "retry: of a retry",
    "retry: of a fork",
    "replay: of a retry",
    "replay: of a fork",
    "replay: of a run that was resumed",
    "fork: of a retry",
    "fork: of a fork",
    "fork: of edited code",
    "fork: an effect is taken over",
}


def features_of(plan, chapters):
    return {f"{each.act.kind}: {what}" for each in chapters[1:] for what in _features(plan, each)} & FEATURES


def _features(plan, chapter):
    kind, story = chapter.act.kind, chapter.story
    calls = [call for call in (chapter.before if kind == "replay" else chapter.story).calls if call.site]
    acting = [call for call in calls if call.site.name in ACTING]
    rules = {call.own_error.rule for call in calls if call.own_error}
    found = {
        "an Actor": any(call.site.kind == "message" and call.ran for call in calls),
        "a MiniAgent": any(call.requests for call in calls),
        "a restart": any(call.span.restarts for call in (chapter.before.calls if kind == "retry" else calls)),
        "an effect": any(call.notes["effect"] for call in calls),
        "a person": any(map(was_held, calls)),
        "a budget": rules & {"max_calls", "max_tokens", "max_cost"},
        "a crash": any(life.died for life in story.lives),
        "a graceful stop": any(life.result and life.result.status == "interrupted" for life in story.lives),
        "an outage": story.notes("write failed"),
        f"a call was {chapter.act.edit}": chapter.edited,
        "of edited code": chapter.edited,
        "compared with a twin": kind == "retry" and twin_of(plan, chapter),
        "under a higher limit": chapter.raised,
        f"of a {chapter.before.act.kind}": True,
        "of a run that was resumed": len(chapter.before.story.running_lives) > 1,
        "an effect is taken over": any(c.result and c.result.status == "ok" and not c.ran for c in acting),
    }
    return [name for name, is_found in found.items() if is_found]
