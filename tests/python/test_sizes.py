"""One session serves inputs of any size, with the results of a compilation for each."""

import numpy as np
import pytest

import oarlock
from support import corpus

STEP = corpus.SHARED / "suites/models/llama-tiny-step"
RANDOM = np.random.default_rng(0)

# Four heads share two of keys. The cache goes out and comes back, or is `CACHE` and stays.
ATTEND = """
%q = feed : f32[?,4,?,8]
%new = feed : f32[?,2,?,8]
%all = concat([%cache, %new]) {axis = 2}
%k = repeat_interleave(%all) {Repeats = 2, dim = 1}
%scores = matmul_v2(%q, %k) {trans_y = true}
%weights = softmax(%scores)
%y = matmul_v2(%weights, %k)
"""
PASSED = "%cache = feed : f32[?,2,?,8]" + ATTEND + "fetch %y, %all"
KEPT = "var %cache : f32[1,2,1,8] persistable = 0" + ATTEND + "%cache#2 = assign(%all)\nfetch %y"
LOOP = """
%start = feed : f32[2,?,3]
%row = feed : f32[2,1,3]
%n = feed : i64[1]
%i = fill_constant() {shape = [1], value = 0, dtype = 3}
%go = less_than(%i, %n)
%rows = assign(%start)
%sum = fill_constant() {shape = [1], value = 0}
while(%go) carry(%rows, %sum, %i, %go) capture(%n, %row) {
  %scaled = elementwise_mul(%row, %sum)
  %next = scale(%scaled) {scale = 0.01, bias = 1}
  %longer = concat([%rows, %next]) {axis = 1}
  %old = reduce_sum(%rows) {reduce_all = true, dim = [0]}
  %sum#2 = elementwise_add(%sum, %old)
  %rows#2 = assign(%longer)
  %i#2 = increment(%i)
  %go#2 = less_than(%i#2, %n)
}
fetch %rows#2, %sum#2
"""


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def attended(q, keys):
    k = np.repeat(keys, 2, 1).astype("f8")
    weights = np.exp(q @ k.swapaxes(2, 3))
    return weights / weights.sum(-1, keepdims=True) @ k


def test_a_session_optimises_once_and_gives_the_same_bits_at_a_known_size():
    seen = []

    def look(model):
        seen.append(str(model.value("all").dims))

    session = oarlock.Session(oarlock.parse(PASSED), [look, "run"])
    for batch, past, length in (1, 3, 1), (2, 0, 5), (1, 40, 1), (3, 1, 0), (0, 2, 2), (1, 70, 33):
        feed = {"cache": normal(batch, 2, past, 8), "new": normal(batch, 2, length, 8)}
        feed["q"] = normal(batch, 4, length, 8)
        first = session.run(feed)
        keys = np.concatenate([feed["cache"], feed["new"]], 2)
        np.testing.assert_allclose(first["y"], attended(feed["q"], keys), rtol=1e-4, atol=1e-5)
        for _ in range(40):
            again = session.run(feed)
        corpus.assert_same_bits(again, first)
        np.testing.assert_array_equal(first["all"], keys)
    assert seen == ["(cache.0, 2, new.2+cache.2, 8)"]


def test_grouped_heads_fuse_with_all_sizes_open():
    model = oarlock.parse(PASSED)
    model.apply("fuse-attention{for=run},dce", check=True)
    assert [op.type for op in model.ops][3:-2] == ["concat", "fused_attention_qkv"]
    assert model.value("y").op.attrs["group"] == 2


def test_a_persistable_cache_grows_in_place():
    model = oarlock.parse(KEPT)
    session, keys = oarlock.Session(model), np.zeros((1, 2, 1, 8), "f4")
    for step in range(60):
        feed = {"q": normal(1, 4, 1, 8), "new": normal(1, 2, step % 3, 8)}
        keys = np.concatenate([keys, feed["new"]], 2)
        np.testing.assert_allclose(session.run(feed)["y"], attended(feed["q"], keys), 1e-4, 1e-5)
        if step % 25 == 0:
            np.testing.assert_array_equal(session.state()["cache"], keys)
    model.apply("inplace")
    assert "append(%all <- %cache)" in str(model)


@pytest.mark.parametrize("turns", [0, 1, 30])
def test_a_loop_appends_in_place_and_leaves_earlier_values_whole(turns):
    model = oarlock.parse(LOOP)
    feed = {"start": normal(2, 2, 3), "row": normal(2, 1, 3) / 50, "n": np.array([turns])}
    rows, total = feed["start"], np.zeros(1, "f4")
    for _ in range(turns):
        rows, total = np.hstack([rows, feed["row"] * total / 100 + 1]), total + rows.sum()
    got = model.run(feed)
    corpus.assert_close(got, {"rows": rows, "sum": total}, 1e-4, 1e-5)
    corpus.assert_same_bits(oarlock.Session(model, memory="fresh").run(feed), got)
    model.apply("inplace")
    assert "append(%longer <- %rows)" in str(model)


def test_the_formula_bounds_the_arena():
    model = oarlock.parse(PASSED)
    model.apply("set-shape{cache=b,2,p,8;new=b,2,n,8;q=b,4,n,8}")
    formula = oarlock.Dim(model.plan("none").arena_formula)
    for b, p, n in (1, 100, 1), (4, 0, 64), (2, 33, 17):
        shapes = {"cache": (b, 2, p, 8), "new": (b, 2, n, 8), "q": (b, 4, n, 8)}
        values = [buffer for buffer in model.plan("none", shapes=shapes).buffers if buffer.name]
        needed = max(sum(v.bytes for v in values if v.begin <= w.begin < v.end) for w in values)
        assert needed <= formula.evaluate(b=b, p=p, n=n) <= 2 * needed


@corpus.needs_shared
def test_llama_fuses_and_decodes_as_it_does_with_fixed_sizes():
    model = oarlock.load(STEP)
    caches = [value.name for value in model.inputs if value.name != "ids"]
    fused = model.copy()
    fused.apply("run")
    assert [op.attrs["group"] for op in fused.walk("fused_attention_qkv")] == [2] * (
        len(caches) // 2
    )
    session, feed = oarlock.Session(model), dict(np.load(STEP / "inputs.npz"))
    for step in range(5):
        got = session.run(feed)
        corpus.assert_close(got, model.run(feed, pipeline="none"), 1e-4, 1e-5)
        feed = dict(zip(caches, [*got.values()][1:]), ids=feed["ids"][:, :1] * 0 + step)
