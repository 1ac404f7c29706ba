"""Piped input on a run that workers carry out."""

import json

from tests.cli.command import COMMAND, execute, write
from tests.cluster.fleet import Fleet
from tests.influence.test_input import FLOW, MAIL


async def test_piped_input_is_untrusted_on_a_worker(address, redis_url, tmp_path):
    with Fleet(address, redis_url, tmp_path, file := write(tmp_path / "flow.py", FLOW)) as fleet:
        await fleet.start()
        place = "--temporal", address, "--task-queue", fleet.queue, "--store", redis_url
        done = execute(COMMAND, "run", file, "--input", "-", "--json", *place, input=MAIL.encode())
    assert "came from 'piped input'" in json.loads(done.stdout)["pending"][0]["question"]
