"""`oarlock prove` and `opt --prove`: what is proved is right, and a counterexample runs."""

import ast
import copy
import itertools
import json

import numpy as np
import pytest

import oarlock
from oarlock import op
from support import cli, corpus, descs

IDENTITIES = cli.EXAMPLES / "python/identities.py"
WRONG = cli.EXAMPLES / "python/wrong.py"
GPT = cli.EXAMPLES / "gpt-tiny-train"


def verdict(function, **options):
    """Of a plain function. A counterexample is run again here."""
    proof = oarlock.prove(oarlock.rule(function), **options)
    if example := proof.counterexample:
        before = example.before.run(example.inputs, pipeline="none")
        try:
            after = example.after.run(example.inputs, pipeline="none")
        except oarlock.Error:
            assert "fails" in proof.reason
        else:
            pairs = zip(before.values(), after.values(), strict=True)
            assert not all(a.dtype == b.dtype and np.array_equal(a, b) for a, b in pairs)
    assert bool(example) == (proof.verdict == "refuted")
    return proof.verdict


def test_the_identities_are_proved():
    rules = cli.report("prove", IDENTITIES)["rules"]
    assert len(rules) >= 80
    assert {each["rule"]: each["reason"] for each in rules if each["verdict"] != "proved"} == {}


SWAPPED = {
    "less_than": "less_equal",
    "greater_than": "less_than",
    "greater_equal": "greater_than",
    "elementwise_max": "elementwise_min",
    "reduce_max": "reduce_min",
}


def mutants(function):
    """Each has one other number, comparison or order of operands in the replacement."""

    def nodes(tree):
        return list(ast.walk(tree.body[-1].value.elts[1]))

    for position in range(len(nodes(function))):
        mutant = copy.deepcopy(function)
        match node := nodes(mutant)[position]:
            case ast.Constant(value=bool()):
                node.value = not node.value
            case ast.Constant(value=int()):
                node.value = abs(node.value - 1)
            case ast.Constant(value=float()):
                node.value += 0.5
            case ast.Attribute(attr=name) if name in SWAPPED:
                node.attr = SWAPPED[name]
            case ast.Call(func=ast.Attribute(), args=[*_, _, _]):
                node.args[-2:] = node.args[:-3:-1]
            case ast.List(elts=[_, _, *_]):
                node.elts[:2] = node.elts[1::-1]
            case _:
                continue
        if ast.dump(mutant) != ast.dump(function):
            yield mutant


def sampling_tells_apart(function):
    """Runs both sides on the CPU's kernels, with nothing of the prover."""
    names = function.__code__.co_varnames[1 : function.__code__.co_argcount]
    wanted = [oarlock.Expr(oarlock._records.Part()) for _ in names]
    function(op, *wanted)
    random = np.random.default_rng(0)
    for rank, size in itertools.product((1, 2, 3), (4, 7)):
        inputs = {}
        for name, each in zip(names, wanted, strict=True):
            shape = [size] * len(each._part.shape or [-1] * rank)
            dtype = {"i32": np.int32, "bool": bool}.get(each._part.dtype, np.float32)
            inputs[name] = (random.integers(-12, 13, shape) / 2).astype(dtype)
        model = oarlock.Model()
        try:
            with model.edit() as edit:
                values = [edit.input(name, a.shape, a.dtype) for name, a in inputs.items()]
                for name, side in zip("ab", function(op, *map(op.assign, values)), strict=True):
                    edit.output(op.assign(side), name)
            a, b = model.run(inputs, pipeline="none").values()
        except oarlock.Error:
            continue
        # Where the pattern divides by 0, nothing is promised.
        if a.shape != b.shape or not np.isclose(a, b, 1e-3, 1e-3)[np.isfinite(a)].all():
            return True
    return False


def test_no_mutant_that_sampling_tells_apart_is_proved():
    tree = ast.parse(IDENTITIES.read_text())
    scope = {}
    exec(compile(tree, IDENTITIES, "exec"), scope)
    verdicts = {}
    for function in tree.body:
        for mutant in mutants(function) if getattr(function, "decorator_list", None) else ():
            mutant.decorator_list = []
            exec(ast.unparse(mutant), scope)
            if sampling_tells_apart(scope[mutant.name]):
                verdicts[ast.unparse(mutant)] = verdict(scope[mutant.name])
    assert len(verdicts) > 100
    assert [text for text, word in verdicts.items() if word == "proved"] == []
    missed = [text for text, word in verdicts.items() if word != "refuted"]
    assert len(missed) <= 0.05 * len(verdicts), missed


def test_a_rule_that_is_wrong_only_under_a_broadcast():
    def cancel(op, x, y):
        return op.elementwise_sub(op.elementwise_add(x, y), y), x

    def sums_add(op, x, y):
        total = op.reduce_sum(op.elementwise_add(x, y), reduce_all=True)
        return total, op.elementwise_add(*(op.reduce_sum(v, reduce_all=True) for v in (x, y)))

    assert verdict(cancel) == verdict(sums_add) == "refuted"


def test_a_rule_that_is_wrong_only_at_some_ranks_or_sizes():
    def last_axis(op, x):
        return op.softmax(x, axis=-1), op.softmax(x, axis=0)

    def first_twenty(op, x):
        return op.slice(x, axes=[0], starts=[0], ends=[20]), x

    assert verdict(last_axis) == verdict(first_twenty) == "refuted"


def test_overflow_refutes_and_its_absence_is_a_hazard():
    def stable(op, x):
        return op.log(op.exp(x)), x

    def unstable(op, x):
        return op.softplus(x), op.log1p(op.exp(x))

    def cancel(op, x):
        return op.elementwise_sub(x, x), op.fill_any_like(x, value=0.0)

    assert verdict(unstable) == "refuted"
    for function, hazard in (stable, "where the pattern gives NaN"), (cancel, "treats NaN"):
        proof = oarlock.prove(oarlock.rule(function))
        assert proof.verdict == "proved" and hazard in "".join(proof.hazards)


def test_integers_divide_and_wrap():
    def halve(op, x):
        return op.elementwise_mul(op.elementwise_div(x, 2), 2), x

    def grows(op, x):
        return op.elementwise_max(op.elementwise_add(x, 1), x), op.elementwise_add(x, 1)

    assert verdict(halve) == verdict(grows) == "proved"
    assert verdict(halve, dtype="i32") == "refuted"
    assert verdict(grows, dtype="i32") != "proved"


def test_what_cannot_be_decided_is_unknown():
    def by_code(op, x):
        return op.relu(op.relu(x)), lambda match: op.relu(x)

    def wrong_by_code(op, x):
        return op.relu(op.relu(x)), lambda match: op.abs(x)

    def any_scale(op, x):
        inner = op.abs(op.scale(x).any_attrs())
        return op.relu(inner), inner

    assert verdict(by_code) == verdict(any_scale) == "unknown"
    assert verdict(wrong_by_code) == "refuted"
    with pytest.raises(TypeError, match="oarlock.rule"):
        oarlock.prove("canonicalize")


def test_the_command_writes_a_counterexample_that_runs(tmp_path):
    done = cli.oarlock("prove", WRONG, "--json", "-o", tmp_path, status=1)
    verdicts = {each["rule"]: each["verdict"] for each in json.loads(done.stdout)["rules"]}
    assert verdicts == {"root_of_a_square": "refuted", "mended": "proved"}
    (folder,) = tmp_path.iterdir()
    inputs = dict(np.load(folder / "inputs.npz"))
    (before,), (after,) = (
        oarlock.load(folder / f"{side}.oir").run(inputs).values() for side in ("before", "after")
    )
    assert np.array_equal(before, abs(inputs["x"])) and np.array_equal(after, inputs["x"])
    assert (after < 0).any()
    assert "mended: proved" in cli.oarlock("prove", WRONG, "mended").stdout
    assert "did you mean mended" in cli.refusal("prove", WRONG, "mendet")
    assert "--dtype" in cli.refusal("prove", WRONG, "--dtype", "real")


def test_each_declarative_rule_that_ships_is_proved_or_listed():
    passes = [each["name"] for each in cli.report("passes")["passes"]]
    listed = (cli.ROOT / "docs/proofs.md").read_text()
    proved = []
    for name in passes:
        done = cli.oarlock("prove", name, "--json", status=None)
        assert done.returncode != 1, done.stdout
        for each in json.loads(done.stdout)["rules"] if done.returncode == 0 else ():
            if each["verdict"] == "proved":
                proved.append(each["rule"])
            else:
                assert "computed by code" in each["reason"] or f"`{each['rule']}`" in listed, each
    assert "double-relu" in proved


def test_a_rewrite_that_sampling_lets_pass_is_not_called_proved():
    @oarlock.rule
    def rarely_wrong(op, x):
        return op.abs(x), op.clip(op.elementwise_max(x, op.scale(x, scale=-1.0)), min=0.0, max=3e38)

    def make():
        model = oarlock.Model()
        with model.edit() as edit:
            edit.output(op.abs(op.relu(op.relu(edit.input("x", ["rows", 3])))), "y")
        return model

    report = make().apply(rarely_wrong, "canonicalize", prove=True)
    assert report.proved == [2] and list(report.sampled) == [1]
    assert make().apply("canonicalize", check=True).proved == []


def test_opt_and_regress_say_which_was_which():
    report = cli.report("opt", GPT, "-p", "training", "--prove")
    assert report["proved"] == [1] and report["sampled"] == []
    models = oarlock.regress(cli.EXAMPLES, "training", prove=True).models
    assert models[GPT.name]["proved"] == [1]


@pytest.mark.slow
@corpus.needs_shared
def test_nine_in_ten_rewrites_of_the_corpus_are_proved():
    made = proved = 0
    for each in corpus.cases():
        (case,) = each.values
        trains = any(type.endswith("_grad") for type in descs.op_types(case.program))
        pipeline = "training" if trains else "inference"
        report = cli.report("opt", case.program, "-p", pipeline, "--prove", "--allow-unchecked")
        made, proved = made + report["rewrites"], proved + len(report["proved"])
    assert proved >= 0.9 * made
