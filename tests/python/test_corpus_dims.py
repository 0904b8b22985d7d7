"""The dimensions that inference gives the corpus are those of real runs, at random sizes."""

import random
import warnings
from collections import Counter

import numpy as np
import pytest

import oarlock
from support import corpus

PROGRAMS = corpus.programs("made/*", "public/*")
PROGRAMS += corpus.programs("made/*", "public/*", pir=True)
MOST_ELEMENTS = 2e8


def load(program, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = oarlock.load(program, **options)
    if program.suffix == ".json":
        model.apply("lower-pir")
    return model


def results(model):
    for op in model.walk():
        yield from ((op, value) for values in op.outputs.values() for value in values)


def draw(model, dice):
    """A size for each name. Most networks need inputs that agree, and images of whole tiles."""
    by_axis = [dice.choice([0, 1, 1, 2, 3]), *(dice.choice([0, 1, 2, 5, 8]) for _ in range(31))]
    sides = [dice.choice([1, 32, 32, 64, 64, 96, dice.randint(33, 70)]) for _ in range(4)]
    sizes = {}
    for value in model.inputs:
        for axis, dim in enumerate(value.dims or ()):
            usual = sides[axis] if len(value.dims) == 4 and axis > 1 else by_axis[axis]
            sizes.setdefault(str(dim), usual if dice.random() < 0.97 else dice.choice([0, 1]))
    return sizes


def shape_at(value, sizes):
    return tuple(dim.evaluate(sizes) for dim in value.dims)


@pytest.mark.parametrize("program", PROGRAMS)
def test_dimensions_are_those_of_real_runs(program):
    model = load(program, random_weights=True)
    if all(-1 not in (value.shape or ()) for value in model.inputs):
        pytest.skip("no dimension is open")
    top = set(model.ops)
    last = {value.name: value for op, value in results(model) if op in top}
    last = {name: value for name, value in last.items() if value.dims is not None}
    dice, compared = random.Random(program.parent.name), 0
    for _ in range(12):
        sizes = draw(model, dice)
        try:
            want = {n: shape_at(v, sizes) for n, v in last.items() if all(d.known for d in v.dims)}
            if sum(np.prod(shape, dtype=float) for shape in want.values()) > MOST_ELEMENTS:
                continue
            shapes = {value.name: shape_at(value, sizes) for value in model.inputs}
            got = model.run(pipeline="none", fetch=list(last), shapes=shapes)
        except oarlock.Error:
            continue
        assert {n: got[n].shape for n in want if n in got} == {n: want[n] for n in want if n in got}
        compared += 1
        if compared == 3:
            break
    if not compared:
        pytest.skip("it runs at none of the sizes")


@corpus.needs_shared
def test_the_share_of_open_dimensions_that_are_known():
    """The figure of docs/dimensions.md."""
    known = Counter()
    for program in PROGRAMS:
        for _, value in results(load(*program.values)):
            known.update(dim.known for dim in value.dims or () if dim.number is None)
    print(f"{known[True]} of {known.total()}")
    assert known[True] > 0.95 * known.total()
