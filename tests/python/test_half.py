"""Programs in f16, bf16 and int8 run, and their weights stay small."""

import re
import tarfile

import numpy as np
import paddle
import pytest
from paddle import nn, static

import oarlock
from support import cli, corpus, host_cuda
from support.halves import as_half, floats_of, quantized, relative_error
from support.package import ENVIRONMENT, script

RANDOM = np.random.default_rng(0)
HALVES = ["f16", "bf16"]


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("half", HALVES)
def test_vectors_convert_as_single_numbers_do(half):
    """From f64 the elements go one by one. The inputs lie on and beside every tie."""
    cast = "%x = feed : {}[?]\n%y = cast(%x) {{out_dtype = {}}}\nfetch %y"
    number = {"f16": 4, "bf16": 22}[half]
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16 if half == "f16" else np.uint16)
    wide = oarlock.parse(cast.format(half, 5)).run({"x": every})["y"]
    np.testing.assert_array_equal(wide, floats_of(every))
    tie = 1 << (12 if half == "f16" else 15)
    offsets = np.array([0, 1, tie - 1, tie, tie + 1], np.uint32)
    x = (wide.view(np.uint32)[:, None] + offsets).reshape(-1).view(np.float32)
    with np.errstate(invalid="ignore"):
        want = oarlock.parse(cast.format("f64", number)).run({"x": x.astype(np.float64)})["y"]
    got = oarlock.parse(cast.format("f32", number)).run({"x": x})["y"]
    np.testing.assert_array_equal(floats_of(got), floats_of(want))


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("pipeline", ["none", None])
def test_sums_are_made_in_f32(half, pipeline):
    """In either half type, adding ones would stop at 2048 or before."""
    model = oarlock.parse(f"""
        var %w : {half}[8192,1] persistable
        %x = feed : {half}[1,8192]
        %product = matmul_v2(%x, %w)
        %sum = reduce_sum(%x) {{reduce_all = true}}
        %weights = softmax(%x)
        fetch %product
        fetch %sum
        fetch %weights""")
    model.weights["w"] = as_half(np.ones((8192, 1)), half)
    got = model.run({"x": as_half(np.ones((1, 8192)), half)}, pipeline=pipeline)
    assert floats_of(got["product"]) == floats_of(got["sum"]) == 8192
    assert (floats_of(got["weights"]) == 1 / 8192).all()


SUITE = corpus.SHARED / "suites" / "ops.tar.xz"
# They choose among boxes, or read the bytes of floats.
ONLY_F32 = "generate_proposals|lookup_table_dequant"


@pytest.mark.skipif(not SUITE.exists(), reason=corpus.ABSENT)
@pytest.mark.parametrize("half", HALVES)
def test_each_op_of_the_suite_runs_in_half(half, tmp_path):
    with tarfile.open(SUITE) as archive:
        archive.extractall(tmp_path, filter="data")
    failures, count = [], 0
    for path in sorted(tmp_path.glob("*/*/case.json"))[HALVES.index(half) :: 2]:
        case = corpus.Case(path.parent)
        wide = oarlock.load(case.program, fetch=case.fetch)
        wide.apply("upgrade")
        wide.save(tmp_path / "wide.oir")
        text = (tmp_path / "wide.oir").read_text()
        if (
            "f32[" not in text
            or re.search(r"(f64|c64|f16)\[", text)
            or re.search(ONLY_F32, case.name)
        ):
            continue
        text = re.sub(r"dtype = 5\b", f"dtype = {4 if half == 'f16' else 22}", text)
        narrow = oarlock.parse(text.replace("f32[", f"{half}["))
        inputs = {k: as_half(v, half) for k, v in np.load(case.inputs).items()}
        narrow.weights.update({k: as_half(v, half) for k, v in wide.weights.items()})
        wide.weights.update({k: floats_of(v) for k, v in narrow.weights.items()})
        got = narrow.run(inputs, fetch=case.fetch)
        want = wide.run({k: floats_of(v) for k, v in inputs.items()})
        count += 1
        for name in case.fetch:
            fits = np.abs(want[name]).max(initial=0) < 6e4 and np.linalg.norm(want[name]) > 1e-2
            if fits and not relative_error(floats_of(got[name]), want[name]) < 0.02:
                failures.append(case.name)
    assert not failures
    assert count > 700


def amp_program(level, dtype, folder):
    main, startup = static.Program(), static.Program()
    paddle.enable_static()
    with static.program_guard(main, startup):
        image = [nn.Conv2D(3, 8, 3), nn.BatchNorm2D(8), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten()]
        net = nn.Sequential(
            *image, nn.Linear(72, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 5)
        )
        logits = net(static.data("x", [4, 3, 8, 8]))
        loss = nn.functional.cross_entropy(logits, static.data("y", [4, 1], "int64"))
        optimizer = paddle.optimizer.AdamW(0.01, grad_clip=nn.ClipGradByGlobalNorm(1.0))
        lists = static.amp.AutoMixedPrecisionLists(dtype=dtype)
        lists.unsupported_list = set()  # On a CPU it holds nearly all.
        scaling = {"init_loss_scaling": 2.0**30, "decr_every_n_nan_or_inf": 1, "decr_ratio": 1 / 16}
        static.amp.decorate(
            optimizer, lists, level, dtype, master_weight=level == "O2",
            use_dynamic_loss_scaling=dtype == "float16", **scaling,
        ).minimize(loss)  # fmt: skip
    for name, program in ("main", main), ("startup", startup):
        (folder / f"{name}.pdmodel").write_bytes(program.desc.serialize_to_string())
    return loss.name


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_paddles_amp_programs_train(level, dtype, tmp_path):
    loss = amp_program(level, dtype, tmp_path)
    model = oarlock.load(
        tmp_path / "main.pdmodel", startup=tmp_path / "startup.pdmodel", fetch=loss
    )
    assert "f16[4,8,6,6]" in str(model)
    session = oarlock.Session(model)
    batch = {"x": floats(4, 3, 8, 8), "y": np.arange(4).reshape(4, 1)}
    losses = [float(floats_of(session.run(batch)[loss])) for _ in range(30)]
    assert losses[-1] < losses[0] / 3
    state = session.state()
    if dtype == "float16":  # The first steps overflow, and change nothing but the scale.
        assert losses[1] == losses[0]
        assert next(v for k, v in state.items() if k.startswith("loss_scaling")) < 2**20
    masters = [name for name in state if re.search(r"_fp32_master_\d+$", name)]
    assert bool(masters) == (level == "O2")
    for name in masters:
        rounded = as_half(state[name], "f16" if dtype == "float16" else "bf16")
        np.testing.assert_array_equal(state[name.partition("_fp32")[0]], rounded)


@pytest.mark.parametrize("isa", ["ALL", "AVX512_CORE", "AVX2", "SSE41"])
def test_int8_kernels_give_what_the_ops_mean(isa):
    environment = ENVIRONMENT | {"ONEDNN_MAX_CPU_ISA": isa}
    environment["PYTHONPATH"] += f":{cli.ROOT / 'tests'}"
    script(
        "from support.halves import check_quantized; check_quantized(range(80))", env=environment
    )


def test_a_nan_passes_through_an_int8_product():
    for seed in range(12):
        model, inputs = quantized(seed)
        inputs["x"].flat[0] = np.nan
        want = model.run(inputs, device="reference", pipeline="none")["y"]
        np.testing.assert_array_equal(np.isnan(model.run(inputs)["y"]), np.isnan(want))


TIED = """
var %table : {0}[4096,64] persistable
var %scales : f32[4096] persistable
%ids = feed : i64[3]
{1}
%x = lookup_table_v2(%ids, {2})
%y = matmul_v2(%x, {2}) {{trans_y = true}}
fetch %y
"""


@pytest.mark.parametrize(
    "stored, widening",
    [
        ("bf16", ""),
        ("f16", "%w = cast(%table) {out_dtype = 5}"),
        ("i8", "%w = dequantize_linear(%table, %scales, %scales)"),
    ],
)
def test_a_run_keeps_no_wide_copy_of_a_weight(stored, widening):
    model = oarlock.parse(TIED.format(stored, widening, "%w" if widening else "%table"))
    table = floats(4096, 64) * 30
    model.weights["table"] = (
        table.clip(-127, 127).astype(np.int8) if stored == "i8" else as_half(table, stored)
    )
    model.weights["scales"] = np.abs(floats(4096))
    inputs = {"ids": np.array([5, 4095, 0])}
    got, want = (floats_of(model.run(inputs, pipeline=each)["y"]) for each in (None, "none"))
    assert relative_error(got, want) < (0.01 if stored == "bf16" else 1e-6)
    assert model.plan().arena_bytes < table.size
    model.apply("run", check=True)
    assert all(each.size < table.size or each.itemsize < 4 for each in model.weights.values())


@host_cuda.needs_toolkit
@pytest.mark.parametrize("half", HALVES)
def test_a_training_step_in_half_runs_on_cuda(half, tmp_path):
    gpt = cli.EXAMPLES / "gpt-tiny-train"
    program, data = tmp_path / "model.pdmodel", ["--input", gpt / "inputs.npz"]
    cli.oarlock("opt", gpt, "-p", f"to-half{{dtype={half};max-error=0.02}}", *data, "-o", program)
    cli.oarlock("run", program, *data, "--steps", 2, "-o", tmp_path / "cpu.npz")
    done = host_cuda.on_host(
        "run", program, *data, "--steps", 2, "--device", "cuda", "-o", tmp_path / "gpu.npz"
    )
    assert "run on the CPU" not in done.stderr
    corpus.assert_close(
        dict(np.load(tmp_path / "gpu.npz")), dict(np.load(tmp_path / "cpu.npz")), 0.01, 0
    )


def inline(model):
    with model.edit() as edit:
        edit.inline(next(model.walk("p_norm")))


@pytest.mark.parametrize("open_body", [lambda model: model.apply("decompose"), inline])
def test_an_opened_body_still_rounds_once(open_body):
    """The squares are past the range of f16."""
    model = oarlock.parse("%x = feed : f16[?,2]\n%y = p_norm(%x) {axis = 1}\nfetch %y")
    open_body(model)
    assert not list(model.walk("p_norm"))
    got = model.run({"x": np.float16([[300, 400]])}, pipeline="none")["y"]
    assert (got.dtype, got.tolist()) == (np.float16, [500])


def test_so_does_a_gradient_through_a_body():
    model = oarlock.parse("""
        %x = feed : f16[1,2]
        %y = feed : f16[1,2]
        %loss, %a, %b = cos_sim(%x, %y)
        fetch %loss""")
    model.variables["x"].stop_gradient = False
    model.apply("differentiate{loss=loss;wrt=x}")
    got = model.run({"x": np.float16([[300, 0]]), "y": np.float16([[300, 400]])})
    np.testing.assert_allclose(got["x@GRAD"], [[0, 0.8 / 300]], atol=2e-6)


def test_a_body_that_only_moves_elements_is_not_widened():
    model = oarlock.parse(
        "%x = feed : f16[2,8,3,3]\n%y = pixel_shuffle(%x) {upscale_factor = 2}\nfetch %y"
    )
    model.apply("decompose")
    assert "prim.transpose" in str(model) and "f32" not in str(model)
