"""When a call starts again."""

from actors.calls.limits import Restart
from actors.calls.result import Error


def restart_delay(restart: Restart, error: Error, earlier: list[float], now: float) -> float | None:
    """How long to wait before another attempt, or None if there is none."""
    if error.rule is not None or error.status not in ("failed", "timed_out"):
        return None
    if not any(
        error.status == trigger
        if isinstance(trigger, str)
        else issubclass(error.exception or object, trigger)
        for trigger in restart.triggers
    ):
        return None
    recent = sum(restart.within is None or now - time < restart.within for time in earlier)
    return restart.backoff * 2.0 ** min(recent, 30) if recent < restart.times else None
