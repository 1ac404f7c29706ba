"""Which of an issuer's subjects may call. A public issuer signs a token for whoever asks."""

from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.a2a.identity.errors import IdentityError

_SPACE_SEPARATED = "scope", "scp"


class Admission:
    """A token must name one of `subjects`, if there are any, and hold every one of `claims`."""

    def __init__(
        self, issuer: str | None, subjects: Iterable[str], claims: Mapping[str, Any] | None, anyone: bool
    ) -> None:
        self._subjects = frozenset([subjects] if isinstance(subjects, str) else subjects)
        self._claims = {name: _listed(wanted) for name, wanted in (claims or {}).items()}
        restricted = bool(self._subjects or self._claims)
        if issuer is None and (restricted or anyone):
            raise IdentityError(
                "`subjects`, `claims` and `anyone` apply to an issuer's tokens. Set `issuer`."
            )
        if issuer is not None and not (restricted or anyone):
            raise IdentityError(
                "Whoever can get a token from the issuer could call this server. Beside `issuer`, "
                "list the `subjects` who may, or the `claims` that their tokens must have. "
                "To let them all in, set `anyone` to true."
            )
        if restricted and anyone:
            raise IdentityError("`anyone` contradicts `subjects` and `claims`. Remove one or the other.")
        for name, wanted in self._claims.items():
            if not wanted or not all(isinstance(each, str | int) for each in wanted):
                raise IdentityError(
                    f"The claim {name!r} takes a text, a whole number, true or false, or a list of those. "
                    "In TOML, put quotes around a claim's name if it has a dot."
                )

    def may_admit(self, subject: str) -> bool:
        return not self._subjects or subject in self._subjects

    def admits(self, claims: Mapping[str, Any]) -> bool:
        return self.may_admit(claims["sub"]) and all(self._holds(claims, name) for name in self._claims)

    def _holds(self, claims: Mapping[str, Any], name: str) -> bool:
        found = claims.get(name)
        held = found.split() if name in _SPACE_SEPARATED and isinstance(found, str) else _listed(found)
        # Types are compared too, because Python takes 1 for True.
        return any(type(a) is type(b) and a == b for a in held for b in self._claims[name])


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
