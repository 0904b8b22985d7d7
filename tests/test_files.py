"""Models as people name and save them, their usual mistakes, and writes that fail."""

import ctypes
import os
import pickle
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

from support import descs
from support.builder import Builder
from support.cli import BINARY, EXAMPLES, oarlock, refusal

GPT = EXAMPLES / "gpt-tiny-train"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
ONNX = b"\x08\x07\x12\x07pytorch\x1a\x032.1:\x00"


def small_model(weight=None, name="w"):
    builder = Builder()
    x = builder.input("x", np.ones((2, 3), np.float32))
    builder.weight(name, np.float32([1, 2, 3]) if weight is None else weight)
    builder.variable("y", builder.inputs[x])
    builder.op("elementwise_add", {"X": x, "Y": name}, {"Out": "y"}, axis=-1)
    builder.fetch("y")
    return builder


@pytest.fixture
def model(tmp_path):
    return small_model().save(tmp_path / "my 模型")


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_loads_as(name, files, out):
    oarlock("opt", name, "-o", out / "model.pdmodel")
    assert snapshot(out) == {key: files[key] for key in ("model.pdmodel", "model.pdiparams")}


@pytest.mark.parametrize(
    "program, weights, given",
    [
        ("a.b.pdmodel", "a.b.pdiparams", "a.b"),
        ("a.pdmodel", "a.pdiparams", ""),
        ("__model__", "__params__", ""),
        ("__model__", "params", "__model__"),
        ("__model__", "w", ""),
        ("model", "params", ""),
        ("net.pdmodel", "w", "net"),
    ],
)
def test_a_model_is_found_by_every_convention(program, weights, given, model, tmp_path):
    folder, files = model.parent, snapshot(model.parent)
    shutil.copy(GPT / "startup.pdmodel", folder)
    (folder / "config.json").write_text("{}")
    model.rename(folder / program)
    model.with_suffix(".pdiparams").rename(folder / weights)
    assert_loads_as(folder / given, files, tmp_path / "out")


@pytest.mark.parametrize("given", ["", "other", "other.pdiparams"])
def test_weights_are_named_by_folder_prefix_or_file(given, model, tmp_path):
    files, folder = snapshot(model.parent), tmp_path / "权重 s"
    folder.mkdir()
    model.with_suffix(".pdiparams").rename(folder / "other.pdiparams")
    oarlock("opt", model, "--weights", folder / given, "-o", tmp_path / "out/model.pdmodel")
    assert snapshot(tmp_path / "out")["model.pdiparams"] == files["model.pdiparams"]


def test_a_file_for_each_variable_takes_any_name(tmp_path):
    program = small_model(name="层 1/w@é").save(tmp_path / "in")
    oarlock("opt", program, "-o", tmp_path / "fluid/__model__")
    assert (tmp_path / "fluid/层 1/w@é").read_bytes() == record([1, 2, 3])
    assert_loads_as(tmp_path / "fluid", snapshot(program.parent), tmp_path / "out")


def test_a_read_only_folder(model, tmp_path):
    def obey_permissions():  # Root does so without CAP_DAC_OVERRIDE; others cannot drop it.
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)

    before, options = snapshot(model.parent), {"preexec_fn": obey_permissions}
    for path in *model.parent.iterdir(), model.parent:
        path.chmod(0o555)
    oarlock("run", model.parent, "-o", tmp_path / "out.npz", cwd=model.parent, **options)
    assert "cannot write: Permission denied" in refusal("opt", model, "-o", model, **options)
    assert snapshot(model.parent) == before


SAVED = [("utf-8", "\r\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]


@pytest.mark.parametrize("encoding, newline", SAVED)
@pytest.mark.parametrize("suffix, comment", [(".oir", "// é\n"), (".pbtxt", "# é\n")])
def test_text_as_editors_save_it(suffix, comment, encoding, newline, model, tmp_path):
    text = model.with_suffix(suffix)
    oarlock("opt", model, "-o", text)
    text.write_text(comment + text.read_text().rstrip(), encoding, newline=newline)
    assert_loads_as(text, snapshot(model.parent), tmp_path / "out")


@pytest.mark.parametrize("encoding, newline", SAVED)
def test_json_as_editors_save_it(encoding, newline, tmp_path):
    original = EXAMPLES / "pir-while/model.json"
    indented = original.read_text().replace(',"', ',\n\t"')
    (tmp_path / "model.json").write_text(indented, encoding, newline=newline)
    oarlock("opt", tmp_path, "-o", tmp_path / "out/model.json")
    assert (tmp_path / "out/model.json").read_bytes() == original.read_bytes()


@pytest.mark.parametrize("encoding, newline", SAVED)
def test_a_patch_and_its_approvals_as_editors_save_them(encoding, newline, tmp_path):
    for name in "share.patch", "approvals.csv":
        text = (EXAMPLES / "lint" / name).read_text()
        (tmp_path / name).write_text(text, encoding, newline=newline)
    command = ["lint", "--patch", tmp_path / "share.patch"]
    assert "flatten_kernel.cc:22" in oarlock(*command, status=1).stdout
    assert "1 approved" in oarlock(*command, "--approvals", tmp_path / "approvals.csv").stdout


def test_a_pipeline_with_spaces(model):
    tight = oarlock("opt", model, "-p", "dce,rename{x=a;y=b}").stdout
    assert oarlock("opt", model, "-p", " dce , rename { x = a ; y = b } ,").stdout == tight
    assert "%b = elementwise_add" in tight
    assert "commas between passes" in refusal("opt", model, "-p", "dce cse")
    assert "put quotes around" in refusal("opt", model, "-p", "dce,", "cse")


def test_standard_input_takes_any_format(model):
    printed = oarlock("print", model).stdout
    oarlock("opt", model, "-o", model.with_suffix(".pbtxt"))
    for suffix in ".pdmodel", ".pbtxt":
        with model.with_suffix(suffix).open("rb") as stream:
            assert oarlock("print", "-", stdin=stream).stdout == printed
    assert oarlock("print", "-", input=oarlock("opt", model).stdout).stdout == printed


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"", "the file is empty"),
        ((GPT / "model.pdmodel").read_bytes()[:5000], "cut short"),
        (LFS_POINTER, "git lfs pull"),
        (pickle.dumps({"w": 1}), "pickle"),
        (ONNX, "ONNX"),
        ((GPT / "model.pdiparams").read_bytes(), "a weights file"),
        ((GPT / "inputs.npz").read_bytes(), ".npz"),
        (b"model/".ljust(257, b"\0") + b"ustar  \0", "unpack it first"),
        (b"\xff\xfe\x00\xd8a", "UTF-16"),
        (b"<!DOCTYPE html>", "web page"),
        (b'{"vocab": 3}', "not a Paddle program"),
        (b"hello, world\n", "not a Paddle program"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_program_is_named(contents, cause, model, tmp_path):
    bad, before = tmp_path / "bad.pdmodel", snapshot(model.parent)
    bad.write_bytes(contents)
    message = refusal("opt", bad, "-o", model)
    assert str(bad) in message and cause in message
    assert snapshot(model.parent) == before


def record(values, dtype=np.float32):
    return descs.weight_record(np.array(values, dtype))


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"", "the file is empty"),
        (record([1, 2, 3])[:-1], "cut short at weight w"),
        (record([1, 2, 3]) * 2, "left over"),
        (record([1, 2]), "w is f32[2] here, but the program declares f32[3]"),
        (record([1, 2, 3], np.int32), "w is i32[3]"),
        (LFS_POINTER, "git lfs pull"),
        (pickle.dumps({"w": 1}), "state dict"),
        (ONNX, "ONNX"),
        ((GPT / "model.pdmodel").read_bytes(), "swapped"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_weights_that_do_not_fit_are_named(contents, cause, model, tmp_path):
    bad, before = tmp_path / "bad.pdiparams", snapshot(model.parent)
    bad.write_bytes(contents)
    message = refusal("opt", model, "--weights", bad, "-o", model)
    assert str(bad) in message and cause in message
    assert snapshot(model.parent) == before


def test_a_name_that_finds_no_single_program_is_refused(model, tmp_path):
    assert "no such file" in refusal("print", tmp_path / "absent")
    assert "has no program" in refusal("print", tmp_path)
    shutil.copy(model, model.with_stem("other"))
    assert "model.pdmodel, other.pdmodel" in refusal("print", model.parent)
    assert "must end in .pdmodel" in refusal("opt", model, "-o", tmp_path / "out.tflite")


@pytest.mark.parametrize(
    "name, contents, cause",
    [
        ("net.json", LFS_POINTER, "git lfs pull"),
        ("net.onnx", ONNX, "ONNX"),
        ("net.pdparams", pickle.dumps({"w": 1}), "paddle.jit.save"),
        ("net/model.pdmodel", (GPT / "startup.pdmodel").read_bytes(), "did you mean"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_folder_without_a_program_says_what_it_has(name, contents, cause, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(contents)
    assert cause in refusal("print", tmp_path)
    assert "/" in name or cause in refusal("print", tmp_path / "net")


def test_weights_that_are_passed_over_are_pointed_out(model):
    model.with_suffix(".pdiparams").rename(model.with_name("best.pdiparams"))
    assert "best.pdiparams is not named after the program" in refusal("run", model)
    shutil.copy(model, model.with_stem("best"))
    assert oarlock("opt", model).stderr == ""
    model.with_suffix(".pdparams").write_bytes(pickle.dumps({"w": 1}))
    assert (
        "model.pdparams: this state dict has no weight of the program"
        in oarlock("opt", model).stderr
    )


def test_an_error_in_pbtxt_has_its_line(tmp_path):
    (tmp_path / "a.pbtxt").write_text("blocks {\n  idx: 0\n  parent: -1\n}\n")
    assert "a.pbtxt:3:" in refusal("print", tmp_path / "a.pbtxt")


def test_a_name_cannot_lead_out_of_the_folder(tmp_path):
    program = small_model(name="../w").save(tmp_path / "in")
    assert "../w" in refusal("opt", program, "-o", tmp_path / "out/__model__")
    assert not (tmp_path / "w").exists() and not any((tmp_path / "out").iterdir())
    (tmp_path / "w").write_bytes(record([1, 2, 3]))
    program.with_suffix(".pdiparams").unlink()
    assert "../w" in refusal("print", program, "--weights", program.parent)


def test_a_pickle_is_never_executed(model, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    model.with_suffix(".pdiparams.info").write_bytes(pickle.dumps({"w": MakesFolder()}, 2))
    assert "it names posix.mkdir" in refusal("print", model)
    assert not (tmp_path / "made").exists()


def test_input_and_output_may_be_one_file(tmp_path):
    folder = shutil.copytree(GPT, tmp_path / "gpt")  # Large enough to be mapped.
    (folder / "model.pdiparams").chmod(0o600)
    oarlock("opt", folder / "model.pdmodel", "-o", folder / "model.pdmodel")
    assert snapshot(folder) == snapshot(GPT)
    assert (folder / "model.pdiparams").stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_old_pair(tmp_path):
    big = small_model(np.zeros((50000, 1, 3), np.float32)).save(tmp_path / "big")
    old = small_model().save(tmp_path / "old")
    before = snapshot(old.parent)

    def limit_file_size():  # The program fits, and its weights do not.
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    message = refusal("opt", big, "-o", old, preexec_fn=limit_file_size)
    assert "model.pdiparams: cannot write" in message
    assert snapshot(old.parent) == before


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_old_files(interrupt, model, tmp_path):
    # The new program is written, and then the command waits at the pipe.
    folder = tmp_path / "old"
    folder.mkdir()
    (folder / "model.pdmodel").write_text("old")
    os.mkfifo(folder / "model.pdiparams")
    with subprocess.Popen(
        [BINARY, "opt", model, "-o", folder / "model.pdmodel"],
        preexec_fn=lambda: signal.signal(interrupt, signal.SIG_DFL),  # A background job ignores it.
    ) as command:
        while command.poll() is None and not any(p.stat().st_size for p in folder.glob(".oar*")):
            time.sleep(0.01)
        command.send_signal(interrupt)
    assert command.returncode == -interrupt
    assert sorted(os.listdir(folder)) == ["model.pdiparams", "model.pdmodel"]
    assert (folder / "model.pdmodel").read_text() == "old"


def test_a_name_does_not_steer_the_terminal(tmp_path):
    program = small_model(name="w\x1b[2J").save(tmp_path)
    program.with_suffix(".pdiparams").unlink()
    assert "w\\033[2J" in refusal("run", program)
    text = '%"x\\033" = feed : f32[2]\n%y = relu(%"x\\033")'
    assert "x\\033: f32[2]" in oarlock("info", "-", input=text).stdout
