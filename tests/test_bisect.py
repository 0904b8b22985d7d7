"""bisect names planted faults and nothing else, and its reproducers replay."""

import json
import os
import random
import re
import shutil
import subprocess

import numpy as np
import pytest

from support import corpus
from support.cli import BINARY, EXAMPLES, oarlock, refusal, report
from support.faults import FAULTY, PLANTED

GPT = EXAMPLES / "gpt-tiny-train"
TWO_SOFTMAXES = """
%x = feed : f32[?,6]
%a = tanh(%x)
%b = softmax(%a)
%c = scale(%b) {scale = 9}
%d = softmax(%c)
fetch %d
"""


def bisect(model, pipeline, *flags, status=1, **options):
    return report("bisect", model, "-p", pipeline, *flags, binary=FAULTY, status=status, **options)


def program(folder, text):
    (folder / "given.oir").write_text(text)
    return folder / "given.oir"


def shell(command, **options):
    return subprocess.run(command, shell=True, capture_output=True, text=True, **options)


def assert_replays(found, folder):
    """From another working folder, by the printed command."""
    done = shell(found["reproducer"]["command"] + " --json", cwd="/")
    assert done.returncode == 1, done.stdout + done.stderr
    again = json.loads(done.stdout)["fault"]
    for key in "kind", "pass", "pattern":
        assert again[key] == found["fault"][key]
    assert report("info", folder, binary=FAULTY)["ops"] == found["reproducer"]["ops"] <= 10


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.what)
def test_a_fault_in_a_real_model(fault, tmp_path):
    case = corpus.case(fault.model)
    flags = ["--timeout", 3] if fault.kind == "hang" else []
    found = bisect(case.program, fault.pipeline, "--input", case.inputs, "-o", tmp_path, *flags)
    assert (found["fault"]["kind"], found["fault"]["pattern"]) == (fault.kind, fault.pattern)
    assert any(f" {fault.op}(" in line for line in found["fault"]["before"])
    if fault.kind in ("wrong_result", "plan"):
        assert found["fault"]["there"]["error"] > 0 and found["fault"]["at_output"]["error"] > 0
    assert_replays(found, tmp_path)


@pytest.mark.parametrize("seed", range(6))
def test_the_first_wrong_rewrite_has_the_number_that_opt_gives_it(seed):
    choose = random.Random(seed)
    first = choose.randint(1, 5)
    before = choose.choice(["none", "dce", "training", "cse,canonicalize"])
    pipeline = f"{before},mistune{{op=layer_norm;from={first}}},training"
    fault = bisect(GPT, pipeline, "--seed", seed)["fault"]
    assert fault["number"] == report("opt", GPT, "-p", before)["rewrites"] + first
    assert fault["there"]["value"] == f"layer_norm_{first + 4}.tmp_2"


@pytest.mark.parametrize(
    ("pipeline", "kind", "pattern", "op", "says"),
    [
        ("throw{from=2}", "crash", "throw", 4, "uncaught exception: no such axis"),
        ("break-invariant", "crash", "break-invariant", 2, "exit status 3"),
        ("fatal-condition", "crash", "fatal", 2, "Segmentation fault"),
        ("crash-at-once", "crash", "", -1, "Aborted"),
        ("read-too-early", "invalid_program", "read-too-early", -1, "before that is written"),
        ("mistune{attr=axis;value=7;from=2}", "wrong_result", "mistune", 4, "the program fails"),
    ],
)
def test_failures_of_other_kinds(pipeline, kind, pattern, op, says, tmp_path):
    found = bisect(program(tmp_path, TWO_SOFTMAXES), f"dce,{pipeline}", "-o", tmp_path / "out")
    fault = found["fault"]
    assert (fault["kind"], fault["pattern"], fault["op"]) == (kind, pattern, op)
    assert says in fault["message"]
    assert_replays(found, tmp_path / "out")


def test_a_hang_outside_any_rewrite_accuses_none(tmp_path):
    fault = bisect(program(tmp_path, TWO_SOFTMAXES), "hang-at-last", "--timeout", 2)["fault"]
    assert (fault["kind"], fault["pass"], fault["number"]) == ("hang", "hang-at-last", 0)


def test_rules_that_never_rest(tmp_path):
    model = program(tmp_path, TWO_SOFTMAXES.replace("tanh", "swish"))
    found = bisect(model, "ping-pong", "-o", tmp_path / "out")
    assert found["fault"]["kind"] == "error" and "do not converge" in found["fault"]["message"]
    assert (found["fault"]["op"], found["reproducer"]["ops"]) == (1, 1)


def test_a_pass_that_is_one_rewrite_is_traced_to_its_op(tmp_path):
    found = bisect(GPT, "mistune-last", "-o", tmp_path)
    assert found["fault"]["there"]["value"] == "layer_norm_9.tmp_2"
    assert "epsilon = 0.5" in found["fault"]["after"][0]
    assert_replays(found, tmp_path)


def test_a_lost_weight_is_a_fault(tmp_path):
    found = bisect(GPT, "lose-weight{op=layer_norm}", "-o", tmp_path)
    assert "no weight for layer_norm_0.w_0" in found["fault"]["message"]
    assert_replays(found, tmp_path)


# The edit replaces no value, so only a run can show that the bound has moved from 1e9 to 100.
CLIPPED = "%x = feed : f32[4]\n%a = exp(%x)\n%b = clip(%a) {min = 0, max = 1e9}\nfetch %b"
LOWER_BOUND = "mistune{op=clip;attr=max;value=100}"


def test_a_fault_that_only_these_inputs_show(tmp_path):
    model = program(tmp_path, CLIPPED)
    for largest, status in (4, 0), (5, 1):
        np.savez(tmp_path / "in.npz", x=np.float32([0, 1, largest, 2]))
        flags = "--input", tmp_path / "in.npz", "-o", tmp_path / "out"
        found = bisect(model, LOWER_BOUND, *flags, status=status)
    assert found["fault"]["there"]["error"] == pytest.approx(np.exp(5) - 100, rel=1e-5)
    assert np.load(tmp_path / "out/inputs.npz")["a"] == pytest.approx(np.exp([0, 1, 5, 2]))


def test_a_case_brings_its_inputs(tmp_path):
    model = program(tmp_path, CLIPPED)
    np.savez(tmp_path / "inputs.npz", x=np.float32([0, 1, 5, 2]))
    (tmp_path / "case.json").write_text('{"program": "given.oir"}')
    for path in tmp_path, model:
        assert bisect(path, LOWER_BOUND)["fault"]["at_output"]["error"] > 48
    bisect(model, LOWER_BOUND, "--shape", "x=4", status=0)


def test_a_fault_that_no_input_shows(tmp_path):
    model = program(tmp_path, "%x = feed : f32[4]\n%b = relu(%x)\nfetch %b")
    found = bisect(model, "relu-is-bounded", "-o", tmp_path / "out")
    assert found["fault"]["at_output"]["error"] == 0
    assert_replays(found, tmp_path / "out")


def test_the_whole_program_is_checked_at_large_values_and_at_other_sizes(tmp_path):
    flags = {"binary": FAULTY, "status": 1}
    done = oarlock("opt", program(tmp_path, CLIPPED), "-p", LOWER_BOUND, "--check", **flags)
    assert "whole program" in done.stderr and "inputs up to 1e4" in done.stderr
    text = "%x = feed : f32[?,3,4]\n%s = squeeze(%x) {axes = [0]}\n%y = softmax(%s)\nfetch %y"
    pipeline = "mistune{attr=axis;value=2}"
    done = oarlock("opt", program(tmp_path, text), "-p", pipeline, "--check", **flags)
    assert "whole program" in done.stderr and "x=1,3,4" in done.stderr


def test_rewrites_that_cannot_be_judged_are_named_with_a_later_fault(tmp_path):
    model = program(tmp_path, TWO_SOFTMAXES)
    found = bisect(model, "foreign-softmax,foreign-is-tanh")
    assert found["fault"]["number"] == 4
    assert [each["rewrite"] for each in found["unjudged"]] == [1, 2, 3]
    assert "foreign_softmax" in found["unjudged"][0]["reason"]
    text = oarlock(
        "bisect", model, "-p", "foreign-softmax,tanh-is-sigmoid", binary=FAULTY, status=1
    )
    assert "not judged  rewrites 1, 2, foreign (pass foreign-softmax)" in text.stdout
    assert bisect(model, "rebuild-alternate,tanh-is-sigmoid")["unjudged"] == []


def test_an_error_that_vanishes_before_the_output(tmp_path):
    text = "%x = feed : f32[4,6]\n%a = tanh(%x)\n%b = arg_max(%a) {axis = 1}\nfetch %b"
    fault = bisect(program(tmp_path, text), "tanh-is-sigmoid")["fault"]
    assert fault["there"]["error"] > 0.5 and fault["at_output"]["error"] == 0


def test_a_program_that_cannot_run_is_still_examined(tmp_path):
    model = program(tmp_path, TWO_SOFTMAXES + "Out: %e = my_op(X: %d) : f32[2]\nfetch %e")
    found = bisect(model, "tanh-is-sigmoid", "-o", tmp_path / "out")
    assert found["fault"]["at_output"] is None and "random operands" in found["fault"]["message"]
    assert any("not compared" in note and "my_op" in note for note in found["notes"])
    assert_replays(found, tmp_path / "out")


def test_an_op_without_a_kernel_is_no_fault_and_hides_none(tmp_path):
    model = program(tmp_path, TWO_SOFTMAXES)
    (note,) = bisect(model, "foreign-softmax", status=0)["notes"]
    assert "from rewrite 1 on" in note and "foreign_softmax" in note
    pipeline = "mistune{op=scale;attr=scale},foreign-softmax"
    assert bisect(model, pipeline)["fault"]["number"] == 1


def test_edits_are_meant_to_change_the_results(tmp_path):
    model = program(tmp_path, TWO_SOFTMAXES)
    edits = "prune{inputs=a;outputs=c},rename{c=y}"
    assert bisect(model, f"dce,{edits},inference", status=0)["notes"] == []
    for pipeline in (
        f"mistune{{op=scale;attr=scale}},{edits}",
        f"{edits},mistune{{attr=axis;value=0}}",
    ):
        assert bisect(model, pipeline, "--shape", "x=3,6")["fault"]["pass"] == "mistune"


# A batch_norm folded into its convolution rounds differently, and `sin` of a large number blows
# that up. The random op and the NaN must not matter.
CHAOS = """
var %w : f32[4,4,3,3] persistable is_parameter
var %g : f32[4] persistable = [0.7, 1.3, 1.1, 0.9]
var %m : f32[4] persistable = [0.1, -0.3, 0.2, 0.05]
%x = feed : f32[1,4,8,8]
%a = conv2d(%x, %w) {paddings = [1, 1]}
%b = batch_norm(%a, %g, %m, %m, %g) {is_test = true}
%c = scale(%b) {scale = 1}
%big = pow(%c) {factor = 2}
%bigger = scale(%big) {scale = 1e6}
%d = sin(%bigger)
%e = conv2d(%d, %w) {paddings = [1, 1]}
%f = batch_norm(%e, %g, %m, %m, %g) {is_test = true}
%h = dropout(%f)
%i = softmax(%h)
%nan = log(%h)
fetch %i, %nan
"""


def test_rounding_that_the_program_amplifies_is_no_fault_and_hides_none(tmp_path):
    model = program(tmp_path, CHAOS)
    (note,) = bisect(model, "inference", "--random-weights", status=0)["notes"]
    assert "rounding" in note
    fault = bisect(model, "inference,mistune{attr=axis;value=1}", "--random-weights")["fault"]
    assert (fault["pass"], fault["there"]["value"]) == ("mistune", "i")


@pytest.mark.parametrize("case", corpus.cases("traps/*", "made/*-train*", "public/*cls-quant"))
def test_no_false_accusation(case):
    flags = "--input", case.inputs, "--steps", case.steps, *case.fetch_flags()
    assert report("bisect", case.program, *flags)["fault"] is None


def test_generated_programs_are_innocent_until_a_fault_is_planted(tmp_path):
    generator = corpus.ROOT / "bazel-bin/tests/property/generated"
    subprocess.run([generator, "programs", "5000", "16", tmp_path], check=True, capture_output=True)
    planted = 0
    for case in map(corpus.Case, sorted(tmp_path.iterdir())):
        flags = "--input", case.inputs, "--steps", case.steps, *case.fetch_flags()
        assert report("bisect", case.program, *flags)["fault"] is None
        pipeline = "inference,mistune{op=scale;attr=bias;value=77}"
        found = bisect(case.program, pipeline, *flags, "-o", case.folder / "out", status=None)
        if found["fault"]:
            planted += 1
            assert found["fault"]["pass"] == "mistune"
            assert_replays(found, case.folder / "out")
    assert planted >= 3


# To evaluate every rewrite of these takes minutes.
LARGEST = "efficientgcn|base-train|small-train|resnet50|startup|pointpillars|ppyoloe"
MODELS = [
    path
    for path in sorted([*corpus.CORPUS.glob("made/*"), *corpus.CORPUS.glob("public/*")])
    if path.is_dir() and not re.search(LARGEST, path.name)
]


@pytest.mark.slow
@pytest.mark.parametrize("pipeline", ["", "inference", "training"])
@pytest.mark.parametrize("model", corpus.parameters(MODELS, MODELS))
def test_no_false_accusation_in_the_corpus(model, pipeline):
    inputs = model / "inputs.npz"
    flags = ["--input", inputs] if inputs.exists() else ["--random-weights"]
    assert report("bisect", model, "-p", pipeline, *flags)["fault"] is None


def test_children_run_after_the_parent_has_used_threads():
    # The startup program runs in the parent, on all cores.
    found = bisect(GPT, "mistune{op=layer_norm}", "--startup", GPT / "startup.pdmodel", timeout=120)
    assert found["fault"]["kind"] == "wrong_result"


def test_names_stay_text_and_the_folder_can_move(tmp_path):
    name = "$(touch hit) `touch hit` it's"
    model = program(tmp_path, TWO_SOFTMAXES.replace("%a", f'%"{name}"'))
    folder = tmp_path / f"-{name}"
    pipeline = f'mistune{{op=softmax;attr=axis;value=0;for=inference}},rename{{"{name}"=y}}'
    found = bisect(model, pipeline, "--shape", "x=3,6", f"--output={folder.name}", cwd=tmp_path)
    assert_replays(found, folder)
    assert name in np.load(folder / "inputs.npz")
    shutil.move(folder, tmp_path / "moved")
    done = shell("sh moved/replay.sh", cwd=tmp_path)
    assert done.returncode == 1 and "rewrite 1 is at fault: mistune" in done.stdout
    assert not list(tmp_path.rglob("hit"))
    # A build that lacks the pass.
    plain = os.environ | {"OARLOCK": os.path.relpath(BINARY.resolve(), tmp_path)}
    assert "unknown pass mistune" in shell("sh moved/replay.sh", cwd=tmp_path, env=plain).stderr


def test_a_reproducer_of_version_1_replays_and_a_newer_one_is_refused(tmp_path):
    stored = corpus.ROOT / "tests" / "data" / "reproducer-v1"
    fault = report("bisect", stored, binary=FAULTY, status=1)["fault"]
    assert (fault["kind"], fault["pattern"]) == ("wrong_result", "mistune")
    newer = shutil.copytree(stored, tmp_path / "newer")
    manifest = json.loads((newer / "reproducer.json").read_text())
    (newer / "reproducer.json").write_text(json.dumps(manifest | {"version": 2}))
    assert "version 2" in refusal("bisect", newer)
    assert "version 2" in refusal("bisect", GPT, "-o", newer)


def test_a_reproducer_replaces_only_a_reproducer(tmp_path):
    case = shutil.copytree(GPT, tmp_path / "case")
    assert "would replace its model.pdiparams" in refusal("bisect", case, "-o", case)
    assert "needs a folder" in refusal("bisect", case, "-o", case / "case.json")
    bisect(GPT, "mistune{op=layer_norm}", "-o", tmp_path / "out")
    assert (tmp_path / "out/model.pdiparams").exists()
    assert_replays(bisect(GPT, "segfault", "-o", tmp_path / "out"), tmp_path / "out")
    assert not (tmp_path / "out/model.pdiparams").exists()


def test_an_innocent_pipeline_writes_nothing_and_bad_usage_is_no_finding(tmp_path):
    assert "no fault found" in oarlock("bisect", GPT, "-o", tmp_path / "out").stdout
    assert not (tmp_path / "out").exists()
    assert "did you mean dce" in refusal("bisect", GPT, "-p", "dcee")
    assert "no value named nothing" in refusal("bisect", GPT, "-p", "prune{outputs=nothing}")
    assert "time limit" in refusal("bisect", GPT, "--timeout", 0)
