"""Page tokens: a position, signed together with the owner and the query that it is good for."""

import hmac
from base64 import urlsafe_b64encode
from collections.abc import Sequence

from orchestrator.storage.tasks.keys import key, parts
from orchestrator.storage.tasks.records import Invalid, Query

Position = tuple[int, str]  # status time and id of the last task seen


class PageTokens:
    def __init__(self, keys: Sequence[bytes]) -> None:
        if not keys or not all(isinstance(each, bytes) and len(each) >= 16 for each in keys):
            raise ValueError("page_keys takes a list of one or more keys, each of at least 16 bytes.")
        self._keys = tuple(keys)

    def write(self, owner: str, query: Query, position: Position) -> str:
        return _signed(self._keys[0], owner, query, key(str(position[0]), position[1]))

    def read(self, owner: str, query: Query, token: str) -> Position:
        place = token.rpartition(".")[0]
        if not token.isascii() or not any(
            hmac.compare_digest(token, _signed(secret, owner, query, place)) for secret in self._keys
        ):
            raise Invalid("The page token is not from this listing. Keep the filters, or start without it.")
        time, task_id = parts(place)
        return int(time), task_id


def _signed(secret: bytes, owner: str, query: Query, place: str) -> str:
    claim = key("page", owner, query.context_id or "", query.state or "", str(query.since), place)
    signature = urlsafe_b64encode(hmac.digest(secret, claim.encode(), "sha256"))
    return f"{place}.{signature.decode().rstrip('=')}"
