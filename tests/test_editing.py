"""The editing passes, against stock Paddle."""

import pickle
import shutil
from collections import Counter

import numpy as np
import pytest

from support import corpus, descs, run_paddle
from support.cli import oarlock, refusal
from support.run_paddle import CPU, core, paddle

random = np.random.default_rng(7)


def edited(program, pipeline, folder, *flags):
    output = folder / "model.pdmodel"
    folder.mkdir(exist_ok=True)
    oarlock("opt", program, "-p", pipeline, "-o", output, *flags)
    return output


def run_in_paddle(path, inputs, fetch, steps=1):
    """The fetched values, and the state afterwards."""
    program, scope = run_paddle.DescProgram(path), core.Scope()
    run_paddle.load_weights(scope, program.state, path.with_suffix(".pdiparams"))
    results = {}
    for _ in range(steps):
        results = program.step(scope, inputs, fetch)
    return results | run_paddle.read_state(scope, program.state)


def assert_flags_kept(before, after):
    old, new = descs.flags(before), descs.flags(after)
    assert {name: new[name] for name in new if name in old} == {
        name: old[name] for name in new if name in old
    }


class Network:
    """A small classifier, built by Paddle, with the same weights every time."""

    def __init__(self, folder, frozen=(), clip=False, train=True):
        main, startup = paddle.static.Program(), paddle.static.Program()
        startup.random_seed = 1
        with paddle.utils.unique_name.guard(), paddle.static.program_guard(main, startup):
            image = paddle.static.data("image", [-1, 2, 5, 5])
            target = paddle.static.data("target", [-1, 3])
            features = paddle.static.nn.conv2d(image, 4, 3)
            features = paddle.static.nn.batch_norm(features, act="relu")
            features = paddle.nn.functional.dropout(features, 0.0 if clip else 0.5)
            logits = paddle.static.nn.fc(paddle.static.nn.fc(features, 6, activation="tanh"), 3)
            loss = paddle.mean((logits - target) ** 2)
            for parameter in main.all_parameters():
                parameter.stop_gradient |= parameter.name.startswith(tuple(frozen))
                parameter.trainable = not parameter.stop_gradient
            if train:
                norm = paddle.nn.ClipGradByGlobalNorm(0.1) if clip else None
                paddle.optimizer.Momentum(0.1, weight_decay=0.01, grad_clip=norm).minimize(loss)
        self.logits, self.loss = logits.name, loss.name
        folder.mkdir(exist_ok=True)
        self.path = folder / "model.pdmodel"
        self.path.write_bytes(
            (main if train else main.clone(for_test=True)).desc.serialize_to_string()
        )
        scope = core.Scope()
        run_paddle.execute(startup.desc, scope)
        state = run_paddle.read_state(scope, descs.weight_names(self.path))
        descs.write_weights(folder / "model.pdiparams", state)


BATCH = {
    "image": random.standard_normal((4, 2, 5, 5), np.float32),
    "target": random.standard_normal((4, 3), np.float32),
}


# Pruning drops updates.
STATELESS = [each for each in corpus.cases("traps/*") if not getattr(each.values[0], "trains", 0)]


@pytest.mark.parametrize("case", STATELESS)
def test_pruning_to_the_fetched_names_keeps_their_values(case, tmp_path):
    pruned = edited(case.program, f"prune{{outputs={','.join(case.fetch)}}}", tmp_path)
    case.check_in_paddle(pruned)
    assert_flags_kept(case.program, pruned)


def test_a_head_and_its_tail_compute_the_whole(tmp_path):
    network = Network(tmp_path / "whole", train=False)
    middle = "batch_norm_0.tmp_3"
    head = edited(network.path, f"prune{{outputs={middle}}}", tmp_path / "head")
    tail = edited(
        network.path, f"prune{{inputs={middle};outputs={network.logits}}}", tmp_path / "tail"
    )
    assert not set(descs.weight_names(head)) & set(descs.weight_names(tail))

    executor, value = paddle.static.Executor(CPU), BATCH["image"]
    for part in head, tail:
        with paddle.static.scope_guard(core.Scope()):
            program, (name,), fetches = paddle.static.load_inference_model(
                str(part.with_suffix("")), executor
            )
            (value,) = executor.run(program, {name: value}, fetches)
    want = run_in_paddle(network.path, BATCH, [network.logits])[network.logits]
    np.testing.assert_allclose(value, want, rtol=1e-5, atol=1e-6)


def test_to_inference_is_paddles_test_program(tmp_path):
    training, test = Network(tmp_path / "training"), Network(tmp_path / "test", train=False)
    result = edited(training.path, f"to-inference{{outputs={training.logits}}}", tmp_path)
    got = run_in_paddle(result, {"image": BATCH["image"]}, [test.logits])
    corpus.assert_same_bits(got, run_in_paddle(test.path, BATCH, [test.logits]))
    assert_flags_kept(training.path, result)
    message = refusal("opt", training.path, "-p", "to-inference{outputs=fc_0.w_0@GRAD}")
    assert "fc_0.w_0@GRAD depends on a gradient" in message


@pytest.mark.parametrize("name", ["gpt-tiny-train", "while-train", "cond-train"])
def test_to_inference_keeps_the_loss(name, tmp_path):
    case = corpus.case(f"made/{name}")
    result = edited(case.program, "to-inference", tmp_path)
    assert not [
        op for op in descs.op_types(result) if op.endswith("_grad") or op in ("sgd", "adamw")
    ]
    (loss,) = run_paddle.DescProgram(result).fetches
    got, want = (
        run_in_paddle(path, dict(np.load(case.inputs)), [loss]) for path in (result, case.program)
    )
    assert got[loss] == want[loss]


@pytest.mark.parametrize(
    "name", ["traps/weights-order", "made/gpt-tiny-train", "made/while-train", "made/cond-train"]
)
def test_renaming_everything_changes_no_value(name, tmp_path):
    case = corpus.case(name)
    old = sorted((name for name in descs.flags(case.program) if "@GRAD" not in name), reverse=True)
    new = {name: f"v{index}" for index, name in enumerate(old)}
    pairs = ";".join(f'"{name}"={new[name]}' for name in old)
    result = edited(case.program, f"rename{{{pairs}}}", tmp_path)

    inputs = dict(np.load(case.inputs))
    want = run_in_paddle(case.program, inputs, case.fetch, case.steps)
    renamed = {new[name]: array for name, array in inputs.items()}
    got = run_in_paddle(result, renamed, [new[name] for name in case.fetch], case.steps)
    corpus.assert_same_bits(got, {new[name]: array for name, array in want.items()})


@pytest.mark.parametrize("name", ["made/gpt-tiny", "made/vit-tiny", "public/ppocr-v2.0-cls"])
def test_set_shape_declares_what_paddle_computes(name, tmp_path):
    case = corpus.case(name)
    inputs = dict(np.load(case.inputs))
    shapes = ";".join(f"{name}={','.join(map(str, x.shape))}" for name, x in inputs.items())
    result = edited(case.program, f"set-shape{{{shapes}}}", tmp_path)
    case.check_in_paddle(result)

    block = descs.read_program(result).blocks[0]
    main = [
        name
        for op in block.ops
        if op.type != "fetch"
        for slot in op.outputs
        if slot.parameter in ("Out", "Output", "Y")
        for name in slot.arguments
    ]
    actual = run_in_paddle(result, inputs, main)
    declared = {var.name: tuple(var.type.lod_tensor.tensor.dims) for var in block.vars}
    assert {name: declared[name] for name in main} == {name: actual[name].shape for name in main}


@pytest.mark.parametrize("frozen", [["conv2d", "batch_norm"], ["fc_0.w"], ["batch_norm_0", "fc_1"]])
def test_freeze_trains_as_if_paddle_had_frozen_them(frozen, tmp_path):
    whole = Network(tmp_path / "whole", clip=True)
    reference = Network(tmp_path / "reference", frozen, clip=True)
    result = edited(
        whole.path, f"freeze{{names={','.join(f'{stem}*' for stem in frozen)}}}", tmp_path
    )
    got, want = (run_in_paddle(path, BATCH, [whole.loss], 3) for path in (result, reference.path))
    corpus.assert_close(got, want, rtol=1e-6, atol=1e-7)
    assert Counter(descs.op_types(result)) <= Counter(descs.op_types(reference.path))
    ours, theirs = descs.flags(result), descs.flags(reference.path)
    assert all(ours[name] == theirs[name] for name in descs.weight_names(result))


def test_freezing_half_of_a_batch_norm(tmp_path):
    """Paddle cannot build this itself: its gradient op needs both Scale@GRAD and Bias@GRAD."""
    whole = Network(tmp_path / "whole", clip=True)
    result = edited(whole.path, "freeze{names=batch_norm_0.b_0}", tmp_path)
    state = run_in_paddle(result, BATCH, [], 2)
    assert (state["batch_norm_0.b_0"] == 0).all() and (state["batch_norm_0.w_0"] != 1).all()


@pytest.mark.parametrize(
    ("layer", "sizes"), [("LayerNorm", [3]), ("GroupNorm", [2, 4]), ("InstanceNorm2D", [4])]
)
def test_freezing_keeps_the_gradients_that_paddles_kernels_need(layer, sizes, tmp_path):
    program = paddle.static.Program()
    with (
        paddle.static.program_guard(program, paddle.static.Program()),
        paddle.utils.unique_name.guard(),
    ):
        image = paddle.static.nn.conv2d(paddle.static.data("x", [2, 2, 3, 3]), 4, 1)
        norm = getattr(paddle.nn, layer)(*sizes)
        paddle.optimizer.SGD(0.5).minimize(paddle.sin(norm(image)).sum())
    path, random = tmp_path / "whole.pdmodel", np.random.default_rng(0)
    path.write_bytes(program.desc.serialize_to_string())
    names = descs.weight_names(path)
    before = {n: random.uniform(0.5, 2, program.block(0).var(n).shape).astype("f") for n in names}
    descs.write_weights(path.with_suffix(".pdiparams"), before)
    inputs = {"x": random.standard_normal((2, 2, 3, 3), "f")}
    after = run_in_paddle(path, inputs, [])
    for stem in "conv2d", norm.full_name(), *(each.name for each in norm.parameters()):
        got = run_in_paddle(edited(path, f"freeze{{names={stem}*}}", tmp_path), inputs, [])
        want = after | {name: x for name, x in before.items() if name.startswith(stem)}
        corpus.assert_close(got, want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["while-train", "cond-train"])
def test_freezing_one_parameter_leaves_the_step_of_the_others(name, tmp_path):
    case = corpus.case(f"made/{name}")
    inputs = dict(np.load(case.inputs))
    before, after = (run_in_paddle(case.program, inputs, [], steps) for steps in (0, 1))
    for frozen in (name for name in before if ".w_" in name):
        result = edited(case.program, f"freeze{{names={frozen}}}", tmp_path)
        corpus.assert_same_bits(run_in_paddle(result, inputs, []), after | {frozen: before[frozen]})


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """What jit.save writes for a layer whose first weight is frozen."""
    prefix = tmp_path_factory.mktemp("jit") / "model"
    with paddle.base.dygraph.guard(), paddle.utils.unique_name.guard():
        layer = paddle.nn.Sequential(
            paddle.nn.Linear(3, 4), paddle.nn.BatchNorm1D(4), paddle.nn.Linear(4, 2)
        )
        layer[0].weight.stop_gradient = True
        layer.eval()
        paddle.jit.save(layer, str(prefix), [paddle.static.InputSpec([None, 3], name="x")])
    return prefix.with_suffix(".pdmodel")


def trainable_after_jit_load(path):
    with paddle.base.dygraph.guard():
        layer = paddle.jit.load(str(path.with_suffix("")))
        assert layer(paddle.randn([5, 3])).shape == [5, 2]
        # Loading renames the parameters, but lists them in the order of the file.
        loaded = zip(descs.weight_names(path), layer.parameters(), strict=True)
        return {name for name, parameter in loaded if not parameter.stop_gradient}


def trainable(path):
    return {
        name
        for name, flags in descs.flags(path).items()
        if flags["is_parameter"] and not flags["stop_gradient"]
    }


TRAINABLE = {
    "linear_0.b_0",
    "batch_norm1d_0.w_0",
    "batch_norm1d_0.b_0",
    "linear_1.w_0",
    "linear_1.b_0",
}


def test_restore_flags(exported, tmp_path):
    assert not trainable(exported)
    result = edited(exported, "restore-flags", tmp_path)
    assert trainable(result) == TRAINABLE
    assert descs.flags(result)["linear_0.w_0"] == dict.fromkeys(descs.FLAGS, True)
    assert trainable_after_jit_load(result) == TRAINABLE


def test_jit_load_sees_each_edit(exported, tmp_path):
    pipeline = "rename{linear_1.b_0=last},unfreeze{except=*.bias},freeze{names=1.*,linear_1.w_0}"
    result = edited(exported, pipeline, tmp_path)
    info = pickle.loads(result.with_suffix(".pdiparams.info").read_bytes())  # Written just above.
    assert info["last"]["structured_name"] == "2.bias"
    assert trainable_after_jit_load(result) == {"linear_0.w_0", "linear_0.b_0", "last"}


def test_without_the_info_file(exported, tmp_path):
    for suffix in (".pdmodel", ".pdiparams"):
        shutil.copy(exported.with_suffix(suffix), tmp_path)
    bare = tmp_path / "model.pdmodel"
    assert "there is no .pdiparams.info" in refusal("opt", bare, "-p", "restore-flags")
    assert trainable(edited(bare, "unfreeze", tmp_path / "out")) == TRAINABLE | {"linear_0.w_0"}
