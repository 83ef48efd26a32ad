"""`make faults`: the long fault run."""

import argparse

from tests.faults import storm

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--faults", type=int, default=108)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--longest", type=float, default=6, help="the most seconds of a fault, and between two")
options = parser.parse_args()
done = storm.run(options.faults, options.seed, options.longest, say=lambda text: print(text, flush=True))
print(f"Every promise held through {options.faults} faults: {done}")
