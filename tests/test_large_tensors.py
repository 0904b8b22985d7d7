"""Large tensors are not copied without need. A cap on private memory leaves mapped files out."""

import os
import resource
import subprocess
import zipfile

import numpy as np
import pytest

from support import descs
from support.cli import BINARY, oarlock, report
from support.sanitizers import needs_memory_cap

pytestmark = needs_memory_cap

ROWS = 1 << 27
LOOKUPS = {
    "lookup_table_v2": "%y = lookup_table_v2(%i, %w)",
    "gather": "%y = gather(%w, %i)",
    "index_select": "%y = index_select(%w, %i)",
    "gather_nd": "%y = gather_nd(%w, %i)",
    "slice": "%j = increment(%i)\n%y = slice(%w, StartsTensor: %i, EndsTensor: %j) {axes = [0]}",
    "folded": f'%j = fill_constant() {{shape = [1], dtype = 3, str_value = "{ROWS - 1}"}}\n'
    "%y = gather(%w, %j)",
    "loop": """%y = fill_constant() {shape = [1, 4]}
%go = equal(%i, %i)
while(%go) carry(%y, %go) capture(%w, %i) {
  %y#2 = lookup_table_v2(%i, %w)
  %go#2 = logical_not(%go)
}""",
}


def cap(mib):
    return lambda: resource.setrlimit(resource.RLIMIT_DATA, (mib << 20,) * 2)


@pytest.mark.parametrize("kind", LOOKUPS)
def test_a_row_of_a_table_of_2_gib(kind, tmp_path):
    fetched = "%y#2" if kind == "loop" else "%y"
    text = (
        f"var %w : f32[{ROWS},4] persistable\n%i = feed : i64[1]\n{LOOKUPS[kind]}\nfetch {fetched}"
    )
    (tmp_path / "m.oir").write_text(text)
    # The hole in the file takes no disk.
    desc = descs.pb.VarType.TensorDesc(data_type=5, dims=[ROWS, 4]).SerializeToString()
    with (tmp_path / "m.pdiparams").open("wb") as file:
        file.write(bytes(16) + np.int32(len(desc)).tobytes() + desc)
        assert file.seek((ROWS - 1) * 16, os.SEEK_CUR) % 4 != 0
        file.write(np.float32([1, 2, 3, 4]).tobytes())
    np.save(tmp_path / "i.npy", np.int64([ROWS - 1]))
    flags = "--input", tmp_path / "i.npy", "--threads", 1
    (output,) = report("run", tmp_path, *flags, preexec_fn=cap(256))["outputs"]
    assert output["values"] == [1, 2, 3, 4]


def fill(count, name="y"):
    return f"%{name} = fill_constant() {{shape = [{count}], value = 3}}\n"


@pytest.mark.parametrize("ending", ["", "fetch %y\n" + fill(2, "z") + "fetch %z"])
def test_an_output_is_written_and_summed_up_where_it_lies(ending, tmp_path):
    flags = "--threads", 1, "-o", tmp_path / "out.npz"
    done = oarlock("run", "-", *flags, input=fill(32 << 20) + ending, preexec_fn=cap(220))
    assert "min 3, mean 3, max 3" in done.stdout
    assert (np.load(tmp_path / "out.npz")["y"] == 3).all()
    (tmp_path / "out.npz").unlink()


@pytest.mark.parametrize("memory", ["plan", "fresh"])
def test_an_output_that_is_fetched_early_is_kept(memory):
    text = "%x = feed : f32[4]\n%a = abs(%x)\nfetch %a\n%b = scale(%a) {scale = -1}\nfetch %b"
    a, b = (
        each["values"] for each in report("run", "-", "--memory", memory, input=text)["outputs"]
    )
    assert min(a) > 0 and b == [-value for value in a]


def test_an_input_is_converted_without_a_copy_in_doubles(tmp_path):
    text = f"%x = feed : i16[{1 << 24}]\n%y = slice(%x) {{axes = [0], starts = [0], ends = [1]}}"
    x = np.ones(1 << 24, np.int32)
    command = "run", "-", "--input", tmp_path / "x.npy", "--threads", 1
    for x[-1], status in (1, 0), (1 << 15, 2):
        np.save(tmp_path / "x.npy", x)
        done = oarlock(*command, input=text, preexec_fn=cap(200), status=status)
    assert "would change its values" in done.stderr


@pytest.mark.slow
def test_an_archive_past_4_gib(tmp_path):
    count = (1 << 30) + 5
    text = fill(count) + fill(2, "z") + "fetch %y\nfetch %z"
    with (tmp_path / "out.npz").open("wb") as file:
        command = [BINARY, "run", "-", "--threads", "1", "-o", "-"]
        subprocess.run(command, input=text.encode(), stdout=file, check=True, preexec_fn=cap(4400))
    with zipfile.ZipFile(tmp_path / "out.npz") as archive:
        assert archive.testzip() is None and archive.getinfo("y.npy").file_size == 4 * count + 128
    assert np.load(tmp_path / "out.npz")["z"].tolist() == [3, 3]
    (tmp_path / "out.npz").unlink()


@pytest.mark.slow
def test_an_archive_of_more_arrays_than_16_bits_count(tmp_path):
    text = "".join(fill(1, f"y{i}") for i in range(66000))
    oarlock("run", "-", "-p", "none", "-o", tmp_path / "out.npz", input=text)
    with np.load(tmp_path / "out.npz") as arrays:
        assert len(arrays) == 66000 and arrays["y65999"] == 3
