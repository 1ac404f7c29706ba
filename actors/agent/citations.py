"""Finding a model's quotation in the facts that it received."""

from collections.abc import Iterable, Mapping

from actors.agent.prompt import NOT_ACCEPTED
from actors.evidence.claims import Citation, Claim, Kind
from actors.evidence.echoes import is_echo
from actors.evidence.source_names import SourceNames
from actors.evidence.text_matching import Quotation
from actors.model.messages import AssistantMessage, Message
from actors.values.blocks import bare, without_margins
from actors.values.copying import BadValue
from actors.values.encoding import to_json

_LISTED = 5


class Ungrounded(BadValue):
    """The text is for the model, and `flaw` for whoever reads the findings."""

    flaw = "Its model gave no quotation that stands in a fact that it received."


class Sources:
    """What an agent may quote: all that tools returned, each with its text, as far as `messages` show it."""

    def __init__(
        self, readings: Mapping[Claim, str], messages: Iterable[Message], names: SourceNames
    ) -> None:
        self._readings, self._names = readings, names
        # An error or a correction may repeat what the model itself wrote.
        self._shown = [
            without_margins(message.text)
            for message in messages
            if not (isinstance(message, AssistantMessage) or getattr(message, "is_error", False))
            and not message.text.startswith(NOT_ACCEPTED)
        ]

    def as_meant(self, words: str) -> str:
        """A quotation without the margins that a model copied along, unless the source has them too."""
        return (
            words if bare(words) == words or self._having(Quotation(words), self._readings) else bare(words)
        )

    def facts_with(self, words: str, source: str | None) -> list[Claim]:
        """The facts in which a quotation stands. Raises `Ungrounded` if there is none."""
        quote = Quotation(words)
        if not quote:
            raise Ungrounded("it needs a quotation")
        # The quotation must also be in the conversation, since a skill may have read more than it passed on.
        is_shown = any(map(quote.stands_in, self._shown))
        found = self._having(quote, self._named(source) if source else self._readings) if is_shown else []
        if not found:
            if is_shown and source and (elsewhere := self._having(quote, self._readings)):
                raise Ungrounded(
                    f"the quotation is in no FACT from that source, but in {elsewhere[0].source}"
                )
            raise Ungrounded("the quotation is not in any FACT that you received. Copy it word for word")
        facts = [fact for fact in found if fact.kind is Kind.FACT]
        if not facts:
            error = Ungrounded("that text was written in this run, so it is no FACT. Quote a source")
            error.flaw = found[0].flaw or error.flaw
            raise error
        if genuine := [fact for fact in facts if not quote.stands_in(fact.asked)]:
            return genuine
        raise Ungrounded("the quotation only repeats the tool's own arguments. Quote what the source says")

    def check(self, citations: Iterable[Citation]) -> None:
        """Raises `Ungrounded`, with all that a model needs to correct them in one turn."""
        faults = []
        for citation in dict.fromkeys(citations):
            try:
                if not self._named(citation.source):
                    raise Ungrounded("you received no FACT from that source")
                if self.as_meant(citation.quote) != citation.quote:
                    raise Ungrounded("leave out the line numbers and the | that start each line")
                self.facts_with(citation.quote, citation.source)
            except Ungrounded as error:
                faults.append(f"{to_json(citation)[:300]}: {error}")
        if faults:
            more = f"; and {len(faults) - _LISTED:,} more" if faults[_LISTED:] else ""
            raise Ungrounded(f"Correct or drop these citations: {'; '.join(faults[:_LISTED])}{more}")

    def _having(self, quote: Quotation, facts: Iterable[Claim]) -> list[Claim]:
        return [fact for fact in facts if quote.stands_in(self._readings[fact])]

    def _named(self, source: str) -> list[Claim]:
        names = set(self._names.meant(source)) - {""}
        return [f for f in self._readings if f.source in names or (f.source or "").partition(":")[2] in names]


def without_echoes(facts: Mapping[Claim, str], quote: str, statement: str) -> list[Claim]:
    """Those in whose text the quotation is not the tool's own arguments coming back."""
    if genuine := [fact for fact, text in facts.items() if not is_echo(quote, statement, fact.asked, text)]:
        return genuine
    error = Ungrounded("the quotation repeats the words of a request. Quote what the source itself says")
    error.flaw = "Its quotation repeats the tool's own arguments, so the source may only be echoing them."
    raise error
