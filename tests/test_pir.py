"""Paddle 3's JSON programs: read, written back, and converted. test_corpus.py runs them."""

import json
import shutil

import numpy as np
import pytest

from paddle3 import written
from support import corpus, descs
from support.cli import EXAMPLES, oarlock, refusal, report

EXAMPLE = EXAMPLES / "pir-while"


def ops_of(program):
    return program["program"]["regions"][0]["blocks"][0]["ops"]


def first(program, name):
    return next(op for op in ops_of(program) if op["#"] == name)


@pytest.fixture
def program():
    return json.loads((EXAMPLE / "model.json").read_text())


def save(program, folder):
    shutil.copy(EXAMPLE / "model.pdiparams", folder)
    path = folder / "model.json"
    path.write_text(json.dumps(program, separators=(",", ":"), sort_keys=True, ensure_ascii=False))
    return path


def assert_comes_back(path, folder):
    oarlock("opt", path, "-o", folder / "text/model.oir")
    oarlock("opt", folder / "text/model.oir", "-o", folder / "back/model.json")
    assert (folder / "back/model.json").read_bytes() == path.read_bytes()
    if (weights := path.with_suffix(".pdiparams")).exists():
        assert (folder / "back/model.pdiparams").read_bytes() == weights.read_bytes()


@pytest.mark.parametrize("path", corpus.programs(pir=True))
def test_through_text(path, tmp_path):
    assert_comes_back(path, tmp_path)


def test_what_is_unknown_is_carried_and_listed_at_once(program, tmp_path):
    data, less = first(program, "1.data"), first(program, "1.less_than")
    data["O"][0]["TT"]["D"][2] = "NHWC"
    data["A"].append({"N": "new", "AT": {"#": "9.a_mesh", "D": [[1, 2.5], "网"]}})
    data["OA"].append({"N": "persistable", "AT": {"#": "0.a_array", "D": []}})
    less["#"], less["ZZ"] = "vendor.compare", {"k": None}
    less["A"] = [{"N": "limit", "AT": {"#": "0.a_f32", "VD": "-INF"}}]
    first(program, "1.shape64")["#"] = "3.my_shape"
    first(program, "p")["DA"] = [{"N": "x", "AT": {"#": "0.a_i32", "D": 1}}]
    path = save(program, tmp_path)
    assert_comes_back(path, tmp_path)

    assert report("info", path)["missing_kernels"] == ["custom_op.my_shape", "vendor.compare"]
    message = refusal("opt", path, "-o", tmp_path / "model.pdmodel")
    assert "custom_op.my_shape" in message and "vendor.compare" in message
    assert not (tmp_path / "model.pdmodel").exists()


def test_a_program_saved_without_flags(program, tmp_path):
    def strip(ops):
        for op in ops:
            del op["OA"]
            for region in op.get("regions", []):
                strip(region["blocks"][0]["ops"])

    program["base_code"]["trainable"] = False
    strip(ops_of(program))
    path = save(program, tmp_path)
    assert_comes_back(path, tmp_path)
    case = corpus.Case(EXAMPLE)
    case.check(case.run(tmp_path, program=path))


def test_layout_and_key_order_do_not_matter(program, tmp_path):
    def reverse(value):
        if isinstance(value, dict):
            return {key: reverse(value[key]) for key in reversed(value)}
        return [reverse(item) for item in value] if isinstance(value, list) else value

    path = save(program, tmp_path)
    text = oarlock("opt", path).stdout
    path.write_text(json.dumps(reverse(program), indent=2), "utf-8-sig", newline="\r\n")
    assert oarlock("opt", path).stdout == text


def test_flags_are_shown_and_kept(program, tmp_path):
    parameter = first(program, "p")
    parameter["OA"] = [1, 1, 0]
    path, name = save(program, tmp_path), parameter["A"][3]
    oarlock("opt", path, "-o", tmp_path / "model.pdmodel")
    for info in report("info", path), report("info", tmp_path / "model.pdmodel"):
        assert len(info["parameters"]) == 4 and info["frozen"] == [name]
        assert [value["name"] for value in info["inputs"]] == ["x"]
        assert [value["name"] for value in info["outputs"]] == ["fetch_name_0", "fetch_name_1"]
    assert descs.flags(tmp_path / "model.pdmodel")[name] == dict.fromkeys(descs.FLAGS, True)


def test_check_compares_with_the_declared_types(program, tmp_path):
    out = tmp_path / "out" / "model.pdmodel"
    done = oarlock("opt", EXAMPLE, "-o", tmp_path / "right.pdmodel", "--check")
    assert "keeps 1 input, 2 outputs and 4 weights, and gives 21 of 21 results" in done.stdout
    first(program, "1.matmul")["O"][0]["TT"]["D"][1][-1] = 9
    done = oarlock("opt", save(program, tmp_path), "-o", out, "--check", status=1)
    assert "f32[?,?,8], but the file declares f32[?,?,9]" in done.stderr and not out.exists()


def test_check_compares_values_with_a_case_or_says_that_it_compares_none(tmp_path):
    case = shutil.copytree(EXAMPLE, tmp_path / "case")
    command = "opt", case, "-o", tmp_path / "out/model.pdmodel", "--check"
    expected = dict(np.load(case / "expected.npz"))
    np.savez(case / "expected.npz", **{name: array + 1 for name, array in expected.items()})
    assert "values that its case expects" in oarlock(*command, status=1).stderr
    assert not (tmp_path / "out").exists()
    np.savez(case / "expected.npz", **expected)
    assert report(*command)["conversion"]["values_compared"]
    (case / "expected.npz").unlink()
    assert "compares no values" in oarlock(*command).stdout
    assert not report(*command)["conversion"]["values_compared"]


def test_keyword_arguments(tmp_path):
    program = written.Program()
    program.gives(written.M + written.N, "add", [written.M, -2])
    program.inputs["second"] = written.N
    kind = written.tensor(written.N)
    program.inputs["first"] = written.G
    named = [{"#": -1, "TT": kind, "key": "first"}, {"#": -2, "TT": kind, "key": "second"}]
    assert_comes_back(program.save(tmp_path, kwargs=named), tmp_path)
    case = corpus.Case(tmp_path)
    case.check(case.run(tmp_path))
    oarlock("opt", case.program, "-o", tmp_path / "out/model.pdmodel", "--check")

    # So Paddle 3.3.1 writes them.
    assert_comes_back(program.save(tmp_path, kwargs=[]), tmp_path)
    assert report("info", case.program)["ops"] == 3
    assert "keyword argument" in refusal("run", case.program)


def test_a_keyword_argument_that_nothing_reads_keeps_its_number(program, tmp_path):
    def renumber(value):
        for key in "#", "%":
            if isinstance(value.get(key), int) and value[key] < 0:
                value[key] -= 2
        return value

    program = json.loads(json.dumps(program), object_hook=renumber)
    program["program"]["regions"][0]["blocks"][0]["kwargs"] = []
    assert_comes_back(save(program, tmp_path), tmp_path)
    case = corpus.Case(EXAMPLE)
    case.check(case.run(tmp_path, program=tmp_path / "model.json"))


def test_refusals(program, tmp_path):
    assert "predictor reads" in refusal("opt", EXAMPLE, "-p", "dce", "-o", tmp_path / "a.json")
    path = save(program, tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    assert "cut short" in refusal("info", path)
    path.write_text('{"a":' * 1000 + "1" + "}" * 1000)
    assert "nested" in refusal("info", path)
    first(program, "1.less_than")["I"][0]["%"] = 999
    assert "reads value 999" in refusal("info", save(program, tmp_path))
    program["base_code"]["version"] = 5
    assert "versions 1 to 4" in refusal("info", save(program, tmp_path))


def test_changed_values_never_crash(program, tmp_path):
    def places(value):
        keys = value if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    everywhere = list(places(program))
    random = np.random.default_rng(0)
    strange = [None, 0, -1, 7, 2**62, 1.5, "", "1.while", "0.t_vec", [], [[]], {}]
    for _ in range(150):
        parent, key = everywhere[random.integers(len(everywhere))]
        old, parent[key] = parent[key], strange[random.integers(len(strange))]
        done = oarlock("opt", save(program, tmp_path), "-p", "lower-pir", "--check", status=None)
        assert done.returncode in (0, 1, 2), f"{key}: {old} -> {parent[key]}\n{done.stderr}"
        parent[key] = old


@pytest.mark.parametrize("case", [corpus.Case(EXAMPLE), *corpus.cases(pir=True)])
def test_paddle_2_runs_the_conversion(case, tmp_path):
    converted = tmp_path / "model.pdmodel"
    oarlock("opt", case.program, "-o", converted)
    assert converted.with_suffix(".pdiparams").read_bytes() == case.weights.read_bytes()
    case.check(case.run_in_paddle(converted))


@pytest.mark.parametrize("path", corpus.programs("public/*", pir=True))
def test_public_programs_convert(path, tmp_path):
    checked = report("opt", path, "-o", tmp_path / "model.pdmodel", "--check")["conversion"]
    assert checked["results_checked"] == checked["results"] > 0
    before, after = report("info", path), report("info", tmp_path / "model.pdmodel")
    assert after["missing_kernels"] == []
    for key in "inputs", "outputs", "parameters", "frozen":
        assert after[key] == before[key]


def test_a_json_startup_program(tmp_path):
    case = corpus.case("made/pir-gpt-tiny-train")
    flags = ["--startup", case.folder / "startup.json", "--input", case.inputs]
    first_loss, last_loss = (
        report("run", case.folder, *flags, "--steps", steps)["outputs"][0]["values"][0]
        for steps in (1, 20)
    )
    assert 0 < last_loss < first_loss


def test_lowering_is_a_pass_with_recorded_rewrites(tmp_path):
    (run,) = report("opt", EXAMPLE, "-p", "lower-pir")["passes"]
    assert run["rewrites"] > 20 and run["ops_in"] > run["ops_out"]
    oarlock("opt", EXAMPLE, "-p", "lower-pir", "-o", tmp_path / "named.pdmodel")
    oarlock("opt", EXAMPLE, "-o", tmp_path / "implied.pdmodel")
    assert (tmp_path / "named.pdmodel").read_bytes() == (tmp_path / "implied.pdmodel").read_bytes()
    assert "cannot stop" in refusal("opt", EXAMPLE, "-p", "lower-pir", "--max-rewrites", 5)


def test_an_output_may_have_the_name_of_another_value(tmp_path):
    program, kind = written.Program(), written.tensor(written.M)
    doubled = program.op("add", [written.M, written.M], kind)
    program.gives(written.M * 2 * written.N, "multiply", [doubled, written.N])
    program.ops[-1]["A"][0]["AT"]["D"] = name = f"t{doubled}"
    program.expected = {name: program.expected["out0"]}
    program.save(tmp_path)
    corpus.Case(tmp_path).check(corpus.Case(tmp_path).run(tmp_path))
