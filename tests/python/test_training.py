"""Exports are made to train, and training programs are rewritten."""

import re
import warnings

import numpy as np
import pytest

import oarlock
from oarlock import op
from support import cli, corpus, gradients
from support.cli import EXAMPLES
from support.package import GPT

TRAINING = ["made/*-train*", "traps/conv-bn-training", "traps/parameter-flags-adam"]
INFERENCE = ["made/*", "public/*"]
LLAMA = corpus.SHARED / "suites/models/llama-tiny"
INPUTS = {"x": np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)}


def types(model):
    return [each.type for each in model.walk()]


@pytest.mark.parametrize("case", corpus.cases(*TRAINING) + corpus.cases(*TRAINING, pir=True))
def test_rederive_keeps_losses_and_state(case, tmp_path):
    program = tmp_path / "out" / "model.pdmodel"
    done = cli.oarlock("opt", case.program, *case.fetch_flags(), "-p", "rederive", "-o", program)
    assert "rederive" not in done.stderr
    assert "/derived/" in program.read_bytes().decode("latin1")
    case.check(case.run(tmp_path, program=program))
    case.weights = program.with_suffix(".pdiparams")
    case.check(case.run_in_paddle(program))


def built_by_paddle(activation, optimizer="AdamW", hook=False):
    """Two layers with `activation` between them, and clipping."""
    import paddle

    paddle.enable_static()
    main, startup, scope = paddle.static.Program(), paddle.static.Program(), paddle.static.Scope()
    with paddle.static.program_guard(main, startup), paddle.utils.unique_name.guard():
        hidden = activation(paddle, paddle.static.nn.fc(paddle.static.data("x", [-1, 4]), 6))
        loss = paddle.mean(paddle.square(paddle.static.nn.fc(hidden, 2) - 1))
        clip = paddle.nn.ClipGradByGlobalNorm(0.5)
        getattr(paddle.optimizer, optimizer)(0.05, grad_clip=clip, weight_decay=0.1).minimize(loss)
    if hook:
        block, name = main.global_block(), hidden.name + "@GRAD"
        at = next(i for i, each in enumerate(block.ops) if name in each.output_arg_names)
        block._insert_op(
            at + 1,
            type="scale",
            inputs={"X": name},
            outputs={"Out": name},
            attrs={"scale": -1.0, "op_role": 1},
        )
    paddle.static.Executor().run(startup, scope=scope)
    model, dice = oarlock.from_paddle(main, scope, fetch=loss.name), np.random.default_rng(0)
    for name in "fc_0.w_0", "fc_1.w_0":
        model.weights[name] = dice.normal(size=model.weights[name].shape).astype(np.float32)
    return model


def assert_train_alike(model, want, tmp_path):
    (name,), losses = {value.name for value in want.outputs}, []
    for each in model, want:
        losses.append(each.run(INPUTS, steps=6)[name])
    losses.append(gradients.in_paddle(model, INPUTS, [name], tmp_path, 6)[-1][name])
    np.testing.assert_allclose(losses, losses[1], rtol=1e-4)


def relu(paddle, x):
    return paddle.nn.functional.relu(x)


@oarlock.rule
def relu_to_gelu(op, x):
    return op.relu(x), op.gelu(x)


def swap(model):
    for each in model.walk("relu"):
        each.replace(op.gelu(each.input("X")))


def swap_at_once(model):
    with model.edit():
        swap(model)


@pytest.mark.parametrize(
    "change", [swap, swap_at_once, lambda m: m.apply(swap), lambda m: m.apply(relu_to_gelu)]
)
def test_a_swapped_op_gets_its_own_gradient(change, tmp_path):
    model, want = built_by_paddle(relu), built_by_paddle(lambda p, x: p.nn.functional.gelu(x))
    change(model)
    assert "gelu_grad" in types(model) and "relu_grad" not in types(model)
    assert_train_alike(model, want, tmp_path)


def test_training_fuses_across_the_backward_part(tmp_path):
    model = built_by_paddle(lambda p, x: x * p.nn.functional.sigmoid(x))
    want = model.copy()
    report = model.apply("fuse-activations{for=training}", check=True)
    assert report.rewrites == 1 and not report.unchecked
    assert {"swish", "swish_grad"} <= set(types(model)) and "sigmoid" not in types(model)
    assert_train_alike(model, want, tmp_path)


def test_a_rule_that_matches_nothing_leaves_the_bytes(tmp_path):
    model = oarlock.load(GPT)
    assert model.apply(relu_to_gelu).rewrites == 0
    model.save(tmp_path / "m.pdmodel")
    assert (tmp_path / "m.pdmodel").read_bytes() == (GPT / "model.pdmodel").read_bytes()


def test_an_op_whose_by_product_the_gradient_reads_can_be_replaced(tmp_path):
    model = built_by_paddle(lambda p, x: p.nn.functional.dropout(x, 0.5))
    (dropout,) = model.walk("dropout")
    dropout.replace(op.relu(dropout.input("X")))
    assert "dropout" not in types(model)
    assert_train_alike(model, built_by_paddle(relu), tmp_path)


@pytest.mark.parametrize("optimizer", ["AdamW", "Momentum", "SGD"])
def test_new_weights_join_the_optimizer(optimizer, tmp_path):
    def gained(paddle, x):
        one = paddle.nn.initializer.Constant(1.5)
        return relu(paddle, x) * paddle.static.create_parameter(
            [6], "float32", default_initializer=one
        )

    model = built_by_paddle(relu, optimizer)
    with model.edit() as edit:
        hidden = next(model.walk("relu")).result
        hidden.replace(op.elementwise_mul(hidden, edit.weight("gain", np.float32([1.5] * 6))))
    assert_train_alike(model, built_by_paddle(gained, optimizer), tmp_path)


def test_a_weight_that_leaves_the_forward_part_leaves_the_optimizer():
    model = built_by_paddle(relu)
    add = next(model.walk("elementwise_add"))
    with pytest.warns(UserWarning, match="not trained: fc_0.b_0"):
        add.replace(add.input("X"))
    assert types(model).count("adamw") == types(model).count("squared_l2_norm") == 3
    assert model.run(INPUTS, steps=2)


def test_a_backward_part_with_a_hook_is_not_thrown_away():
    model = built_by_paddle(relu, hook=True)
    before = str(model)
    for change in swap, lambda m: m.apply(relu_to_gelu):
        with pytest.raises(
            oarlock.Error, match="relu_grad .* is stale: .* not built again, since scale"
        ):
            change(model)
        assert str(model) == before
    with pytest.warns(UserWarning, match="the gradients may change, since scale"):
        model.apply("rederive")


def test_a_stale_gradient_op_in_a_file_is_refused_until_it_is_built_again(tmp_path):
    built_by_paddle(relu).save(tmp_path / "m.oir")
    (tmp_path / "m.oir").write_text((tmp_path / "m.oir").read_text().replace("= relu(", "= gelu("))
    for command in ["run"], ["run", "-p", "none"], ["opt", "-p", "cse"]:
        assert "relu_grad at op 14 is stale: relu_0.tmp_0 comes from gelu" in cli.refusal(
            *command, tmp_path / "m.oir"
        )
    model = oarlock.load(tmp_path / "m.oir")
    model.apply("rederive")
    assert_train_alike(model, built_by_paddle(lambda p, x: p.nn.functional.gelu(x)), tmp_path)


def test_an_op_without_a_gradient_is_not_put_in():
    model = built_by_paddle(relu)
    before = str(model)
    with pytest.raises(oarlock.Error, match="my_op .* cannot be differentiated"):
        each = next(model.walk("relu"))
        each.replace(op("my_op")(X=each.input("X")))
    assert str(model) == before and not each.erased


def test_check_compares_the_gradients_of_a_rewrite():
    @oarlock.rule
    def same_value(op, x):
        return op.relu(x), op.elementwise_add(
            op("prim.stop_gradient")(op.elementwise_max(x, 0)), op.scale(x, scale=0)
        )

    with pytest.raises(
        oarlock.CheckError, match="rewrite 1 is wrong: same_value .* another gradient"
    ):
        built_by_paddle(relu).apply(same_value, check=True, allow_unchecked=True)


def labels_for(model, results, output, kind):
    label, dice = model.value("label"), np.random.default_rng(0)
    shape = results[output].shape
    if kind == "mse":
        return dice.uniform(0, 1, shape).astype(label.dtype)
    return dice.integers(
        1, shape[-1], shape[:-1] if kind == "cross_entropy" else (shape[0], 2)
    ).astype(label.dtype)


def falls(folder, kind, tmp_path, *passes, steps=3):
    case = corpus.Case(folder)
    model, inputs = oarlock.load(case.program, fetch=case.fetch), dict(np.load(case.inputs))
    results = model.run(inputs)
    output = next(name for name in case.fetch if results[name].dtype.kind == "f")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loss = f'add-loss{{kind={kind};output="{output}"}}'
        model.apply(
            *passes, loss, "differentiate{loss=loss},add-optimizer{kind=sgd;lr=0.001;clip-norm=1}"
        )
    inputs["label"] = labels_for(model, results, output, kind)
    session = oarlock.Session(model)
    ours = [session.run(inputs)["loss"].item() for _ in range(steps)]
    assert ours[-1] < ours[0]
    stock = [
        step["loss"].item()
        for step in gradients.in_paddle(model, inputs, ["loss"], tmp_path, steps)
    ]
    assert stock[-1] < stock[0]
    np.testing.assert_allclose(stock[0], ours[0], rtol=1e-3)
    assert stock[0] - stock[1] == pytest.approx(ours[0] - ours[1], rel=0.1, abs=1e-6 * ours[0])
    return model, session


@pytest.mark.parametrize(
    "name, kind, first",
    [
        ("made/resnet-tiny", "cross_entropy", "to-training"),
        ("made/pir-resnet-tiny", "cross_entropy", "to-training,unfreeze"),
        ("made/gpt-tiny", "cross_entropy", "restore-flags"),
        ("made/pir-while", "mse", "unfreeze"),
        ("made/pir-if", "mse", "unfreeze"),
        ("public/ppocr-v2.0-rec-crnn", "ctc", "unfreeze"),
        ("public/ppocr-v2.0-cls", "cross_entropy", "unfreeze"),
    ],
)
def test_an_export_trains(name, kind, first, tmp_path):
    falls(corpus.folder(name), kind, tmp_path, first)


def test_to_training_undoes_to_inference():
    model = oarlock.load(corpus.folder("made/resnet-tiny-train"))
    case = corpus.case("made/resnet-tiny-train")
    model.apply("to-inference,to-training")
    session = oarlock.Session(model)
    first = session.run(np.load(case.inputs))
    corpus.assert_close(
        first,
        {name: oarlock.load(case.folder).run(np.load(case.inputs))[name] for name in first},
        1e-5,
        1e-6,
    )
    assert any((session.state()[name] != array).any() for name, array in model.weights.items())


@corpus.needs_shared
def test_lora_moves_only_its_own_matrices(tmp_path):
    lora = oarlock.load_plugin(EXAMPLES / "python/linear.py")["lora"]
    model, session = falls(LLAMA, "cross_entropy", tmp_path, "freeze", lora)
    state = session.state()
    moved = {name for name, array in model.weights.items() if (state[name] != array).any()}
    assert moved == {name for name in model.weights if ".lora_" in name} and len(moved) == 30


# They have no weights or no float output, end in an op without a gradient, or round their weights.
UNTRAINABLE = r"train|/rare-(?!vardesc)|scalars|lac-seg|blazeface|quant|efficientgcn"
# Stock Paddle loses digits in the mean of 13 million elements, and most of an lstm's gradient.
UNTRAINABLE += r"|conv-bn-hardswish|rumor-lstm"


@pytest.mark.parametrize("case", corpus.cases(*INFERENCE) + corpus.cases(*INFERENCE, pir=True))
def test_each_export_of_the_corpus_trains(case, tmp_path):
    if re.search(UNTRAINABLE, str(case.folder.relative_to(corpus.CORPUS))):
        pytest.skip("it cannot be trained, or not alike")
    falls(case.folder, "mse", tmp_path, "unfreeze", steps=2)


def test_unfreeze_clears_only_the_stops_that_follow_from_frozen_weights():
    model = oarlock.parse("""
    var %v : f32[2] persistable is_parameter stop_gradient = [1, 2]
    var %w : f32[2] persistable is_parameter = [3, 4]
    var %implied stop_gradient
    var %chosen stop_gradient
    %implied = exp(%v)
    %chosen = elementwise_mul(%implied, %w)
    fetch %chosen
    """)
    model.apply("unfreeze")
    assert [model.variables[name].stop_gradient for name in ("implied", "chosen")] == [False, True]


NORMALISED = """
var %size : f32[2] persistable is_parameter = [4, 4]
var %sum : f32[2] persistable is_parameter = [1, 2]
var %squares : f32[2] persistable is_parameter = [4, 9]
var %w : f32[2] persistable is_parameter = [1, 2]
%x = feed : f32[3,2]
%y, %means, %scales = data_norm(X: %x, BatchSize: %size, BatchSum: %sum, BatchSquareSum: %squares)
%z = elementwise_mul(%y, %w)
%loss = mean(%z)
fetch %loss
"""


def test_the_statistics_of_data_norm_get_the_sums_of_the_batch():
    x = np.arange(6, dtype="f4").reshape(3, 2)
    model = oarlock.parse(NORMALISED)
    model.apply("differentiate")
    assert set(model.run({"x": x})) == {"loss", "w@GRAD"}

    model = oarlock.parse(NORMALISED)
    model.apply("differentiate{wrt=size,sum}", "rederive")
    got = model.run({"x": x})
    assert got["size@GRAD"].tolist() == [3, 3] and got["sum@GRAD"].tolist() == [6, 9]


def test_the_pipeline_of_a_run_may_add_state_but_no_input():
    inputs = {"x": np.ones((3, 2), "f4")}
    model = oarlock.parse(NORMALISED)
    with pytest.raises(oarlock.Error, match="adds the input y2, so apply it first"):
        model.run(inputs, pipeline="add-loss{kind=mse;label=y2;name=error}")
    pipeline = "differentiate,add-optimizer{kind=momentum;lr=0.1}"
    first = model.run(inputs)["loss"]
    late = oarlock.Session(model, pipeline=pipeline).run(inputs, steps=4)["loss"]
    model.apply(pipeline)
    assert late == pytest.approx(oarlock.Session(model).run(inputs, steps=4)["loss"])
    assert late < first
