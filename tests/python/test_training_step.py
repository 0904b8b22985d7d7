"""What `run-training` fuses in both directions, and recomputation in loops."""

import itertools

import numpy as np
import pytest

import oarlock
from oarlock import op
from support import corpus


def differentiated(shapes, forward):
    """The gradients for every input, of a loss that weighs each element of the result otherwise."""
    random = np.random.default_rng(len(str(shapes)))
    inputs = {name: random.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    model = oarlock.Model()
    with model.edit() as edit:
        given = {name: edit.input(name, list(x.shape), "float32") for name, x in inputs.items()}
        edit.output(op.mean(op.sin(op.scale(forward(edit, **given), scale=3.0))), "loss")
    model.apply(f"differentiate{{wrt={','.join(inputs)}}}")
    return model, inputs


def tuned_types(model, inputs, check=True):
    """After checking the results, and each rewrite."""
    want, got = model.run(inputs, pipeline="none"), model.run(inputs)
    for name in want:
        np.testing.assert_allclose(got[name], want[name], atol=2e-5 * np.abs(want[name]).max())
    tuned = model.copy()
    tuned.apply("run-training", check=check)
    return [each.type for each in tuned.ops]


@pytest.mark.parametrize("queries, keys", [(5, 3), (101, 50)])
@pytest.mark.parametrize("heads, turned, masked", itertools.product([False, True], repeat=3))
def test_attention(queries, keys, heads, turned, masked):
    def attention(edit, q, k, v):
        if heads:
            q, v = (op.transpose2(x, axis=[0, 2, 1, 3]) for x in (q, v))
            k = op.transpose2(k, axis=[0, 2, 3, 1] if turned else [0, 2, 1, 3])
        scores = op.scale(op.matmul_v2(q, k, trans_y=not turned), scale=0.4)
        if masked:
            mask = np.triu(np.full((queries, keys), -1e4, np.float32), 1)
            scores = op.elementwise_add(scores, edit.weight("mask", mask))
        out = op.matmul_v2(op.softmax(scores), v)
        return op.transpose2(out, axis=[0, 2, 1, 3]) if heads else out

    if heads:
        shapes = {"q": (2, queries, 3, 7), "k": (2, keys, 3, 7), "v": (2, keys, 3, 9)}
    else:
        key = (3, 7, keys) if turned else (3, keys, 7)
        shapes = {"q": (3, queries, 7), "k": key, "v": (3, keys, 9)}
    types = tuned_types(*differentiated(shapes, attention), check=queries < 10)
    assert {"fused_attention_qkv", "fused_attention_qkv_grad"} <= set(types)
    assert not {"softmax", "softmax_grad", "matmul_v2", "transpose2"} & set(types)


@pytest.mark.parametrize("keys, mask", [((1, 4, 6), (4, 4)), ((3, 4, 6), (3, 4, 4))])
def test_attention_stays_apart_if_the_mask_learns(keys, mask):
    def attention(edit, q, k, mask):
        scores = op.elementwise_add(op.matmul_v2(q, k, trans_y=True), mask)
        return op.matmul_v2(op.softmax(scores), k)

    shapes = {"q": (3, 4, 6), "k": keys, "mask": mask}
    assert "softmax_grad" in tuned_types(*differentiated(shapes, attention))


@pytest.mark.parametrize("shape", [(3, 5, 2, 3), (4, 19, 9, 9), (600, 5), (1, 5)])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_batch_norm_with_a_residual_and_relu(shape, layout):
    channels = shape[-1 if layout == "NHWC" else 1]
    random = np.random.default_rng(0)

    def blocks(edit, x):
        def norm(x, name):
            weights = {
                slot: edit.weight(name + slot, random.uniform(0.5, 1, channels).astype("f4"))
                for slot in ("Scale", "Bias", "Mean", "Variance")
            }
            return op.batch_norm(x, **weights, data_layout=layout)

        first = op.relu(norm(x, "a"))
        second = op.relu(op.elementwise_add(norm(op.sin(first), "b"), first))
        return op.relu(op.elementwise_add(norm(second, "c"), norm(op.sin(second), "d")))

    types = tuned_types(*differentiated({"x": shape}, blocks), check=False)
    assert types.count("batch_norm_relu") == types.count("batch_norm_relu_gradients") == 3
    assert not {"relu", "relu_grad"} & set(types)


def test_a_bias_joins_gelu_and_its_gradient():
    def layer(edit, x, b):
        return op.matmul_v2(op.gelu(op.elementwise_add(x, b)), x, trans_y=True)

    types = tuned_types(*differentiated({"x": (4, 6), "b": (6,)}, layer))
    assert not {"elementwise_add", "gelu", "gelu_grad"} & set(types)


@pytest.mark.parametrize("entropy", ["cross_entropy", "cross_entropy2"])
def test_softmax_with_cross_entropy(entropy):
    def loss(edit, x):
        labels = edit.weight("labels", np.array([[0], [2], [1], [4]]))
        return getattr(op, entropy)(op.softmax(x), labels, ignore_index=2)

    model, inputs = differentiated({"x": (4, 5)}, loss)
    types = tuned_types(model, inputs)
    assert "softmax_with_cross_entropy_grad" in types and "softmax_grad" not in types
    assert types.count("softmax") == 1
    # The label's probability underflows, of which the two ops make a NaN.
    inputs["x"][0, 0] = -200
    assert all(np.isfinite(result).all() for result in model.run(inputs).values())


@pytest.mark.parametrize("turn_x, turn_y", itertools.product([False, True], repeat=2))
def test_large_products(turn_x, turn_y):
    random = np.random.default_rng(0)
    x, y = (random.integers(-3, 4, size).astype("f4") for size in [(1601, 771), (771, 515)])
    inputs = {"x": x.T.copy() if turn_x else x, "y": y.T.copy() if turn_y else y}
    model = oarlock.Model()
    with model.edit() as edit:
        given = (edit.input(name, list(value.shape), "float32") for name, value in inputs.items())
        edit.output(op.matmul_v2(*given, trans_x=turn_x, trans_y=turn_y), "out")
    np.testing.assert_array_equal(model.run(inputs)["out"], x @ y)


@pytest.mark.parametrize("before", ["none", "fuse-elementwise"])
def test_a_loop_saves_less_and_gives_the_same_bits(before):
    case = corpus.case("made/while-train")
    inputs = dict(np.load(case.inputs))

    def after(pipeline):
        model = oarlock.load(case.program.parent)
        model.apply(pipeline)
        saved = str(model).partition("Saved: [")[2].partition("]")[0].count("%")
        return saved, model.run(inputs, pipeline="none", steps=3)

    (saved, want), (fewer, got) = after(before), after(f"{before},recompute")
    assert saved > fewer == 1
    corpus.assert_same_bits(got, want)
