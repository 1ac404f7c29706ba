"""Finding a judge's quotation in the facts that it received."""

from collections.abc import Iterable, Mapping

from actors.evidence.claims import Claim, Kind, Verdict
from actors.evidence.exposure import source_names
from actors.evidence.text_matching import Quotation
from actors.model.messages import AssistantMessage, Message
from actors.values.copying import BadValue


class Ungrounded(BadValue):
    """The text is for the model, and `flaw` for whoever reads the findings."""

    flaw = "Its model gave no quotation that stands in a fact that it received."


def quoted_facts(
    verdict: Verdict, readings: Mapping[Claim, str], messages: Iterable[Message], folder: str
) -> list[Claim]:
    """The facts in which the quotation stands. `readings` holds all that tools returned, with its text."""
    quote = Quotation(verdict.quote)
    if not quote:
        raise Ungrounded("a stance for or against needs a quotation")
    # The quotation must also be in the conversation, since a skill may have read more than it passed on.
    shown = (
        m.text for m in messages if not isinstance(m, AssistantMessage) and not getattr(m, "is_error", False)
    )
    found = (
        [fact for fact, text in readings.items() if quote.stands_in(text)]
        if any(map(quote.stands_in, shown))
        else []
    )
    if not found:
        raise Ungrounded(
            "the quotation is not in any FACT that you received. Copy it word for word, or answer unknown"
        )
    if verdict.source:
        # Models drop the "file:" of a name, and that misleads nobody.
        names = {
            verdict.source,
            *source_names(verdict.source, folder),
            *source_names(f"file:{verdict.source}", folder),
        }
        cited = [f for f in found if f.source in names or (f.source or "").partition(":")[2] in names]
        if not cited:
            raise Ungrounded(f"the quotation is in no FACT from that source, but in {found[0].source}")
        found = cited
    facts = [fact for fact in found if fact.kind is Kind.FACT]
    if not facts:
        error = Ungrounded(
            "that text was written in this run, so it is no FACT. Quote a source, or answer unknown"
        )
        error.flaw = found[0].flaw or error.flaw
        raise error
    if genuine := [fact for fact in facts if not quote.stands_in(fact.asked)]:
        return genuine
    raise Ungrounded("the quotation only repeats the tool's own arguments. Quote what the source says")
