"""The pipelines on every program of the corpus, with stock Paddle as the judge."""

from pathlib import Path

import pytest

from support import corpus, descs
from support.cli import oarlock, report
from support.run_paddle import core


def optimize(program: Path, pipeline: str, output: Path, *flags: object) -> None:
    """Checks each rewrite and every flag."""
    oarlock("opt", program, "-p", pipeline, "--check", "-o", output, *flags)
    before, after = descs.flags(program), descs.flags(output)
    common = before.keys() & after.keys()
    assert {name: after[name] for name in common} == {name: before[name] for name in common}
    if pipeline == "training":
        assert set(descs.weight_names(output)) >= set(descs.weight_names(program))


@pytest.mark.parametrize("case", corpus.cases("made/*", "public/*"))
def test_cases_keep_their_values(case: corpus.Case, tmp_path: Path) -> None:
    pipeline = "inference" if "fetch" in descs.op_types(case.program) else "training"
    optimize(case.program, pipeline, tmp_path / "model.pdmodel", *case.fetch_flags())
    if set(descs.op_types(case.program)) <= set(core.get_all_op_names()):
        case.check_in_paddle(tmp_path / "model.pdmodel")
    else:  # It has an op that only Paddle 3 knows.
        case.check(case.run(tmp_path, "-p", "none", program=tmp_path / "model.pdmodel"))


@pytest.mark.parametrize("pipeline", ["training", "inference"])
@pytest.mark.parametrize("case", corpus.cases("traps/*"))
def test_traps_keep_their_values(case: corpus.Case, pipeline: str, tmp_path: Path) -> None:
    optimize(case.program, pipeline, tmp_path / "model.pdmodel", *case.fetch_flags())
    case.check_in_paddle(tmp_path / "model.pdmodel")


@pytest.mark.parametrize("program", corpus.programs("made/*", "public/*"))
def test_programs_without_weights_pass_through(program: Path, tmp_path: Path) -> None:
    alone = tmp_path / "alone.pdmodel"
    alone.write_bytes(program.read_bytes())
    for pipeline in "training", "inference":
        output = tmp_path / f"{pipeline}.pdmodel"
        oarlock("opt", alone, "-p", pipeline, "-o", output)
        assert core.ProgramDesc(output.read_bytes()).block(0).op_size() > 0
        assert not output.with_suffix(".pdiparams").exists()


@pytest.mark.parametrize(
    "name", ["public/ppocr-v2.0-cls", "public/mobilenet-v2-gesture-1.6", "made/resnet-tiny"]
)
def test_no_batch_norm_is_left(name: str, tmp_path: Path) -> None:
    case, output = corpus.case(name), tmp_path / "model.pdmodel"
    summary = report("opt", case.program, "-p", "inference", "--check", "-o", output)
    assert "batch_norm" in descs.op_types(case.program)
    assert "batch_norm" not in descs.op_types(output)
    assert not [entry for entry in summary["unchecked"] if entry["pass"].startswith("fuse")]


def test_quantisation_attributes_stay(tmp_path: Path) -> None:
    case, output = corpus.case("traps/quantisation-attributes"), tmp_path / "model.pdmodel"
    oarlock("opt", case.program, "-p", "inference", "-o", output)
    before, after = (descs.read_program(path).blocks[0].ops for path in (case.program, output))
    assert list(after) == list(before)
