"""A webhook as it is stored: encrypted, and good only for the owner, task and id it was registered under."""

import re

import msgspec

from orchestrator.a2a.keys import Keys, Undecryptable
from orchestrator.tasks import Invalid, PushConfig

LONGEST_SECRET = 8192

_SCHEME = re.compile(r"[\w!#$%&'*+.^`|~-]{1,64}", re.ASCII)
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")
_Place = tuple[str, str, str]


class Webhook(msgspec.Struct, frozen=True):
    url: str
    token: str = ""
    scheme: str = ""
    credentials: str = ""

    def __repr__(self) -> str:
        return "Webhook(...)"

    def check(self) -> None:
        """These become headers, where a line break would start another."""
        for name, value in ("token", self.token), ("credentials", self.credentials):
            if value and (len(value) > LONGEST_SECRET or not _HEADER_VALUE.fullmatch(value)):
                raise Invalid(
                    f"A webhook's {name} may have up to {LONGEST_SECRET} printable ASCII characters, "
                    "with no line break, and no space at either end."
                )
        if (self.scheme or self.credentials) and not _SCHEME.fullmatch(self.scheme):
            raise Invalid("A webhook's authentication needs a scheme of one word, such as Bearer.")

    def headers(self) -> dict[str, str]:
        headers = {"X-A2A-Notification-Token": self.token} if self.token else {}
        if self.credentials:
            headers["Authorization"] = f"{self.scheme} {self.credentials}"
        return headers


def seal(keys: Keys, owner: str, task_id: str, config_id: str, webhook: Webhook) -> PushConfig:
    return PushConfig(config_id, keys.encrypt(msgspec.json.encode(((owner, task_id, config_id), webhook))))


def unseal(keys: Keys, owner: str, task_id: str, config: PushConfig) -> Webhook:
    place, webhook = msgspec.json.decode(keys.decrypt(config.data), type=tuple[_Place, Webhook])
    if place != (owner, task_id, config.id):
        raise Undecryptable("It was registered for another owner, task or id.")
    return webhook
