"""Which calls get a row when there are more calls than rows. The work depends on the rows alone."""

import heapq
from collections.abc import Callable, Iterator
from itertools import islice

from orchestrator.runs.node import Node

Rank = tuple[int, int]


def select(root: Node, rows: int, height: Callable[[Node], int]) -> dict[Node, list[Node]]:
    """The calls to show, each with those of its children that are shown.

    A call that shows some of its children but not all takes one more row, to count the rest.
    """
    shown: dict[Node, list[Node]] = {root: []}
    left = rows - height(root)
    waiting = [(rank, node.start.id, node) for rank, node in _candidates(root, (0, 0), left)]
    heapq.heapify(waiting)
    while waiting and left > 0:
        rank, _, node = heapq.heappop(waiting)
        assert node.parent is not None
        siblings = shown[node.parent]
        cost = height(node) + (not siblings) - (len(siblings) + 1 == len(node.parent.children))
        if cost <= left:
            left -= cost
            siblings.append(node)
            shown[node] = []
            for child_rank, child in _candidates(node, rank, left):
                heapq.heappush(waiting, (child_rank, child.start.id, child))
    return shown


def _candidates(parent: Node, above: Rank, limit: int) -> Iterator[tuple[Rank, Node]]:
    """Trouble and work under way come first, then the latest successes, then the rest."""
    groups = (
        (0, parent.troubled),
        (0, parent.running),
        (1, reversed(parent.succeeded)),
        (2, parent.children),
    )
    seen: set[Node] = set()
    for tier, group in groups:
        for position, node in enumerate(islice(group, max(limit, 0) + 1)):
            if node not in seen:
                seen.add(node)
                # A handful of siblings go before anyone's children, but trouble is followed to its cause.
                distance = position // 2 if group is parent.troubled else 1 + position // 8
                yield (max(tier, above[0]), above[1] + distance), node
