"""An OpenID issuer: its signing keys, and the claims of a token that it signed."""

import asyncio
import json
import logging
import math
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx
import jwt

from orchestrator.a2a.identity.errors import (
    UNKNOWN_TOKEN,
    IdentityError,
    IssuerDown,
    Unauthenticated,
    is_name,
)
from orchestrator.urls import is_loopback

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
# All in seconds.
CLOCK_SKEW = 30
REFRESH_AFTER = 300
REFETCH_GAP = 10
TRUST_KEYS_FOR = 3600
FETCH_TIMEOUT = 5

_LARGEST_DOCUMENT = 1 << 20
_REASONS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "The token has expired. Get a new one.",
    jwt.ImmatureSignatureError: "The token is not valid yet. Check the clocks.",
    jwt.InvalidAudienceError: "The token is meant for another audience.",
    jwt.InvalidIssuerError: "The token is from another issuer.",
    jwt.MissingRequiredClaimError: "The token lacks one of the claims iss, aud, sub and exp.",
}
_log = logging.getLogger("orchestrator.a2a")


def _is_secure(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))
        return safe and bool(parts.hostname) and parts.username is None and parts.port != 0
    return False


class Issuer:
    """The keys are fetched when first needed."""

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

    async def claims(self, token: str) -> dict[str, Any]:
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
                    if is_name(claims["sub"]):
                        return claims
        except (jwt.PyJWTError, RecursionError) as error:
            raise Unauthenticated(_REASONS.get(type(error), UNKNOWN_TOKEN)) from None
        raise Unauthenticated(UNKNOWN_TOKEN)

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
        async with httpx.AsyncClient(trust_env=not is_loopback(urlsplit(self._url).hostname)) as client:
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
