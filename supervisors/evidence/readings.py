"""The text in which a fact can be quoted."""

from collections.abc import Iterable
from typing import Any

from anyio import to_thread

from actors.calls.result import Ok
from actors.evidence.claims import Claim
from actors.evidence.exposure import digest
from actors.model.documents import NoText, text_of
from actors.values.encoding import as_text
from actors.values.file import files_in
from supervisors.evidence.facts import EXCERPT


def _may_be_cut(fact: Claim) -> bool:
    return fact.key is None and not fact.text and len(fact.statement) == EXCERPT


class Readings:
    """A fact has its text, unless the run had read too much to keep it. Its result then still has it."""

    def __init__(self) -> None:
        self._values: dict[bytes, Any] = {}
        self.flaws: dict[Claim, str] = {}
        """Why the text of a fact is not whole."""

    def keep(self, received: Iterable[object]) -> None:
        for result in received:
            if isinstance(result, Ok) and result.claims:
                self._values[digest(as_text(result.value))] = result.value

    async def text(self, fact: Claim) -> str:
        """What the tool returned, and then the text of the files in that."""
        texts, files = [fact.document], fact.files
        if fact.content in self._values:
            value = self._values[fact.content or b""]
            texts, files = [as_text(value)], files_in(value)
        elif _may_be_cut(fact) and digest(fact.statement) != fact.content:
            self.flaws[fact] = (
                f"The run had read so much that only its first {EXCERPT:,} characters were kept."
            )
        for file in files:
            try:
                texts.append(await to_thread.run_sync(text_of, file, abandon_on_cancel=True))
            except NoText as error:
                self.flaws[fact] = str(error)
        return "\n".join(texts)
