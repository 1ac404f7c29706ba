"""From a bearer token to an owner. There is no anonymous caller, and no other source of identity."""

import hashlib
import hmac
import json
import os
import re
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from actors.values.keywords import checks_keywords
from orchestrator.a2a.identity.admission import Admission
from orchestrator.a2a.identity.errors import (
    UNKNOWN_TOKEN,
    IdentityError,
    IssuerDown,
    NotAdmitted,
    Unauthenticated,
    is_name,
)
from orchestrator.a2a.identity.oidc import Issuer

__all__ = ["Identity", "IdentityError", "IssuerDown", "NotAdmitted", "Unauthenticated"]

VARIABLE = "ORCHESTRATOR_TOKENS"
LOCAL_OWNER = "local"
LONGEST_TOKEN = 16_384
_TOKEN = re.compile(r"[!-~]+")
_SHAPE = 'It takes a JSON object from tokens to owners, such as {"TOKEN": "alice"}.'


@checks_keywords("identity")
class Identity:
    """Who is calling. With no tokens and no issuer, `made_token` is a new token of the owner `local`.

    An `issuer` needs `subjects` or `claims`, which say whose tokens are accepted, or else `anyone=True`.
    Its keys are fetched for the first JWT, so a server starts without it. They are fetched again after five
    minutes, or for a token that names an unknown key, but at most once in ten seconds. A token may have
    16,384 characters.

    `tokens` maps static tokens to owners. Such an owner may not start with "http://" or "https://", so that
    it is never taken for an issuer's "ISSUER#SUBJECT". `approvers` and `operators` list owners in either
    form.
    """

    def __init__(
        self,
        *,
        tokens: Mapping[str, str] | None = None,
        issuer: str | None = None,
        audience: str | None = None,
        subjects: Iterable[str] = (),
        claims: Mapping[str, Any] | None = None,
        anyone: bool = False,
        approvers: Iterable[str] = (),
        operators: Iterable[str] = (),
    ) -> None:
        if (issuer is None) != (audience is None) or audience == "":
            raise IdentityError(
                "An issuer and an audience go together: without the audience, "
                "a token meant for any other service would be accepted. Set both."
            )
        self.issuer = issuer
        self._issuer = None if issuer is None or audience is None else Issuer(issuer, audience)
        self._admission = Admission(issuer, subjects, claims, anyone)
        self.made_token: str | None = None
        if tokens is None and issuer is None:
            self.made_token = secrets.token_urlsafe(32)
            tokens = {self.made_token: LOCAL_OWNER}
        if tokens is not None:
            _check_tokens(tokens)
        self._tokens = [(_digest(token), owner) for token, owner in (tokens or {}).items()]
        self.approvers, self.operators = frozenset(approvers), frozenset(operators)
        self._require_sign_in("approver", self.approvers)
        self._require_sign_in("operator", self.operators)

    def _require_sign_in(self, role: str, names: frozenset[str]) -> None:
        issuer = self.issuer
        for name in sorted(names - {owner for _, owner in self._tokens}):
            if issuer is None or not name.startswith(f"{issuer}#"):
                fix = f"Write it as {issuer}#SUBJECT, or give" if issuer else "Give"
                raise IdentityError(
                    f"Nobody can sign in as the {role} {name!r}. {fix} it a token in {VARIABLE}."
                )
            if not self._admission.may_admit(subject := name.removeprefix(f"{issuer}#")):
                raise IdentityError(f"The {role} {name!r} cannot sign in. Add {subject!r} to `subjects`.")

    @classmethod
    @checks_keywords("Identity.from_environment")
    def from_environment(
        cls,
        *,
        issuer: str | None = None,
        audience: str | None = None,
        subjects: Iterable[str] = (),
        claims: Mapping[str, Any] | None = None,
        anyone: bool = False,
        approvers: Iterable[str] = (),
        operators: Iterable[str] = (),
        environ: Mapping[str, str] | None = None,
    ) -> "Identity":
        """An `Identity` with these options, and the tokens that `environ` configures."""
        environ = os.environ if environ is None else environ  # as a default, help() would print its keys
        tokens = _read_tokens(environ[VARIABLE]) if VARIABLE in environ else None
        return cls(
            tokens=tokens,
            issuer=issuer,
            audience=audience,
            subjects=subjects,
            claims=claims,
            anyone=anyone,
            approvers=approvers,
            operators=operators,
        )

    @property
    def discovery_url(self) -> str | None:
        """For the Agent Card's OpenID Connect scheme."""
        return self._issuer.discovery_url if self._issuer else None

    async def authenticate(self, authorization: str | None) -> str:
        """The owner behind the value of an Authorization header. Raises `Unauthenticated` or `IssuerDown`."""
        scheme, _, token = (authorization or "").strip().partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token:
            raise Unauthenticated("Send a token in the header 'Authorization: Bearer TOKEN'.")
        if len(token) > LONGEST_TOKEN or not _TOKEN.fullmatch(token):
            raise Unauthenticated(UNKNOWN_TOKEN)
        # Digests are equally long and all are compared, so the time taken says nothing about any token.
        digest = _digest(token)
        if owners := [owner for known, owner in self._tokens if hmac.compare_digest(known, digest)]:
            return owners[0]
        if self._issuer is None:
            raise Unauthenticated(UNKNOWN_TOKEN)
        claims = await self._issuer.claims(token)
        if not self._admission.admits(claims):
            raise NotAdmitted("The token is valid, but this server does not admit you. Ask its operator.")
        return f"{self.issuer}#{claims['sub']}"

    def may_approve(self, owner: str) -> bool:
        """Whether `owner` may decide calls that wait for approval."""
        return owner in self.approvers


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _read_tokens(text: str) -> dict[str, Any]:
    try:
        pairs = json.loads(text.removeprefix("\ufeff"), object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise IdentityError(f"{VARIABLE} is not JSON, at character {error.pos + 1}. {_SHAPE}") from None
    if not isinstance(pairs, tuple):
        raise IdentityError(f"{VARIABLE} is not an object. {_SHAPE}")
    if len(tokens := dict(pairs)) < len(pairs):
        raise IdentityError(f"{VARIABLE} lists a token twice. Give each owner a token of its own.")
    return tokens


def _check_tokens(tokens: Mapping[str, object]) -> None:
    """Entries go by number: with key and value swapped, even the owner would be a secret."""
    if not tokens:
        raise IdentityError(f"{VARIABLE} lists no token. Add one, or unset it. {_SHAPE}")
    for number, (token, owner) in enumerate(tokens.items(), 1):
        if len(token) > LONGEST_TOKEN or not _TOKEN.fullmatch(token):
            problem = f"a token is 1 to {LONGEST_TOKEN} ASCII characters without spaces"
        elif not isinstance(owner, str) or not is_name(owner):
            problem = "an owner is text that is not blank"
        elif owner.lower().startswith(("http://", "https://")):
            problem = "owners that start with a URL are kept for an OpenID issuer's subjects"
        else:
            continue
        raise IdentityError(f"{VARIABLE}, entry {number}: {problem}. {_SHAPE}")
