"""Generated networks, exported to ONNX and differentiated. `./dev soak` runs many more."""

import os
import re
import subprocess
from collections import Counter

import numpy as np
import pytest

import oarlock
from support import gradients, in_onnx
from support.cli import ROOT

FIRST_SEED = int(os.environ.get("OARLOCK_FIRST_SEED", 0))
COUNT = int(os.environ.get("OARLOCK_PROGRAMS", 1000)) // 10
RANDOM = (
    r"random|bernoulli|dirichlet|exponential|multinomial|poisson|rand|rrelu|gumbel|dropout|seed"
)
# By convention their gradients are not their slopes: they round, scale, or assume symmetry.
NO_SLOPES = r"quantize|stright|f16\[|stop_gradient\(|data_norm|norm_by_times|cholesky\(|eig\w*h"
NO_SLOPES += r"|fused_elementwise\(|c64\["  # They stay in f32, too coarse for differences.
# ONNX Runtime stops at an index into nothing and at a filter larger than its image, and its own
# optimiser loses a value that two scaled products share.
RUNTIME_STOPS = r"inclusive range \[0,-1\]|Conv node.*Invalid input shape|is not a graph input"
# What the export and `differentiate` may refuse, and ops that cannot be widened for differences.
REFUSALS = r"ONNX cannot express|is complex|do not compute with c|cannot be differentiated"
REFUSALS += r"|not the same in every run|has no output"
REFUSALS += r"|type f64 are not supported|should be (an )?f(32|64)|must be f32"


def networks(folder, without):
    """Those with ordinary inputs, since NaN and overflow take other ways in other formulas."""
    generator = ROOT / "bazel-bin/tests/property/generated"
    subprocess.run([generator, "write", str(FIRST_SEED), str(COUNT), folder], check=True)
    for seed in range(FIRST_SEED, FIRST_SEED + COUNT):
        model = oarlock.load(folder / f"{seed}/model.pdmodel")
        inputs = dict(np.load(folder / f"{seed}/inputs.npz"))
        arrays = [*inputs.values(), *model.weights.values()]
        if all((np.abs(x) < 100).all() for x in arrays) and not re.search(without, str(model)):
            yield seed, model, inputs


def tally(check, cases, scratch):
    counts, faults = Counter(), []
    for seed, model, inputs in cases:
        try:
            check(model, inputs, scratch)
            counts["right"] += 1
        except Exception as error:
            refused = isinstance(error, oarlock.Error)
            counts["refused" if refused else "stopped"] += 1
            if not re.search(REFUSALS if refused else RUNTIME_STOPS, str(error)):
                faults.append(f"seed {seed}: {' '.join(str(error).split())[:300]}")
    print(dict(counts))
    assert not faults, "\n".join(faults)
    assert counts["right"] > counts["refused"]


def export(model, inputs, scratch):
    model.save(scratch / "m.onnx")
    want = model.run(inputs, pipeline="none")
    got = in_onnx.run(scratch / "m.onnx", inputs)
    for name, array in want.items():
        if ".lod" in name:
            continue
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
        ours, theirs = array.astype("f8"), got[name].astype("f8")
        # Paddle's relu makes 0 of a NaN, and ONNX leaves that to the runtime.
        tame = (np.abs(ours) < 1e4) & ~(np.isnan(theirs) & ("relu" in str(model)))
        rounding = 4e-3 if array.dtype == np.float16 else 1e-4
        slack = rounding * (1 + np.abs(ours[tame]).max(initial=0))
        np.testing.assert_allclose(theirs[tame], ours[tame], rtol=0, atol=slack, err_msg=name)


def differentiate(model, inputs, scratch):
    for variable in model.variables.values():
        variable.stop_gradient = False
    gradients.compare_with_differences(model, inputs, scratch)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check, without",
    [(export, RANDOM), (differentiate, f"{RANDOM}|{NO_SLOPES}")],
    ids=["onnx", "gradients"],
)
def test_networks(check, without, tmp_path):
    tally(check, networks(tmp_path / "networks", without), tmp_path)
