"""The conversation behind a `contextId`. A run's owner, and not this id, keeps owners apart."""

from hashlib import sha256

from actors.definitions.mini_agent import require_conversation


def conversation_of(context_id: str) -> str:
    """The prefix keeps a caller out of the conversations that skills hold, with their tools' results."""
    try:
        require_conversation("", name := f"a2a:{context_id}")
    except ValueError:
        return f"a2a-sha256:{sha256(context_id.encode()).hexdigest()}"
    return name
