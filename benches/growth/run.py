"""Time every solver at three sizes. Each subject's module lists its own as `SOLVERS`."""

import argparse
import importlib
import re
import sys

from harness import row

from covalue import ConvergenceError

SUITES = ["riccati", "mdp", "hjb", "plan", "feedback", "kernel", "deep", "sgd"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
parser.add_argument("--only", default="", help="run the solvers whose name matches")
args = parser.parse_args()

print(
    "| Solver | Sizes | Milliseconds | MiB | Time's power | Memory's power |\n" + "|---" * 6 + "|"
)
too_fast = []
for suite in args.suites or SUITES:
    for solver in importlib.import_module(suite).SOLVERS:
        if re.search(args.only, solver.name):
            try:
                holds, text = row(solver)
            except ConvergenceError as error:
                holds, text = False, f"| {solver.name} | {error} | | | | |"
            print(text, flush=True)
            too_fast += [] if holds else [solver.name]
sys.exit(f"These fail, or grow faster than they should: {', '.join(too_fast)}" if too_fast else 0)
