"""Dimensions as expressions: their arithmetic, their names, and what rules can ask of them."""

import itertools
import random

import numpy as np
import pytest

import oarlock
from oarlock import Dim
from support import run_paddle
from support.cli import ROOT, refusal, report

CACHE = ROOT / "examples/dimensions/cache.oir"
NAMES = "set-shape{cache=batch,past,64;new=batch,length,64}"


def named():
    model = oarlock.load(CACHE)
    model.apply(NAMES)
    return model


def formula(dice, depth):
    """Text that Python evaluates too, once / is //."""
    if depth == 0:
        return dice.choice(["a", "b", "c", str(dice.randint(0, 7))])
    x, y = (formula(dice, dice.randint(0, depth - 1)) for _ in "xy")
    forms = [f"({x}+{y})", f"({x}-{y})", f"({x}*{y})", f"min({x},{y})", f"max({x},{y})"]
    return dice.choice([*forms, f"({x}/{dice.randint(1, 6)})", f"({x}/({dice.choice('abc')}+1))"])


POINTS = [dict(zip("abc", sizes)) for sizes in itertools.product([0, 1, 2, 7, 30], repeat=3)]


def values(text):
    code = compile(text.replace("/", "//"), "formula", "eval")
    return np.array([eval(code, {}, point) for point in POINTS])


@pytest.mark.parametrize("seed", range(8))
def test_the_normal_form_keeps_values_and_order(seed):
    dice, ordered = random.Random(seed), 0
    for _ in range(150):
        texts = [formula(dice, dice.randint(1, 5)) for _ in "xy"]
        x, y = map(Dim, texts)
        if not (x.known and y.known):
            continue
        assert (values(str(x)) == values(texts[0])).all(), (texts[0], x)
        assert x.evaluate(POINTS[38]) == values(texts[0])[38]
        try:
            at_least = x >= y
        except oarlock.Error:
            continue
        assert ((values(texts[0]) >= values(texts[1])) == at_least).all(), texts
        ordered += 1
    assert ordered > 10


@pytest.mark.parametrize(
    ("given", "printed"),
    [
        ("n+n", "2*n"),
        ("(h-1)/2+1", "(h+1)/2"),
        ("((h+1)/2+1)/2", "(h+3)/4"),
        ("a*b*64/(b*8)", "8*a"),
        ("(a+b)*c/(a+b)", "c"),
        ("min(n,n+3)", "n"),
        ("broadcast(n,1)", "n"),
    ],
)
def test_equal_expressions_are_one(given, printed):
    assert str(Dim(given)) == printed
    assert Dim(given) == Dim(printed)


def test_a_dim_is_a_number_only_if_it_is_known():
    batch, total, width = named().value("all").dims
    assert (width.number, total.number, total.names) == (64, None, ("length", "past"))
    assert np.zeros(width).shape == (64,)
    assert total - Dim("past") == Dim("length") != batch
    with pytest.raises(oarlock.Error, match="needs the size of length"):
        total.evaluate(past=1)
    with pytest.raises(oarlock.Error, match="depends on the sizes"):
        _ = batch < total
    assert named().value("all").shape == (-1, -1, 64)


def test_a_length_that_depends_on_data_equals_only_itself():
    model = oarlock.parse(
        "%x = feed : f32[?]\n%a = where_index(%x)\n%b = concat([%a, %a])\nfetch %b"
    )
    found, twice = model.value("a").dims[0], model.value("b").dims[0]
    assert twice == 2 * found and not found.known
    with pytest.raises(oarlock.Declined, match="does not follow from the inputs"):
        oarlock.require_equal(found, model.inputs[0].dims[0])


@pytest.mark.parametrize("suffix", ["oir", "pdmodel", "pbtxt"])
def test_names_are_saved(suffix, tmp_path):
    named().save(tmp_path / f"m.{suffix}")
    dims = oarlock.load(tmp_path / f"m.{suffix}").value("all").dims
    assert str(dims) == "(batch, past+length, 64)"


def test_stock_paddle_runs_a_program_with_names(tmp_path):
    named().save(tmp_path / "model.pdmodel")
    feed = {"cache": np.ones((2, 3, 64), "f4"), "new": np.ones((2, 1, 64), "f4")}
    program = run_paddle.open_program(tmp_path / "model.pdmodel")
    assert program.step(run_paddle.core.Scope(), feed, ["pairs"])["pairs"].shape == (2, 2, 128)


def test_a_rule_is_told_why_two_dimensions_may_differ():
    @oarlock.rule
    def halves(op, a, b):
        def result(match):
            oarlock.require_equal(match[a].dims, match[b].dims)
            return op.concat([b, a], axis=1)

        return op.concat([a, b], axis=1), result

    (miss,) = named().apply(halves).near_misses
    assert "nothing requires that past == length" in str(miss)


@pytest.mark.parametrize(
    ("cache", "new", "words"),
    [
        ("1,4,64", "1,1,64", ["cache [1,4,64]", "new [1,1,64]", "reshape2 at op 3", "multiple of"]),
        (
            "2,3,64",
            "1,1,64",
            ["cache [2,3,64]", "new [1,1,64]", "concat at op 2", "cache.0 == new.0"],
        ),
    ],
)
def test_a_broken_constraint_is_named(cache, new, words):
    message = refusal("run", CACHE, "--shape", f"cache={cache}", "--shape", f"new={new}")
    session = oarlock.Session(oarlock.load(CACHE))
    session.run(shapes={"cache": (1, 1, 64), "new": (1, 1, 64)})
    with pytest.raises(oarlock.Error) as later:
        session.run(shapes={"cache": eval(cache), "new": eval(new)})
    assert [word for word in words if word not in message or word not in str(later.value)] == []


def test_info_lists_names_and_constraints():
    info = report("info", CACHE)
    assert any("cache.0 == new.0" in str(constraint) for constraint in info["constraints"])


def test_an_expression_that_keeps_growing_becomes_an_unknown():
    lines = ["%v0 = feed : f32[?]", "%y = feed : f32[?]"]
    for i in range(2000):
        lines.append(f"%c{i} = concat([%v{i}, %y])")
        lines.append(
            f"%v{i + 1} = strided_slice(%c{i}) "
            "{axes = [0], starts = [1], ends = [2147483647], strides = [3], infer_flags = [1]}"
        )
    model = oarlock.parse("\n".join(lines))
    lengths = [model.value(f"v{i}").dims[0] for i in range(2001)]
    assert lengths[2].known and not lengths[-1].known
    assert max(len(str(length)) for length in lengths) < 400
