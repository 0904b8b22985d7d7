"""Programs written against a release, and files that it stored, keep working."""

import hashlib

import numpy as np
import pytest

from support.cli import ROOT, oarlock, refusal

STORED = ROOT / "tests" / "data" / "oir-v1"
# Of the files from which the texts were printed.
SUMS = {name: digest for digest, name in map(str.split, (STORED / "SHA256SUMS").open())}
USERS = ROOT / "bazel-bin" / "tests" / "release" / "users-oarlock"
PROGRAM = """
var %c : f32[2] persistable is_parameter stop_gradient = [4, 0.5]
%x = feed : f32[3,2]
%a = elementwise_div(%x, %c)
%b = assign(%a)
%r = relu(%b)
%two = fill_constant() {shape = [1], value = 2}
%d = elementwise_mul(%r, %two)
%y = scale(%d) {scale = 7.0}
fetch %y
"""


@pytest.mark.parametrize("name", SUMS)
def test_a_text_of_version_1_opens_whole(name, tmp_path):
    oarlock("opt", (STORED / name).with_suffix(".oir"), "-o", tmp_path / name)
    assert hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() == SUMS[name]


def test_a_text_of_version_2_opens_whole(tmp_path):
    stored = STORED.with_name("oir-v2") / "defined.oir"
    x = np.linspace(-1, 1, 12, dtype=np.float32).reshape(1, 3, 4)
    np.savez(tmp_path / "in.npz", cache=x[:, :2], new=x[:, 2:])
    oarlock("run", stored, "--input", tmp_path / "in.npz", "-o", tmp_path / "y.npy")
    silu = x / (1 + np.exp(-x))
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), 2 * silu * (silu * x / 4), rtol=1e-5)
    assert "f32[batch,past+length,4]" in oarlock("print", stored).stdout


def test_a_newer_text_is_refused():
    assert "version 3" in refusal("print", "-", input="oir 3\n")


def test_passes_that_use_the_public_headers(tmp_path):
    program, x = tmp_path / "program.oir", np.float32([[4, 1], [-4, 2], [8, -1]])
    program.write_text(PROGRAM)
    np.save(tmp_path / "x.npy", x)
    pipeline = ["-p", "user-limit,user-rules,user-rescale{to=3}"]
    text = oarlock("opt", program, *pipeline, binary=USERS).stdout
    assert "elementwise_add(%r, %r)" in text
    assert "elementwise_div" not in text and "assign" not in text
    files = ["--input", tmp_path / "x.npy", "-o", tmp_path / "y.npy"]
    oarlock("run", program, *pipeline, *files, binary=USERS)
    assert np.load(tmp_path / "y.npy").tolist() == [[6, 12], [0, 24], [12, 0]]
    message = refusal("opt", program, "-p", "user-limit{bytes=7}", binary=USERS)
    assert "8 frozen bytes, and the limit is 7" in message


def test_an_op_without_a_schema_takes_the_name_of_what_it_replaces():
    text = oarlock("opt", "-", "-p", "user-op", input=PROGRAM, binary=USERS).stdout
    assert "%d = my_op(X: %r) : f32[3,2]" in text
    mine = USERS.parents[2] / "examples/custom_pass/my-oarlock"
    text = oarlock("opt", "-", "-p", "swap-ops{from=relu;to=my_op}", input=PROGRAM, binary=mine)
    assert "%r = my_op(X: %b) : f32[3,2]" in text.stdout
