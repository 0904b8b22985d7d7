"""Broken and hostile files are refused within a cap on memory and on CPU time."""

import io
import resource
import struct
import subprocess
import zipfile

import numpy as np
import pytest

from support.builder import Builder
from support.cli import oarlock, refusal
from support.descs import pb
from support.sanitizers import SANITIZED, needs_memory_cap

FEED = "%x = feed : f32[2,3]\n"


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60) if SANITIZED else (5, 5))
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


def capped(*args, **options):
    return refusal(*args, preexec_fn=cap, **options)


def run(folder, name, contents, *flags):
    (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return capped("run", folder / name, "--threads", 1, *flags)


def blocks(parents, forwards=(), owns=()):
    """`owns` lists a block, and the one that an op of it names."""
    program = pb.ProgramDesc()
    for index, parent in enumerate(parents):
        program.blocks.add(idx=index, parent_idx=parent)
    for block, forward in zip(program.blocks, forwards):
        block.forward_block_idx = forward
    for owner, owned in owns:
        op = program.blocks[owner].ops.add(type="while")
        op.attrs.add(name="sub_block", type=pb.BLOCK, block_idx=owned)
    return program.SerializeToString()


def one_op(op_type, inputs, dims=(2, 3), **attrs):
    builder = Builder()
    builder.input("x", np.zeros(1, np.float32))
    builder.block.vars[0].type.lod_tensor.tensor.dims[:] = dims
    op = builder.op(op_type, inputs, {"Out": "y"})
    op.attrs.extend(pb.OpDesc.Attr(name=name, **fields) for name, fields in attrs.items())
    return builder.program.SerializeToString()


def with_outputs_twice(serialized):
    program = pb.ProgramDesc.FromString(serialized)
    program.blocks[0].ops[-1].outputs.add(parameter="Out", arguments=["x"])
    return program.SerializeToString()


MANY = 50000
PROGRAMS = {
    "parent out of range": (lambda: blocks([-1, 7]), "block 7, does not exist"),
    "forward out of range": (lambda: blocks([-1, 0], [-1, -9]), "-9, does not exist"),
    "sub-block out of range": (lambda: blocks([-1], owns=[(0, 2**31 - 1)]), "does not exist"),
    "own parent": (lambda: blocks([-1, 1]), "form a cycle"),
    "cycle of parents": (lambda: blocks([-1, 2, 1]), "form a cycle"),
    "cycle of forward links": (lambda: blocks([-1, 0, 0], [-1, 2, 1]), "form a cycle"),
    "cycle of owners": (lambda: blocks([-1, 0, 0], owns=[(1, 2), (2, 1)]), "form a cycle"),
    "owns the top block": (lambda: blocks([-1], owns=[(0, 0)]), "one block of its own"),
    "chain of parents": (lambda: blocks(range(-1, MANY)), "more than 256 blocks"),
    "chain of forward links": (lambda: blocks([0] * MANY, range(-1, MANY)), "more than 256 blocks"),
    "deep regions": (
        lambda: blocks([0] * MANY, owns=[(i, i + 1) for i in range(MANY - 1)]),
        "more than 64 deep",
    ),
    "overflowing shape": (lambda: one_op("relu", {"X": "x"}, [2**62, 2**62]), "f32[4611686018"),
    "high rank": (lambda: one_op("relu", {"X": "x"}, [1] * 33), "32 dimensions"),
    "attribute of another type": (
        lambda: one_op("softmax", {"X": "x"}, axis={"type": pb.STRING, "s": "last"}),
        "softmax at op 0: the attribute axis is of kind string, not int",
    ),
    "a slot twice": (lambda: with_outputs_twice(one_op("relu", {"X": "x"})), "Out is given twice"),
    "a kept slot twice": (
        lambda: with_outputs_twice(one_op("write_to_array", {"X": "x", "I": "x"})),
        "Out is given twice",
    ),
    "too few operands": (lambda: one_op("elementwise_add", {"X": "x"}), "the input Y is missing"),
    "too many operands": (lambda: one_op("relu", {"X": ["x", "x"]}), "one variable, not 2"),
}
TEXTS = {
    "deep regions": (lambda: "f() region {\n" * MANY, "more than 64 deep"),
    "chain of parents": (
        lambda: "".join(f"block ^{i + 1} parent ^{i} {{\n}}\n" for i in range(MANY)),
        "more than 256 blocks",
    ),
    "huge label": (lambda: "block ^2000000000 {\n}\n", "is not between"),
    "filled weights": (
        lambda: "".join(f"var %w{i} : f32[4096,4096] persistable = 0\n" for i in range(100)),
        "more than 33554432 elements",
    ),
    "overflowing result": (
        lambda: FEED + "%y = tile(%x) {repeat_times = [2000000000, 2000000000]}\n",
        "past the limits on size",
    ),
    "gradient of a result past the limits": (
        lambda: FEED + "%y = tile_grad(%x, %x) {repeat_times = [1000000000, 1000000]}\n",
        "Out@GRAD is f32[2,3], but must have",
    ),
    "gradient of an overflowing result": (
        lambda: FEED + "%y = tile_grad(%x, %x) {repeat_times = [2000000000, 2000000000]}\n",
        "Out@GRAD is f32[2,3], but must have",
    ),
    "gradient of a broadcast past the limits": (
        lambda: (
            FEED + "%a = feed {col = 1} : f32[16777216,1]\n"
            "%b = feed {col = 2} : f32[1,16777216]\n"
            "%y, %z = elementwise_add_grad(X: %a, Y: %b, Out@GRAD: %x)\n"
        ),
        f"Out@GRAD is f32[2,3], but should have {2**48} elements",
    ),
    "many attributes": (
        lambda: FEED + "%y = relu(%x) {" + "a = 1, " * MANY + "}\n",
        "more than 1024 slots or attributes",
    ),
    "deep JSON": (lambda: '{"a":' + "[" * 50_000_000, "more than 512 deep"),
    "deep protobuf text": (lambda: "blocks { " + "9 { " * 1_000_000, "1:10"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, tmp_path):
    make, cause = PROGRAMS[name]
    assert cause in run(tmp_path, "model.pdmodel", make())


@pytest.mark.parametrize("name", TEXTS)
def test_texts(name, tmp_path):
    make, cause = TEXTS[name]
    assert cause in run(tmp_path, "model.oir", make())


def tensor(*dims):
    header = pb.VarType.TensorDesc(data_type=pb.VarType.FP32, dims=dims).SerializeToString()
    return struct.pack("<4xi", len(header)) + header


@pytest.mark.parametrize(
    "contents, cause",
    [
        (bytes(12) + tensor(2**40), "cut short"),
        (bytes(12) + tensor(2**62, 2**62), "no tensor can be"),
        (bytes(12) + tensor(-1), "no tensor can be"),
        (struct.pack("<4xQ", 2**60), "damaged"),
        (struct.pack("<4xQQ", 1, 2**60), "cut short"),
        (struct.pack("<16xI", 2**32 - 1), "cut short"),
    ],
    ids=range(6),
)
def test_weights(contents, cause, tmp_path):
    (tmp_path / "model.pdiparams").write_bytes(contents)
    assert cause in run(tmp_path, "model.oir", "var %w : f32[?] persistable\nfetch %w\n")


def npy(shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header


def npz(member, claimed=None):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", member)
        archive.filelist[0].file_size = claimed or len(member)
    return stream.getvalue()


@pytest.mark.parametrize(
    "contents, cause",
    [
        (npz(npy((2**40,))), "cut short"),
        (npz(npy((2**62, 2**62))), "past our limits"),
        (npz(npy((1,) * 33)), "past our limits"),
        (npz(npy((2, 3)), claimed=2**40), "claims more than the file can hold"),
        (npz(npy((2, 3)))[:-30], "cut short or damaged"),
    ],
    ids=range(5),
)
def test_arrays(contents, cause, tmp_path):
    (tmp_path / "in.npz").write_bytes(contents)
    assert cause in run(tmp_path, "model.oir", FEED + "fetch %x", "--input", tmp_path / "in.npz")


def test_tables_and_patches(tmp_path):
    (tmp_path / "p.csv").write_text("lower,upper,size" + ",c" * MANY + "\n0,1,2" * MANY)
    assert "more than 256 columns" in capped("plan", tmp_path / "p.csv")
    patch = f"--- a\n+++ {'b' * 1_000_000}\n" + "@@ -0,0 +0,0 @@\n" * MANY
    assert "longer than 4096 bytes" in capped("lint", "--patch", "-", input=patch)
    patch = f"--- a\n+++ b\n{'@' * MANY} {'-1,999999 ' * (MANY - 1)}+1,999999" + "\n" * 1_000_000
    assert "header is damaged" in capped("lint", "--patch", "-", input=patch)


def test_folding_does_not_fill_the_memory(tmp_path):
    text = "%y0 = fill_constant() {shape = [2], value = 1}\n"
    text += "".join(f"%y{i + 1} = concat([%y{i}, %y{i}])\n" for i in range(40))
    command = ["opt", "-", "-p", "fold-constants", "--why-not"]
    assert (
        "y23 would have 16777216 elements" in oarlock(*command, input=text, preexec_fn=cap).stderr
    )


def test_a_huge_file_is_not_read(tmp_path):
    for start, cause in (b"\n\x06\x08\x00\x10", "2 GiB"), (b"%x", "2 GiB"), (b"\x80\x04", "pickle"):
        with (tmp_path / "huge.pdmodel").open("wb") as sparse:
            sparse.write(start)
            sparse.truncate(1 << 36)
        # It is mapped, so the cap is on what may be written.
        limit = (
            None if SANITIZED else lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 28,) * 2)
        )
        assert cause in refusal("print", tmp_path / "huge.pdmodel", preexec_fn=limit, timeout=30)
    assert "a device" in capped("print", "/dev/zero")


@needs_memory_cap
def test_running_out_of_memory_is_a_refusal(tmp_path):
    text = "%y = fill_constant() {shape = [100000, 100000], value = 1}\nfetch %y"
    assert "not enough memory" in run(tmp_path, "model.oir", text)
    assert "37.3 GiB" in oarlock("plan", tmp_path, preexec_fn=cap).stdout
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        assert "out of memory" in capped("print", "-", stdin=endless.stdout)
