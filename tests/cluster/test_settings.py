"""What reaches Temporal's server, and what its workflow may import."""

import ast
import datetime
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from orchestrator import Call, Orchestrator
from orchestrator.cluster import Cluster, ClusterError
from orchestrator.temporal import workflow
from orchestrator.temporal.client import Placement, address_for
from tests.services.process import HOST


def certified(name):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private, builder.sign(key, hashes.SHA256()).public_bytes(pem)


class Doorman(grpc.GenericRpcHandler):
    """Notes each caller's key, and turns it away."""

    def __init__(self):
        self.keys = set()

    def service(self, details):
        self.keys.add(dict(details.invocation_metadata).get("authorization"))
        return grpc.unary_unary_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "unknown key")
        )


@pytest.mark.service
async def test_the_api_key_of_the_environment_is_sent_over_tls_and_shown_nowhere(
    redis_url, tmp_path, monkeypatch
):
    (key, certificate), doorman = certified("temporal.test"), Doorman()
    (tmp_path / "ca.pem").write_bytes(certificate)
    server = grpc.server(ThreadPoolExecutor(1), [doorman])
    port = server.add_secure_port(f"{HOST}:0", grpc.ssl_server_credentials([(key, certificate)]))
    server.start()
    monkeypatch.setenv("TEMPORAL_API_KEY", "the-key")
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")
    try:
        with pytest.raises(ClusterError, match="unknown key") as refused:
            await Cluster(Orchestrator(store=redis_url), f"{HOST}:{port}").submit(Call("anything"))
    finally:
        server.stop(0).wait()
    assert doorman.keys == {"Bearer the-key"} and "the-key" not in str(refused.value)


def test_a_key_goes_only_to_an_address_that_the_operator_named(monkeypatch):
    place = Placement("recorded.test:7233", "default", "orchestrator", 6.0, 5)
    monkeypatch.delenv("TEMPORAL_ADDRESS", raising=False)
    assert address_for(place) == "recorded.test:7233"
    monkeypatch.setenv("TEMPORAL_API_KEY", "the-key")
    with pytest.raises(ValueError, match="TEMPORAL_ADDRESS"):
        address_for(place)
    monkeypatch.setenv("TEMPORAL_ADDRESS", "named.test:7233")
    assert address_for(place) == "named.test:7233"


def test_the_workflow_imports_none_of_the_runtime():
    nodes = list(ast.walk(ast.parse(Path(workflow.__file__).read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert {module.partition(".")[0] for module in modules} - sys.stdlib_module_names == {"temporalio"}
