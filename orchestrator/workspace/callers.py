"""What the caller of a file tool has seen of a file.

A model's conversation is the record of that. It is journaled, so it holds across approvals and resumes.
"""

from hashlib import blake2b

from actors.agent.prompt import entry, quoted
from actors.values.blocks import entries
from orchestrator.workspace.files import MAX_SHOWN, as_shown
from supervisors.execution.remote_call import Delegation


class Caller:
    def __init__(self, delegation: Delegation) -> None:
        messages = delegation.callers_messages
        self.is_model, self._messages = messages is not None, messages or ()
        self.is_approved, self._delegation = delegation.is_approved, delegation

    def knows(self, source: str, text: str) -> bool:
        """Whether this model has read all of the text from that file, or has itself put it there."""
        name, version, shown = quoted(self._delegation.source), _version(source, text), as_shown(text)
        # Asking for exactly as many lines as there are gives the text without its last line end.
        readings = tuple(
            entry(name, reading, numbers)
            for reading in (shown, shown.removesuffix("\n"))
            if len(reading) <= MAX_SHOWN
            for numbers in (range(1, len(shown) + 1), ())  # what a skill passes on has no numbers
        )
        return any(
            version in message.text
            or (name in message.text and any(each.endswith(readings) for each in entries(message.text)))
            for message in reversed(self._messages)
        )

    def wrote_earlier(self, source: str, text: str) -> bool:
        """Whether the file is as this model left it in an earlier turn of its conversation."""
        version = _version(source, text)
        return any(version in message.text for message in self._delegation.earlier_turns)

    def receipt(self, source: str, text: str) -> str:
        """The end of a write's result, by which `knows` later tells that the file is as the model left it."""
        return f" {_version(source, text)}" if self.is_model else ""


def _version(source: str, text: str) -> str:
    return f"(version {blake2b(ascii((source, text)).encode(), digest_size=6).hexdigest()})"
