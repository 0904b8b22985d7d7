"""regress finds each kind of regression, and keeps its baseline whole."""

import json
import os
import pty
import random
import re
import shutil
import subprocess
import xml.etree.ElementTree as xml

import numpy as np
import pytest

from support.cli import BINARY, EXAMPLES, ROOT, oarlock, refusal, report
from support.faults import FAULTY

SOFTMAXES = """
%x = feed : f32[2,6]
%a = softmax(%x)
%b = scale(%a) {scale = 9}
%c = softmax(%b)
fetch %c
"""
TANH = "%x = feed : f32[2,6]\n%a = tanh(%x)\n%b = assign(%a)\n%c = exp(%b)\nfetch %c\n"
LINEAR = """
var %w : f32[2,2] persistable is_parameter = [0.1, 0.2, 0.3, 0.7]
%x = feed : f32[4,2]
%y = matmul_v2(%x, %w)
fetch %y
"""


@pytest.fixture
def suite(tmp_path):
    folder = tmp_path / "suite"
    (folder / "deep/er").mkdir(parents=True)
    (folder / "softmaxes.oir").write_text(SOFTMAXES)
    (folder / "deep/er/tanh.oir").write_text(TANH)
    (folder / "config.json").write_text("{}")
    return folder


def regress(suite, *flags, status=0):
    """Each model's entry, by name."""
    summary = report("regress", suite, *flags, binary=FAULTY, status=status)
    return {model["name"]: model for model in summary["models"]}


def results(models):
    return {name: model["result"] for name, model in models.items()}


def stored(suite):
    return json.loads((suite / "baseline.json").read_text())


def test_a_case_that_expects_nothing_is_no_pass(tmp_path):
    (tmp_path / "model.oir").write_text(TANH)
    (tmp_path / "case.json").write_text("{}")
    for write in np.savez, lambda path: path.write_bytes(b""):
        write(tmp_path / "expected.npz")
        row = regress(tmp_path, status=1)["."]
        assert row["checks"]["numerics"] == "fail" and "expected.npz" in row["messages"]["numerics"]


def linear_case(suite):
    (suite / "linear").mkdir()
    (suite / "linear/model.oir").write_text(LINEAR)
    (suite / "linear/case.json").write_text('{"program": "model.oir"}')
    np.savez(suite / "linear/inputs.npz", x=np.arange(8, dtype="f4").reshape(4, 2))


def test_a_baseline_of_version_2_is_read(suite):
    linear_case(suite)
    old = ROOT / "tests" / "data" / "baseline-v2.json"
    assert set(results(regress(suite, "--baseline", old)).values()) == {"ok"}
    # Its error is a bound too.
    exact = suite / "exact.json"
    exact.write_text(re.sub(r'"error": [^,]*', '"error": 1e-9', old.read_text()))
    assert "regression" in results(regress(suite, "--baseline", exact, status=1)).values()


def test_a_baseline_of_version_1_is_read_and_written_again(suite):
    old = ROOT / "tests" / "data" / "baseline-v1.json"
    assert set(results(regress(suite, "--baseline", old)).values()) == {"ok"}
    regress(suite, "-p", "canonicalize,rebuild-alternate", "--check", "--update")
    rows = {name: row | {"error": 0} for name, row in json.loads(old.read_text())["models"].items()}
    assert {name: {"error": 0} | row for name, row in stored(suite)["models"].items()} == rows
    row = stored(suite)["models"]["deep/er/tanh.oir"]
    assert (row["ops_in"], row["ops_out"], row["sites"]) == (5, 4, {"canonicalize/copy": [2]})
    assert set(row["checks"].values()) == {"pass"}


def test_as_many_rewrites_at_other_sites_are_a_regression(suite):
    before = regress(suite, "-p", "rebuild-alternate", "--update")["softmaxes.oir"]
    after = regress(suite, "-p", "rebuild-alternate{skip=1}", status=1)
    assert results(after) == {"deep/er/tanh.oir": "ok", "softmaxes.oir": "regression"}
    assert after["softmaxes.oir"]["op_counts"] == before["op_counts"]
    assert after["softmaxes.oir"]["details"] == [
        "rebuild-alternate/rebuild no longer fires at op 1",
        "rebuild-alternate/rebuild now fires at op 3",
    ]


@pytest.mark.parametrize(
    ("pipeline", "check", "verdict", "says"),
    [
        ("segfault", "pipeline", "crash", "Segmentation fault in the pass segfault"),
        ("throw", "pipeline", "crash", "no such axis"),
        ("hang", "pipeline", "timeout", "not done after 3 s in the pass hang"),
        ("sink", "pipeline", "fail", "left an invalid program"),
        ("stop-gradient", "flags", "fail", "changed stop_gradient of a"),
        ("mistune{attr=axis;value=0;from=2}", "numerics", "fail", "rewrite 2 is at fault"),
        ("fatal-softmax", "numerics", "crash", "Aborted"),
        ("naive-softmax", "plan", "fail", "with the plan, c is off by"),
    ],
)
def test_a_fault_costs_one_row(suite, pipeline, check, verdict, says, tmp_path):
    flags = "--timeout", 3 if pipeline == "hang" else 300, "--junit", tmp_path / "out.xml"
    models = regress(suite, "-p", pipeline, *flags, status=1)
    assert results(models) == {"deep/er/tanh.oir": "ok", "softmaxes.oir": "regression"}
    row = models["softmaxes.oir"]
    assert (row["checks"]["round_trip"], row["checks"][check]) == ("pass", verdict)
    assert says in row["messages"][check]
    (tests,) = xml.parse(tmp_path / "out.xml").getroot()
    assert (tests.get("tests"), tests.get("failures")) == ("2", "1")
    assert says in tests.find("testcase[@name='softmaxes.oir']/failure").text


def test_a_wrong_rewrite_counts_though_no_output_shows_it(suite):
    (suite / "softmaxes.oir").write_text(TANH.replace("exp(%b)", "arg_max(%b) {axis = 1}"))
    checks = regress(suite, "-p", "tanh-is-sigmoid", "--check", status=1)["softmaxes.oir"]["checks"]
    assert (checks["rewrites"], checks["numerics"]) == ("fail", "pass")


def test_a_case_is_held_to_its_expected_outputs_and_state(tmp_path):
    case = shutil.copytree(EXAMPLES / "gpt-tiny-train", tmp_path / "suite/gpt")
    suite = case.parent
    assert results(regress(suite, "-p", "none")) == {"gpt": "ok", "gpt/startup.pdmodel": "ok"}
    shutil.copy(case / "model.pdiparams", case / "expected.pdiparams")
    assert regress(suite, "-p", "none", status=1)["gpt"]["checks"]["numerics"] == "fail"
    (case / "expected.pdiparams").unlink()
    (loss,) = np.load(case / "expected.npz").values()
    for factor, status in (1 + 1e-6, 0), (1.01, 1):
        np.savez(case / "expected.npz", tmp_10=np.float32(loss * factor))
        row = regress(suite, "-p", "none", status=status)["gpt"]
    assert "tmp_10 is off by 0.03" in row["messages"]["numerics"]


def test_new_missing_and_improved_models(suite):
    regress(suite, "-p", "segfault", "--update")
    assert results(regress(suite))["softmaxes.oir"] == "known_failure"
    assert results(regress(suite, "-p", "dce"))["softmaxes.oir"] == "improved"
    (suite / "new.oir").write_text(TANH)
    assert results(regress(suite))["new.oir"] == "new"
    (suite / "broken.pdmodel").write_bytes(b"\x0a\xff")
    assert regress(suite, status=1)["broken.pdmodel"]["checks"]["load"] == "fail"
    (suite / "broken.pdmodel").unlink()
    (suite / "softmaxes.oir").unlink()
    assert results(regress(suite, status=1))["softmaxes.oir"] == "missing"
    regress(suite, "--update")
    assert list(stored(suite)["models"]) == ["deep/er/tanh.oir", "new.oir"]


@pytest.mark.parametrize(
    ("edit", "result", "detail"),
    [
        ({"arena_bytes": 1}, "regression", "arena: 1 -> "),
        ({"arena_bytes": 1 << 30}, "improved", "arena: 1073741824 -> "),
        ({"op_counts": {"feed": 1, "fetch": 1, "scale": 1}}, "regression", "softmax 0 -> 2"),
    ],
)
def test_figures_are_compared(suite, edit, result, detail):
    regress(suite, "-p", "none", "--update")
    baseline = stored(suite)
    baseline["models"]["softmaxes.oir"] |= edit
    # As an editor on Windows saves it.
    text = json.dumps(baseline, indent=1).replace("\n", "\r\n")
    (suite / "baseline.json").write_text(text, encoding="utf-8-sig")
    row = regress(suite, status=int(result == "regression"))["softmaxes.oir"]
    assert row["result"] == result and detail in row["details"][0]


def test_a_check_that_no_longer_runs_is_a_regression(suite):
    regress(suite, "-p", "none", "--update")
    details = regress(suite, "-p", "foreign-softmax", status=1)["softmaxes.oir"]["details"]
    assert "numerics: skip" in details[0] and "(was pass)" in details[0]


def test_weights_are_made_up_only_on_request(suite):
    text = "var %w : f32[6,6] persistable\n%x = feed : f32[2,6]\n%y = matmul_v2(%x, %w)\nfetch %y"
    (suite / "bare.oir").write_text(text)
    assert regress(suite)["bare.oir"]["checks"]["numerics"] == "skip"
    assert regress(suite, "--random-weights")["bare.oir"]["checks"]["numerics"] == "pass"


def test_the_baseline_depends_on_no_thread_count_processor_or_folder(tmp_path):
    moved = shutil.copytree(EXAMPLES, tmp_path / "elsewhere")
    (moved / "images.oir").write_text(
        "var %w : f32[16,16,3,3] persistable = 0.01\n%x = feed : f32[1,16,32,32]\n"
        "%y = conv2d(%x, %w)\n%z = relu(%y)\nfetch %z"
    )
    suite = shutil.copytree(moved, tmp_path / "suite")
    oarlock("regress", suite, "--update", "--jobs", 1, env=os.environ | {"OMP_NUM_THREADS": "1"})
    other = os.environ | {"OMP_NUM_THREADS": "7", "ONEDNN_MAX_CPU_ISA": "SSE41"}
    oarlock("regress", ".", "--update", "--jobs", 3, env=other, cwd=moved)
    assert (suite / "baseline.json").read_bytes() == (moved / "baseline.json").read_bytes()


@pytest.mark.parametrize("seed", range(3))
def test_shards_that_update_at_once_give_the_whole_baseline(suite, seed, tmp_path):
    choose = random.Random(seed)
    for index in range(choose.randint(1, 9)):
        (suite / f"{choose.random()}.oir").write_text([TANH, SOFTMAXES][index % 2])
    oarlock("regress", suite, "--update", "--baseline", tmp_path / "whole.json")
    count = choose.randint(2, 12)
    command = [BINARY, "regress", suite, "--update", "--json", "--shard"]
    shards = [
        subprocess.Popen([*command, f"{i + 1}/{count}"], stdout=subprocess.PIPE)
        for i in range(count)
    ]
    names = [m["name"] for shard in shards for m in json.loads(shard.communicate()[0])["models"]]
    assert sorted(names) == list(stored(suite)["models"])
    assert (suite / "baseline.json").read_text() == (tmp_path / "whole.json").read_text()


def test_a_shard_keeps_the_rows_of_models_that_it_cannot_see(suite):
    regress(suite, "--update")
    before = stored(suite)
    (suite / "softmaxes.oir").unlink()
    regress(suite, "--update", "--shard", "1/2")
    assert stored(suite) == before
    assert results(regress(suite, "--shard", "1/2", status=1))["softmaxes.oir"] == "missing"
    assert regress(suite, "--shard", "2/2") == {}


def test_odd_names_and_links(suite, tmp_path):
    (suite / '<a b="&">\x01\n模型.oir').write_text("not a program ]]>")
    (suite / os.fsdecode(b"\xff.oir")).write_text(TANH)
    (suite / "deep/loop").symlink_to(suite)
    (suite / "linked").symlink_to(EXAMPLES / "pir-while")
    models = regress(suite, "--junit", tmp_path / "out.xml", status=1)
    assert len(models) == 5 and models["linked"]["checks"]["numerics"] == "pass"
    assert models["\ufffd.oir"]["result"] == "ok"
    names = [case.get("name") for case in xml.parse(tmp_path / "out.xml").iter("testcase")]
    assert '<a b="&">??模型.oir' in names
    regress(suite, "--update")
    assert set(results(regress(suite)).values()) == {"ok", "known_failure"}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"format": "oarlock-baseline", "version": 3, "models": {}}', "version 3"),
        ('{"my": "settings"}', "no oarlock-baseline file"),
        ('{\n<<<<<<< HEAD\n"format": 1', "merge conflict"),
        ("[" * 100_000, "nested"),
        ('{"format": "oarlock-baseline", "version": 1, "models": {"m": 3}}', "m: expected object"),
    ],
    ids=["newer", "foreign", "conflict", "deep", "row"],
)
def test_a_bad_baseline_is_refused_and_left_alone(suite, text, says):
    (suite / "baseline.json").write_text(text)
    assert says in refusal("regress", suite)
    assert says in refusal("regress", suite, "--update")
    assert (suite / "baseline.json").read_text() == text


def test_bad_usage(suite, tmp_path):
    for shard in "0/2", "3/2", "1", "a/b":
        assert "I from 1 to N" in refusal("regress", suite, "--shard", shard)
    assert "--update writes one" in refusal("regress", suite, "--baseline", tmp_path / "typo.json")
    assert "did you mean dce" in refusal("regress", suite, "-p", "dcee")
    assert "no such folder" in refusal("regress", tmp_path / "nothing")
    (tmp_path / "empty").mkdir()
    assert "no case.json and no program" in refusal("regress", tmp_path / "empty")


def test_a_terminal_shows_progress(suite):
    ours, theirs = pty.openpty()
    command = [FAULTY, "regress", suite, "-p", "hang", "--timeout", "1.5"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, text=True)
    assert b"####] model 2 of 2" in os.read(ours, 4096)
    assert "2 models: 1 ok, 1 regression" in done.stdout
