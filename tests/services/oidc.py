"""A real OpenID provider, npm's oidc-provider, which gives out tokens for client credentials."""

import json
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from tests.services.process import HOST, SERVICES, fetch, free_port, require, running

AUDIENCE = "urn:orchestrator:tests"
CLIENTS = ("alice", "bob", "carol", "expired")


@contextmanager
def provider(port=None):
    """Yield `issuer`, `audience`, `token(client)` and `owner(client)`.

    The tokens of the client "expired" ran out an hour ago. Each start makes a new signing key.
    """
    folder = SERVICES / "oidc"
    if not (folder / "node_modules" / "oidc-provider").exists():
        pytest.skip("oidc-provider is not installed. To install it: bash .ci/install-services")
    port = port or free_port()
    issuer = f"http://{HOST}:{port}"

    def token(client, audience=AUDIENCE):
        form = {"grant_type": "client_credentials", "resource": audience}
        form |= {"client_id": client, "client_secret": "secret"}
        return json.loads(fetch(f"{issuer}/token", urlencode(form).encode()))["access_token"]

    command = [require("node"), Path(__file__).with_suffix(".cjs"), folder, port, *CLIENTS]
    with running(command, ready=f"{issuer}/.well-known/openid-configuration"):
        yield SimpleNamespace(
            issuer=issuer,
            audience=AUDIENCE,
            port=port,
            token=token,
            owner=lambda client: f"{issuer}#{client}",
        )
