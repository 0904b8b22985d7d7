"""The CUDA back end without a GPU. tests/ops also runs its cases this way."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from support import corpus
from support.cli import BINARY, EXAMPLES, ROOT, oarlock, refusal, report
from support.host_cuda import calls, needs_toolkit, on_host
from support.sanitizers import needs_shared_libraries

GPT = EXAMPLES / "gpt-tiny-train"
LIBRARY = BINARY.parent / "liboarlock_cuda.so"
HAS_DRIVER = os.path.exists("/proc/driver/nvidia")
PROGRAMS = sorted((ROOT / "tests" / "cuda" / "programs").glob("*.oir"))
COVERED = ["made/gpt*", "made/bert*", "made/vit*", "made/resnet*", "made/mobilenet*"]
COVERED += ["public/ppocr-v3-det", "public/ppocr-v2.0-cls", "public/mobilenet-v[23]*"]


def write(folder, text):
    (folder / "program.oir").write_text(text)
    return folder / "program.oir"


def check_case(case, scratch):
    def run(*flags):
        return case.run(scratch, "--device", "cuda", "--threads", 1, *flags, runner=on_host)

    planned = run()
    case.check(planned)
    if case.name != "efficientgcn-while-2.2":  # 13 GiB without reuse, and the host's GPU has 8.
        corpus.assert_same_bits(run("--memory", "fresh", "--sanitize"), planned)


@needs_toolkit
@pytest.mark.parametrize(
    "case",
    corpus.cases("made/*", "traps/*", "public/ppocr-v2.0-cls") + corpus.cases("made/*", pir=True),
)
def test_a_case_gives_stock_paddles_values(case, tmp_path):
    check_case(case, tmp_path)


@needs_toolkit
@pytest.mark.slow
@pytest.mark.parametrize("case", corpus.cases("public/*"))
def test_a_public_case_gives_stock_paddles_values(case, tmp_path):
    check_case(case, tmp_path)


@needs_toolkit
def test_the_text_detector(tmp_path):
    case = corpus.case("public/ppocr-v3-det")
    case.check(case.run(tmp_path, "--device", "cuda", runner=on_host))


@needs_toolkit
def test_the_example_trains(tmp_path):
    check_case(corpus.Case(GPT), tmp_path)


@pytest.mark.parametrize(
    "program", [each for each in corpus.programs(*COVERED) if "/startup" not in each.id]
)
def test_no_work_of_the_main_models_is_left_on_the_cpu(program):
    plan = report("plan", program, "--device", "cuda")["cuda"]
    assert plan["left_on_cpu"] == {}
    assert plan["ops"] > 2 * plan["transfers"]


@needs_toolkit
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_each_kernel_on_larger_tensors(program):
    assert report("plan", program, "--device", "cuda")["cuda"]["left_on_cpu"] == {}
    on_host("compare-devices", program, "--steps", 1)


@needs_toolkit
def test_generated_programs():
    assert "agrees" in on_host("compare-devices", "generated", "--programs", 300).stdout


@needs_toolkit
def test_dropout_draws_the_masks_of_the_cpu_also_in_a_replayed_graph():
    folder = corpus.folder("made/gpt-tiny-train-dropout")
    on_host("compare-devices", folder, "--input", folder / "inputs.npz", "--steps", 4, "--quick")


@needs_toolkit
def test_a_later_step_is_one_graph_and_moves_only_inputs_and_outputs():
    three, five = (calls(GPT, "--input", GPT / "inputs.npz", "--steps", n) for n in (3, 5))
    later = five - three
    assert three["cudaGraphInstantiate"] == 1
    assert later["cudaGraphLaunch"] == 2
    assert later["cudaMalloc"] == later["cudaLaunchKernel"] == later["cublasLtMatmul"] == 0
    inputs = sum(array.nbytes for array in np.load(GPT / "inputs.npz").values())
    assert later["bytes_to_device"] == 2 * inputs
    assert later["bytes_to_host"] <= 2 * 64


@needs_toolkit
@pytest.mark.parametrize("name", ["gpt-tiny-train", "bert-tiny-train", "resnet-tiny-train"])
def test_the_plan_counts_the_launches_that_a_step_makes(name):
    folder = corpus.folder(f"made/{name}")
    flags = [folder, "--input", folder / "inputs.npz"]
    counts = calls(*flags)
    kinds = ["cudaLaunchKernel", "cublasLtMatmul", "cudnnBackendExecute", "copies_on_device"]
    plan = report("plan", *flags, "--device", "cuda")["cuda"]
    assert plan["launches"] == sum(counts[kind] for kind in kinds)


def test_a_step_of_gpt2_small_has_at_most_600_launches():
    program = corpus.folder("made/gpt2-small-train") / "model.pdmodel"
    assert 219 < report("plan", program, "--device", "cuda")["cuda"]["launches"] <= 600


@pytest.mark.parametrize("kind", ["sgd", "momentum", "adam", "adamw"])
def test_all_updates_are_one_launch(kind, tmp_path):
    """So a further parameter adds only the launch of its own gradient."""

    def launches(count):
        lines = [
            f"var %w{i} : f32[{400 * i + 400}] persistable is_parameter = {[1] * (400 * i + 400)}"
            for i in range(count)
        ]
        lines += [f"%s{i} = squared_l2_norm(%w{i})" for i in range(count)]
        lines.append(f"%loss = sum([{', '.join(f'%s{i}' for i in range(count))}])\nfetch %loss")
        pipeline = f"differentiate{{loss=loss}},add-optimizer{{kind={kind};lr=0.1}}"
        oarlock(
            "opt", write(tmp_path, "\n".join(lines)), "-p", pipeline, "-o", tmp_path / "train.oir"
        )
        return report("plan", tmp_path / "train.oir", "--device", "cuda")["cuda"]["launches"]

    assert launches(7) - launches(3) == 4


@needs_toolkit
def test_tf32_only_when_it_is_asked_for():
    folder = corpus.folder("made/resnet-tiny-train")
    plain, fast = calls(folder), calls(folder, "--tf32")
    products = ["cublasLtMatmul", "cudnnBackendExecute"]
    assert all(plain[name] for name in [*products, "channels_last"])
    assert (plain["tf32"], fast["tf32"]) == (0, sum(plain[name] for name in products))
    assert "--tf32 needs --device cuda" in refusal("run", GPT, "--tf32")


@needs_toolkit
def test_fc_has_its_bias_residual_and_relu_in_one_call(tmp_path):
    program = write(
        tmp_path,
        """%x = feed : f32[5,9]
        %w = feed {col = 1} : f32[9,9]
        %b = feed {col = 2} : f32[9]
        %y = fc(Input: %x, W: %w, Bias: %b)
        %z = elementwise_add(%y, %x)
        %out = relu(%z)
        fetch %out""",
    )
    counts = calls(program)
    assert (counts["cublasLtMatmul"], counts["epilogues"], counts["cudaLaunchKernel"]) == (1, 1, 0)
    on_host("compare-devices", program)


@needs_toolkit
def test_max_pooling_passes_a_nan_on_from_any_place_in_its_window(tmp_path):
    program = write(
        tmp_path,
        """%x = feed : f32[1,5,2,2]
        %y = pool2d(%x) {pooling_type = "max", ksize = [2, 2]}
        fetch %y""",
    )
    np.savez(tmp_path / "in.npz", x=np.where(np.eye(5, 4), np.nan, 7).reshape(1, 5, 2, 2))
    flags = ["--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz"]
    on_host("run", program, "--device", "cuda", *flags)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"].ravel(), [np.nan] * 4 + [7])


@needs_toolkit
def test_the_workspace_of_the_libraries_is_in_the_plan():
    folder = corpus.folder("made/resnet-tiny")
    with_gpu = on_host("plan", folder, "--device", "cuda", "--all")
    without = on_host("plan", folder, "--device", "cuda", "--all", mode="no-gpu")
    assert "(workspace)" in with_gpu.stdout and "lacks the workspace" not in with_gpu.stderr
    assert "lacks the workspace" in without.stderr


@needs_toolkit
def test_work_that_stays_on_the_cpu_is_named(tmp_path):
    program = write(
        tmp_path, "%x = feed : f32[20,20]\n%y = tanh(%x)\n%z = inverse(%y)\n%out = tanh(%z)"
    )
    notes = on_host("run", program, "--device", "cuda").stderr
    assert "these ops run on the CPU: 1 inverse (there is no kernel for solve)" in notes


@needs_toolkit
@pytest.mark.parametrize("steps", [1, 3])
def test_an_index_out_of_range_names_its_op(steps, tmp_path):
    program = write(
        tmp_path,
        f"""var %i : i64[100] persistable = {[0] * 100}
        %table = feed : f32[{steps},4]
        %i#2 = scale(%i) {{bias = 1.0}}
        %rows = lookup_table_v2(%i#2, %table)
        %out = relu(%rows)
        fetch %out""",
    )
    done = on_host("run", program, "--device", "cuda", "--steps", 5, status=2)
    assert "lookup_table_v2 at op" in done.stderr
    assert f"index {steps} is out of range for an axis of length {steps}" in done.stderr


@needs_toolkit
@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("no-driver", "no NVIDIA driver is installed"),
        ("old-driver", "the NVIDIA driver supports CUDA 11.8, but this build needs"),
        ("no-gpu", "the NVIDIA driver sees no GPU"),
        ("old-gpu", "compute capability 7"),
        ("bytes=1000", "the GPU has too little memory"),
        ("bytes=300000", "the GPU has too little memory"),
    ],
)
def test_what_is_missing_is_named(mode, cause, tmp_path):
    done = on_host("run", GPT, "--device", "cuda", "-o", tmp_path / "out.npz", mode=mode, status=2)
    assert cause in done.stderr
    assert not (tmp_path / "out.npz").exists()


def test_without_the_library(tmp_path):
    alone = shutil.copy(BINARY, tmp_path)
    assert "liboarlock_cuda.so: cannot open" in refusal(
        "run", GPT, "--device", "cuda", binary=alone
    )
    oarlock("run", GPT, binary=alone)


@needs_toolkit
@pytest.mark.skipif(HAS_DRIVER, reason="this machine has a driver")
@needs_shared_libraries
def test_the_real_library_loads_and_misses_the_driver(tmp_path):
    assert "no NVIDIA driver is installed" in refusal("run", GPT, "--device", "cuda")
    elsewhere = {"binary": shutil.copy(BINARY, tmp_path)}
    elsewhere["env"] = os.environ | {"OARLOCK_CUDA_LIBRARY": str(LIBRARY)}
    assert "no NVIDIA driver" in refusal("run", GPT, "--device", "cuda", **elsewhere)


@needs_toolkit
@needs_shared_libraries
def test_only_the_library_needs_cuda():
    assert "libcu" not in subprocess.check_output(["ldd", BINARY], text=True)
    assert "libcudnn" in subprocess.check_output(["ldd", LIBRARY], text=True)


@needs_toolkit
def test_every_call_that_fails_is_reported(tmp_path):
    program = write(
        tmp_path,
        """%x = feed : f32[1,2,6,6]
        %w = feed {col = 1} : f32[2,2,1,1]
        %y = conv2d(Input: %x, Filter: %w)
        %z = matmul_v2(%y, %y)
        %out = softmax(%z)
        fetch %out""",
    )
    command = [program, "--steps", 3]
    for number in range(1, calls(*command)["calls"] + 1):
        done = on_host("run", *command, "--device", "cuda", mode=f"fail={number}", status=None)
        assert done.returncode in (2, 3) or "warning" in done.stderr, (number, done.stderr)
        assert done.returncode >= 0, (number, done.stderr)


@needs_toolkit
def test_a_placed_program_is_saved_and_checked_again(tmp_path):
    placed = tmp_path / "placed.oir"
    oarlock("opt", GPT, "-p", "place-on-cuda", "-o", placed)
    case = corpus.Case(GPT)
    case.check(case.run(tmp_path, "--device", "cuda", "-p", "none", program=placed, runner=on_host))
    assert "needs --device cuda" in refusal("run", placed)


def test_the_checker_finds_a_missing_transfer(tmp_path):
    program = write(
        tmp_path,
        """var %y : f32[4] {lives_on = "cuda"}
        %x = feed : f32[4]
        %y = relu(%x) {runs_on = "cuda"}
        %out = to_host(%y)
        fetch %out""",
    )
    message = refusal("plan", program, "--device", "cuda", "-p", "none")
    assert "relu at op 1: x must lie on the device" in message


def test_the_check_for_a_gpu_goes_on_where_it_stopped(tmp_path):
    shutil.copy(ROOT / "tests/cuda/bundle/check.sh", tmp_path)
    for name in "abc":
        (tmp_path / "large" / name).mkdir(parents=True)
    binary = tmp_path / "bin/oarlock"
    binary.parent.mkdir()
    binary.write_text('#!/bin/sh\necho "$2" >>calls.txt\ntest ! -e "$(dirname "$2")/wrong"\n')
    binary.chmod(0o755)

    def check(**variables):
        log = tmp_path / "calls.txt"
        log.write_text("")
        done = subprocess.run([tmp_path / "check.sh", "large"], env=os.environ | variables)
        return done.returncode, [path.split("/")[1] for path in log.read_text().split()]

    assert check(PART_SECONDS="0") == (3, [])
    (tmp_path / "large/b/wrong").touch()
    assert check() == (1, ["a", "b", "c"])
    (tmp_path / "large/b/wrong").unlink()
    assert check() == (0, ["b"])
    binary.write_text(binary.read_text() + "# Another build.\n")
    assert check() == (0, ["a", "b", "c"])
