"""LangGraph with its SQLite checkpointer: one node that loops, over a state of two integers.

`durability="sync"` commits each step before the next, as our journal does. The connection gets
`synchronous = NORMAL`, as ours has, unless `synced` keeps SQLite's default, which syncs every commit.
"""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.contenders import Job


class State(TypedDict):
    number: int
    total: int


def step(state: State) -> State:
    return {"number": state["number"] + 1, "total": state["total"] + state["number"] + 1}


async def async_step(state: State) -> State:
    return step(state)


@asynccontextmanager
async def journaled(
    count: int, path: Path, *, blocking: bool, durability: str, synced: bool = False
) -> AsyncIterator[Job]:
    def onward(state: State) -> str:
        return "step" if state["number"] < count else END

    async def async_onward(state: State) -> str:  # a plain function would be sent to a thread
        return onward(state)

    graph = StateGraph(State).add_node("step", step if blocking else async_step).add_edge(START, "step")
    graph.add_conditional_edges("step", onward if blocking else async_onward)
    arguments = {"number": 0, "total": 0}, {"configurable": {"thread_id": "r"}, "recursion_limit": count + 1}
    pragma = f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}"

    async def job() -> int:
        if blocking:
            with closing(sqlite3.connect(path, check_same_thread=False)) as db:
                db.execute(pragma)
                state: Any = graph.compile(SqliteSaver(db)).invoke(*arguments, durability=durability)
        else:
            async with AsyncSqliteSaver.from_conn_string(str(path)) as saver:
                await saver.conn.execute(pragma)
                state = await graph.compile(saver).ainvoke(*arguments, durability=durability)
        return int(state["total"])

    yield job
