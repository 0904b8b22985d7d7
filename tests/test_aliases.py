"""explicit-aliases on the traps of the corpus, and what a fused optimizer costs afterwards."""

import numpy as np
import pytest

from support import corpus, descs
from support.cli import oarlock, report

ALIAS_OPS = {"share_data", "share_buffer", "coalesce_tensor"}


@pytest.mark.parametrize("case", corpus.cases("traps/alias-*", "traps/share-*", "traps/coalesce-*"))
def test_stock_paddle_runs_the_export(case, tmp_path):
    assert ALIAS_OPS & set(descs.op_types(case.program))
    oarlock("lint", case.program, status=1)
    exported = tmp_path / "model.pdmodel"
    oarlock("opt", case.program, "-p", "explicit-aliases", "-o", exported)
    assert not ALIAS_OPS & set(descs.op_types(exported))
    oarlock("lint", exported)
    case.check_in_paddle(exported)
    before, after = descs.flags(case.program), descs.flags(exported)
    assert all(after[name] == flags for name, flags in before.items() if name in after)


FUSED_MOMENTUM = """
var %w : f32[64,64] persistable is_parameter = 0.5
var %b : f32[64] persistable is_parameter = 1
var %vw : f32[64,64] persistable = 0
var %vb : f32[64] persistable = 0
var %rate : f32[1] persistable = 0.125
%x = feed : f32[64,64]
[%w#2, %b#2], %params = coalesce_tensor([%w, %b]) {dtype = 5, copy_data = true}
[%vw#2, %vb#2], %velocities = coalesce_tensor([%vw, %vb]) {dtype = 5, copy_data = true}
[%dw, %db], %grads = coalesce_tensor([%w#2, %b#2]) {dtype = 5}
%dw#2 = elementwise_mul(%x, %w#2)
%db#2 = abs(%b#2)
ParamOut: %params#2, VelocityOut: %velocities#2 = momentum(
    Param: %params, Grad: %grads, Velocity: %velocities, LearningRate: %rate) {mu = 0.5}
%total = reduce_sum(%w#2) {reduce_all = true}
fetch %total
"""


@pytest.mark.parametrize("pipeline", [["-p", "none"], []], ids=["none", "default"])
def test_a_fused_optimizer_copies_nothing(pipeline, tmp_path):
    model = tmp_path / "fused.oir"
    model.write_text(FUSED_MOMENTUM)
    plan = report("plan", model, *pipeline)
    fused_bytes = 64 * 64 * 4 + 4096  # `b` is padded.
    assert plan["state_bytes"] == 2 * fused_bytes + 4
    assert plan["arena_bytes"] < fused_bytes + 1024, "only the gradients need the arena"
    copies = [r for r in plan["refusals"] if r["op"].startswith(("concat", "momentum", "slice"))]
    assert all(r["operand"].startswith("fill_constant") for r in copies), "only padding is copied"

    x = np.full((64, 64), 2, "f")
    np.savez(tmp_path / "in.npz", x=x)
    flags = ["--input", tmp_path / "in.npz", "--steps", 3, "--sanitize", *pipeline]
    oarlock("run", model, *flags, "-o", tmp_path / "out.npz")
    w, velocity = 0.5, 0.0
    for _ in range(3):
        velocity = 0.5 * velocity + 2 * w
        w -= 0.125 * velocity
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["total"], 64 * 64 * w, rtol=1e-6)
