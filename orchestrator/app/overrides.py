"""Stand-ins for an app's model and tools, for the length of a test."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from msgspec import Struct

from actors.definitions.mini_agent import ModelChoice, each_model, require_model
from actors.definitions.skill import definition_of
from actors.definitions.tool import Tool
from actors.values.options import suggestion
from supervisors.policy.authority import Authority

StandIns = Mapping[Any, Callable[..., Any]] | Iterable[Tool[..., Any]]


class Override(Struct, frozen=True):
    model: ModelChoice = None
    tools: Mapping[str, Tool[..., Any]] = {}


_overrides: ContextVar[Mapping[object, Override]] = ContextVar("overrides")
_NONE = Override()


class Overrides:
    """Those of one app. Each holds in the context that made it."""

    @property
    def current(self) -> Override:
        return _overrides.get({}).get(self, _NONE)

    @contextmanager
    def applied(self, authority: Authority, model: ModelChoice, tools: StandIns) -> Iterator[None]:
        require_model("override(model=)", model)
        outer = self.current
        pairs = tools.items() if isinstance(tools, Mapping) else ((tool, tool) for tool in tools)
        inner = Override(
            model or outer.model, {**outer.tools, **dict(_stand_in(authority, *pair) for pair in pairs)}
        )
        with ExitStack() as stack:
            for each in each_model(model):
                if isinstance(each, AbstractContextManager):
                    stack.enter_context(each)  # a script checks at the end that it was played out
            stack.callback(_overrides.reset, _overrides.set({**_overrides.get({}), self: inner}))
            yield


def _stand_in(authority: Authority, original: Any, fake: Callable[..., Any]) -> tuple[str, Tool[..., Any]]:
    name = original if isinstance(original, str) else definition_of(original).name
    # A slip here would let the real tool run. Only the tool object itself leaves no doubt.
    by_name = original is fake or not isinstance(original, Tool)
    if by_name and not isinstance(authority.find(name), Tool):
        tools = [known.name for known in authority.directory.values() if isinstance(known, Tool)]
        raise ValueError(f"There is no tool named {name!r} to override.{suggestion(name, tools)}")
    return name, fake if isinstance(fake, Tool) else Tool(fake, name=name)
