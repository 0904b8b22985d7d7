"""Rules and passes that are written in Python, in the library and as plugins."""

import numpy as np
import paddle
import pytest

import oarlock
from support import cli, corpus, descs
from support.faults import FAULTY
from support.package import CHAIN, LOOP, PARTS, PLUGIN

RULES = oarlock.load_plugin(PLUGIN)


def types(model):
    return [op.type for op in model.walk()]


def test_a_rule_on_a_model_that_paddle_exported(tmp_path):
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        y = x = paddle.static.data("x", [-1, 8])
        for top in 6, 5, 6:
            y = paddle.static.nn.fc(y, 8)
            three, six = (paddle.full([1], number, "float32") for number in (3, 6))
            y = paddle.clip(y + three, 0, top) * y / six
    executor = paddle.static.Executor()
    executor.run(startup)
    paddle.static.save_inference_model(str(tmp_path / "inference"), x, y, executor, program=main)

    model = oarlock.load(tmp_path / "inference.pdmodel")
    report = model.apply(RULES["hard_swish"], check=True)
    assert report.rewrites == 2 and not report.unchecked
    assert [miss.reason for miss in report.near_misses] == [
        "3 of 4 ops matched; clip.max is 5, wanted 6"
    ]
    model.save(tmp_path / "fused.pdmodel")
    assert descs.op_types(tmp_path / "fused.pdmodel").count("hard_swish") == 2
    feed = {"x": np.random.default_rng(0).normal(size=(3, 8)).astype("f4") * 4}
    fused, _, fetches = paddle.static.load_inference_model(str(tmp_path / "fused"), executor)
    np.testing.assert_allclose(
        executor.run(fused, feed, fetches)[0], executor.run(main, feed, [y])[0], atol=1e-6
    )


def test_the_rules_do_what_their_cpp_twins_do():
    twin = cli.ROOT / "bazel-bin/examples/custom_pass/my-oarlock"
    model = oarlock.load(PARTS)
    report = model.apply(*RULES.values(), check=True)
    assert [(r.pattern, r.op, r.added) for r in report.log] == [
        ("hard_swish", 6, ["hard_swish"]),
        ("leaky_relu", 13, ["leaky_relu"]),
        ("replace", 16, ["silu"]),
    ]
    assert list(map(str, report.near_misses)) == [
        "hard_swish at op 10: 3 of 4 ops matched; clip.max is 5, wanted 6",
        "leaky_relu at op 15: the slope 3 is above 1",
    ]
    theirs = cli.oarlock("opt", PARTS, "-p", "my-fusions,swap-ops", binary=twin).stdout
    assert not oarlock.diff(model, oarlock.parse(theirs))


@oarlock.rule
def relu_is_where(op, x):
    return op.relu(x), op.where(op.greater_than(x, 0), x, 0)


@oarlock.rule
def not_less(op, x, y):
    return op.less_than(x, y), op.less_than(op.elementwise_sub(x, y), 0)


@oarlock.rule
def half_less(op, x, y):
    return op.less_than(x, y), op.less_than(x, 0.5)


NUMBERS = """
%x = feed : f64[1]
%i = feed : i32[3]
%j = feed : i32[3]
%r = relu(%x)
%less = less_than(%i, %j)
fetch %r
fetch %less
"""


@pytest.mark.parametrize(
    "rule, constants, miss",
    [
        (relu_is_where, ["f64[1]", "f64[1]"], None),
        (not_less, ["i32[1]"], None),
        (half_less, [], "0.5 is no i32"),
    ],
)
def test_a_number_has_the_type_of_the_operand_beside_it_in_both_languages(rule, constants, miss):
    model = oarlock.parse(NUMBERS)
    flags = ["-p", rule.name.replace("_", "-"), "--why-not", "--max-rewrites", 1]
    twin = cli.oarlock("opt", "-", *flags, binary=FAULTY, input=NUMBERS)
    made = oarlock.parse(twin.stdout).walk("fill_constant")
    assert [each.result.type for each in made] == constants
    if miss:
        assert model.apply(rule).near_misses[0].reason == miss and miss in twin.stderr
    elif rule is not_less:  # As a rule, it would match its own result.
        (less,) = model.walk("less_than")
        less.replace(not_less.__wrapped__(oarlock.op, less.input("X"), less.input("Y"))[1])
    else:
        model.apply(rule)
    assert not oarlock.diff(model, oarlock.parse(twin.stdout))


def test_an_op_is_built_once_unless_its_hints_differ():
    def count(first, second):
        model = oarlock.parse(CHAIN)
        x = model.inputs[0]
        terms = (oarlock.op.exp(x, **hints) for hints in (first, second))
        model.ops[1].replace(oarlock.op.elementwise_add(*terms))
        return types(model).count("exp")

    assert count({}, {}) == 1 and count({}, {"use_cudnn": True}) == 2


@pytest.mark.parametrize(
    "name, message",
    [
        ("misspelt-attribute", "leaky_relu has no attribute alpah"),
        ("misspelt-slot", "abs has no input Input"),
        ("misread-attribute", "scale has no attribute bais to read; did you mean bias?"),
        ("misread-option", "has no option cereal to read; did you mean serial?"),
    ],
)
def test_a_misspelt_name_in_cpp_is_an_error(name, message):
    for command in "opt", "plan", "run":
        done = cli.oarlock(command, "-", "-p", name, binary=FAULTY, input=CHAIN, status=2)
        assert f"{name}: " in done.stderr and message in done.stderr


def test_a_wrong_rewrite_is_named_and_undone():
    model = oarlock.load(PARTS)
    ops, text = model.ops, str(model)
    with pytest.raises(oarlock.CheckError, match=r"rewrite 2 is wrong: replace \(pass swap_ops\)"):
        model.apply(RULES["hard_swish"], RULES["swap_ops"].with_options(new="relu"), check=True)
    assert str(model) == text and model.ops == ops


def test_the_conditions_of_a_pattern():
    def count(pattern):
        @oarlock.rule
        def probe(op, x):
            return pattern(op, x), op.exp(x)

        return oarlock.parse(CHAIN).apply(probe).rewrites

    assert count(lambda op, x: op.scale(x)) == count(lambda op, x: op.scale(x, scale=3)) == 0
    assert count(lambda op, x: op.scale(x, scale=...)) == count(lambda op, x: op.scale(x, scale=2))
    assert count(lambda op, x: op.scale(x).any_attrs()) == 1
    assert count(lambda op, x: op("relu", "tanh")(X=x)) == 2
    assert count(lambda op, x: op.either(op.relu(x), op.tanh(x), op.abs(x))) == 2
    assert count(lambda op, x: op.elementwise_mul(op.const(), x)) == 1
    assert count(lambda op, x: op.elementwise_mul(x, op.scalar())) == 0
    assert count(lambda op, x: op.elementwise_mul(x)) == 0
    assert count(lambda op, x: op.elementwise_mul(x).any_inputs()) == 1
    assert count(lambda op, x: op.relu(x.where(shape=(-1, 4), dtype="float32"))) == 1
    assert count(lambda op, x: op.relu(x.where(shape=(-1, 5)))) == 0
    assert count(lambda op, x: op.relu(x.where(dtype=np.float64))) == 0


def fold_scale(op, x):
    weight = op.const()
    scaled = op.scale(op.elementwise_mul(x, weight), scale=...)

    def result(match):
        folded = match[weight].constant * np.float32(match.op.attrs["scale"])
        return op.elementwise_mul(x, op.weight(folded, weight))

    return scaled, result


def test_a_new_weight_inherits_flags_and_respects_the_goal():
    model = oarlock.parse(CHAIN)
    assert model.apply(oarlock.rule(goal="training")(fold_scale)).rewrites == 0
    report = model.apply(oarlock.rule(fold_scale), check=True)
    assert (report.rewrites, report.unchecked) == (1, {})
    assert model.weights["w.folded"].tolist() == [2, 4, 6, 8]
    assert model.variables["w.folded"].is_parameter


def test_a_rule_does_not_cross_a_stopped_gradient():
    model = oarlock.parse(CHAIN)
    model.variables["b"].stop_gradient = True
    (miss,) = model.apply(oarlock.rule(fold_scale)).near_misses
    assert miss.reason == "b stops gradients"


def test_only_a_pass_that_says_so_may_change_a_flag():
    def stop(model):
        model.variables["w"].stop_gradient = True

    model = oarlock.parse(CHAIN)
    with pytest.raises(oarlock.CheckError, match="the pass stop changed stop_gradient of w"):
        model.apply(stop)
    assert not model.variables["w"].stop_gradient
    model.apply(oarlock.pass_(changes_flags=True)(stop))
    assert model.variables["w"].stop_gradient


def test_a_pass_gets_its_options_and_reports_what_is_declined():
    seen = []

    @oarlock.pass_
    def probe(model, flag=False, count=1, ratio=0.1, name="a", names=("b",)):
        seen.append((flag, count, ratio, name, names, model.ops[1].erase(), "relu" in str(model)))

    changed = probe.with_options(flag=True, ratio=2, name="x,y;z", names=["p", "q=r"])
    report = oarlock.parse(CHAIN).apply(probe, changed, "probe{count=-3}")
    assert seen == [
        (False, 1, 0.1, "a", ["b"], False, True),
        (True, 1, 2.0, "x,y;z", ["p", "q=r"], False, True),
        (False, -3, 0.1, "a", ["b"], False, True),
    ]
    assert report.near_misses[0].reason == "a is read, or is an output"


def test_passes_reach_into_loops_and_serve_a_run():
    model, inputs = oarlock.parse(LOOP), {"h": np.float32([-1, 0, 1, 2]), "n": [1]}
    relu = RULES["swap_ops"].with_options(new="relu")
    assert model.run(inputs, pipeline=[relu, "run"], threads=1)["h"].tolist() == [1, 1, 1.5, 2]
    assert "swish" in types(model) and model.apply(relu).rewrites == 1 and "relu" in types(model)


def test_an_op_without_a_schema_may_be_made_and_matched():
    @oarlock.rule
    def fuse(op, x):
        return op.tanh(op.scale(x, scale=2)), op("my_tanh")(X=x, factor=2.0)

    @oarlock.rule
    def unfuse(op, x):
        return op("my_tanh")(X=x, factor=2), op.tanh(op.scale(x, scale=2))

    model = oarlock.parse(CHAIN)
    assert model.apply(fuse).rewrites == 1 and "my_tanh" in types(model)
    model.apply(unfuse, "canonicalize")
    corpus.assert_same_bits(model.run(threads=1), oarlock.parse(CHAIN).run(threads=1))


@pytest.mark.parametrize(
    "function, error, message",
    [
        (lambda op, x: (op.rellu(x), x), AttributeError, "did you mean relu"),
        (lambda op, x: (op.scale(x, scal=2), x), TypeError, "did you mean scale"),
        (lambda op, x: (op.relu(x, x), x), TypeError, "at most 1"),
        (lambda op, x: (op.relu(Y=x), x), TypeError, "no slot Y"),
        (lambda op, x: (op.relu(x, X=x), x), TypeError, "given twice"),
        (lambda op, x: (op.relu("x"), x), TypeError, "an operand is"),
        (lambda op, x: (op.scale(x, scale={}), x), TypeError, "must be a number"),
        (lambda op, x: op.relu(x), TypeError, "a pattern and its replacement"),
        (lambda op, x: (x, op.relu(x)), TypeError, "must end in an op"),
        (lambda op, x, y: (op.relu(x), y), TypeError, "not in the pattern"),
        (lambda op, x: (op.relu(x), op.scale(x, scale=...)), TypeError, "definite attributes"),
        (lambda op, x: (op.relu(x), oarlock.parse(CHAIN).value("x")), TypeError, "any model"),
    ],
)
def test_a_malformed_rule_fails_where_it_is_defined(function, error, message):
    with pytest.raises(error, match=message):
        oarlock.rule(function)


def test_names_of_passes():
    def dce(model):
        pass

    model = oarlock.parse(CHAIN)
    with pytest.raises(oarlock.Error, match="built-in"):
        model.apply(dce)
    with pytest.raises(oarlock.Error, match="two different passes are named fold_scale"):
        model.apply(oarlock.rule(fold_scale), oarlock.rule(fold_scale))
    with pytest.raises(TypeError, match="needs @oarlock.rule"):
        model.apply(fold_scale)
    with pytest.raises(oarlock.Error, match="unknown pass hard_swish"):
        model.apply("hard_swish")


def test_rules_that_never_rest_are_an_error():
    with pytest.raises(oarlock.CheckError, match="do not converge"):
        oarlock.parse(CHAIN).apply(oarlock.rule(lambda op, x: (op.relu(x), op.relu(op.relu(x)))))


def test_every_command_with_a_pipeline_takes_a_plugin(tmp_path):
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite" / "parts.oir").write_text(PARTS.read_text())
    arguments = {
        "bisect": [PARTS],
        "opt": [PARTS, "--check"],
        "plan": [PARTS],
        "regress": [tmp_path / "suite"],
        "run": [PARTS, "--threads", 1],
        "view": [PARTS, "-o", tmp_path / "parts.dot"],
    }
    commands = cli.oarlock("--help").stdout.partition("COMMANDS:\n")[2].partition("\n\n")[0]
    names = [line.split()[0] for line in commands.splitlines()]
    assert {n for n in names if "--pipeline" in cli.oarlock(n, "--help").stdout} == set(arguments)
    for name, rest in arguments.items():
        cli.oarlock(name, *rest, "--plugin", PLUGIN, "-p", "hard_swish,swap_ops{new=silu}")
        assert "unknown pass hard_swish" in cli.refusal(name, *rest, "-p", "hard_swish")
    assert "silu" in (tmp_path / "parts.dot").read_text()
    listed = {each["name"]: each for each in cli.report("passes", "--plugin", PLUGIN)["passes"]}
    assert listed["hard_swish"]["summary"] == "Makes hard_swish from its parts"
    assert list(listed["swap_ops"]["options"]) == ["old=swish", "new=silu"]


@pytest.mark.parametrize(
    "source, message",
    [
        (None, "cannot read: No such file"),
        ("def mine(model): pass", "no function has @oarlock.rule"),
        ("def mine(:", "SyntaxError: invalid syntax (mine.py, line 2)"),
        ("import nothing_of_the_kind", "No module named 'nothing_of_the_kind' (mine.py, line 2)"),
        (
            "@oarlock.pass_\ndef mine(m):\n  1 / 0",
            "mine: ZeroDivisionError: division by zero (mine.py, line 4)",
        ),
        (
            "@oarlock.pass_\ndef mine(m):\n  m.ops[-2].replace(m.ops[-2].input('X'))\n  exit(0)",
            "SystemExit",
        ),
    ],
)
def test_a_bad_plugin_gives_one_message_and_no_file(source, message, tmp_path):
    if source:
        (tmp_path / "mine.py").write_text(f"import oarlock\n{source}\n")
    options = ["--plugin", tmp_path / "mine.py", "-p", "mine", "-o", tmp_path / "out.oir"]
    assert message in cli.refusal("opt", PARTS, *options)
    assert not (tmp_path / "out.oir").exists()


def test_a_plugin_as_an_editor_saves_it(tmp_path):
    (tmp_path / "helper.py").write_text("GREETING = 'héllo'\n")
    source = "import oarlock, helper\r\n@oarlock.pass_\r\ndef mine(m):\r\n\tprint(helper.GREETING)"
    (tmp_path / "my passes.py").write_bytes(source.encode("utf-8-sig"))
    done = cli.oarlock("opt", PARTS, "--plugin", tmp_path / "my passes.py", "-p", "mine")
    assert done.stderr == "héllo\n" and done.stdout.startswith("oir 1")
