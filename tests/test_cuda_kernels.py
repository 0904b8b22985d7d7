"""The kernels that NVRTC compiles: their cache, element types, and the interpreter's checks."""

import hashlib
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import oarlock as package
from support import corpus
from support.cli import ROOT, oarlock, report
from support.host_cuda import calls, needs_toolkit, on_host

pytestmark = needs_toolkit

LINEAR = ROOT / "tests/cuda/programs/linear.oir"
# A team of a whole block, in each of several blocks.
SUM = "%x = feed : f32[40000]\n%y = reduce_sum(%x) {reduce_all = true}\nfetch %y"


def write(folder, text):
    (folder / "program.oir").write_text(text)
    return folder / "program.oir"


def results(program, folder, *flags, device="cuda", **options):
    runner = on_host if device == "cuda" else oarlock
    runner("run", program, "--device", device, "-o", folder / "out.npz", *flags, **options)
    return dict(np.load(folder / "out.npz"))


def spoil(kernel, pattern, replacement, which):
    """Changes one match in a cached kernel's PTX."""
    text = kernel.read_text().split("\n", 1)[1]
    match = list(re.finditer(pattern, text))[which]
    text = text[: match.start()] + match.expand(replacement) + text[match.end() :]
    kernel.write_text(f"// {hashlib.sha256(text.encode()).hexdigest()}\n{text}")


@pytest.mark.parametrize(
    ("pattern", "replacement", "which", "cause"),
    [
        (r"bar.sync\s+0;", "", 0, "a race"),
        (r"bar.sync\s+0;", "", 2, "a race in global memory"),
        (r"bar.sync\s+0;", "", 3, "a race"),
        (r"membar.gl;", "", 0, "a race in global memory"),
        (r"membar.gl;", "", 1, "a race in global memory"),
        (r"bar.sync\s+0;", "setp.lt.u32 %few, %tid.x, 9; @%few ret; bar.sync 0;", 0, "never reach"),
        (r"(ld.global.v4.f32.*%rd\d+)\]", r"\1+4]", 0, "is misaligned"),
        (r"(ld.global.v4.f32.*%rd\d+)\]", r"\1+1048576]", 0, "is out of bounds"),
    ],
)
def test_a_spoilt_kernel_is_caught(pattern, replacement, which, cause, tmp_path):
    command = ["run", write(tmp_path, SUM), "--device", "cuda"]
    on_host(*command, cache=tmp_path / "cache")
    (kernel,) = (tmp_path / "cache").iterdir()
    spoil(kernel, pattern, replacement, which)
    done = on_host(*command, cache=tmp_path / "cache", status=None)
    assert done.returncode != 0 and cause in done.stderr


def test_a_kernel_is_compiled_once_unless_its_file_is_damaged(tmp_path):
    program, cache = write(tmp_path, SUM), tmp_path / "cache"
    want = results(program, tmp_path, cache=cache)
    (kernel,) = cache.iterdir()
    whole, inode = kernel.read_bytes(), kernel.stat().st_ino
    results(program, tmp_path, cache=cache)
    assert kernel.stat().st_ino == inode
    kernel.write_bytes(whole[:-200])
    corpus.assert_same_bits(results(program, tmp_path, cache=cache), want)
    assert kernel.read_bytes() == whole
    corpus.assert_same_bits(results(program, tmp_path, cache=program / "no folder"), want)


def test_sizes_numbers_and_names_are_no_part_of_a_kernel(tmp_path):
    for name, rows, width, factor in ("x", 3, 8, 2.0), ('"*/ #error"', 700, 1024, 0.1):
        text = f"""%{name} = feed : f32[?,?]
            %y = scale(%{name}) {{scale = {factor}}}
            %z = softmax(%y)"""
        np.savez(tmp_path / "in.npz", **{name.strip('"'): np.ones([rows, width], np.float32)})
        flags = ["--input", tmp_path / "in.npz"]
        got = results(write(tmp_path, text), tmp_path, *flags, cache=tmp_path / "cache")
        np.testing.assert_array_equal(got["z"], 1 / width)
        assert len(list((tmp_path / "cache").iterdir())) == 2


def test_a_gpu_that_nvrtc_knows_gets_machine_code_of_its_own(tmp_path):
    command = ["run", write(tmp_path, SUM), "--device", "cuda"]
    on_host(*command, cache=tmp_path / "cache")
    done = on_host(*command, mode="hopper", cache=tmp_path / "cache", status=None)
    assert "cudaLibraryLoadData failed: it is machine code" in done.stderr
    assert len(list((tmp_path / "cache").iterdir())) == 2


@pytest.mark.parametrize("mode", ["decline", "no-epilogues"])
def test_what_a_library_declines_still_runs(mode):
    done = on_host("compare-devices", LINEAR, "--steps", 1, mode=mode)
    for library in "cuBLASLt", "cuDNN":
        assert (f"{library} declines" in done.stderr) == (mode == "decline")


def in_type(dtype, lines, **shapes):
    """A program that rounds its inputs to bf16's 8 bits, and computes the lines in `dtype`."""
    numbers = {"f16": 4, "f32": 5, "f64": 6, "bf16": 22}
    text = []
    for column, (name, shape) in enumerate(shapes.items()):
        text.append(f"%{name}.given = feed {{col = {column}}} : f32{shape}")
        text.append(f"%{name}.short = cast(%{name}.given) {{in_dtype = 5, out_dtype = 22}}")
        text.append(
            f"%{name} = cast(%{name}.short) {{in_dtype = 22, out_dtype = {numbers[dtype]}}}"
        )
    for line in lines:
        name = line.split()[0].rstrip(",")
        cast = f"{name}.wide = cast({name}) {{in_dtype = {numbers[dtype]}, out_dtype = 6}}"
        text += [line, cast, f"fetch {name}.wide"]
    return "\n".join(text)


def assert_within(got, want, share):
    for name, value in want.items():
        assert np.abs(got[name] - value).max() <= share * np.abs(value).max(), name


# Each reads only inputs, and so rounds once. Its sum is too long for half precision to hold.
ROUNDED_ONCE = [
    "%gelu = gelu(%x)",
    "%sum = reduce_sum(%positive) {dim = [1]}",
    "%softmax = softmax(%x)",
    "%normal, %mean, %variance = layer_norm(%x)",
    "%product = matmul_v2(%x, %x) {trans_y = true}",
    "%turned = transpose(%image) {axis = [0, 2, 3, 1]}",
    "%conv = conv2d(%image, %filter)",
    '%most = pool2d(%image) {pooling_type = "max", ksize = [2, 2]}',
    '%average = pool2d(%image) {pooling_type = "avg", ksize = [2, 2]}',
    "%running = cumsum(%x) {axis = 0}",
]


@pytest.mark.parametrize(("dtype", "share"), [("f16", 2**-10), ("bf16", 2**-7), ("f64", 1e-12)])
def test_other_floats_round_once(dtype, share, tmp_path):
    shapes = {"x": [9, 64], "positive": [2, 6000], "image": [2, 8, 5, 6], "filter": [4, 8, 3, 3]}
    inputs = {
        f"{name}.given": np.random.default_rng(0).random(dims, np.float32)
        for name, dims in shapes.items()
    }
    np.savez(tmp_path / "in.npz", **inputs)
    flags = ["--input", tmp_path / "in.npz", "-p", "none"]
    exact = write(tmp_path, in_type("f64", ROUNDED_ONCE, **shapes))
    want = results(exact, tmp_path, *flags, device="reference")
    program = write(tmp_path, in_type(dtype, ROUNDED_ONCE, **shapes))
    assert report("plan", program, "--device", "cuda", "-p", "none")["cuda"]["left_on_cpu"] == {}
    assert_within(results(program, tmp_path, *flags), want, share)


@pytest.mark.parametrize(("dtype", "share"), [("f16", 2**-8), ("bf16", 2**-5)])
def test_attention_in_half_precision_is_one_call_of_cudnn(dtype, share, tmp_path):
    shapes = {"q": [2, 6, 4, 8], "k": [2, 10, 4, 8], "v": [2, 10, 4, 8], "mask": [2, 1, 6, 10]}
    steps = [f"%{x}.t = transpose({'%' + x}) {{axis = [0, 2, 1, 3]}}" for x in "qkv"]
    steps += [
        "%scores = matmul_v2(%q.t, %k.t) {trans_y = true}",
        "%scaled = scale(%scores) {scale = 0.25}",
        "%masked = elementwise_add(%scaled, %mask)",
        "%weights = softmax(%masked)",
        "%heads = matmul_v2(%weights, %v.t)",
    ]
    lines = ["%out = transpose(%heads) {axis = [0, 2, 1, 3]}"]

    def program(dtype):
        text = in_type(dtype, lines, **shapes)
        return write(tmp_path, text.replace(lines[0], "\n".join([*steps, *lines])))

    want = results(program("f64"), tmp_path, device="reference")
    counts = calls(program(dtype))
    assert (counts["cudnnBackendExecute"], counts["cublasLtMatmul"]) == (1, 0)
    for mode in "", "decline":
        assert_within(results(program(dtype), tmp_path, mode=mode), want, share)


def test_a_users_normalisation_is_one_kernel_that_stores_only_its_result(tmp_path):
    @package.define_op
    def root_mean_norm(op, x, weight):
        mean = op.reduce_mean(op.square(x), dim=[-1], keep_dim=True)
        return op.elementwise_mul(op.elementwise_div(x, op.sqrt(op.scale(mean, bias=1e-6))), weight)

    @package.rule
    def fuse(op, x, weight):
        return op.elementwise_mul(x, weight), root_mean_norm(x, weight)

    model = package.parse(
        "%x = feed : f32[300,64]\n%w = feed : f32[64]\n%y = elementwise_mul(%x, %w)"
    )
    model.apply(fuse)
    model.save(program := tmp_path / "program.oir")
    plan = report("plan", program, "--device", "cuda", "-p", "none")["cuda"]
    assert (plan["launches"], plan["bytes_moved"]) == (1, 4 * (2 * 300 * 64 + 64))
    on_host("compare-devices", program, "-p", "none")


def test_a_division_by_zero_names_its_op(tmp_path):
    text = "%x = feed : i64[100]\n%zero = scale(%x) {scale = 0.0}\n"
    text += "%y = elementwise_floordiv(%x, %zero)"
    assert report("plan", write(tmp_path, text), "--device", "cuda")["cuda"]["left_on_cpu"] == {}
    done = on_host("run", tmp_path / "program.oir", "--device", "cuda", status=2)
    assert "elementwise_floordiv" in done.stderr and "integer division by zero" in done.stderr


def test_a_nan_is_never_the_extreme_on_any_device(tmp_path):
    text = "%x = feed : f32[100,3]\n%most = arg_max(%x) {axis = 1}\n%least = arg_min(%x) {axis = 1}"
    np.savez(tmp_path / "in.npz", x=np.tile(np.float32([1, np.nan, 2]), [100, 1]))
    for device in "cpu", "reference", "cuda":
        got = results(
            write(tmp_path, text), tmp_path, "--input", tmp_path / "in.npz", device=device
        )
        assert (set(got["most"]), set(got["least"])) == ({2}, {0}), device


@pytest.mark.slow
def test_every_case_of_the_ops():
    """A process for each file, as in ./dev test."""
    for path in sorted(ROOT.glob("tests/ops/test_*.py")):
        command = [sys.executable, "-m", "pytest", "--quiet", path]
        subprocess.run(command, check=True, env=os.environ | {"OARLOCK_CUDA_SHARE": "1"})
