"""Without passes, files come back byte for byte, also by way of the text form."""

import pickle

import numpy as np
import pytest

from support import corpus, descs
from support.builder import Builder
from support.cli import oarlock, refusal
from support.descs import Lod, Rows, pb


def stored_weights(program):
    """The bytes of the combined file that holds the weights beside `program`, or None."""
    for name in program.with_suffix(".pdiparams").name, "__params__", "params":
        if (program.parent / name).exists():
            return (program.parent / name).read_bytes()
    files = [program.parent / name for name in descs.weight_names(program)]
    return b"".join(map(type(program).read_bytes, files)) if files and files[0].exists() else None


def through(suffix, program, folder):
    """Converts to another format and back, in folders of their own."""
    oarlock("opt", program, "-o", folder / "between" / f"model{suffix}")
    oarlock("opt", folder / "between" / f"model{suffix}", "-o", folder / "back" / "model.pdmodel")
    return folder / "back" / "model.pdmodel"


@pytest.mark.parametrize("program", corpus.programs())
def test_through_text(program, tmp_path):
    back = through(".oir", program, tmp_path)
    assert back.read_bytes() == program.read_bytes()
    assert stored_weights(back) == stored_weights(program)
    if (info := program.with_suffix(".pdiparams.info")).exists():
        assert back.with_suffix(".pdiparams.info").read_bytes() == info.read_bytes()


@pytest.mark.parametrize("program", corpus.programs("made/rare-*", "*/*-1.[67]", "*/*fluid"))
def test_through_pbtxt(program, tmp_path):
    assert through(".pbtxt", program, tmp_path).read_bytes() == program.read_bytes()


@pytest.mark.parametrize("name", ["ctr-join-inference", "train-ctr-join-main"])
def test_paddles_pbtxt_gives_an_equal_message(name, tmp_path):
    (text,) = corpus.folder(f"public/{name}").glob("*.pbtxt")
    assert descs.read_program(through(".oir", text, tmp_path)) == descs.read_program(text)


@pytest.mark.parametrize("suffix", [".oir", ".pbtxt"])
def test_the_example(suffix, tmp_path):
    program = corpus.folder("made/gpt-tiny-train") / "model.pdmodel"
    back = through(suffix, program, tmp_path)
    assert back.read_bytes() == program.read_bytes()
    assert stored_weights(back) == stored_weights(program)
    if suffix == ".pbtxt":  # Paddle's own classes read ours.
        assert descs.read_program(tmp_path / "between/model.pbtxt") == descs.read_program(program)


def weights_of_every_kind():
    builder = Builder()
    for dtype in descs.ELEMENTS:
        builder.weight(f"w_{dtype}", np.arange(6).reshape(2, 3).astype(dtype))
    builder.weight("scalar", np.array(2.5))
    builder.weight("empty", np.zeros((0, 3), np.float32))
    builder.weight("sequences", Lod(np.ones((3, 1), np.float32), [[0, 2], [0, 1, 3]]))
    builder.weight("sub/rows", Rows(np.ones((2, 4), np.float32), [5, 5], 9))
    return builder


def test_weights_of_every_kind_in_both_layouts(tmp_path):
    builder = weights_of_every_kind()
    program = builder.save(tmp_path)
    oarlock("opt", program, "-o", tmp_path / "apart/__model__")
    for name, value in builder.weights.items():
        assert (tmp_path / "apart" / name).read_bytes() == descs.weight_record(value)
    assert stored_weights(through(".oir", tmp_path / "apart", tmp_path)) == stored_weights(program)


def test_a_vocabulary_is_carried(tmp_path):
    builder = Builder()
    builder.block.vars.add(name="vocab", persistable=True).type.type = pb.VarType.VOCAB
    program = builder.save(tmp_path)
    record = np.int64([1, 3]).tobytes() + "词".encode() + np.int32(7).tobytes()
    program.with_suffix(".pdiparams").write_bytes(record)
    assert stored_weights(through(".oir", program, tmp_path)) == record


def test_numbers_and_fields_of_a_later_release_are_carried(tmp_path):
    builder = Builder()
    builder.input("x", np.zeros(3, np.complex128))
    known = builder.program.SerializeToString()
    assert known.count(b"\x08\x18") == 1
    program = tmp_path / "later.pdmodel"
    program.write_bytes(known.replace(b"\x08\x18", b"\x08\x63"))  # Element type 99.
    assert through(".pbtxt", program, tmp_path).read_bytes() == program.read_bytes()

    program.write_bytes(program.read_bytes() + b"\x78\x01")  # Field 15.
    assert through(".oir", program, tmp_path).read_bytes() == program.read_bytes()
    assert "cannot name" in refusal("opt", program, "-o", tmp_path / "later.pbtxt")


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("count", [1, 300, 1000, 1001])
def test_flags_of_an_exported_model_are_written_as_python_would(protocol, count, tmp_path):
    builder = Builder()
    builder.weight("w0", np.zeros(1, np.float32))
    program = builder.save(tmp_path)
    info = {
        f"w{i}": {"structured_name": f"层.{i}", "stop_gradient": i % 2 == 0, "trainable": i % 2 > 0}
        if i % 3
        else {"stop_gradient": True}
        for i in range(count)
    }
    program.with_suffix(".pdiparams.info").write_bytes(pickle.dumps(info, protocol))
    back = through(".oir", program, tmp_path)
    assert back.with_suffix(".pdiparams.info").read_bytes() == pickle.dumps(info, 2)
