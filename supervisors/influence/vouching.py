"""What a call has heard: which of it vouches for a value, and by which way the rest came."""

from collections import deque
from collections.abc import Iterable, Iterator

from actors.evidence.exposure import HEARD, Exposure, ExposureRoute, Heard, Veiled
from supervisors.influence.matching import Needle, folded
from supervisors.influence.values import Scalar


class Hearing:
    """All that is heard within an exposure. `common` is what holds for the whole run."""

    def __init__(self, exposure: Exposure | None, common: Iterable[Heard]) -> None:
        self._heard = list(common)
        self._came_from: dict[Exposure, Exposure | None] = {exposure: None} if exposure else {}
        waiting = deque(self._came_from)
        while waiting:
            if isinstance(part := waiting.popleft(), Heard):
                self._heard.append(part)
            for inner in (part.behind,) if isinstance(part, Veiled) else (part.new, part.old):
                if inner is not None and inner.marks & HEARD and inner not in self._came_from:
                    self._came_from[inner] = part
                    waiting.append(inner)

    def vouches_for(self, value: Scalar, to_read: bool = False) -> bool:
        """With `to_read`, any text that was received will do, so that links can be followed."""
        needle = Needle(value)
        if any(each.trust == "approved" and each.text == needle.text for each in self._heard):
            return True
        if any(not needle.stands_in(each.unless) for each in self._having(needle, "user")):
            return True
        # Once a value was planted, any later result may be giving it back.
        # A write whose text was not kept may have had any value.
        pieces = [each for each in self._heard if each.trust == "planted"]
        writes = *self._having(needle, "planted"), *(each for each in pieces if not each.text)
        planted = min((each.time for each in writes), default=float("inf"))
        if needle.is_pieced_from([line for each in pieces for line in each.text.split("\n")]):
            planted = min(each.time for each in pieces)
        found = self._having(needle, "trusted", *(("neutral", "untrusted") if to_read else ()))
        return any(each.time < planted and not needle.stands_in(each.unless) for each in found)

    def _having(self, needle: Needle, *trusts: str) -> Iterator[Heard]:
        for heard in self._heard:
            if heard.trust in trusts:
                heard.folded = heard.folded or folded(heard.text)
                if needle.may_be_in(heard.folded) and needle.stands_in(heard.text):
                    yield heard

    def supplier_of(self, value: Scalar) -> Heard | None:
        """The text that has this value, an outsider's first. A tool that only echoed it is no supplier."""
        needle = Needle(value)
        having = (
            each for trust in ("untrusted", "neutral", "trusted") for each in self._having(needle, trust)
        )
        return next((each for each in having if not needle.stands_in(each.unless)), None)

    def untrusted(self) -> list[Heard]:
        """The nearest first."""
        return [each for each in self._heard if each.trust == "untrusted"]

    def way_of(self, heard: Heard) -> list[ExposureRoute]:
        """The steps by which it came, from its origin on."""
        steps: list[ExposureRoute] = []
        inner: Exposure = heard
        while whole := self._came_from.get(inner):
            if whole.route and inner is whole.new:
                steps.append(whole.route)
            inner = whole
        return steps
