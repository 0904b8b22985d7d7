"""Paddle 3's JSON programs: read, written back, and converted. test_corpus.py runs them."""

import json
import shutil

import numpy as np
import pytest

from support import corpus, descs, run_paddle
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
        done = oarlock("opt", save(program, tmp_path), "-p", "lower-pir", status=None)
        assert done.returncode in (0, 2), f"{key}: {old} -> {parent[key]}\n{done.stderr}"
        parent[key] = old


@pytest.mark.parametrize("case", [corpus.Case(EXAMPLE), *corpus.cases(pir=True)])
def test_paddle_2_runs_the_conversion(case, tmp_path):
    converted = tmp_path / "model.pdmodel"
    oarlock("opt", case.program, "-o", converted)
    assert converted.with_suffix(".pdiparams").read_bytes() == case.weights.read_bytes()

    program, scope = run_paddle.DescProgram(converted), run_paddle.core.Scope()
    run_paddle.load_weights(scope, program.state, case.weights)
    for _ in range(case.steps):
        got = program.step(scope, dict(np.load(case.inputs)), case.fetch)
    state = run_paddle.read_state(scope, program.state if case.trains else [])
    case.check(got | {f"state {i}": array for i, array in enumerate(state.values())})


@pytest.mark.parametrize("path", corpus.programs("public/*", pir=True))
def test_public_programs_convert(path, tmp_path):
    oarlock("opt", path, "-o", tmp_path / "model.pdmodel")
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
