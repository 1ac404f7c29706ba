"""Takes runs of the workflow through faults with the real command, and checks the ledger against them.

The seed fixes the faults and their delays. Where each lands also depends on the machine's timing.
"""

import asyncio
import json
import random
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

from orchestrator import Orchestrator
from tests.cli.command import COMMAND, environment
from tests.drill.model import clerk_server
from tests.drill.stores import STORES
from tests.services.process import eventually

FAULTS = "SIGTERM", "SIGKILL", "prompt edit", "outage"
PATIENCE = 120


def drill(folder, store, faults, seed, days=8, longest_outage=8.0):
    """Raises AssertionError, or gives a count of what happened."""
    rng, tally = random.Random(f"{store} {seed}"), Counter()
    plan = [FAULTS[number % len(FAULTS)] for number in range(faults)]
    rng.shuffle(plan)
    with STORES[store](folder) as kept, clerk_server() as model:
        while plan:
            home = folder / f"run-{tally['runs']}"
            Trial(home, kept, model.url, rng, tally, days, longest_outage).go_through(plan)
    return tally


class Trial:
    """One run, from its start to its end, over as many processes as it takes."""

    def __init__(self, home, store, model_url, rng, tally, days, longest_outage):
        self.home, self.store, self.model_url = home, store, model_url
        self.rng, self.tally, self.longest_outage = rng, tally, longest_outage
        self.app = Orchestrator(store=store.location)
        self.days = [[f"day{day}-{number}" for number in range(7)] for day in range(days)]
        rng.choice(self.days).append("large")
        self.run_id = None
        self.in_flight_at_a_kill = set()
        self.approved = False
        home.mkdir()
        (home / "flow.py").write_text(Path(__file__).with_name("flow.py").read_text())
        (home / "ledger").touch()

    def go_through(self, plan):
        """Uses up faults from the end of `plan`."""
        words = ["run", "flow.py", "--input", json.dumps({"days": self.days})]
        while True:
            ending = self.live(words, plan)
            history = eventually(self.history_once_free, PATIENCE)
            self.require(len(set(self.ledger)) == len(self.ledger), f"an effect was repeated ({ending})")
            if history.finished:
                break
            if ending == "SIGKILL":
                unended = (call for call in history.calls.values() if not call.ended)
                self.in_flight_at_a_kill |= {history.arguments(call).get("entry") for call in unended}
            for item in history.pending:
                self.decide(item)
            words = ["resume", self.run_id]
        result = asyncio.run(self.app.resume(self.run_id))
        self.require(result.status == "ok", f"the run ended as {result}")
        entries = sorted(entry for day in self.days for entry in day)
        self.require(sorted(self.ledger) == entries, "an effect was lost")
        self.require(sorted(result.value) == [f"receipt for {each}" for each in entries], "a result is wrong")
        self.require(self.approved, "a held call ran without approval")
        self.tally.update(runs=1, effects=len(entries))

    def live(self, words, plan):
        """One process, until it exits or a fault ends it. Gives that fault."""
        command = [COMMAND, *words, "--store", self.store.location]
        with (
            open(self.home / "log", "a") as log,
            subprocess.Popen(
                command,
                cwd=self.home,
                env=environment(MODEL_URL=self.model_url),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ) as process,
        ):
            try:
                while plan and self.wait_for_a_moment(process):
                    self.tally[fault := plan.pop()] += 1
                    print(f"--- {fault}", file=log, flush=True)
                    if self.strike(process, fault):
                        process.wait(PATIENCE)
                        return fault
                self.require(process.wait(PATIENCE) in (0, 3), "the command failed by itself")
                return None
            finally:
                process.kill()

    def wait_for_a_moment(self, process):
        """Until a random time after the next effect. False if the process exits first."""
        before = len(self.ledger)
        eventually(lambda: len(self.ledger) > before or process.poll() is not None, PATIENCE)
        time.sleep(self.rng.uniform(0, 0.25))
        return process.poll() is None

    def strike(self, process, fault):
        """Whether the process was told to end."""
        if fault == "outage":
            with self.store.outage(self.rng):
                time.sleep(self.rng.uniform(0.2, self.longest_outage))
                if stopped := self.rng.random() < 0.25:  # a deploy in the middle of it
                    process.terminate()
                    time.sleep(0.2)
            return stopped
        if fault == "prompt edit":
            flow = self.home / "flow.py"
            flow.write_text(re.sub(r"EDITION = \d+", f"EDITION = {self.tally[fault]}", flow.read_text()))
        process.kill() if fault == "SIGKILL" else process.terminate()
        return True

    def history_once_free(self):
        """A killed process keeps a Redis run until its lease is over."""
        self.run_id = self.run_id or re.search(r"^Run (\w+)", (self.home / "log").read_text(), re.M)[1]
        history = asyncio.run(self.app.runs.history(self.run_id))
        return None if history.info.active else history

    def decide(self, item):
        """As an honest operator would, who can read the ledger."""
        entry = item.arguments["entry"]
        if item.kind == "approval":
            self.require(not self.approved, "an approval was asked for again")
            self.approved = True
        else:
            self.require(entry in self.in_flight_at_a_kill, f"no kill explains the question about {entry}")
            self.in_flight_at_a_kill.remove(entry)
            self.tally["questions after a kill"] += 1
        if item.kind == "effect" and entry in self.ledger:
            asyncio.run(self.app.answer(self.run_id, item.id, f"receipt for {entry}"))
        else:
            asyncio.run(self.app.approve(self.run_id, item.id))

    @property
    def ledger(self):
        return (self.home / "ledger").read_text().split()

    def require(self, holds, otherwise):
        assert holds, f"In {self.home}, {otherwise}. Its log ends:\n{(self.home / 'log').read_text()[-3000:]}"
