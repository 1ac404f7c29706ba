"""python -m tests.drill --faults 200"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from tests.drill.drill import drill
from tests.drill.stores import STORES

parser = argparse.ArgumentParser(
    description="Stop, kill, edit and cut off real runs, and check their ledger."
)
parser.add_argument("--faults", type=int, default=200, help="in all, shared among the stores")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--store", choices=list(STORES), help="by default, each in turn")
options = parser.parse_args()

stores = [options.store] if options.store else list(STORES)
for number, store in enumerate(stores):
    folder, began = Path(tempfile.mkdtemp(prefix="drill-")), time.monotonic()
    tally = drill(folder, store, len(range(number, options.faults, len(stores))), options.seed)
    shutil.rmtree(folder)  # after a failure it stays, with the logs and the store
    counts = ", ".join(f"{what}: {count}" for what, count in sorted(tally.items()))
    print(f"{store} passed in {time.monotonic() - began:.0f} s. {counts}", flush=True)
