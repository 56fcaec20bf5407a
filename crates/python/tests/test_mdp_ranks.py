"""Models on real MPI. The `dev` extra installs MPICH and mpi4py."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
CASES, PAGE = (
    Path(__file__).parent / "ranks/cases.py",
    Path(__file__).parents[3] / "docs/cluster.md",
)

pytestmark = pytest.mark.skipif(importlib.util.find_spec("mpi4py") is None, reason="needs mpi4py")


def launch(ranks, *arguments, **options):
    threads = {"RAYON_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "300"}
    # A rank that waits must give way, since there may be fewer cores than ranks.
    environment = os.environ | threads | {"MPIR_CVAR_POLLS_BEFORE_YIELD": "1"}
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-m", "mpi4py", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def succeeds(*arguments, **options):
    run = launch(*arguments, **options)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_ranks_give_the_answers_of_one_process_and_fail_together(ranks):
    succeeds(ranks, CASES, "all_but_killing")


def test_a_solve_survives_a_killed_rank_and_a_checkpoint_cut_short(tmp_path):
    assert launch(2, CASES, "killed", tmp_path).returncode != 0
    newest = max(int(index.stem) for index in tmp_path.glob("*.index"))
    cut = tmp_path / f"{newest}-1.values"
    cut.write_bytes(cut.read_bytes()[:-20])
    succeeds(3, CASES, "resumed", tmp_path)


def test_the_manual_runs(tmp_path):
    blocks = re.findall(r"^```py\n(.*?)^```", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    assert blocks
    succeeds(2, "-c", "\n".join(blocks), cwd=tmp_path)
