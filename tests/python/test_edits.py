"""Edits from Python are right, or are declined and change nothing."""

import random

import numpy as np
import pytest

import oarlock
from oarlock import op
from support import cli, corpus, descs
from support.package import CHAIN, GPT, LOOP

X = {"x": np.arange(8, dtype=np.float32).reshape(2, 4) / 10 - 0.2}
W = np.arange(1, 5)


def result(model, name="d"):
    return model.run(X, pipeline="none", threads=1)[name]


def test_replacing_keeps_the_name_and_the_flags():
    model = oarlock.parse(CHAIN)
    _, _, mul, scale, tanh, _ = model.ops
    model.variables["d"].stop_gradient = True
    assert tanh.replace(op.elementwise_add(op.exp(mul.result), 1))
    assert tanh.erased and scale.erased and model.outputs[0].variable.stop_gradient
    np.testing.assert_allclose(result(model), np.exp(X["x"].clip(0) * W) + 1, rtol=1e-6)


@pytest.mark.parametrize("name", "xad")
def test_a_value_may_be_replaced_by_a_function_of_itself(name):
    model = oarlock.parse(CHAIN)
    value = model.value(name)
    assert value.replace(op.elementwise_add(op.square(value), value))

    def at(place, x):
        return x * x + x if place == name else x

    want = at("d", np.tanh(at("a", at("x", X["x"]).clip(0)) * W * 2))
    np.testing.assert_allclose(result(model), want, rtol=1e-6)
    assert [value.name for value in model.inputs + model.outputs] == ["x", "d"]


def test_attributes_and_operands():
    model = oarlock.parse(CHAIN)
    _, _, mul, scale, _, _ = model.ops
    value = scale.result
    scale.set_attrs(scale=np.float32(3), bias=1)
    mul.set_input("Y", op.weight(np.float32([4, 3, 2, 1]), mul.input("Y")))
    mul.set_input("X", model.inputs[0])
    assert scale.attrs["bias"] == 1.0 and value.op == scale == model.ops[2]
    assert mul.input("Y").variable.is_parameter and not list(model.walk("relu"))
    np.testing.assert_allclose(result(model), np.tanh(X["x"] * W[::-1] * 3 + 1), rtol=1e-6)


@pytest.mark.parametrize(
    "edit, reason",
    [
        (lambda m: m.ops[1].erase(), "a is read"),
        (lambda m: m.ops[-1].erase(), "prune changes inputs"),
        (lambda m: m.ops[0].replace(1.0), "prune changes inputs"),
        (lambda m: m.ops[1].replace(m.value("d")), "d has not been computed"),
        (lambda m: m.ops[1].replace(op.exp(m.value("a"))), "a has not been computed"),
        (lambda m: m.value("a").replace(m.value("c")), "before its replacement"),
        (lambda m: m.value("a").replace(m.value("a")), "the value itself"),
        (lambda m: m.ops[1].replace(op.reduce_sum(m.value("x"))), "the type would change"),
        (lambda m: m.ops[1].replace(op.matmul_v2(m.value("x"), m.value("x"))), "is invalid"),
        (lambda m: m.ops[1].replace(op.elementwise_add(m.value("x"))), "is invalid"),
        (lambda m: m.ops[1].replace(op("yield")(m.value("x"))), "cannot be made"),
        (lambda m: m.ops[1].replace(op.share_data(m.value("x"))), "cannot be made"),
        (lambda m: m.ops[2].set_input("Y", np.zeros(3, "f4")), "is invalid"),
        (lambda m: m.ops[2].set_input("Y", np.ones((3, 2, 4), "f4")), "would change"),
        (lambda m: m.ops[-1].set_input("X", m.value("a")), "by its name"),
        (lambda m: m.ops[3].set_attrs(scale="two"), "of the kind float"),
    ],
)
def test_a_declined_edit_changes_nothing(edit, reason):
    model = oarlock.parse(CHAIN)
    with pytest.raises(oarlock.Declined, match=reason):
        edit(model)
    assert str(model) == str(oarlock.parse(CHAIN))
    assert list(model.variables) == list(oarlock.parse(CHAIN).variables)


def test_edits_in_a_loop():
    model = oarlock.parse(LOOP)
    (swish,) = model.walk("swish")
    with pytest.raises(oarlock.Declined, match="another block"):
        swish.replace(model.inputs[0])
    swish.replace(op.elementwise_mul(swish.input("X"), op.weight(np.float32([1, 2, 3, 4]))))
    (got,) = model.run({"h": np.ones(4, "f4"), "n": [2]}, threads=1).values()
    assert got.tolist() == ((W / 2 + 1) * W / 2 + 1).tolist()


def test_hidden_aliases_must_be_made_explicit_first():
    model = oarlock.load(cli.EXAMPLES / "memory" / "alias.oir")
    with pytest.raises(oarlock.Error, match="explicit-aliases"):
        model.ops[1].erase()


def test_flags_are_saved(tmp_path):
    model = oarlock.load(GPT)
    model.variables["embedding_0.w_0"].stop_gradient = True
    model.variables["linear_0.b_0"].is_parameter = False
    with pytest.raises(oarlock.Error, match="cannot be a parameter"):
        model.variables["ids"].is_parameter = True
    model.save(tmp_path / "model.pdmodel")
    want = descs.flags(GPT / "model.pdmodel")
    want["embedding_0.w_0"]["stop_gradient"] = True
    want["linear_0.b_0"]["is_parameter"] = False
    assert descs.flags(tmp_path / "model.pdmodel") == want


def random_edit(model, pool, rng):
    """Any edit on any handle, also on those that are long gone."""
    target, other = rng.choice(pool), rng.choice(pool)
    value = rng.choice([v for slot in (target.inputs | target.outputs).values() for v in slot])
    leaf = rng.choice([value, value, other.result, 2.0, np.ones(4, "f4")])
    new = rng.choice(
        [leaf, op.assign(leaf), op.scale(op.abs(leaf)), op.elementwise_add(value, leaf)]
    )
    rng.choice(
        [
            lambda: target.replace(new),
            lambda: value.replace(new),
            lambda: target.set_input(rng.choice([*target.inputs, "X"]), new),
            lambda: target.set_attrs(**{rng.choice([*target.attrs, "x"]): rng.choice([0, 1, [1]])}),
            lambda: target.erase(),
            lambda: rng.random() < 0.2 and model.apply(rng.choice(["dce", "cse", "canonicalize"])),
        ]
    )()


@pytest.mark.parametrize("source", ["chain", "loop", "gpt", "made/while-train", "made/cond-train"])
def test_random_edits_leave_a_valid_program(source, tmp_path):
    texts = {"chain": CHAIN, "loop": LOOP}
    path = None if source in texts else GPT if source == "gpt" else corpus.folder(source)
    applied = 0
    for seed in range(4 if path else 30):
        rng = random.Random(seed)
        model = oarlock.load(path) if path else oarlock.parse(texts[source])
        pool = list(model.walk())
        for step in range(100):
            try:
                random_edit(model, pool, rng)
                applied += 1
            except oarlock.CheckError:
                raise
            except (oarlock.Error, IndexError):
                pass
            if step % 10 == 0:
                pool += model.walk()
        # Reading the text verifies the graph.
        model.save(tmp_path / "model.oir")
        model.save(tmp_path / "model.pdmodel")
        # Without a feed op, a ProgramDesc shows an input only by reading it.
        shown = [v for v in model.inputs if v.op or v.users]
        for name, inputs in ("model.oir", model.inputs), ("model.pdmodel", shown):
            assert [v.name for v in oarlock.load(tmp_path / name).inputs] == [
                v.name for v in inputs
            ]
    assert applied > 50
