"""What a call may spend, what it did spend, and how often it may start again."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, force_setattr, replace

from actors.values.keywords import ChecksKeywords
from actors.values.options import require_number


class Limits(Struct, frozen=True, metaclass=ChecksKeywords):
    """Bounds on a call and everything below it. A field that is None is inherited.

        await app.run(report(), limits=Limits(max_cost=2.0, timeout=600))

    Args:
        max_depth: How deeply calls may nest.
        max_calls: How many calls may be made.
        max_tokens: Input and output tokens, over all model requests.
        max_cost: US dollars, over all model requests.
        timeout: Seconds until the call ends as `timed_out`.
        max_concurrency: How much work may be in flight at once.

    Raises `ValueError` for a value that is negative or not a number.
    """

    max_depth: int | None = None
    max_calls: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    timeout: float | None = None
    max_concurrency: int | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None:
                whole = name not in ("max_cost", "timeout")
                positive = name in ("timeout", "max_concurrency")
                require_number(f"Limits({name}=)", value, whole=whole, positive=positive)

    def overridden_by(self, other: "Limits | None") -> "Limits":
        """A copy in which each field that `other` sets replaces this one's."""
        return self if other is None else replace(self, **other._given())

    def tightened_by(self, other: "Limits | None") -> "Limits":
        """A copy with the lower value of each field. An unset field is no bound."""
        if other is None:
            return self
        mine = self._given()
        return replace(self, **{k: min(v, mine.get(k, v)) for k, v in other._given().items()})

    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


class Usage(Struct, frozen=True, gc=False):
    """What a subtree spent. `cost` is in US dollars, and None if some model had no known price."""

    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0


Trigger = type[BaseException] | Literal["failed", "timed_out"]


class Restart(Struct, frozen=True, metaclass=ChecksKeywords):
    """Start a call again up to `times` times, or that often in any `within` seconds.

    The first wait is `backoff` seconds and each later one doubles. `on` lists the exception
    classes and statuses that count.
    """

    times: int
    within: float | None = None
    backoff: float = 0.0
    on: Trigger | tuple[Trigger, ...] | list[Trigger] = ("failed", "timed_out")

    def __post_init__(self) -> None:
        require_number("Restart(times=)", self.times, whole=True)
        require_number("Restart(backoff=)", self.backoff)
        if self.within is not None:
            require_number("Restart(within=)", self.within, positive=True)
        force_setattr(self, "on", self.triggers)
        for trigger in self.triggers:
            is_exception = isinstance(trigger, type) and issubclass(trigger, BaseException)
            if not is_exception and trigger not in ("failed", "timed_out"):
                raise ValueError(
                    f"Restart(on=) takes exception classes, 'failed' and 'timed_out', not {trigger!r}."
                )

    @property
    def triggers(self) -> tuple[Trigger, ...]:
        """The exception classes and statuses of `on`, always as a tuple."""
        return tuple(self.on) if isinstance(self.on, tuple | list) else (self.on,)


ROOT_LIMITS = Limits(max_depth=8, max_calls=1_000, timeout=1_800, max_concurrency=16)
# For a run whose limits have neither.
DEFAULT_SPENDING = Limits(max_tokens=20_000_000, max_cost=10)
