"""`Identity` itself, below the API: against a real provider, and against an issuer whose keys we hold."""

import asyncio
import json
import time
import traceback

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from orchestrator.a2a.identity import Identity, IdentityError, IssuerDown, NotAdmitted, Unauthenticated
from orchestrator.a2a.identity import oidc as module
from tests.services.oidc import provider
from tests.serving.push_listener import listener

real_provider = [pytest.mark.service, pytest.mark.boundary("real_provider")]
injected = pytest.mark.boundary("injected_identity")
LOOPBACK = "http://127.0.0.1:1"


def with_tokens(text, **settings):
    return Identity.from_environment(environ={"ORCHESTRATOR_TOKENS": text}, **settings)


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


@pytest.fixture(scope="module")
def idp():
    with provider() as started:
        yield started


class TestWithARealProvider:
    pytestmark = real_provider

    @pytest.fixture
    def identity(self, idp):
        settings = {"issuer": idp.issuer, "audience": idp.audience, "approvers": ["alice", idp.owner("bob")]}
        return with_tokens('{"static": "alice"}', subjects=["alice", "bob"], **settings)

    async def test_a_subject_is_not_the_static_owner_of_the_same_name(self, idp, identity):
        alice, bob = [await identity.authenticate(f"Bearer {idp.token(who)}") for who in ("alice", "bob")]
        static = await identity.authenticate("Bearer static")
        assert (alice, static) == (f"{idp.issuer}#alice", "alice")
        assert [identity.may_approve(owner) for owner in (alice, bob, static)] == [False, True, True]

    async def test_an_expired_token_is_refused(self, idp, identity):
        with pytest.raises(Unauthenticated, match="expired"):
            await identity.authenticate(f"Bearer {idp.token('expired')}")

    async def test_a_token_for_another_audience_is_refused(self, idp, identity):
        with pytest.raises(Unauthenticated, match="another audience"):
            await identity.authenticate(f"Bearer {idp.token('alice', 'urn:other')}")

    @pytest.mark.parametrize(("algorithm", "key"), [("none", None), ("HS256", "k" * 32)])
    async def test_an_unsigned_or_symmetric_token_is_refused(self, idp, identity, algorithm, key):
        token = jwt.encode(claims_of(idp.token("alice")), key, algorithm)
        with pytest.raises(Unauthenticated, match="asymmetric"):
            await identity.authenticate(f"Bearer {token}")

    async def test_a_changed_subject_is_refused(self, idp, identity):
        header, _, signature = idp.token("alice").split(".")
        with pytest.raises(Unauthenticated):
            await identity.authenticate(f"Bearer {header}.{idp.token('bob').split('.')[1]}.{signature}")

    async def test_another_issuer_is_refused_and_one_that_is_down_is_told_apart(self, identity):
        with provider() as other:
            header = f"Bearer {other.token('alice')}"
        with pytest.raises(Unauthenticated, match="another issuer"):
            await identity.authenticate(header)
        with pytest.raises(IssuerDown):
            await Identity(issuer=other.issuer, audience=other.audience, anyone=True).authenticate(header)


@pytest.fixture
async def issuer():
    """Publishes `keys`, unless it is `down`."""

    async def answer(request):
        keys = [
            {**jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True), "kid": kid}
            for kid, key in hook.keys.items()
        ]
        about = {"issuer": hook.name, "jwks_uri": f"{hook.url}/keys"}
        body = json.dumps({"keys": ["junk", {"kty": "new"}, *keys]} if request.path == "/keys" else about)
        head = f"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {len(body)}"
        return 503 if hook.down else f"{head}\r\n\r\n{body}".encode()

    def ask(kid="first", rule=None, **changes):
        claims = {"iss": hook.url, "aud": "us", "sub": "alice", "exp": time.time() + 600} | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        token = jwt.encode(claims, private[kid], "ES256", {"kid": kid})
        asked = Identity(issuer=hook.url, audience="us", **rule) if rule else identity
        return asked.authenticate(f"Bearer {token}")

    private = {kid: ec.generate_private_key(ec.SECP256R1()) for kid in ("first", "second")}
    async with listener(answer) as hook:
        identity = Identity(issuer=hook.url, audience="us", anyone=True)
        hook.name, hook.down, hook.ask, hook.private = hook.url, False, ask, private
        hook.keys = {"first": private["first"]}
        yield hook


@injected
@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"subjects": ["alice"]}, {}, {"sub": "ali"}),
        ({"claims": {"hd": "example.com"}}, {"hd": "example.com"}, {}),
        ({"claims": {"groups": ["ops", "dev"]}}, {"groups": ["hr", "dev"]}, {"groups": "devops"}),
        ({"claims": {"email_verified": True}}, {"email_verified": True}, {"email_verified": 1}),
        ({"claims": {"scope": "run"}}, {"scope": "read run"}, {"scope": "running"}),
        ({"subjects": ["alice"], "claims": {"hd": "a"}}, {"hd": "a"}, {"hd": "a", "sub": "eve"}),
    ],
)
async def test_only_listed_subjects_with_the_required_claims_are_admitted(issuer, rule, good, bad):
    assert await issuer.ask(rule=rule, **good) == f"{issuer.url}#alice"
    with pytest.raises(NotAdmitted):
        await issuer.ask(rule=rule, **bad)


@injected
async def test_a_flood_of_unknown_keys_causes_one_fetch(issuer):
    outcomes = await asyncio.gather(*(issuer.ask("second") for _ in range(30)), return_exceptions=True)
    assert {type(each) for each in outcomes} == {Unauthenticated}
    assert await issuer.ask() == f"{issuer.url}#alice"
    assert [request.path for request in issuer.requests] == ["/.well-known/openid-configuration", "/keys"]


@injected
async def test_a_new_key_is_picked_up_and_a_withdrawn_one_dropped(issuer, monkeypatch):
    monkeypatch.setattr(module, "REFETCH_GAP", 0)
    await issuer.ask()
    issuer.keys = dict(issuer.private)
    assert await issuer.ask("second")
    del issuer.keys["first"]
    monkeypatch.setattr(module, "REFRESH_AFTER", 0)
    with pytest.raises(Unauthenticated):
        await issuer.ask()


@injected
async def test_known_keys_outlast_an_outage_but_not_for_ever(issuer, monkeypatch):
    monkeypatch.setattr(module, "REFETCH_GAP", 0)
    monkeypatch.setattr(module, "REFRESH_AFTER", 0)
    await issuer.ask()
    issuer.down = True
    assert await issuer.ask()
    with pytest.raises(IssuerDown):
        await issuer.ask("second")
    monkeypatch.setattr(module, "TRUST_KEYS_FOR", 0)
    with pytest.raises(IssuerDown):
        await issuer.ask()


@injected
async def test_an_issuer_that_gives_another_name_is_not_trusted(issuer, caplog):
    issuer.name += "/"
    with pytest.raises(IssuerDown):
        await issuer.ask()
    assert "Set the issuer to exactly that" in caplog.text


@injected
@pytest.mark.parametrize(
    "claims",
    [
        *({name: None} for name in ("exp", "aud", "sub", "iss")),
        *({"sub": value} for value in ("", 7, "\ud800")),
        *({"exp": value} for value in ("soon", [], float("inf"))),
        {"nbf": 2**40},
    ],
    ids=ascii,
)
async def test_a_signed_token_with_unfit_claims_is_refused(issuer, claims):
    with pytest.raises(Unauthenticated):
        await issuer.ask(**claims)


@injected
@pytest.mark.parametrize(
    "header",
    [None, "", "Bearer", "Basic good", "good", "Bearer goo", "Bearer good2", "Bearer é", "Bearer a.b.c"],
)
async def test_nobody_is_anonymous(header):
    identity = with_tokens('{"good": "alice"}', issuer=LOOPBACK, audience="us", anyone=True)
    assert await identity.authenticate("bearer  good ") == "alice"
    with pytest.raises(Unauthenticated):
        await identity.authenticate(header)


@injected
async def test_a_made_token_is_new_at_each_start_but_its_owner_is_not():
    first, second = (Identity.from_environment(environ={}) for _ in range(2))
    assert [await each.authenticate(f"Bearer {each.made_token}") for each in (first, second)] == ["local"] * 2
    with pytest.raises(Unauthenticated):
        await second.authenticate(f"Bearer {first.made_token}")
    assert with_tokens('{"t": "alice"}').made_token is None
    assert Identity(issuer=LOOPBACK, audience="us", anyone=True).made_token is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{}",
        "hunter2",
        '{"hunter2": "alice"',
        '[["hunter2", "alice"]]',
        '{"hunter2": " "}',
        '{"hunter2": 1}',
        '{"": "hunter2"}',
        '{"hunter2 x": "alice"}',
        '{"hunter2": "alice", "hunter2": "bob"}',
        '{"hunter2": "https://issuer.test#alice"}',
    ],
)
def test_unfit_tokens_stop_the_start_without_being_shown(text):
    with pytest.raises(IdentityError, match="ORCHESTRATOR_TOKENS") as error:
        with_tokens(text)
    assert "hunter2" not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"issuer": LOOPBACK}, "Set both"),
        ({"audience": "us"}, "Set both"),
        ({"issuer": "http://issuer.test", "audience": "us"}, "https"),
        (
            {"issuer": LOOPBACK, "audience": "us", "anyone": True, "approvers": ["alice"]},
            f"{LOOPBACK}#SUBJECT",
        ),
        ({"issuer": LOOPBACK, "audience": "us"}, "list the `subjects`"),
        ({"issuer": LOOPBACK, "audience": "us", "subjects": ["a"], "anyone": True}, "contradicts"),
        ({"issuer": LOOPBACK, "audience": "us", "claims": {"groups": []}}, "'groups' takes"),
        (
            {"issuer": LOOPBACK, "audience": "us", "subjects": ["a"], "approvers": [f"{LOOPBACK}#b"]},
            "Add 'b'",
        ),
        ({"subjects": ["a"]}, "Set `issuer`"),
    ],
)
def test_unfit_settings_stop_the_start(settings, message):
    with pytest.raises(IdentityError, match=message):
        Identity(**settings)
