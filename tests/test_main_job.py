"""Import a GPT training program, optimise it, plan it in place, run it and export it."""

import subprocess

import pytest

from support import corpus, descs
from support.cli import EXAMPLES, ROOT, oarlock, report

GPT = corpus.Case(EXAMPLES / "gpt-tiny-train")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model.pdmodel"
    oarlock("opt", GPT.folder, "-p", "training", "-o", path)
    return path


def test_the_export_keeps_parameters_and_flags(exported):
    before, after = descs.flags(GPT.program), descs.flags(exported)
    parameters = [name for name, flags in before.items() if flags["is_parameter"]]
    stopped = [name for name, flags in before.items() if flags["stop_gradient"]]
    assert len(parameters) == 28 and stopped
    assert {*parameters, *stopped} <= after.keys()
    assert all(after[name] == before[name] for name in before.keys() & after.keys())
    info = report("info", exported)
    assert info["parameters"] == parameters
    assert info["stop_gradient"] == stopped
    assert info["ops"] == len(descs.op_types(exported)) < len(descs.op_types(GPT.program))
    assert info["missing_kernels"] == []


def test_stock_paddle_runs_the_export(exported):
    GPT.check_in_paddle(exported)


def test_three_steps_give_the_loss_and_the_state(exported, tmp_path):
    for program in GPT.program, exported:
        planned = GPT.run(tmp_path, "--sanitize", program=program)
        GPT.check(planned)
        corpus.assert_same_bits(planned, GPT.run(tmp_path, "--memory", "fresh", program=program))


def test_the_plan_takes_less_than_half_of_no_reuse():
    plan = report("plan", GPT.folder, "--input", GPT.inputs)
    assert plan["lower_bound_bytes"] <= plan["arena_bytes"] < plan["no_reuse_bytes"] / 2
    assert plan["in_place"] > 0


def test_the_first_command_of_the_readme(tmp_path):
    done = subprocess.run([ROOT / "dev", "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "arena" in done.stdout and "step 3: tmp_10 = 3.18" in done.stdout + done.stderr
