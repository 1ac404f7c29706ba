"""The seam through which features, ours and yours, wrap calls and model requests."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any

from actors.calls.call import CallKind
from actors.model.protocol import ModelRequest, ModelResponse
from actors.values.copying import Copier
from actors.values.ids import CallId, Path
from supervisors.tree.invocation import Body, Invocation

Proceed = Callable[[], Awaitable[Any]]
Send = Callable[[ModelRequest], Awaitable[ModelResponse]]
_METHODS = frozenset({"admit", "around_call", "around_model"})


class CallInfo:
    """A call as middleware sees it. Nothing in it can be changed."""

    def __init__(self, node: Invocation) -> None:
        vars(self)["_node"] = node

    _node: Invocation

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"call.{name} is read-only. Middleware can refuse a call, or replace its value.")

    def __repr__(self) -> str:
        return f"<CallInfo {' > '.join(self.path)}>"

    @property
    def name(self) -> str:
        """The name of the skill, tool, MiniAgent or Actor."""
        return self._node.target.name

    @property
    def kind(self) -> CallKind:
        """One of `skill`, `tool`, `agent` and `message`."""
        return self._node.kind

    @cached_property
    def arguments(self) -> Mapping[str, Any]:
        """A read-only copy of its checked arguments by name, defaults included."""
        return frozen_arguments(self._node)

    @property
    def path(self) -> Path:
        """The names from the root down to this call."""
        return self._node.envelope.path

    @property
    def id(self) -> CallId:
        """Its position in the tree, as in events and results."""
        return self._node.id

    @property
    def run_id(self) -> str:
        """The id of its run."""
        return self._node.run.run_id

    @property
    def root_goal(self) -> str:
        """The user's goal for the whole run."""
        return self._node.envelope.root_goal

    @property
    def caller_goal(self) -> str:
        """The goal of the call that made this one."""
        return self._node.envelope.caller_goal

    @property
    def goal(self) -> str:
        """Its own goal, or its caller's if it has none."""
        return self._node.envelope.goal

    @property
    def constraints(self) -> tuple[str, ...]:
        """Every constraint that binds it."""
        return tuple(constraint.text for constraint in self._node.envelope.constraints)


class Middleware:
    """Code of your own around every call and model request: `Orchestrator(middleware=[Audit()])`.

    Override any of the methods. They run after the built-in rules, and cannot allow what those refuse. An
    exception in one fails the call. A call that is answered from the record does not come here again.

        class Audit(Middleware):
            async def around_call(self, call, proceed):
                print(call.path, call.arguments)
                return await proceed()
    """

    holds_text = False
    """If true, a reply's text reaches `run.events()` only once `around_model` has returned it."""

    def admit(self, call: CallInfo) -> str | None:
        """Return None to let the call run, or a reason, which refuses it as `denied`. It must not block."""
        return None

    async def around_call(self, call: CallInfo, proceed: Proceed) -> Any:
        """Wrap a call's body. `await proceed()`, at most once, gives its value or raises its exception.

        Return that value or another. One that differs from what a tool gave is no fact.
        """
        return await proceed()

    async def around_model(self, request: ModelRequest, proceed: Send) -> ModelResponse:
        """Wrap one model request. `await proceed(request)` gives the response, and each use is charged."""
        return await proceed(request)


def read_middleware(given: Iterable[Middleware]) -> tuple[Middleware, ...]:
    """What a user passed as `middleware=`. A mistake that would leave a guard unused is an error."""
    listed = tuple(given) if isinstance(given, Iterable) else (given,)
    for each in listed:
        if not isinstance(each, Middleware):
            example = f"{each.__name__}()" if isinstance(each, type) else "Audit()"
            raise TypeError(
                f"Orchestrator(middleware=) takes instances of subclasses of Middleware, such as [{example}]."
            )
        name = type(each).__name__
        own = [method for method in _METHODS if overriding(method, [each])]
        if each.holds_text and "around_model" not in own:
            raise TypeError(f"{name} has holds_text, but no around_model to check the text. Write one.")
        for method in vars(type(each)).keys() - _METHODS:
            if meant := get_close_matches(method, _METHODS - set(own), 1, cutoff=0.85):
                raise TypeError(f"Nothing calls {name}.{method}. Did you mean {meant[0]!r}?")
    return listed


def invocation_of(call: CallInfo) -> Invocation:
    """For the runtime's own middleware."""
    return call._node


def frozen_arguments(node: Invocation) -> Mapping[str, Any]:
    copier = Copier(freezing=True)
    copier.foreign = True
    frozen: Mapping[str, Any] = copier(node.arguments | node.target.signature.defaults_beside(node.arguments))
    return frozen


def overriding(method: str, middleware: Sequence[Middleware]) -> list[Middleware]:
    """Those that have such a method of their own. The others are left out, and so cost nothing."""
    inherited = getattr(Middleware, method)
    return [each for each in middleware if getattr(getattr(each, method), "__func__", None) is not inherited]


def wrapped(layers: Sequence[Middleware], body: Body) -> Body:
    """The body inside these layers, the first of which is the outermost."""
    if not layers:
        return body
    inside_out = [layer.around_call for layer in reversed(layers)]

    def run(node: Invocation) -> Awaitable[Any]:
        call = CallInfo(node)
        proceed: Proceed = partial(body, node)
        for around_call in inside_out:
            proceed = partial(around_call, call, proceed)
        return proceed()

    return run
