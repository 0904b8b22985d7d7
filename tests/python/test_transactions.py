"""Transactions build any graph, wholly or not at all."""

import contextlib
import random
import threading

import numpy as np
import pytest

import oarlock
from oarlock import op
from support import run_paddle
from support.package import CHAIN, GPT, LOOP

X = {"x": np.arange(8, dtype=np.float32).reshape(2, 4) / 10 - 0.2}
H = {"h": np.float32([-1, 0, 1, 2]), "n": np.int64([3])}


def types(model):
    return [each.type for each in model.walk() if each.type not in ("feed", "fetch")]


def everywhere(model, inputs, tmp_path, steps=1):
    """The outputs, on which Oarlock, its text and stock Paddle must agree."""
    got = model.run(inputs, steps=steps)
    for name in "m.oir", "m.pdmodel":
        model.save(tmp_path / name[2:] / name)
        again = oarlock.load(tmp_path / name[2:] / name).run(inputs, steps=steps, pipeline="none")
        for key in got:
            np.testing.assert_allclose(again[key], got[key], rtol=1e-5, atol=1e-6)
    program, scope = run_paddle.DescProgram(tmp_path / "pdmodel/m.pdmodel"), run_paddle.core.Scope()
    if program.state:
        run_paddle.load_weights(scope, program.state, tmp_path / "pdmodel/m.pdiparams")
    for _ in range(steps):
        stock = program.step(scope, inputs, list(got))
    for key in got:
        np.testing.assert_allclose(stock[key], got[key], rtol=1e-5, atol=1e-6)
    return got


def stored(model, tmp_path):
    model.save(tmp_path / "whole.oir")
    weights = {name: array.tobytes() for name, array in model.weights.items()}
    return (tmp_path / "whole.oir").read_text(), weights


def test_a_model_from_nothing_trains(tmp_path):
    model = oarlock.Model()
    with model.edit() as edit:
        x = edit.input("x", ["batch", 4])
        w = edit.weight("w", np.ones((4, 3), np.float32))
        count = edit.state("count", np.int64([0]))
        scale, bias = (edit.weight(n, np.float32([v] * 3)) for n, v in (("scale", 1), ("bias", 0)))
        mean, var = (edit.state(n, np.float32([v] * 3)) for n, v in (("mean", 0), ("var", 1)))
        product = op.matmul_v2(x, w)
        edit.output(op.batch_norm(product, Scale=scale, Bias=bias, Mean=mean, Variance=var), "y")
        values, indices = op.top_k_v2(x, k=2)
        edit.output(values, "values")
        edit.output(indices, "indices")
        edit.add(op.sgd(w, np.float32([0.5]), op.matmul_v2(x, product, trans_x=True)))
        edit.update(count, op.increment(count))
        edit.output(op.assign(count), "before")
    assert types(model).count("matmul_v2") == 2 and types(model).count("top_k_v2") == 1
    assert str(model.outputs[0].dims) == "(batch, 3)" and model.variables["w"].is_parameter
    got = everywhere(model, X, tmp_path, steps=3)
    assert got["before"] == 2 and (got["indices"] == [3, 2]).all()
    session = oarlock.Session(model)
    session.run(X)
    product = X["x"] @ np.ones((4, 3))
    np.testing.assert_allclose(session.state()["w"], 1 - 0.5 * X["x"].T @ product, rtol=1e-5)
    np.testing.assert_allclose(session.state()["mean"], 0.1 * product.mean(0), rtol=1e-5)


def test_an_expression_is_built_once_even_if_it_is_random():
    model = oarlock.parse(CHAIN)
    with model.edit() as edit:
        noise = op.uniform_random(shape=[2, 4])
        edit.output(op.elementwise_sub(op.scale(noise, scale=2), noise), "difference")
        edit.output(noise, "noise")
    got = model.run(X)
    assert types(model).count("uniform_random") == 1 and (got["difference"] == got["noise"]).all()


def test_insertion_points_and_moves():
    model = oarlock.parse(CHAIN)
    _, relu, mul, scale, tanh, _ = model.ops
    with model.edit() as edit:
        with edit.after(relu):
            first = edit.add(op.exp(relu.result))
            with edit.before(tanh):
                edit.output(op.cos(first))
            second = edit.add(op.sin(first), "second")
        edit.output(second)
    assert types(model) == ["relu", "exp", "sin", "elementwise_mul", "scale", "cos", "tanh"]
    with model.edit() as edit:
        edit.move(second.op, after=tanh)
    assert types(model)[-1] == "sin" and second.name == "second"
    with pytest.raises(oarlock.Error, match="after its reader scale"), model.edit() as edit:
        edit.move(mul, after=scale)


def test_types_and_weights_change_together(tmp_path):
    model = oarlock.parse(CHAIN)
    with model.edit():
        x = model.inputs[0]
        x.replace(op.slice(x, axes=[1], starts=[0], ends=[2]))
        model.weights["w"] = np.float32([5, 6])
        assert model.value("d").shape == (2, 2)
    assert model.variables["d"].shape == (2, 2) and model.variables["w"].is_parameter
    want = np.tanh(X["x"][:, :2].clip(0) * [5, 6] * 2)
    np.testing.assert_allclose(everywhere(model, X, tmp_path)["d"], want, rtol=1e-6)


def test_a_transaction_is_one_rewrite_and_is_checked_as_a_whole():
    def shift(model, factor=2.0):
        with model.edit("shift"):
            model.weights["w"] = model.weights["w"] * 2
            next(model.walk("scale")).set_attrs(scale=2 / factor)

    report = oarlock.parse(CHAIN).apply(shift, check=True)
    assert [each.pattern for each in report.log] == ["shift"] and not report.unchecked
    wrong = oarlock.pass_(shift).with_options(factor=3)
    with pytest.raises(oarlock.CheckError, match="whole program"):
        oarlock.parse(CHAIN).apply(wrong, check=True)
    assert oarlock.bisect(oarlock.parse(CHAIN), ["cse", wrong]).fault.pass_name == "shift"
    meant = oarlock.pass_(shift, changes_results=True).with_options(factor=3)
    assert oarlock.parse(CHAIN).apply(meant, check=True).rewrites == 1


MISTAKES = [
    (lambda m, e: m.value("a").replace(op.exp(m.value("c"))), "cycle: elementwise_mul"),
    (lambda m, e: m.ops[1].set_input("X", m.value("c")), "cycle: c is computed from relu"),
    (lambda m, e: e.add(op.matmul_v2(m.value("a"), m.value("a"))), "matmul_v2 is invalid"),
    (
        lambda m, e: m.weights.update({"w": np.float32([1, 2, 3])}),
        "after these edits, elementwise_mul",
    ),
    (
        lambda m, e: m.value("a").replace(op.cast(m.value("a"), out_dtype="int32")),
        "after these edits",
    ),
    (lambda m, e: e.weight("w", np.float32([1])), "named w already"),
    (lambda m, e: e.update(m.value("w"), m.value("a")), r"w is f32\[4\], and cannot become"),
    (lambda m, e: e.update(m.value("a"), m.value("a")), "not persistable"),
    (lambda m, e: m.ops[1].erase(), "reads a"),
    (lambda m, e: e.output(m.value("d")), "an output named d"),
    (lambda m, e: e.branch(m.value("a"), list, list), "one bool"),
    (lambda m, e: e.loop([m.value("a")], lambda a: np.True_, lambda a: [a, a]), "carries 1 values"),
    (lambda m, e: e.inline(m.ops[1], 2), "only the region"),
]


@pytest.mark.parametrize("mistake, message", MISTAKES)
@pytest.mark.parametrize("in_pass", [False, True])
def test_a_mistake_names_its_line_and_changes_nothing(mistake, message, in_pass, tmp_path):
    model = oarlock.parse(CHAIN)
    before, ops = stored(model, tmp_path), model.ops

    def attempt(model):
        with pytest.raises(oarlock.Error, match=message) as caught, model.edit() as edit:
            edit.output(op.exp(edit.weight("extra", np.float32([1]))))
            model.ops[3].set_attrs(scale=5)
            # To catch it does not save the transaction.
            with contextlib.suppress(oarlock.Error):
                mistake(model, edit)
        assert f"test_transactions.py, line {mistake.__code__.co_firstlineno})" in str(caught.value)

    assert model.apply(attempt).rewrites == 0 if in_pass else attempt(model) is None
    assert stored(model, tmp_path) == before and model.ops == ops
    assert model.ops[4].replace(op.sigmoid(model.value("c")))


def edit_at_random(edit, dice, values, ops, name):
    a, b, one, other = *dice.choices(values, k=2), *dice.choices(ops, k=2)
    edits = [
        lambda: a.replace(op.assign(a)),
        lambda: a.replace(b),
        lambda: edit.output(op.shape(a), name),
        lambda: edit.move(one, before=other),
        lambda: edit.inline(one, dice.choice([1, 1, 2])),
        lambda: a.replace(edit.branch(np.True_, lambda: a, lambda: b)[0]),
        lambda: a.replace(edit.loop([a], lambda v: np.False_, op.assign)[0]),
        one.erase,
    ]
    dice.choice(edits)()


@pytest.mark.parametrize("seed", [*range(30), 142])
def test_random_edits_are_kept_whole_or_undone(seed, tmp_path):
    dice = random.Random(seed)
    model = oarlock.load(GPT) if seed % 10 == 0 else oarlock.parse(dice.choice([CHAIN, LOOP]))
    outcomes = []
    for attempt in range(8):
        before, abort = stored(model, tmp_path), dice.random() < 0.3
        try:
            with model.edit() as edit:
                for step in range(dice.randint(1, 3)):
                    ops = list(model.walk())
                    values = [v for each in ops for slot in each.outputs.values() for v in slot]
                    if not values:
                        raise KeyError
                    edit_at_random(edit, dice, values, ops, f"out_{attempt}_{step}")
                if abort:
                    raise KeyError
        except (oarlock.Error, KeyError):
            assert stored(model, tmp_path) == before
            outcomes.append(False)
        else:
            text = stored(model, tmp_path)[0]
            assert oarlock.diff(model, oarlock.load(tmp_path / "whole.oir")).equal, text
            outcomes.append(True)
    assert False in outcomes


def test_others_wait_while_a_transaction_is_open():
    model, errors = oarlock.parse(CHAIN), []

    def read():
        try:
            print(model)
        except oarlock.Error as error:
            errors.append(str(error))

    with model.edit() as edit:
        thread = threading.Thread(target=read)
        thread.start()
        thread.join()
        for call in model.run, model.copy, lambda: model.apply("dce"), model.edit().__enter__:
            with pytest.raises(oarlock.Error, match="a transaction is open"):
                call()
    assert errors == ["another thread is editing this model"]
    with pytest.raises(oarlock.Error, match="not open"):
        edit.add(op.relu(model.inputs[0]))


@pytest.mark.parametrize("limit", [0, 3])
def test_a_branch_in_a_loop_that_reads_outer_values(limit, tmp_path):
    model = oarlock.Model()
    with model.edit() as edit:
        x, n = edit.input("x", [2, 4]), edit.input("n", [1], "int64")
        w = edit.weight("w", np.float32([1, 2, 3, 4]))

        def step(i, a, b):
            even = op.equal(op.elementwise_mod(i, 2), 0)
            (c,) = edit.branch(
                even, lambda: op.elementwise_mul(a, w), lambda: op.elementwise_add(a, x)
            )
            return op.increment(i), b, c

        _, a, b = edit.loop([np.int64([0]), x, op.exp(x)], lambda i, a, b: op.less_than(i, n), step)
        edit.output(a, "a")
        edit.output(b, "b")
    a, b = X["x"], np.exp(X["x"])
    for i in range(limit):
        a, b = b, a + X["x"] if i % 2 else a * [1, 2, 3, 4]
    got = everywhere(model, X | {"n": np.int64([limit])}, tmp_path)
    np.testing.assert_allclose([got["a"], got["b"]], [a, b], rtol=1e-5)


def test_a_loop_is_inlined(tmp_path):
    model = oarlock.parse(LOOP)
    want = model.run(H)["h"]
    with model.edit() as edit:
        edit.inline(next(model.walk("while")), times=3)
    model.apply("dce")
    assert types(model) == ["swish", "scale"] * 3
    np.testing.assert_allclose(everywhere(model, H, tmp_path)["h"], want, rtol=1e-6)


def test_ops_move_into_a_loop_and_out(tmp_path):
    model = oarlock.parse(LOOP)
    (loop,), (scale,) = model.walk("while"), model.walk("scale")
    with model.edit() as edit:
        outer = edit.add(op.exp(edit.weight("w", np.float32([0, 1, 0, 1]))))
        scale.set_input("X", op.elementwise_mul(scale.input("X"), outer))
    want, inner = everywhere(model, H, tmp_path)["h"], lambda: loop.regions[0].ops
    assert outer.op in model.ops
    with model.edit() as edit:
        edit.move(outer.op, before=inner()[0])
    assert outer.op == inner()[0] and "exp" not in [each.type for each in model.ops]
    np.testing.assert_allclose(everywhere(model, H, tmp_path)["h"], want)
    with pytest.raises(oarlock.Error, match="computed in a loop"), model.edit() as edit:
        edit.move(scale, before=loop)
    with model.edit() as edit:
        edit.move(outer.op, before=loop)
    assert outer.op in model.ops and "w" not in [each.name for each in loop.regions[0].arguments]
    np.testing.assert_allclose(everywhere(model, H, tmp_path)["h"], want)


def test_a_rule_with_several_roots():
    @oarlock.rule
    def both(op, x):
        joined = op.concat([x, op.scale(x, bias=np.pi / 2)])
        return (op.sin(x), op.cos(x)), op.split(op.sin(joined), num=2)

    # The first root is read before the second is computed.
    text = "%x = feed : f32[2,4]\n%s = sin(%x)\n%t = exp(%s)\n%c = cos(%x)\nfetch %t, %c"
    model = oarlock.parse(text)
    assert model.apply(both).rewrites == 1
    assert types(model) == ["scale", "concat", "sin", "split", "exp"]
    np.testing.assert_allclose(model.run(X)["c"], np.cos(X["x"]), atol=1e-6)


def test_a_rule_does_not_make_a_cycle_of_its_roots():
    @oarlock.rule
    def merged(op, x, a, b):
        product = op.elementwise_mul(op.concat([a, b]), op.concat([x, x]))
        return (op.elementwise_mul(x, a), op.elementwise_mul(x, b)), op.split(product, num=2)

    text = "%x = feed : f32[4]\n%a = feed : f32[4]\n%p = elementwise_mul(%x, %a)\n%b = exp(%p)\n"
    report = oarlock.parse(text + "%q = elementwise_mul(%x, %b)\nfetch %q").apply(merged)
    assert report.rewrites == 0 and "cycle" in str(report.near_misses)


def test_a_rule_matches_and_makes_other_results():
    @oarlock.rule
    def first_index(op, x):
        return op.top_k_v2(x, k=1)["Indices"], op.arg_max(x, axis=-1, keepdims=True, dtype="int64")

    model = oarlock.parse("%x = feed : f32[2,4]\n%v, %i = top_k_v2(%x) {k = 1}\nfetch %i")
    assert model.apply(first_index).rewrites == 1 and types(model) == ["arg_max"]
    assert (model.run(X)["i"] == 3).all()


def test_a_rule_makes_a_norm_in_test_mode_and_names_its_weights():
    def rule_for(is_test):
        @oarlock.rule
        def as_norm(op, x):
            slots = {"Scale": 2, "Bias": 0, "Mean": 0, "Variance": 1}
            named = {s: op.weight(np.float32([v] * 4), name=s.lower()) for s, v in slots.items()}
            return op.scale(x, scale=2), op.batch_norm(x, **named, epsilon=0, is_test=is_test)

        return as_norm

    model = oarlock.parse(CHAIN)
    assert "takes a transaction" in str(model.apply(rule_for(False)).near_misses)
    assert model.apply(rule_for(True), check=True).rewrites == 1
    assert set(model.weights) == {"w", "scale", "bias", "mean", "variance"}
