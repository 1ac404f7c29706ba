"""examples/support_chat.py as a real server, which is hung up on and killed."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.services.process import HOST, eventually, free_port, stop

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_chat.py"
PHOTO = {"photo": ("mug.png", (EXAMPLE.parents[1] / "docs/images/report.png").read_bytes(), "image/png")}
BROKEN, ENDLESS = {"text": "Order 1042 came broken"}, {"text": "go " * 3_000}


@pytest.fixture
def site(tmp_path):
    log = tmp_path / "log"

    @contextmanager
    def site():
        """Leaving the block kills it."""
        port = free_port()
        command = [sys.executable, EXAMPLE, "--port", str(port)]
        client = httpx.Client(base_url=f"http://{HOST}:{port}", timeout=30, trust_env=False)
        with log.open("a") as out, client:
            server = subprocess.Popen(command, cwd=tmp_path, stdout=out, stderr=out, start_new_session=True)
            try:
                eventually(lambda: f"{port} (Press" in log.read_text())
                yield client
            finally:
                server.kill()
                stop(server)

    site.payments = lambda: log.read_text().count("Paid order 1042 back")
    yield site
    assert "Traceback" not in log.read_text()


def said(client):
    return [each["text"].strip() for each in client.get("/chats/ann").json()]


def test_a_refund_is_paid_once_through_a_hang_up_a_resend_and_two_kills(site):
    with site() as client:
        assert client.post("/chats/ann").status_code == client.get(f"/chats/{'a' * 201}").status_code == 400
        # The whole answer would take minutes, so these words can only have been streamed.
        with client.stream("POST", "/chats/ann", data=ENDLESS) as reply:
            assert next(reply.iter_text()).startswith("You ")
        answer = client.post("/chats/ann", data=BROKEN, files=PHOTO).text
        assert answer == "You wrote: Order 1042 came broken (photos so far: 1) \n[needs_input]\n"
        assert said(client)[1].endswith("[This turn was cancelled.]")

    with site() as client:
        assert client.post("/chats/ann", data=BROKEN).text.endswith("so far: 1) \n[needs_input]\n")
        first, second = client.get("/staff/ann").json()
        assert (first["kind"], second["kind"], site.payments()) == ("approval", "effect", 0)
        assert "has the same call" in second["question"]
        assert client.post(f"/staff/bob/{first['id']}/approve").status_code == 404
        assert client.post(f"/staff/ann/{first['id']}/approve").json() == {"status": "ok"}
        assert client.post(f"/staff/ann/{first['id']}/approve").status_code == 404
        assert said(client)[-1] == "It is refunded."
        assert client.post(f"/staff/ann/{second['id']}/answer", json="It is refunded.").json() == {
            "status": "ok"
        }
        cut = client.send(
            client.build_request("POST", "/chats/ann", data={"text": "Thanks " * 9}), stream=True
        )
        next(words := cut.iter_text())
    words.close()

    with site() as client:
        eventually(lambda: said(client)[-1].endswith("Thanks (photos so far: 1)"))
        assert client.get("/staff/ann").json() == [] and site.payments() == 1
