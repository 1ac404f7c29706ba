"""Where a push may go. Look-ups and connections are both injected, so nothing can leave loopback."""

import datetime
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from orchestrator.a2a.push import Sender, Targets
from orchestrator.a2a.push.sender import NotDelivered
from orchestrator.a2a.push.targets import BadTarget
from tests.serving.push_listener import SILENCE, connect_to, listener, resolver

PUBLIC, PUBLIC_TOO = "93.184.216.34", "2606:2800:220:1::1"
INSIDE = """127.0.0.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 224.0.0.1 240.0.0.1
192.0.0.9 :: ::1 fe80::1 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"""


def sender_to(hook, allow=(), names=None, **options):
    connect = connect_to(hook)
    targets = Targets(allow, resolver=names or resolver(hook=[PUBLIC]))
    return Sender(targets, connect=connect, **options), connect.asked


@pytest.fixture
def tls(tmp_path):
    """Server and client contexts for hook.test, and the names that the server was asked for."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=hook.test"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("hook.test")]), False)
    pem = serialization.Encoding.PEM
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "pem").write_bytes(certificate + private)
    server, client, names = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        [],
    )
    server.load_cert_chain(tmp_path / "pem")
    server.sni_callback = lambda _, name, __: names.append(name)
    client.load_verify_locations(cadata=certificate.decode())
    return server, client, names


@pytest.mark.parametrize("address", INSIDE.split())
async def test_an_address_that_is_not_public_is_refused_however_it_is_reached(address):
    targets = Targets(resolver=resolver(only=[address], mixed=[PUBLIC, address]))
    for host in "only.test", "mixed.test", f"[{address}]" if ":" in address else address:
        with pytest.raises(BadTarget, match="public"):
            await targets.check(f"https://{host}/")


@pytest.mark.parametrize(
    "url",
    [
        "",
        "hook.test/hunter2",
        "http://hook.test/?hunter2",
        "ftp://hook.test/",
        "https:///hunter2",
        "https://me:hunter2@hook.test/",
        "https://hook.test:99999/",
        "https://hook.test:hunter2/",
        "https://hook.test/\r\nX: hunter2",
        "https://unknown.test/hunter2",
        "https://xn--/",
        pytest.param("https://hook.test/" + "x" * 9000, id="long"),
    ],
)
async def test_an_unfit_url_is_refused_without_being_repeated(url):
    with pytest.raises(BadTarget) as error:
        await Targets(resolver=resolver(hook=[PUBLIC])).check(url)
    assert "hunter2" not in str(error.value)


async def test_an_exception_covers_what_it_names_and_no_more():
    names = resolver(listed=["10.9.0.1"], other=["10.9.0.1"], near=["10.1.2.3"], far=[PUBLIC])
    targets = Targets(["Listed.Test.", "10.1.0.0/16"], resolver=names)
    for url in "http://LISTED.test/", "http://near.test:81/", "http://10.1.0.1/", "https://far.test/":
        assert (await targets.check(url)).addresses
    for url in "https://other.test/", "http://far.test/", "https://x.listed.test/":
        with pytest.raises(BadTarget):
            await targets.check(url)
    with pytest.raises(ValueError, match="no scheme or port"):
        Targets(["http://listed.test"])


async def test_the_checked_address_is_used_with_the_name_for_tls_and_host(tls, monkeypatch):
    server, client, server_names = tls
    names = resolver(hook=[PUBLIC])
    async with listener(tls=server) as hook, listener() as proxy:
        for variable in "https_proxy", "HTTPS_PROXY", "ALL_PROXY":
            monkeypatch.setenv(variable, proxy.url)
        sender, asked = sender_to(hook, names=names, tls=client)
        await sender.post("https://hook.test:8443/é?k=v#part", {}, b"[1]")
        names.names["hook"] = ["10.0.0.1"]
        with pytest.raises(NotDelivered, match="public"):
            await sender.post("https://hook.test:8443/", {}, b"[2]")
    (request,) = hook.requests
    assert (request.path, request.headers["host"], request.json) == ("/%C3%A9?k=v", "hook.test:8443", [1])
    assert (asked, server_names, proxy.requests) == ([(PUBLIC, 8443)], ["hook.test"], [])


@pytest.mark.parametrize(("host", "trusted"), [("other.test", True), ("hook.test", False)])
async def test_a_wrong_or_untrusted_certificate_gets_nothing(tls, host, trusted):
    async with listener(tls=tls[0]) as hook:
        names = resolver(hook=[PUBLIC], other=[PUBLIC])
        sender, _ = sender_to(hook, names=names, tls=tls[1] if trusted else None)
        with pytest.raises(NotDelivered, match="CERTIFICATE_VERIFY_FAILED"):
            await sender.post(f"https://{host}/", {}, b"{}")
    assert not hook.requests


async def test_the_next_address_is_tried_when_one_is_dead():
    async def connect(address, port):
        if address == PUBLIC_TOO:
            raise ConnectionRefusedError
        return await alive(address, port)

    async with listener() as hook:
        alive = connect_to(hook)
        targets = Targets(["hook.test"], resolver=resolver(hook=[PUBLIC_TOO, PUBLIC]))
        await Sender(targets, connect=connect).post("http://hook.test/", {}, b"{}")
    assert alive.asked == [(PUBLIC, 80)]


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (
            b"HTTP/1.1 307 X\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n",
            "Redirects are not followed",
        ),
        (b"hunter2\r\n\r\n", "not valid HTTP"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 200_000, "not valid HTTP"),
        (b"HTTP/1.1 100 Continue\r\n\r\n" * 5000, "not valid HTTP"),
    ],
    ids=["redirect", "junk", "endless header", "endless preamble"],
)
async def test_an_odd_reply_is_one_failed_attempt(answer, problem):
    async with listener(answer) as hook:
        sender, _ = sender_to(hook, ["hook.test"])
        with pytest.raises(NotDelivered, match=problem) as error:
            await sender.post("http://hook.test/?hunter2", {}, b"{}")
    assert len(hook.requests) == 1
    assert "hunter2" not in str(error.value)


async def test_the_body_of_a_reply_is_not_waited_for_but_silence_runs_out():
    async with listener(b"HTTP/1.1 200 OK\r\nContent-Length: 9999999999\r\n\r\n", SILENCE) as hook:
        sender, _ = sender_to(hook, ["hook.test"])
        await sender.post("http://hook.test/", {}, b"{}")
        sender.timeout = 0.1
        with pytest.raises(NotDelivered, match="did not answer"):
            await sender.post("http://hook.test/", {}, b"{}")
