"""Generated programs and networks, checked against themselves. `./dev soak` runs many more."""

import os
import subprocess

from support import run_paddle
from support.cli import ROOT

GENERATED = ROOT / "bazel-bin" / "tests" / "property" / "generated"
FIRST_SEED = int(os.environ.get("OARLOCK_FIRST_SEED", 0))
COUNT = int(os.environ.get("OARLOCK_PROGRAMS", 1000))
COUNT_IN_PADDLE = int(os.environ.get("OARLOCK_PROGRAMS_IN_PADDLE", 100))


def check(*args):
    done = subprocess.run([GENERATED, *map(str, args)], capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
    return done.stdout


def test_text_passes_and_plans_agree():
    check("programs", FIRST_SEED, COUNT)


def test_types_and_every_named_pipeline_hold_on_networks():
    check("networks", FIRST_SEED, COUNT)


def test_kernels_compute_what_the_bodies_say():
    check("bodies", FIRST_SEED, 4 * COUNT)


def test_every_op_that_runs_is_drawn():
    """An op that is named here needs a row in verify/generator/hints.cc."""
    made_by_passes = {"fusion", "to_device", "to_host"}  # Which the networks go through.
    made_by_passes.add("constant_like")  # Only in bodies: tests/python/test_user_ops.py.
    like_a_branch = {"pylayer", "pylayer_grad"}  # tests/test_control_flow.py has them.
    # Only merge-updates makes these, and tests/test_cuda.py has each.
    undrawn = {op for op in check("undrawn", 0, 8000).split() if not op.startswith("joint_")}
    assert undrawn == made_by_passes | like_a_branch


def test_stock_paddle_agrees_before_and_after_passes(tmp_path):
    check("programs", FIRST_SEED + COUNT, COUNT_IN_PADDLE, tmp_path)
    folders = sorted(tmp_path.iterdir())
    assert len(folders) > 0.8 * COUNT_IN_PADDLE
    failures = []
    for folder in folders:
        for name in "model", "optimised":
            weights = folder / f"{name}.pdiparams"
            program = folder / f"{name}.pdmodel"
            worst = run_paddle.check(folder, program, weights if weights.exists() else None)
            if worst.ratio > 1:
                failures.append(f"seed {folder.name}, {name}: {worst.text}")
    print(f"{len(folders)} programs in stock Paddle: {len(failures)} differ")
    assert not failures, "\n".join(failures[:20])
