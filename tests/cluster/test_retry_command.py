"""`orchestrator retry` on a run that workers carry out."""

from orchestrator import Call, Limits


async def test_the_command_hands_a_run_back_to_the_workers_under_its_new_limit(fleet):
    await fleet.start()
    stopped = await fleet.cluster().run(Call("order", name="a"), limits=Limits(max_calls=1))
    words = stopped.run_id, "--store", fleet.store
    assert "--max-calls 2" in (await fleet.command("resume", *words)).stderr
    done = await fleet.command("retry", *words, "--max-calls", "2")
    assert (done.returncode, fleet.lines("ledger")) == (0, ["a/0", "a/1"]), done.stderr
