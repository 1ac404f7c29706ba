"""On random registries, `check` says what real calls then meet."""

import json
import random
import warnings
from collections import Counter

import pytest

from orchestrator import Actor, Call, Orchestrator, Policy, skill, tool
from orchestrator.app.orchestrator import engine_of
from orchestrator.check.report import report_on
from supervisors.policy.routes import Routes

pytestmark = [pytest.mark.looptime, pytest.mark.filterwarnings("ignore:Blocked route")]


def registry(seed):
    """Skills and Actors that pass a call along whatever route they are given."""
    rng, made = random.Random(seed), {}

    async def forward(ctx, rest: list[str]) -> str:
        callee = made[rest[0]]
        if isinstance(callee, type):
            return await ctx.call((await ctx.start(callee)).message(rest[1:]))
        return await ctx.call(Call(rest[0], rest=rest[1:]))

    async def receive(self, ctx, message):
        return await forward(ctx, message)

    async def arrive(rest: list[str]) -> str:
        return "arrived"

    tools, skills = [f"t{n}" for n in range(3)], [f"s{n}" for n in range(rng.randint(2, 6))]
    made |= {name: tool(name=name)(arrive) for name in tools}
    for name in skills:
        uses = rng.sample([*tools, *skills, "t*", "s[0-2]"], rng.randint(1, 3))
        uses += [made[other].with_tools for other in skills if other in made and rng.random() < 0.15]
        is_actor = name != "s0" and rng.random() < 0.3
        made[name] = skill(name=name, uses=uses)(
            type(name, (Actor,), {"receive": receive}) if is_actor else forward
        )
    indirect = {key: rng.sample([*tools, "*"], 2) for key in [*skills, "s[13]"] if rng.random() < 0.3}
    return made, indirect, [name for name in made if rng.random() < 0.08]


def checked(made, indirect, deny):
    app = Orchestrator(made.values(), policy=Policy(indirect=indirect, deny=deny))
    return app, report_on(engine_of(app).registry.authority, app.entry_points)


def granted_in(fix):
    return json.loads(fix.partition("Policy(indirect=")[2][:-1])


def widened(indirect, more):
    return {key: [*indirect.get(key, []), *more.get(key, [])] for key in indirect | more}


async def outcome(app, path):
    result = await app.run(Call(path[0], rest=list(path[1:])))
    return result.value if result.status == "ok" else result.error.rule


async def test_check_and_admission_agree():
    seen = Counter()
    for seed in range(150):
        made, indirect, deny = registry(seed)
        app, report = checked(made, indirect, deny)
        rng, listed = random.Random(seed), {route.path: route for route in report.routes}
        runnable = [path for path in listed if path[0] in app.entry_points]
        for path in rng.sample(runnable, min(8, len(runnable))):
            route = listed[path]
            assert await outcome(app, path) == ("arrived" if route.allowed else route.rule), (seed, path)
            seen[route.rule, any(isinstance(made[name], type) for name in path)] += 1
            if route.rule == "indirect" and not set(deny) & set(path):
                fixed, _ = checked(made, widened(indirect, granted_in(route.fix)), deny)
                assert await outcome(fixed, path) == "arrived", (seed, path)
        for _ in range(8):  # and what it does not list cannot arrive
            others = [name for name in made if name[0] == "s" and name != "s0"]
            path = ("s0", *rng.sample(others, rng.randint(0, 1)), f"t{rng.randrange(3)}")
            assert path in listed or await outcome(app, path) != "arrived", (seed, path)
    assert len(seen) == 6 and min(seen.values()) >= 10, seen


def test_the_problems_and_the_warning_cover_every_blocked_route():
    for seed in range(300):
        made, indirect, deny = registry(seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            _, report = checked(made, indirect, deny)
        blocked = [problem for problem in report.problems if problem.kind == "blocked"]
        assert len(caught) == bool(blocked), seed
        for problem in blocked:
            indirect = widened(indirect, granted_in(problem.fix))
        assert all(route.rule != "indirect" for route in checked(made, indirect, deny)[1].routes), seed


def test_a_shortened_list_keeps_the_shortest_route_and_the_shortest_allowed_one():
    def lengths(routes, paths):
        best = {}
        for path in sorted(paths, key=len):
            best.setdefault((path[0], path[-1], "any"), len(path))
            if routes.judge(path).allowed:
                best.setdefault((path[0], path[-1], "allowed"), len(path))
        return best

    for seed in range(300):
        routes = Routes(engine_of(checked(*registry(seed))[0]).registry.authority)
        assert lengths(routes, routes.shortest()[0]) == lengths(routes, routes.every()), seed
        assert all(routes.judge(routes.blocked(name)).rule == "indirect" for name in routes.lacking), seed
