"""Real worker processes on a task queue of their own."""

import asyncio
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

from orchestrator import Orchestrator
from orchestrator.cluster import Cluster
from tests.services.process import QUICK_START

SHOP = Path(__file__).with_name("shop.py")
COMMAND = [sys.executable, "-c", f"{QUICK_START}; from orchestrator.cli import main; main()"]


async def until(check, timeout=90):
    async with asyncio.timeout(timeout):
        while not (value := check()):
            await asyncio.sleep(0.05)
    return value


class Fleet:
    def __init__(self, address, store, folder, file=SHOP):
        self.address, self.store, self.folder, self.file = address, store, folder, file
        self.queue = uuid.uuid4().hex
        self.flags = ["--temporal", address, "--store", store, "--task-queue", self.queue]
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def cluster(self, tracer_provider=None, **options):
        app = Orchestrator(store=self.store, tracer_provider=tracer_provider)
        return Cluster(app, self.address, task_queue=self.queue, **options)

    def launch(self, *flags, env=None):
        log = self.folder / f"worker-{len(self.workers)}.log"
        with log.open("w") as out:
            command = [*COMMAND, "worker", self.file, *self.flags, *flags]
            env = os.environ | (env or {})
            worker = subprocess.Popen(command, cwd=self.folder, env=env, stdout=out, stderr=out)
        worker.log = log
        self.workers.append(worker)
        return worker

    async def start(self, *flags, env=None):
        worker = self.launch(*flags, env=env)
        await until(lambda: "Taking runs" in worker.log.read_text() or worker.poll() is not None)
        assert worker.poll() is None, worker.log.read_text()
        return worker

    async def command(self, *words):
        def run():
            return subprocess.run(
                [*COMMAND, *words], cwd=self.folder, capture_output=True, text=True, timeout=90
            )

        return await asyncio.to_thread(run)

    def lines(self, file):
        path = self.folder / file
        return path.read_text().splitlines() if path.exists() else []

    def open(self, gate):
        (self.folder / gate).touch()

    def holders(self, name):
        """The workers in which the run of this name has reached its gate, in order."""
        by_id = {str(worker.pid): worker for worker in self.workers}
        return [by_id[pid] for who, pid in map(str.split, self.lines("reached")) if who == name]

    async def holder(self, name, times=1):
        await until(lambda: len(self.holders(name)) >= times)
        return self.holders(name)[-1]

    def pause(self, worker):
        worker.send_signal(signal.SIGSTOP)

    def carry_on(self, worker):
        worker.send_signal(signal.SIGCONT)
