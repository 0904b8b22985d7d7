"""The size of plans: placement, schedule-memory and recomputation."""

import random
import re

import numpy as np
import pytest

from support import corpus, descs
from support.cli import oarlock, refusal, report

MIB = 2**20
TRAINING = ["gpt-tiny-train", "bert-tiny-train", "resnet-tiny-train"]
# The most bytes alive at once in program order, with nothing in place.
LIVE_MIB = {"gpt2-small-train": 1662, "bert-base-train": 2291, "resnet50-train": 1726}


def arena(*args):
    return report("plan", *args)["arena_bytes"]


def least_arena(*args):
    message = refusal("plan", *args, "--memory-budget", 1)
    return int(re.search(r"least possible with recomputation is (\d+) bytes", message)[1])


@pytest.mark.parametrize("program", corpus.programs("made/*", "public/*"))
def test_the_arena_is_within_a_percent_of_its_bound(program):
    sizes = report("plan", program)
    assert sizes["lower_bound_bytes"] <= sizes["arena_bytes"] <= 1.01 * sizes["lower_bound_bytes"]


@pytest.mark.parametrize("name", LIVE_MIB)
def test_large_training_plans(name):
    assert arena(corpus.folder(f"made/{name}")) <= 0.8 * LIVE_MIB[name] * MIB


@pytest.mark.parametrize("name", ["bert-base-train", "resnet50-train"])
def test_half_the_arena_is_enough(name):
    model = corpus.folder(f"made/{name}")
    half = arena(model) // 2
    assert 0.9 * half < arena(model, "--memory-budget", half) <= half


@pytest.mark.parametrize("pipeline", ["schedule-memory", "schedule-memory,recompute"])
@pytest.mark.parametrize("name", [*TRAINING, "mlp-train-sgd", "while-train", "cond-train"])
def test_exports_run_in_paddle(tmp_path, name, pipeline):
    case = corpus.case(f"made/{name}")
    export = tmp_path / "model.pdmodel"
    oarlock("opt", case.program, *case.fetch_flags(), "-p", pipeline, "-o", export)
    case.check_in_paddle(export)
    before, after = (
        arena(program, "-p", "none", "--input", case.inputs) for program in (case.program, export)
    )
    assert after < before if name in TRAINING and "recompute" in pipeline else after <= before
    flags = descs.flags(export)
    assert all(
        flags[variable] == old
        for variable, old in descs.flags(case.program).items()
        if variable in flags
    )


@pytest.mark.parametrize("name", [*TRAINING, "gpt-tiny-train-dropout"])
def test_a_budget_changes_no_bit(tmp_path, name):
    folder = corpus.folder(f"made/{name}")
    batches = {"gpt": ["ids=8,12", "labels=8,12", "loss_mask=8,12"]}.get(name[:3], [])
    model = [folder, *(flag for shape in batches for flag in ("--shape", shape))]

    def results(*flags):
        out, state = tmp_path / "out.npz", tmp_path / "state.pdiparams"
        # Workspace depends on the number of threads, and the tests plan for one.
        flags += ("--threads", 1, "--steps", 2, "--sanitize", "-o", out, "--save-state", state)
        oarlock("run", *model, *flags)
        return dict(np.load(out)) | {"state": np.fromfile(state, np.uint8)}

    least, default = least_arena(*model), arena(*model)
    assert least < 0.8 * default
    plain = results()
    for budget in least, (least + default) // 2:
        assert arena(*model, "--memory-budget", budget) <= budget
        corpus.assert_same_bits(results("--memory-budget", budget), plain)


def random_program(rng):
    """Grows, shrinks and mixes values, overwrites names, and reads and updates state throughout."""
    lines = [f"var %w : f32[16] persistable = {[0.5] * 16}", "%v0 = feed : f32[16]"]
    values, weight = {"%v0": 16}, "%w"
    for i in range(1, 50):
        name, a = f"%v{i}", rng.choice(list(values))
        size = values[a]
        b = rng.choice([other for other in values if values[other] == size])
        choices = [
            (f"tanh({a})", size),
            (f"elementwise_add({a}, {b})", size),
            (f"reshape2({a}) {{shape = [{size}]}}", size),
            (f"tile({a}) {{repeat_times = [2]}}", 2 * size),
            (f"concat([{a}, {b}])", 2 * size),
            (f"slice({a}) {{axes = [0], starts = [0], ends = [16]}}", 16),
            (f"fill_constant() {{shape = [{size}], value = {i}}}", size),
            (f"uniform_random() {{shape = [{size}]}}", size),
            (f"tile({weight}) {{repeat_times = [4]}}", 64),
        ]
        op, size = rng.choice(choices)
        if size == 16 and rng.random() < 0.3:
            name = weight = f"%w#{i + 1}"
        else:
            values[name] = size
        lines.append(f"{name}{', ...' if op.startswith('reshape2') else ''} = {op}")
    lines += [f"%m{i} = mean({value})" for i, value in enumerate(rng.sample(list(values), 25))]
    lines += [f"%total = sum([{', '.join(f'%m{i}' for i in range(25))}])", "fetch %total"]
    return "\n".join(lines)


def test_random_programs_keep_their_results_and_never_grow(tmp_path):
    model, out, state = (tmp_path / name for name in ("p.oir", "out.npz", "state.pdiparams"))
    lowered = {"schedule-memory": 0, "recompute": 0}
    for seed in range(25):
        model.write_text(random_program(random.Random(seed)))
        results, bounds = {}, {}
        for pipeline in "none", *lowered:
            oarlock("run", model, "-p", pipeline, "--steps", 2, "-o", out, "--save-state", state)
            results[pipeline] = np.load(out)["total"].tobytes(), state.read_bytes()
            bounds[pipeline] = report("plan", model, "-p", pipeline)["lower_bound_bytes"]
        assert len(set(results.values())) == 1, seed
        assert bounds["schedule-memory"] <= bounds["none"], seed
        for pipeline in lowered:
            lowered[pipeline] += bounds[pipeline] < bounds["none"]
    assert min(lowered.values()) > 12
