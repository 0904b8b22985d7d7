"""`oarlock diff` on real programs and small texts. inspect/diff/diff_test.cc has the properties."""

import os
import pty
import random
import shutil
import subprocess
import textwrap

import numpy as np
import pytest

from support import corpus, descs
from support.cli import BINARY, EXAMPLES, oarlock, refusal, report

GPT = EXAMPLES / "gpt-tiny-train"


def changes(a, b, *flags):
    """(kind, name, what changed) for each difference."""
    done = report("diff", a, b, *flags, status=None)
    found = [
        (
            d["kind"],
            (d["a"] or d["b"])["name"],
            [f"{c['what']} {c['name']}".strip() for c in d["changes"]],
        )
        for d in done["differences"]
    ]
    assert done["equal"] == (not found)
    assert done["added"] + done["removed"] + done["changed"] == len(found)
    return found


@pytest.fixture
def texts(tmp_path):
    """Compares a text with itself after replacements."""

    def compare(text, *replacements):
        other = text = textwrap.dedent(text)
        for old, new in replacements:
            assert old in other
            other = other.replace(old, new)
        (tmp_path / "a.oir").write_text(text)
        (tmp_path / "b.oir").write_text(other)
        return changes(tmp_path / "a.oir", tmp_path / "b.oir")

    return compare


@pytest.fixture
def edited(tmp_path):
    """Compares a program with itself after a function has edited its ProgramDesc."""

    def compare(path, edit):
        program = descs.read_program(path)
        edit(program)
        (tmp_path / "b.pdmodel").write_bytes(program.SerializePartialToString())
        assert (tmp_path / "b.pdmodel").read_bytes() != path.read_bytes()
        return changes(path, tmp_path / "b.pdmodel", "--ignore-weights")

    return compare


def names(slots):
    return {name for slot in slots for name in slot.arguments}


def scramble(program, seed=0):
    """Temporaries trade names, ops take any order that their names allow, and bookkeeping goes."""
    rng = random.Random(seed)
    (block,) = program.blocks
    written = set().union(*(names(op.outputs) for op in block.ops if op.type != "feed"))
    fetched = set().union(*(names(op.inputs) for op in block.ops if op.type == "fetch"))
    old = [v.name for v in block.vars if not v.persistable and v.name in written - fetched]
    new = dict(zip(old, rng.sample(old, len(old))))
    for var in block.vars:
        var.name = new.get(var.name, var.name)
    depths, read, wrote = [], {}, {}
    for op in block.ops:
        for slot in *op.inputs, *op.outputs:
            slot.arguments[:] = [new.get(name, name) for name in slot.arguments]
        for field in op.inputs, op.attrs:
            field.sort(key=lambda _: rng.random())
        for attr in op.attrs:
            if attr.name in ("op_callstack", "op_role_var"):
                del attr.strings[:]
        inputs, outputs = (
            names(op.inputs),
            names(op.outputs) | ({""} if op.type == "dropout" else set()),
        )
        after = [wrote.get(n, 0) for n in inputs | outputs] + [read.get(n, 0) for n in outputs]
        depths.append(max(after, default=0) + 0.001 + rng.random())
        read |= {name: max(read.get(name, 0), depths[-1]) for name in inputs}
        wrote |= dict.fromkeys(outputs, depths[-1])
    ops = [op.SerializeToString() for _, op in sorted(zip(depths, block.ops), key=lambda p: p[0])]
    del block.ops[:]
    for op in ops:
        block.ops.add().ParseFromString(op)


def middle(program, op_type):
    ops = [op for op in program.blocks[0].ops if op.type == op_type]
    return ops[len(ops) // 2]


def named(items, name, key="name"):
    return next(item for item in items if getattr(item, key) == name)


@pytest.mark.parametrize("suffix", [".pdmodel", ".pbtxt", ".oir"])
@pytest.mark.parametrize("model", [GPT, EXAMPLES / "pir-while"], ids=lambda path: path.name)
def test_a_conversion_is_the_same_program(model, suffix, tmp_path):
    oarlock("opt", model, "-o", tmp_path / f"model{suffix}")
    for pair in (model, tmp_path / f"model{suffix}"), (tmp_path / f"model{suffix}", model):
        assert oarlock("diff", *pair).stdout.startswith("no difference")


@pytest.mark.slow
@pytest.mark.parametrize("program", corpus.programs() + corpus.programs(pir=True))
def test_the_corpus_equals_its_text(program, tmp_path):
    oarlock("opt", program, "-o", tmp_path / "model.oir")
    assert changes(program, tmp_path / "model.oir") == []


def set_scale(program):
    named(middle(program, "scale").attrs, "scale").f = 3


def swap_operands(program):
    x, y = (named(middle(program, "elementwise_add").inputs, s, "parameter") for s in "XY")
    x.arguments[0], y.arguments[0] = y.arguments[0], x.arguments[0]


def set_type(program):
    middle(program, "elementwise_add").type = "elementwise_sub"


def stop_gradient(program):
    named(program.blocks[0].vars, "linear_2.w_0").stop_gradient = True


@pytest.mark.parametrize("name", ["made/gpt-tiny-train", "made/gpt2-small-train"])
@pytest.mark.parametrize(
    "edit, wanted",
    [
        (lambda program: None, []),
        (set_scale, [("changed", "scale", ["attribute scale"])]),
        (set_type, [("changed", "elementwise_add", ["op_type"])]),
        (swap_operands, [("changed", "elementwise_add", ["operand X", "operand Y"])]),
        (stop_gradient, [("changed", "linear_2.w_0", ["flag stop_gradient"])]),
    ],
)
def test_one_change_in_a_scrambled_model(name, edit, wanted, edited):
    path = corpus.folder(name) / "model.pdmodel"
    assert edited(path, lambda program: (edit(program), scramble(program))) == wanted


def test_one_element_of_a_weight(tmp_path):
    shutil.copy(GPT / "model.pdmodel", tmp_path)
    weights = descs.read_weights(GPT / "model.pdiparams", descs.weight_names(GPT / "model.pdmodel"))
    weight = weights["linear_2.w_0"] = weights["linear_2.w_0"].copy()
    weight[3, 5] = np.nextafter(weight[3, 5], np.float32(9))
    descs.write_weights(tmp_path / "model.pdiparams", weights)
    assert changes(GPT, tmp_path) == [("changed", "linear_2.w_0", ["weight [3,5]"])]
    assert f"1 of {weight.size} elements differs" in oarlock("diff", GPT, tmp_path, status=1).stdout
    assert changes(GPT, tmp_path, "--ignore-weights") == []
    assert changes(GPT, tmp_path, "--weights-b", GPT / "model.pdiparams") == []
    (tmp_path / "model.pdiparams").unlink()
    assert "weights are not compared" in oarlock("diff", GPT, tmp_path).stdout


def test_a_shape_is_reported_where_it_changes(texts):
    text = """
        %x = feed : f32[4,6]
        %a = reduce_sum(%x) {dim = [0]}
        %b = relu(%a)
        %c = tanh(%b)
        fetch %c"""
    assert texts(text, ("[0]", "[1]")) == [("changed", "reduce_sum", ["attribute dim", "type Out"])]
    assert texts(text, ("f32", "f64")) == [("changed", "feed", ["type Out"])]
    assert texts(text, ("%b = relu(%a)\n", ""), ("(%b)", "(%a)")) == [
        ("removed", "relu", ["reader tanh at op 3"])
    ]


@pytest.mark.parametrize("inserted", [False, True])
def test_changes_in_a_chain_that_has_no_landmarks(texts, inserted):
    lines = ["%v0 = feed : f32[2]", *(f"%v{i + 1} = tanh(%v{i})" for i in range(60)), "fetch %v60"]
    edits = [
        (
            lines[i + 1],
            f"%r{i} = relu(%v{i})\n%v{i + 1} = tanh(%r{i})"
            if inserted
            else f"%v{i + 1} = relu(%v{i})",
        )
        for i in (10, 25, 40)
    ]
    renaming = ("%v", "%u"), ("%u0", "%v0"), ("%u60", "%v60")
    found = [entry[:2] for entry in texts("\n".join(lines), *edits, *renaming)]
    assert found == [("added", "relu") if inserted else ("changed", "tanh")] * 3


def test_which_names_count(texts):
    text = """
        var %w : f32[2] persistable = [1, 2]
        %x = feed : f32[2]
        %a = elementwise_add(%x, %w)
        %b = relu(%a)
        fetch %b"""
    assert texts(text, ("%a", "%other")) == []
    assert texts(text, ("%x", "%other")) == [("changed", "feed", ["name Out"])]
    assert texts(text, ("%b", "%other")) == [("changed", "fetch", ["name X"])]
    assert texts(text, ("%w", "%other")) == [("changed", "w", ["name"])]


def test_attributes_count_by_what_they_say(texts):
    text = (
        "%x = feed : f32[2]\n%a = scale(%x) {scale = 2}\nOut: %b = custom(X: %a) {k = 1} : f32[2]"
    )
    assert texts(text, ("2}", "2 : int, bias = 0, op_role = 1, use_mkldnn = false}")) == []
    assert texts(text, ("k = 1", "k = 7, k = 1 : long")) == []
    assert texts(text, ("k = 1", "k = 1.5")) == [("changed", "custom", ["attribute k"])]
    assert texts(text, ("k = 1", "k = 1, j = 0")) == [("changed", "custom", ["attribute j"])]
    assert texts(text, ("2}", "2, bias = -0.0}")) == [("changed", "scale", ["attribute bias"])]


def test_a_fusion_that_loses_a_flag(texts):
    text = """
        var %b stop_gradient
        %x = feed : f32[2]
        %a = sigmoid(%x)
        %b = elementwise_mul(%x, %a)
        fetch %b"""
    fused = ("%a = sigmoid(%x)\n", ""), ("elementwise_mul(%x, %a)", "silu(%x)")
    ops = [("removed", "sigmoid", []), ("removed", "elementwise_mul", []), ("added", "silu", [])]
    assert texts(text, *fused) == ops
    lost = texts(text, *fused, ("var %b stop_gradient", ""))
    assert lost == [*ops, ("changed", "b", ["flag stop_gradient"])]


def test_the_order_of_effects_and_of_writes(texts):
    first, second = (
        "%a = uniform_random() {shape = [2]}\n",
        "%b = gaussian_random() {shape = [2]}\n",
    )
    ((kind, _, what),) = texts(first + second + "fetch %a, %b", (first + second, second + first))
    assert (kind, what) == ("changed", ["order"])
    text = "var %w : f32[2] persistable\n%x = feed : f32[2]\n%w#2 = relu(%x)\n%w#3 = tanh(%x)"
    swap = ("relu", "@"), ("tanh", "relu"), ("@", "tanh")
    assert texts(text, *swap) == [("changed", "w", ["order last write"])]


def test_an_order_that_only_an_alias_sees(texts):
    write, read = "%a#2 = scale(%a) {scale = 2}\n", "%c = tanh(%b)\n"
    text = f"%x = feed : f32[2]\n%a = relu(%x)\n%b = share_data(%a)\n{write}{read}fetch %c, %a#2"
    assert texts(text, (write + read, read + write)) != []
    assert texts(text, ("%b", "%renamed")) == []
    assert texts(text.replace("share_data", "assign"), (write + read, read + write)) == []


def test_inside_a_region(texts):
    text = """
        %x = feed : f32[2]
        %i = fill_constant() {shape = [1], value = 0}
        %n = fill_constant() {shape = [1], value = 3}
        %go = less_than(%i, %n)
        %y = assign(%x)
        while(%go) carry(%y, %i, %go) capture(%n) {
          %y#2 = scale(%y) {scale = 2}
          %i#2 = increment(%i)
          %go#2 = less_than(%i#2, %n)
        }
        fetch %y#2"""
    assert texts(text, ("carry(%y, %i, %go)", "carry(%go, %y, %i)"), ("%i", "%j")) == []
    assert texts(text, ("scale = 2", "scale = 3")) == [("changed", "scale", ["attribute scale"])]
    assert texts(text, ("(%i#2,", "(%i,")) == [("changed", "less_than", ["operand X"])]
    assert texts(text, ("fetch %y#2", "fetch %y")) == [("changed", "fetch", ["operand X"])]


def test_the_lists_of_a_gradient_region_have_no_order(edited):
    path = corpus.folder("made/while-train") / "model.pdmodel"

    def reverse(program, slots):
        op = middle(program, "while_grad")
        for slot in *op.inputs, *op.outputs:
            if slot.parameter in slots:
                slot.arguments.reverse()

    assert edited(path, lambda program: reverse(program, ["X", "X@GRAD", "Out"])) == []
    assert edited(path, lambda program: reverse(program, ["X"])) != []


def test_two_pir_programs(texts, tmp_path):
    text = oarlock("opt", EXAMPLES / "pir-while").stdout
    assert texts(text, ("%t22", "%renamed")) == []
    found = texts(text, ("%t22 = pd_op.add", "%t22 = pd_op.subtract"))
    assert found == [("changed", "pd_op.add", ["op_type"])]
    oarlock("opt", tmp_path / "b.oir", "-o", tmp_path / "lowered" / "model.pdmodel")
    found = changes(tmp_path / "a.oir", tmp_path / "lowered")
    assert found == [("changed", "elementwise_add", ["op_type"])]


def test_colour_is_for_terminals(tmp_path):
    (tmp_path / "a.oir").write_text('%x = feed : f32[2]\nOut: %y = "a\\033[2Jb"(X: %x) : f32[2]')
    (tmp_path / "b.oir").write_text("%x = feed : f32[2]\n%y = relu(%x)")
    command = ["diff", tmp_path / "a.oir", tmp_path / "b.oir"]

    def on_terminal(no_color):
        ours, theirs = pty.openpty()
        subprocess.run([BINARY, *command], stdout=theirs, env=os.environ | {"NO_COLOR": no_color})
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            return terminal.read(1 << 16).decode()

    assert "\033[33m~ op 1" in on_terminal("")
    assert "\033[2J" not in on_terminal("")
    assert "\033" not in on_terminal("1") + oarlock(*command, status=1).stdout
    assert "\033[33m" in oarlock(*command, "--color", "always", status=1).stdout


def test_bad_input(tmp_path):
    assert "nowhere" in refusal("diff", GPT, tmp_path / "nowhere")
    assert "standard input" in refusal("diff", "-", "-", input="")
