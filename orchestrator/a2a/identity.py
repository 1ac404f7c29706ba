"""From a bearer token to an owner. There is no anonymous caller, and no other source of identity."""

import asyncio
import hashlib
import hmac
import ipaddress
import json
import logging
import math
import os
import re
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx
import jwt

VARIABLE = "ORCHESTRATOR_TOKENS"
LOCAL_OWNER = "local"
LONGEST_TOKEN = 16_384
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
# All in seconds.
CLOCK_SKEW = 30
REFRESH_AFTER = 300
REFETCH_GAP = 10
TRUST_KEYS_FOR = 3600
FETCH_TIMEOUT = 5

_LARGEST_DOCUMENT = 1 << 20
_TOKEN = re.compile(r"[!-~]+")
_SHAPE = 'It takes a JSON object from tokens to owners, such as {"TOKEN": "alice"}.'
_REASONS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "The token has expired. Get a new one.",
    jwt.ImmatureSignatureError: "The token is not valid yet. Check the clocks.",
    jwt.InvalidAudienceError: "The token is meant for another audience.",
    jwt.InvalidIssuerError: "The token is from another issuer.",
    jwt.MissingRequiredClaimError: "The token lacks one of the claims iss, aud, sub and exp.",
}
_UNKNOWN = "The bearer token is not valid here."
_log = logging.getLogger("orchestrator.a2a")


class IdentityError(ValueError):
    """The settings are wrong, so the server must not start. The message holds no token."""


class Unauthenticated(Exception):
    """No token, or a bad one: HTTP 401. The message is fit for the caller."""


class IssuerDown(Exception):
    """The token may be good, but cannot be checked now: HTTP 503. The message is fit for the caller."""


class Identity:
    """Who is calling. With no tokens and no issuer, `made_token` is a new token of the owner `local`."""

    def __init__(
        self,
        *,
        tokens: Mapping[str, str] | None = None,
        issuer: str | None = None,
        audience: str | None = None,
        approvers: Iterable[str] = (),
    ) -> None:
        if (issuer is None) != (audience is None) or audience == "":
            raise IdentityError(
                "An issuer and an audience go together: without the audience, "
                "a token meant for any other service would be accepted. Set both."
            )
        self.issuer = issuer
        self._issuer = None if issuer is None or audience is None else _Issuer(issuer, audience)
        self.made_token: str | None = None
        if tokens is None and issuer is None:
            self.made_token = secrets.token_urlsafe(32)
            tokens = {self.made_token: LOCAL_OWNER}
        if tokens is not None:
            _check_tokens(tokens)
        self._tokens = [(_digest(token), owner) for token, owner in (tokens or {}).items()]
        self.approvers = frozenset(approvers)
        for name in sorted(self.approvers - {owner for _, owner in self._tokens}):
            if issuer is None or not name.startswith(f"{issuer}#"):
                fix = f"Write it as {issuer}#SUBJECT, or give" if issuer else "Give"
                raise IdentityError(
                    f"Nobody can sign in as the approver {name!r}. {fix} it a token in {VARIABLE}."
                )

    @classmethod
    def from_environment(
        cls,
        *,
        issuer: str | None = None,
        audience: str | None = None,
        approvers: Iterable[str] = (),
        environ: Mapping[str, str] = os.environ,
    ) -> "Identity":
        tokens = _read_tokens(environ[VARIABLE]) if VARIABLE in environ else None
        return cls(tokens=tokens, issuer=issuer, audience=audience, approvers=approvers)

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
            raise Unauthenticated(_UNKNOWN)
        # Digests are equally long and all are compared, so the time taken says nothing about any token.
        digest = _digest(token)
        if owners := [owner for known, owner in self._tokens if hmac.compare_digest(known, digest)]:
            return owners[0]
        if self._issuer is None:
            raise Unauthenticated(_UNKNOWN)
        return f"{self.issuer}#{await self._issuer.subject(token)}"

    def may_approve(self, owner: str) -> bool:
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
        elif not isinstance(owner, str) or not _is_name(owner):
            problem = "an owner is text that is not blank"
        elif owner.lower().startswith(("http://", "https://")):
            problem = "owners that start with a URL are kept for an OpenID issuer's subjects"
        else:
            continue
        raise IdentityError(f"{VARIABLE}, entry {number}: {problem}. {_SHAPE}")


def _is_name(text: str) -> bool:
    """JSON can spell half of a surrogate pair, which no store can keep."""
    return bool(text.strip()) and not re.search("[\ud800-\udfff]", text)


def _is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def _is_secure(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        safe = parts.scheme == "https" or (parts.scheme == "http" and _is_loopback(parts.hostname))
        return safe and bool(parts.hostname) and parts.username is None and parts.port != 0
    return False


class _Issuer:
    """An OpenID issuer and its signing keys, which are fetched when first needed."""

    def __init__(self, url: str, audience: str) -> None:
        if not _is_secure(url) or "#" in url or "?" in url:
            raise IdentityError(
                "The issuer must be an https URL (http only on loopback) with no password, query or "
                "fragment, written exactly as in its tokens' iss claim."
            )
        self._url = url
        self._audience = audience
        self.discovery_url = f"{url.rstrip('/')}/.well-known/openid-configuration"
        self._keys: list[dict[str, Any]] = []
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()

    async def subject(self, token: str) -> str:
        try:
            unchecked = jwt.decode_complete(token, options={"verify_signature": False})
            algorithm, key_id = unchecked["header"].get("alg"), unchecked["header"].get("kid")
            # Refused before any fetch, so that these never read as an outage.
            if algorithm not in ALGORITHMS:
                raise Unauthenticated("The token must be signed with one of the issuer's asymmetric keys.")
            if unchecked["payload"].get("iss") != self._url:
                raise jwt.InvalidIssuerError
            for key in await self._keys_for(key_id, algorithm):
                with suppress(jwt.InvalidSignatureError):
                    claims = jwt.decode(
                        token,
                        key,
                        [algorithm],
                        audience=self._audience,
                        issuer=self._url,
                        leeway=CLOCK_SKEW,
                        options={"require": ["iss", "aud", "sub", "exp"]},
                    )
                    if _is_name(claims["sub"]):
                        return str(claims["sub"])
        except (jwt.PyJWTError, RecursionError) as error:
            raise Unauthenticated(_REASONS.get(type(error), _UNKNOWN)) from None
        raise Unauthenticated(_UNKNOWN)

    async def _keys_for(self, key_id: str | None, algorithm: str) -> list[jwt.PyJWK]:
        now = asyncio.get_running_loop().time
        keys = self._matching(key_id, algorithm)
        # One caller refreshes old keys, and the others carry on with them.
        if not keys or (now() - self._fetched > REFRESH_AFTER and not self._fetching.locked()):
            async with self._fetching:
                if now() - self._tried >= REFETCH_GAP:
                    await self._refresh()
            keys = self._matching(key_id, algorithm)
        if not keys and self._tried > self._fetched:
            raise IssuerDown("The identity provider cannot be reached to check the token. Try again shortly.")
        return keys

    def _matching(self, key_id: str | None, algorithm: str) -> list[jwt.PyJWK]:
        if asyncio.get_running_loop().time() - self._fetched > TRUST_KEYS_FOR:
            return []
        found = []
        for key in self._keys:
            fits = key.get("alg", algorithm) == algorithm and key.get("use", "sig") == "sig"
            if fits and key_id in (None, key.get("kid")):
                # A key of another kind, or a broken one, does not spoil the rest.
                with suppress(jwt.PyJWTError, ValueError, TypeError):
                    found.append(jwt.PyJWK(key, algorithm))
        return found

    async def _refresh(self) -> None:
        now = asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(FETCH_TIMEOUT):
                self._keys = await self._fetch_keys()
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            self._tried = now()
            _log.warning("The keys of the issuer %s cannot be fetched: %r", self._url, error)
        else:
            self._tried = self._fetched = now()

    async def _fetch_keys(self) -> list[dict[str, Any]]:
        # A proxy may be the only way out, but it is no way to this machine's loopback.
        async with httpx.AsyncClient(trust_env=not _is_loopback(urlsplit(self._url).hostname)) as client:
            about = await _document(client, self.discovery_url)
            if about.get("issuer") != self._url:
                raise ValueError(f"It calls itself {about.get('issuer')!r}. Set the issuer to exactly that.")
            if not _is_secure(keys_url := str(about.get("jwks_uri"))):
                raise ValueError("Its jwks_uri is not an https URL.")
            keys = (await _document(client, keys_url)).get("keys")
        if not isinstance(keys, list):
            raise ValueError("Its jwks_uri gives no list of keys.")
        return [key for key in keys if isinstance(key, dict)]


async def _document(client: httpx.AsyncClient, url: str) -> dict[str, Any]:
    body = bytearray()
    async with client.stream("GET", url) as reply:
        async for chunk in reply.raise_for_status().aiter_bytes():
            body += chunk
            if len(body) > _LARGEST_DOCUMENT:
                raise ValueError(f"{url} gives more than {_LARGEST_DOCUMENT} bytes.")
    if not isinstance(document := json.loads(body), dict):
        raise ValueError(f"{url} gives no JSON object.")
    return document
