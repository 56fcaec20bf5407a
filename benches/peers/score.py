"""Score covalue beside its peers: same input, same accuracy, same run, default settings."""

import argparse
import importlib
import sys

from harness import report

SUITES = {
    "score": [
        "riccati",
        "mdp",
        "written",
        "verify",
        "cluster",
        "hjb",
        "plan",
        "laws",
        "noise",
        "kernel",
        "deep",
        "identify",
        "sgd",
    ],
    "wide": ["riccati", "mdp", "hjb", "feedback", "kernel", "deep", "sgd"],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES["score"]))
parser.add_argument("--only", default="", help="run the cases whose name matches")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--wide", action="store_true", help="run the further shapes and families")
args = parser.parse_args()
prefix = "wide" if args.wide else "score"
modules = (importlib.import_module(f"{prefix}_{suite}") for suite in args.suites or SUITES[prefix])
sys.exit(report((case for module in modules for case in module.cases(args.seed)), args.only))
