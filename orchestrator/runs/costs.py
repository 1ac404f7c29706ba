"""Adding up what stored runs have spent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec import Struct

from supervisors.store import Summary

K = TypeVar("K")


class Spend(Struct):
    """What so many `runs` have spent. `unpriced` counts the `tokens` that have no price, and so no `cost`."""

    runs: int = 0
    tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0


class Costs(Struct, frozen=True):
    """A `Spend` in all, and one for each name, dearest first. Runs that have no owner are under None."""

    total: Spend
    by_owner: dict[str | None, Spend]
    by_skill: dict[str, Spend]
    by_model: dict[str, Spend]


def totals(runs: Iterable[tuple[str, Summary]]) -> Costs:
    total = Spend()
    owners: dict[str | None, Spend] = defaultdict(Spend)
    skills: dict[str, Spend] = defaultdict(Spend)
    models: dict[str, Spend] = defaultdict(Spend)
    for skill, summary in runs:
        groups = total, owners[summary.owner], skills[skill]
        for group in groups:
            group.runs += 1
        for model in summary.priced | summary.unpriced:
            tokens, cost = summary.priced.get(model, (0, 0.0))
            unpriced = summary.unpriced.get(model, 0)
            models[model].runs += 1
            for group in *groups, models[model]:
                group.tokens += tokens + unpriced
                group.cost += cost
                group.unpriced += unpriced
    return Costs(total, _dearest_first(owners), _dearest_first(skills), _dearest_first(models))


def _dearest_first(groups: Mapping[K, Spend]) -> dict[K, Spend]:
    return dict(sorted(groups.items(), key=lambda each: (-each[1].cost, -each[1].tokens)))
