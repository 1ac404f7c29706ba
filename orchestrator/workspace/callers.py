"""What the caller of a file tool has seen of a file.

A model's conversation is the record of that. It is journaled, so it holds across approvals and resumes.
"""

from hashlib import blake2b

from actors.exposure import source_name
from actors.prompt import quoted
from orchestrator.workspace.files import as_shown
from supervisors.delegation import Delegation


class Caller:
    def __init__(self, delegation: Delegation) -> None:
        node = delegation._node
        assert node.parent is not None
        self.is_model = node.parent.kind == "agent"
        self.is_approved = bool(node.run.authority.policy.holds(node.call.name))
        """Whether a person has seen this very call, and let it run."""
        self._messages = node.parent.messages if self.is_model else ()
        self._folder = node.run.folder

    def knows(self, source: str, text: str) -> bool:
        """Whether this model has read all of the text from that file, or has itself put it there."""
        name, version, shown = (
            quoted(source_name(source, self._folder)),
            _version(source, text),
            as_shown(text),
        )
        # Asking for exactly as many lines as there are gives the text without its last line end.
        readings = quoted(shown), quoted(shown.removesuffix("\n"))
        return any(
            version in message.text or (name in message.text and any(r in message.text for r in readings))
            for message in reversed(self._messages)
        )

    def receipt(self, source: str, text: str) -> str:
        """The end of a write's result, by which `knows` later tells that the file is as the model left it."""
        return f" {_version(source, text)}" if self.is_model else ""


def _version(source: str, text: str) -> str:
    return f"(version {blake2b(ascii((source, text)).encode(), digest_size=6).hexdigest()})"
