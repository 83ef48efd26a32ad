"""`make faults`: the long fault run."""

import argparse

from tests.faults import storm
from tests.support.server import Server

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--faults", type=int, default=108)
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()
with Server() as server:
    done = storm.run(server.start(), options.faults, options.seed, lambda text: print(text, flush=True))
print(f"Every promise held through {options.faults} faults: {done}")
