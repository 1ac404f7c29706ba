"""Budgets, kept a second time: nothing passes one, nothing stays reserved, and each refusal has a reason."""

import math
from collections import Counter, defaultdict
from functools import lru_cache

from tests.simulation.oracle.story import named
from tests.simulation.program import EFFECTS, WRITERS
from tests.simulation.record import site_number

ADMISSION = ("cycle", "max_depth", "max_calls", "undeclared", "indirect", "denied", "invalid_arguments")
RECORDED = ("denied", "max_tokens", "max_cost")  # a fork takes these refusals from the record
CENT = 1e-9
SMALLEST_CAP, LAST_TURN_CAP = 16, 1_000


def price(tokens_in, tokens_out, cache_read, cache_write):
    return (3 * (tokens_in - cache_read - cache_write) + cache_read + 4 * cache_write + 15 * tokens_out) / 1e6


class Books:
    """One process's accounts: its own doings, and what the store kept of earlier ones."""

    def __init__(self, story, life):
        self.story, self.life = story, life
        self.admitted, self.requests = {}, []
        self._budgets = {}
        for call in story.calls:
            horizon = math.inf if call.life is life else life.found.get(call.life, 0)
            if call.span.start.at < horizon:
                surely, maybe = self._was_admitted(call)
                before = self.admitted.get(call.id, (call, 0, 0))
                self.admitted[call.id] = call, max(surely, before[1]), max(maybe, before[2])
            self.requests += (each for each in call.requests if each.end and each.end.at < horizon)

    def _was_admitted(self, call):
        """Surely, and maybe: one that is cancelled before it runs looks like one that came too late."""
        if call.ran or call.children or call.waits:
            return 1, 1
        result = call.ended.result
        if result.status == "refused" and "A person rejected" in result.error.message:
            return 1, 1
        if result.status == "cancelled" or call.is_put_away or not call.end:
            return 0, 1
        if result.status == "refused" and result.error.rule in ADMISSION:
            return 0, int("needs a person" in result.error.message)
        return 1, 1

    def budgets(self, call):
        """Those that cover it, each as a key, its limits, and the depth from which it counts."""
        if call not in self._budgets:
            rules, parent, site = self.story.rules, call.parent, call.site
            found = list(self.budgets(parent)) if parent else [((), rules.run_limits, 0)]
            if parent and site and (step := rules.steps[site.n]).limits:
                # A skill that restarts makes a new gather, with a new budget.
                entered = [note.at for note in parent.notes["enter"] if note.at < call.span.start.at]
                attempt = entered[-1] if rules.restart(parent.site) else 0
                found.append(
                    (("gather", parent.id, id(step), attempt), step.limits, rules.depth(parent.site))
                )
            if site and (own := rules.own_limits(site)):
                found.append((call.id, own, rules.depth(site)))
            self._budgets[call] = found
        return self._budgets[call]

    def counting(self, call):
        """The budgets in which the call itself counts as one."""
        return [each for each in self.budgets(call) if call.parent and each[0] != call.id]

    def spent(self, before=math.inf):
        tokens, cost = Counter(), Counter()
        for request in self.requests:
            for key, _, _ in self.budgets(request.call) if request.end.at < before else ():
                tokens[key] += request.charged.usage.input + request.charged.usage.output
                cost[key] += request.charged.cost
        return tokens, cost


@lru_cache(maxsize=1)
def _all_books(story):
    return [Books(story, life) for life in story.running_lives if life.notes and life not in story.earlier]


def limits(story):
    for books in _all_books(story):
        used = defaultdict(Counter)
        for call, surely, _ in books.admitted.values():
            for key, bounds, _ in books.counting(call):
                used[key]["max_calls"] += surely
                if used[key]["max_calls"] > bounds.get("max_calls", math.inf):
                    yield f"{call} passed max_calls={bounds['max_calls']}."
            for _, bounds, base in books.budgets(call) if call.ran else ():
                if story.rules.depth(call.site) - base > bounds.get("max_depth", math.inf):
                    yield f"{call} passed max_depth={bounds['max_depth']}."
        for request in books.requests:
            billed = request.note.billed
            for key, bounds, _ in books.budgets(request.call):
                for rule, amount in ("max_tokens", billed[0] + billed[1]), ("max_cost", price(*billed)):
                    used[key][rule] += amount
                    if used[key][rule] > bounds.get(rule, math.inf) + CENT:
                        yield f"{request.call} brought {rule}={bounds[rule]} to {used[key][rule]}."
        yield from _concurrency(story, books)


def _concurrency(story, books):
    changes = []
    for call in story.calls_in(books.life):
        if call.ran and call.site.kind in ("tool", "agent"):
            ends = [note.at for note in call.notes["leave"] + call.notes["reply"]] + [math.inf]
            last = call.end.at if call.end else math.inf  # one that is abandoned counts no longer
            for note, end in zip(call.ran, ends, strict=False):
                changes += (note.at, 1, call), (min(end, last), -1, call)
    flying = Counter()
    for _, change, call in sorted(changes, key=lambda each: each[0]):
        for key, bounds, _ in books.budgets(call):
            flying[key] += change
            if flying[key] > bounds.get("max_concurrency", math.inf):
                yield f"{call} passed max_concurrency={bounds['max_concurrency']}."


def reservations(story):
    """`ctx.remaining` is what has not been spent, less at most the worst that requests in flight may cost."""
    for books in _all_books(story):
        calls = story.calls_in(books.life)
        agents = [call for call in calls if call.started.kind == "agent"]
        again = books.life is not story.lives[0] or any(call.span.restarts for call in calls)
        for call in calls:
            for note in call.notes["remaining"]:
                budgets = books.budgets(call)
                flying = [_in_flight(agent, note) for agent in agents if agent.open_at(note)]
                # A gather that is made again is also charged for what it gets from the record, and an agent
                # between requests may hold an amount that nothing shows. Both can only lower what is left.
                known = [each for each in budgets if not (again and "gather" in each[0])]
                is_all_known = all(flying) and known == budgets
                flying = filter(None, flying)
                for rule, spent, held in zip(
                    ("max_tokens", "max_cost"), books.spent(note.at), _held(books, flying), strict=True
                ):
                    left = {key: bounds[rule] - spent[key] for key, bounds, _ in known if rule in bounds}
                    if left:
                        least = max(min(amount - held[key] for key, amount in left.items()), 0) * is_all_known
                        most, told = max(min(left.values()), 0), getattr(note.left, rule)
                        if not least - CENT <= told <= most + CENT:
                            yield f"{call} has {rule}={told} left, not {least} to {most}."


def _in_flight(agent, note):
    sent = (each for each in agent.requests if each.note and each.note.at < note.at)
    return next((each for each in sent if not each.end or note.at < each.end.at), None)


def _held(books, requests):
    tokens, cost = Counter(), Counter()
    for request in requests:
        size, cap = request.note.size, request.note.cap
        for key, _, _ in books.budgets(request.call):
            tokens[key] += size + cap
            cost[key] += price(size, cap, 0, size)
    return tokens, cost


def usage(story):
    for books in _all_books(story):
        for call in story.calls_in(books.life):
            for request in call.requests:
                if request.end:
                    yield from _charge(request)
            if not call.result:
                continue
            below = [
                each for each in books.admitted.values() if each[0].is_under(call) and each[0] is not call
            ]
            charges = [request.charged for request in books.requests if request.call.is_under(call)]
            least, most = sum(each[1] for each in below), sum(each[2] for each in below)
            tokens = sum(each.usage.input + each.usage.output for each in charges)
            cost, told = sum(each.cost for each in charges), call.result.usage
            if not least <= told.calls <= most or told.tokens != tokens or abs(told.cost - cost) > CENT:
                yield f"{call} reports {told}, for {least} to {most} calls, {tokens} tokens and ${cost}."


def _charge(request):
    charged, note = request.charged, request.note
    tokens, billed = charged.usage.input + charged.usage.output, note.billed[0] + note.billed[1]
    more = tokens - billed, charged.cost - price(*note.billed)
    # A reply that comes after its call was abandoned has been charged in full by then.
    exact = note.outcome in ("reported", "error") and not request.call.ended.abandoned
    if min(more) < -CENT or (exact and max(more) > CENT):
        yield f"{request.call} was charged {charged.usage} and ${charged.cost}, for {note.billed}."


def refusals(story):
    for books in _all_books(story):
        for call in story.calls_in(books.life):
            error = call.own_error
            if error and error.status == "refused" and not _justified(story, books, call, error.rule):
                yield f"{call} was refused for no reason: {error.message}"


def _justified(story, books, call, rule):
    rules, site = story.rules, call.site
    if site is None and rule == "max_calls":
        return any(
            _actors(story, call, key) >= b.get(rule, math.inf) for key, b, _ in books.budgets(call.parent)
        )
    if site is None:
        return rule in rules.against_start(call.parent.site, call.path[-1])
    if rule in rules.against(site):
        return True
    if rule in RECORDED and not (call.ran or call.notes["count"]):
        errors = (getattr(each.ended.result, "error", None) for _, each in story.inherited(site))
        if any(error and (error.rule, error.path) == (rule, call.path) for error in errors):
            return True
    match rule:
        case "max_depth":
            return any(
                rules.depth(site) - base > b.get(rule, math.inf) for _, b, base in books.counting(call)
            )
        case "max_calls":
            return any(
                _most_calls(story, books, key, call) >= bounds.get(rule, math.inf)
                for key, bounds, _ in books.counting(call)
            )
        case "max_tokens" | "max_cost":
            return _out_of_money(story, books, call, rule)
        case "max_turns":
            first = next(
                each
                for each in rules.paths[site.n][::-1]
                if each.kind == "agent" and not rules.by_model(each)
            )
            return len(site.steps) + _reports_partial(rules, site) >= first.max_turns
        case "denied":
            needs_person = rules.is_held(site) or site.kind == "question" or site.name in ("send", "save")
            needs_person |= bool(story.ancestors) and site.name in (*EFFECTS, *WRITERS)
            rejected = any(
                event.id == call.id
                for kind in ("approval", "question")
                for _, event in story.decisions(kind, "reject")
            )
            return rejected or (needs_person and call.cleans_up)
        case "cycle":
            return site.kind == "message" and _closes_circle(story, call)
    return False


def _reports_partial(rules, site):
    return site.kind == "agent" and rules.by_model(site) and not site.judges


def _most_kept_back(story, life, key):
    """The input and output of the last turns that spawners and spawned agents may have set aside."""
    size = cap = 0
    for agent in story.calls_in(life):
        if agent.started.kind != "agent" or not _within(story, key, agent):
            continue
        # A turn that comes from the record keeps back room as it did when it was new.
        tries = [*_so_far(story, agent), *(call for _, call in story.inherited(agent.site))]
        if requests := [note for each in tries for note in each.notes["request"]]:
            steps = agent.site.steps
            spawned = max((sum(each.kind == "agent" for each in step.sites) for step in steps), default=0)
            turns = bool(spawned) + _reports_partial(story.rules, agent.site)
            size += turns * (max(note.size for note in requests) + (1 + spawned) * LAST_TURN_CAP)
            cap += turns * LAST_TURN_CAP
    return size, cap


def _so_far(story, call):
    """The call, and what it was in earlier processes."""
    return [e for e in story.calls if e.id == call.id and (e is call or e.life in call.life.found)]


def _actors(story, refused, key):
    """How many Actors the calls that are still open under a budget have set out to start before this one."""
    moment = refused.span.start
    starters = (c for c in story.calls_in(refused.life) if c.open_at(moment) and _within(story, key, c))
    return sum(note.op == "start" and note.at < moment.at for c in starters for note in c.notes["step"]) - 1


def _within(story, key, call):
    """Whether a call may count toward a budget. For a gather that includes what it gets from the record."""
    if "gather" not in key:
        return call.id[: len(key)] == key
    sites = (each for each in call.line[1:] if each.site)
    return any(id(story.rules.steps[each.site.n]) == key[2] for each in sites)


def _most_calls(story, books, key, refused):
    """Those that may have been counted toward a budget when a call was refused."""
    moment = refused.span.start.at
    count = 0
    for id_, (call, _, maybe) in books.admitted.items():
        if call.parent and id_ != key and _within(story, key, call):
            count += maybe * (call.submission.at < moment or len(_so_far(story, call)) > 1)
    for parent, site in _unstarted(story, refused):
        is_member = "gather" in key and id(story.rules.steps[site.n]) == key[2]
        count += is_member or _within(story, key, parent)
    return count


def _unstarted(story, refused):
    """The members of gathers that were admitted before a refusal, and whose process died before their turn.

    They have no span, and show only in the events of its tidying up. Each is given with its caller.
    """
    calls = {call.id: call for call in story.calls_in(refused.life)}
    for event in refused.life.events:
        if named(event) == "CallStarted" and event.id not in calls and (parent := calls.get(event.id[:-1])):
            is_agent = event.kind == "agent"
            number = int(event.goal.split()[0][1:]) if is_agent else site_number(event.arguments)
            steps = (note for note in parent.notes["step"] if note.at < refused.span.start.at)
            if number and (parent.site.kind == "agent" or any(number in note.sites for note in steps)):
                yield parent, story.rules.sites[number]


def _out_of_money(story, books, call, rule):
    """Too little was left for the next request's input, or for the whole of the last answer."""
    asked = call.notes["count"] + call.notes["request"]
    if reports := [note.at for note in call.notes["request"] if note.is_last]:
        asked = [note for note in asked if note.at < reports[0]]
    if not asked:
        recorded = (note for each in _so_far(story, call) for note in each.notes["request"])
        return any(note.cut or note.is_last for note in recorded)
    last = max(asked, key=lambda note: note.at)
    if last.what == "request" and not last.cut:
        return False  # the runtime's own bound is too coarse to refuse by, so it asks for a count first
    need = last.count if last.what == "count" and last.count else last.size
    for key, bounds, _ in books.budgets(call):
        charges = [each.charged for each in books.requests if _within(story, key, each.call)]
        size, cap = _most_kept_back(story, call.life, key)
        size, cap = size + need, cap + SMALLEST_CAP
        tokens = sum(each.usage.input + each.usage.output for each in charges) + size + cap
        cost = sum(each.cost for each in charges) + price(size, cap, 0, size)
        if (tokens if rule == "max_tokens" else cost) > bounds.get(rule, math.inf):
            return True
    return False


def _closes_circle(story, call):
    def busy(sender):
        return {each.site.to for each in sender.line if each.site.kind == "message"}

    # A message waits from the moment at which it is submitted, which for a member of a gather is early.
    sent = [
        (each.parent, each.site)
        for each in story.calls_in(call.life)
        if each.started.kind == "message" and each is not call and each.submission.at < call.end.at
        if not each.end or each.end.at > call.span.start.at
    ]
    waits = [(busy(sender), site.to) for sender, site in (*sent, *_unstarted(story, call)) if site.to]
    reached = [call.site.to]
    for actor in reached:
        reached += {to for holders, to in waits if actor in holders and to not in reached}
    return not busy(call.parent).isdisjoint(reached)
