"""`differentiate` gives the true gradient, as far as the flags let it through."""

import random
import subprocess

import numpy as np
import pytest

import oarlock
from oarlock import op
from support import corpus, gradients
from support.cli import ROOT
from support.package import CHAIN, GPT

X = {"x": np.arange(8, dtype=np.float32).reshape(2, 4) / 10 - 0.25}
UNARY = {
    "tanh": np.tanh,
    "sin": np.sin,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "assign": np.copy,
}
BINARY = {"elementwise_add": np.add, "elementwise_mul": np.multiply, "elementwise_sub": np.subtract}


class Program:
    """A random program of loops, branches, arrays and flags, as text and as NumPy code."""

    def __init__(self, seed):
        self.dice, self.count, self.versions = random.Random(seed), 0, {}
        self.stopped, self.rows = [], self.dice.choice(["2", "?"])
        self.arrays = seed % 2
        values = ["x", "w0", "w1", "w2"]
        lines, self.code = self.block(values, 0)
        self.results = values[-3:]
        frozen = self.dice.choice(["w0", "w1", "none", "none"])
        self.trained = [name for name in ("w0", "w1", "w2") if name != frozen]
        head = [
            f"var %{w} : f64[2,3] persistable is_parameter {'stop_gradient' * (w == frozen)}"
            for w in ("w0", "w1", "w2")
        ]
        head += [f"var %{name} stop_gradient" for name in self.stopped]
        head += [f"%x = feed : f64[{self.rows},3]", "%n = feed : i64[1]"]
        tail = [f"%all = sum([{', '.join(map(self.read, self.results))}])", "%waves = sin(%all)"]
        tail += ["%loss = reduce_sum(%waves) {reduce_all = true}", "fetch %loss"]
        self.text = "\n".join(head + lines + tail)

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def read(self, name):
        return f"%{name}" + (f"#{self.versions[name]}" if self.versions.get(name, 1) > 1 else "")

    def write(self, name):
        self.count += 1
        self.versions[name] = self.count
        return self.read(name)

    def block(self, values, depth):
        lines, steps = [], []
        for _ in range(self.dice.randint(3, 5) if depth == 0 else self.dice.randint(1, 3)):
            makers = [self.plain] * 3 + [self.region] * (depth < 2) * (3 - depth)
            text, step = self.dice.choice(makers)(values, depth)
            lines += text
            steps.append(step)
        return lines, lambda env: [step(env) for step in steps]

    def plain(self, values, depth):
        kind = self.dice.choice([*UNARY, *BINARY, *BINARY])
        operands = self.dice.choices(values[-5:] + values[:4], k=1 + (kind in BINARY))
        name, stops = self.fresh(), depth == 0 and self.dice.random() < 0.15
        self.stopped += [name] * stops
        values.append(name)

        def step(env):
            env[name] = (UNARY | BINARY)[kind](*(env[each] for each in operands))
            if stops:
                env[name] = env["held"].setdefault(name, env[name])

        return [f"%{name} = {kind}({', '.join(map(self.read, operands))})"], step

    def region(self, values, depth):
        loop, limit = self.dice.random() < 0.6, self.dice.randint(0, 2)
        sources = self.dice.choices(values, k=2)
        a, b, i, n, go, array, last = (self.fresh() for _ in range(7))
        lines = [f"%{name} = assign({self.read(source)})" for name, source in zip((a, b), sources)]
        lines += [
            f"%{i} = fill_constant() {{shape = [1], dtype = 3}}",
            f"%{n} = scale(%n) {{bias = {limit - 1}}}",
            f"%{go} = less_than(%{i}, %{n})",
        ]
        listed = loop and self.arrays
        if listed:
            lines += [
                f"%{array} = undef : array<f64[{self.rows},3]>",
                f"{self.write(array)} = write_to_array(%{a}, %{i}, kept Out: %{array})",
            ]
        carried = [a, b] + [i, go] * loop + [array] * listed
        head = (
            f"while(%{go})"
            if loop
            else f"conditional_block([%{go}]) {{is_scalar_condition = true}}"
        )
        head += f" carry({', '.join(map(self.read, carried))})"
        head += f" capture({', '.join(map(self.read, [*values, n, 'n']))}) {{"
        outer, self.versions = self.versions, {}
        inner = [*values, a, b] if self.dice.random() < 0.7 else [*values, a]
        body, code = self.block(inner, depth + 1)
        news = [inner[-1], self.dice.choice(inner)]
        kept = [self.fresh(), self.fresh()]
        body += [f"%{name} = tanh({self.read(new)})" for name, new in zip(kept, news)]
        if listed:
            body += [
                f"%{last} = read_from_array({self.read(array)}, %{i})",
                f"%{last}s = elementwise_mul(%{last}, %{kept[0]})",
            ]
        body += [f"{self.write(name)} = assign(%{new})" for name, new in zip((a, b), kept)]
        if loop:
            body += [f"{self.write(i)} = increment(%{i})"]
            body += [f"{self.write(go)} = less_than({self.read(i)}, %{n})"]
        if listed:
            before = self.read(array)
            body += [
                f"{self.write(array)} = write_to_array(%{last}s, {self.read(i)}, "
                f"kept Out: {before})"
            ]
        self.versions = outer
        lines += [head, *body, "} -> " + ", ".join(map(self.write, carried))]
        values += [a, b]
        stacked = self.dice.random() < 0.5
        if listed:
            total = self.fresh()
            lines += [
                f"%{total}j, %{total}i = tensor_array_to_tensor({self.read(array)}) "
                f"{{use_stack = {str(stacked).lower()}}}"
            ]
            lines += [
                f"%{total}r = reshape2(%{total}j) {{shape = [-1, 2, 3]}}",
                f"%{total} = reduce_sum(%{total}r) {{dim = [0]}}",
            ]
            values.append(total)

        def step(env):
            env[a], env[b] = (env[source] for source in sources)
            elements, times = [env[a]], max(env["n"] + limit - 1, 0)
            for _ in range(times if loop else min(times, 1)):
                code(env)
                env[a], env[b] = (np.tanh(env[new]) for new in news)
                elements.append(elements[-1] * env[a])
            if listed:
                env[total] = sum(elements)

        return lines, step

    def loss(self, values, held):
        """Values that stop gradients keep what they had in the first call with this `held`."""
        env = values | {"held": held}
        self.code(env)
        return np.sin(sum(env[name] for name in self.results)).sum()


def differences(function, values, name):
    slopes = np.empty((2, 3))
    for index in np.ndindex(2, 3):
        shift = np.zeros((2, 3))
        shift[index] = gradients.STEP
        above, below = (function(values | {name: values[name] + sign * shift}) for sign in (1, -1))
        slopes[index] = (above - below) / (2 * gradients.STEP)
    return slopes


def draw(seed):
    program, dice = Program(seed), np.random.default_rng(seed)
    values = {name: dice.normal(size=(2, 3)) for name in ("x", "w0", "w1", "w2")}
    model = oarlock.parse(program.text)
    model.weights.update({name: values[name] for name in values if name != "x"})
    return program, model, values


@pytest.mark.filterwarnings("ignore:.*does not reach")
@pytest.mark.parametrize("seed", range(60))
def test_random_control_flow_with_random_flags(seed, tmp_path):
    program, model, values = draw(seed)
    try:
        model.apply("differentiate")
    except oarlock.Error as error:
        assert "does not reach any" in str(error)
    names = [value.name for value in model.outputs]
    assert set(names) <= {"loss", *(f"{name}@GRAD" for name in program.trained)}
    model.save(tmp_path / "m.oir")
    again = model.copy()
    if len(names) > 1:
        again.apply("rederive", "training")
    for n in 0, 2:
        values["n"], held = n, {}
        inputs = {"x": values["x"], "n": np.int64([n])}
        want = {"loss": program.loss(values, held)}
        for name in program.trained:
            want[f"{name}@GRAD"] = differences(lambda each: program.loss(each, held), values, name)  # noqa: B023
        runs = [
            model.run(inputs),
            oarlock.load(tmp_path / "m.oir").run(inputs, pipeline="none"),
            again.run(inputs),
        ]
        for got in runs + gradients.in_paddle(model, inputs, names, tmp_path, steps=2):
            for name, array in want.items():
                np.testing.assert_allclose(got.get(name, 0 * array), array, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("seed", range(100, 124))
def test_a_gradient_penalty_through_control_flow(seed, tmp_path):
    program, model, values = draw(seed)
    for name in program.stopped:
        model.variables[name].stop_gradient = False
    try:
        model.apply("differentiate{wrt=x}")
    except oarlock.Error:
        pytest.skip("the loss does not reach x")
    model.apply("rename{loss=first}")
    with model.edit() as edit:
        edit.output(op.reduce_sum(op.square(model.value("x@GRAD")), reduce_all=True), "loss")
    inputs, direction = {"x": values["x"], "n": np.int64([2])}, values["x"][::-1]
    got = gradients.gradients(model, inputs, ["w0", "w1", "w2"])
    for name in "w0", "w1", "w2":
        want = gradients.slope(model, inputs, name, direction)
        assert (got.get(name, 0) * direction).sum() == pytest.approx(want, abs=1e-6, rel=1e-5)


def test_a_gradient_penalty_trains_and_follows_rewrites(tmp_path):
    def build(activation):
        model = oarlock.parse(CHAIN.replace("relu", activation))
        with model.edit() as edit:
            edit.output(op.reduce_sum(model.value("d"), reduce_all=True), "score")
        model.apply("differentiate{loss=score;wrt=x}")
        with model.edit() as edit:
            edit.output(op.reduce_mean(op.square(model.value("x@GRAD")), reduce_all=True), "loss")
        model.apply("differentiate{loss=loss},add-optimizer{kind=sgd;lr=0.01}")
        return model

    model, want = build("relu"), build("gelu").run(X, steps=5)
    (relu,) = model.walk("relu")
    relu.replace(op.gelu(relu.input("X")))
    for got in model.run(X, steps=5), gradients.in_paddle(model, X, list(want), tmp_path, 5)[-1]:
        corpus.assert_close(got, want, 1e-4, 1e-6)
    assert want["loss"] < model.run(X)["loss"]


def test_a_users_op_has_the_gradient_of_its_body(tmp_path):
    @oarlock.define_op
    def gate(op, a, b):
        low, high = op.split(op.elementwise_mul(op.silu(a), b), num=2, axis=1)
        return op.elementwise_mul(low, high), op.tanh(a)

    model = oarlock.parse(CHAIN)
    with model.edit() as edit:
        for index, result in enumerate(gate(model.value("d"), model.value("d"))):
            edit.output(result, f"y{index}")
    assert gradients.compare_with_differences(model, X, tmp_path) >= 2


def test_paddles_gradient_ops_agree_with_the_derived_ones():
    inputs = dict(np.load(GPT / "inputs.npz"))
    results = []
    for first in "none", "decompose":
        model = oarlock.load(GPT)
        model.apply("to-inference", first, "differentiate")
        assert any(each.type.endswith("_grad") for each in model.walk()) == (first == "none")
        results.append(model.run(inputs))
    assert len(results[0]) == 29
    corpus.assert_close(*results, 1e-3, 1e-6)


SPARSE = """
var %table : f32[5,2] persistable is_parameter = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
%ids = feed : i64[3]
%a = lookup_table_v2(%ids, %table) {is_sparse = true}
%b = lookup_table_v2(%ids, %table) {is_sparse = true}
%y = elementwise_mul(%a, %b)
%loss = mean(%y)
fetch %loss
"""


@pytest.mark.parametrize("kind", ["sgd", "momentum", "adam", "adamw"])
@pytest.mark.parametrize("options", ["", ";clip-norm=1", ";clip-value=2;decay=0.1"])
def test_a_sparse_table_trains_as_a_dense_one(kind, options, tmp_path):
    inputs, losses = {"ids": np.int64([3, 0, 3])}, []
    for text in SPARSE.replace("true", "false"), SPARSE:
        model = oarlock.parse(text)
        model.apply(f"differentiate,add-optimizer{{kind={kind};lr=0.1{options}}}")
        losses.append(model.run(inputs, steps=4)["loss"])
    assert model.value("table@GRAD").type.startswith("rows")
    losses.append(gradients.in_paddle(model, inputs, ["loss"], tmp_path, 4)[-1]["loss"])
    np.testing.assert_allclose(losses, losses[0], rtol=1e-5)


def chain(middle, head=""):
    text = head + CHAIN.replace("%c = scale(%b) {scale = 2.0}", middle)
    return oarlock.parse(text.replace("fetch %d", "%loss = mean(%d)\nfetch %loss"))


@pytest.mark.parametrize(
    "middle, head, options, message",
    [
        (
            "Out: %c = my_op(X: %b) : f32[2,4]",
            "",
            "",
            "my_op at op 3 cannot be differentiated: .* behind it are w,",
        ),
        ("%c, %s = fake_quantize_abs_max(%b)", "", "", "fake_quantize_abs_max has no gradient"),
        (
            "%c = exp(%b)",
            "var %c stop_gradient",
            "",
            "does not reach any trainable parameter; c stops gradients",
        ),
        ("%c = exp(%a)", "", "{wrt=x,w}", "loss does not reach w"),
        ("%c = exp(%b)", "", "{loss=d}", r"must be one float, but d is f32\[2,4\]"),
        ("%c = exp(%b)", "", "{wrt=v}", "no parameter matches v"),
        ("%c = exp(%b)", "", ",differentiate{loss=loss}", "has a backward part already"),
        ("%c = exp(%b)", "", ",add-optimizer{lr=-1}", "lr must be a number from 0 up"),
        ("%c = exp(%b)", "", ",add-optimizer,add-optimizer", "w has an optimizer already"),
    ],
)
def test_refusals(middle, head, options, message):
    with pytest.raises(oarlock.Error, match=message):
        chain(middle, head).apply(f"differentiate{options}")


def test_a_parameter_that_the_loss_does_not_reach_is_reported():
    head = "var %v : f32[4] persistable is_parameter = [1, 2, 3, 4]"
    model = chain("%c = exp(%b)\n%other = exp(%v)\nfetch %other", head)
    with pytest.warns(
        UserWarning, match="does not reach these parameters, so they are not trained: v"
    ):
        report = model.apply("differentiate{loss=loss},add-optimizer")
    assert len(report.notes) == 1 and len(list(model.walk("adam"))) == 1


def test_a_second_loss_leaves_the_updates_of_the_first():
    text = """
    var %w : f32[2] persistable is_parameter = [1, 2]
    var %v : f32[2] persistable is_parameter = [3, 4]
    %first = matmul_v2(%w, %v)
    [%a, %b], ... = meshgrid([%w, %v])
    %second = reduce_sum(%a) {reduce_all = true}
    fetch %first, %second"""
    model = oarlock.parse(text)
    model.apply("differentiate{loss=first},add-optimizer{kind=sgd}")
    with pytest.warns(UserWarning, match="does not reach these parameters.*: v"):
        model.apply("differentiate{loss=second}")
    assert len(list(model.walk("sgd"))) == 2
    with pytest.raises(oarlock.Error, match="second does not reach v"):
        oarlock.parse(text).apply("differentiate{loss=second;wrt=w,v}")


def test_the_next_float_has_the_slope_of_its_operand():
    model = oarlock.parse("%x = feed : f32[]\n%y = feed : f32[]\n%z = nextafter(%x, %y)\nfetch %z")
    model.apply("differentiate{wrt=x}")
    assert model.run({"x": np.float32(1), "y": np.float32(2)})["x@GRAD"] == 1


def test_the_programs_of_the_generator(tmp_path):
    generator = ROOT / "bazel-bin/tests/property/generated"
    subprocess.run([generator, "programs", "5000", "150", tmp_path / "cases"], check=True)
    compared = 0
    for folder in sorted((tmp_path / "cases").iterdir()):
        case = corpus.Case(folder)
        model = oarlock.load(case.program, fetch=case.fetch)
        model.apply("explicit-aliases")
        for variable in model.variables.values():
            variable.stop_gradient = False
        compared += gradients.compare_with_differences(model, dict(np.load(case.inputs)), tmp_path)
    assert compared > 100


def test_a_batch_norm_that_measures_its_batch_in_test_mode(tmp_path):
    """Stock Paddle's gradient op would take the running statistics."""
    inputs = {"x": np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)}
    model = oarlock.Model()
    with model.edit() as edit:
        x = edit.input("x", [5, 4], np.float32)
        names = "Scale", "Bias", "Mean", "Variance"
        operands = {name: edit.weight(name, np.float32([1, 0.5, 0.3, 0.8])) for name in names}
        y = op.batch_norm(x, **operands, is_test=True, trainable_statistics=True)
        edit.output(op.reduce_sum(op.exp(y), reduce_all=True), "total")
    model.variables["x"].stop_gradient = False
    assert gradients.compare_with_differences(model, inputs, tmp_path) > 0
    model.apply("differentiate{loss=total;wrt=x}")
    (stock,) = gradients.in_paddle(model, inputs, ["x@GRAD"], tmp_path)
    want = model.run(inputs)["x@GRAD"]
    np.testing.assert_allclose(stock["x@GRAD"], want, atol=1e-4)
