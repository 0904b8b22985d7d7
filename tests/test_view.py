"""`oarlock view`: its pictures, and its page as a user meets it in Chromium."""

import os
import re
import xml.etree.ElementTree as ET

import pytest

from support import browser as chromium
from support import corpus, descs
from support.cli import EXAMPLES, oarlock, refusal, report

GPT = EXAMPLES / "gpt-tiny-train"
SMALL = """
var %w : f32[4,4] persistable is_parameter = 0.5
var %ice : f32[4] persistable is_parameter stop_gradient = 1
var %still stop_gradient
%x = feed : f32[2,4]
%m = matmul_v2(%x, %w)
%a = elementwise_add(%m, %ice)
%gate = sigmoid(%a)
%swish = elementwise_mul(%a, %gate)
%still = sigmoid(%swish)
%y = elementwise_mul(%swish, %still)
%same = scale(%y) {scale = 1}
%z = leaky_relu(%same) {alpha = 0.25}
fetch %z
"""
HOSTILE = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "<!--<script>",
    "\"]; evil -> x; '&amp;",
    "\\N\\G\\",
    "/*data*/{{title}}",
    "__proto__",
    "权重\u2028😀",
]


@pytest.fixture(scope="module")
def browser():
    if not chromium.CHROMIUM:
        pytest.skip(chromium.ABSENT)
    started = chromium.Browser()
    yield started
    started.close()


@pytest.fixture
def page(browser, tmp_path):
    """Opens the view of a model. At the end, the page must have had no error and loaded nothing."""

    def view(model, *flags):
        oarlock("view", model, *flags, "-o", tmp_path / "page.html")
        browser.open(tmp_path / "page.html")
        return browser

    yield view
    assert browser.errors() == []
    assert "[object" not in browser.text("body")


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.oir").write_text(SMALL)
    return tmp_path / "small.oir"


@pytest.fixture
def hostile(tmp_path):
    def quoted(name):
        return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'

    names = ["%" + quoted(name) for name in HOSTILE]
    lines = [f"{names[0]} = feed : f32[2]"]
    lines += [f"{new} = scale({old})" for old, new in zip(names, names[1:])]
    lines += [f'%"bad\\377\\001" = relu({names[-1]}) {{note = {quoted(HOSTILE[0])}}}']
    lines += [f'{quoted(HOSTILE[1])}: %y = {quoted(HOSTILE[1])}(X: %"bad\\377\\001") : f32[2]']
    path = tmp_path / "<b>&.oir"
    path.write_text("\n".join([*lines, "fetch %y"]))
    return path


def test_errors_colour_the_graph_and_are_plotted(page):
    gpt = EXAMPLES / "gpt-tiny-train"
    tab = page(gpt, "-p", "to-inference,to-half{max-error=0.02}", "--input", gpt)
    assert tab.boxes(".card.heat1") and not tab.boxes(".card.product")
    tab.click("#tabs button", "Errors")
    places = [box["x"] for box in tab.boxes("#plot .total")]
    assert len(places) > 30 and max(places) - min(places) > 500
    worst = tab.texts("#worst .row span")[0]
    tab.click("#worst .row")
    assert worst.startswith(tab.text("#panel h2"))


def find(tab, text):
    tab.click("#search")
    tab.evaluate("document.activeElement.select()")
    tab.type(text)
    tab.press("Enter")


def svg_texts(path):
    elements = ET.parse(path).iter("{http://www.w3.org/2000/svg}text")
    return [element.text.strip() for element in elements if element.text]


def test_weights_and_edges_are_told_apart(page, small):
    tab = page(small)
    assert tab.texts(".line.parameter") == ["wf32[4,4]"]
    assert tab.texts(".line.frozen") == ["❄ icef32[4]"]
    assert tab.texts(".line.stopped") == ["⊘ stillf32[2,4]"]
    assert tab.texts(".arrow.stopped") == ["still : f32[2,4]"]
    fills = tab.each(".line.parameter rect, .line.frozen rect", "getComputedStyle(e).fill")
    assert len(set(fills)) == 2
    assert len(tab.texts(".arrow.in-place")) == report("plan", small, "-p", "none")["in_place"] > 0


def test_a_rewrite_says_that_it_is_proved(page, tmp_path):
    program = tmp_path / "twice.oir"
    program.write_text("%x = feed : f32[2]\n%a = relu(%x)\n%b = relu(%a)\n%c = tanh(%b)\nfetch %c")
    tab = page(program, "-p", "canonicalize", "--prove")
    tab.click("#tabs button", "Pipeline")
    assert "proved" in tab.text("#rewrites")


def test_a_click_on_an_op_and_on_its_neighbour(page, small):
    tab = page(small)
    tab.click(".card", "leaky_relu")
    assert re.search(r"alpha\s+0.25", tab.text("#panel"))
    assert "f32[2,4]" in tab.text("#panel") and "In the program as given" in tab.text("#panel")
    tab.click("#panel .link", "scale at op 7")
    assert tab.text("#panel h2") == "scale" and tab.text(".card.on .title") == "scale"
    tab.evaluate("new Promise(done => { addEventListener('popstate', done); history.back(); })")
    assert tab.text("#panel h2") == "leaky_relu"
    tab.press("ArrowDown")
    assert tab.text("#panel h2") == "fetch"


def test_pan_and_zoom(page, small):
    tab = page(small)
    start = tab.boxes(".card")[0]
    tab.drag(start["x"] + 9, start["y"] + 9, 50, 30)
    moved = tab.boxes(".card")[0]
    assert (moved["x"], moved["y"]) == pytest.approx((start["x"] + 50, start["y"] + 30), abs=0.1)
    assert tab.texts(".card.on") == []
    tab.mouse("Wheel", moved["x"], moved["y"], deltaX=0, deltaY=-200)
    tab.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    zoomed = tab.boxes(".card")[0]
    assert zoomed["width"] > 1.2 * start["width"] and zoomed["x"] == pytest.approx(
        moved["x"], abs=1
    )
    tab.click("#sheet-zoom button", "Fit")
    assert tab.boxes(".card")[0] == start


@pytest.mark.parametrize("name", ["made/gpt-tiny-train", "made/gpt2-small-train"])
def test_a_large_program_is_folded_and_searched(page, name):
    model = corpus.folder(name)
    tab = page(model)
    assert len(tab.texts(".card")) < 40
    sizes = [int(text.split()[0]) for text in tab.texts(".card.group > .aside")]
    singles = tab.texts(".card:not(.group)")
    assert sum(sizes) + len(singles) == report("info", model)["ops"]
    tab.click(".card.group", "layer 1 of")
    assert "layer 1 of" in tab.text("#crumbs") and "softmax" in tab.texts(".card .title")
    tab.click("#crumbs button", "Program")
    find(tab, "gelu_1.tmp_0")
    assert "layer 2 of" in tab.text("#crumbs") and tab.text(".card.on .title") == "gelu"
    (card,), (sheet,) = tab.boxes(".card.on"), tab.boxes("#sheet")
    assert sheet["top"] < card["top"] < card["bottom"] < sheet["bottom"]
    assert re.search(r'File ".*", line \d+', tab.text("#panel")) or "gpt2" in name
    find(tab, "no such name")
    assert tab.text("#results") == "Nothing found"


def test_a_page_opens_around_a_name(page):
    assert page(GPT, "--around", "gelu_1.tmp_0").text(".card.on .title") == "gelu"


def test_a_region_is_a_frame_round_its_ops(page):
    tab = page(EXAMPLES / "pir-while")
    (frame,) = tab.boxes(".frame rect")
    inside = [
        title
        for title, box in zip(tab.texts(".card .title"), tab.boxes(".card .body"))
        if frame["left"] < box["left"] < frame["right"]
        and frame["top"] < box["top"] < frame["bottom"]
    ]
    lowered = oarlock("opt", EXAMPLES / "pir-while", "-p", "lower-pir").stdout
    assert (inside[0], inside[-1]) == ("while", "end of while")
    assert len(inside) - 1 == len(re.findall(r"^  (?!var )\S", lowered, re.M))


def test_the_pipeline_pass_by_pass(page, small):
    wanted = report("opt", small, "-p", "training", "--why-not")
    tab = page(small, "-p", "training")
    tab.click("#tabs button", "Pipeline")
    assert tab.texts("#passes .row > :first-child") == [run["pass"] for run in wanted["passes"]]
    assert sum(map(int, tab.texts("#passes .count"))) == wanted["rewrites"]

    tab.click("#passes .row", "canonicalize")
    assert tab.texts(".after .card") == ["y", "readers of same"]
    tab.click("#passes .row", "fuse-activations")
    assert tab.texts(".before .card .title") == ["sigmoid", "elementwise_mul", "a"]
    assert len(tab.texts(".before .arrow")) == 3
    (made, _) = tab.texts(".after .card .title")
    (before,), (after,) = tab.boxes(".before"), tab.boxes(".after")
    assert before["right"] < after["left"] and before["top"] == after["top"]

    tab.click("#rewrite .link", made)
    assert tab.text("#stages .on") == "Rewritten" and tab.text("#panel h2") == made
    tab.click("#panel .link", "in fuse-activations")
    tab.click("#rewrites [data-declined]", "stops gradients")
    assert tab.text("#rewrite pre") in [remark["reason"] for remark in wanted["why_not"]]


def test_an_edit_without_ops_is_shown_as_a_diff(page, small):
    tab = page(small, "-p", "rename{w=v}")
    tab.click("#tabs button", "Pipeline")
    assert "name: %w -> %v" in tab.text("#rewrite")


def test_the_memory_chart(page, small):
    plan = report("plan", small, "-p", "none")
    tab = page(small)
    tab.click("#tabs button", "Memory")
    assert tab.texts("#figures b")[:2] == [
        f"{plan['arena_bytes']} B",
        f"{plan['lower_bound_bytes']} B",
    ]
    assert tab.text(".mark.peak") == f"peak: {plan['peak']['op']}"
    (bound,) = tab.boxes(".mark.bound line")
    assert all(box["top"] >= bound["top"] - 1 for box in tab.boxes(".buffer"))
    tab.click(".buffer", "m ·")
    assert tab.texts("#buffer .value .link")[:2] == ["m", "a"]
    (refused,) = [each["message"] for each in plan["refusals"] if each["operand"] == "a"]
    assert refused in tab.text("#buffer")
    height = tab.boxes(".buffer.on")[0]["height"]
    tab.click("#chart-zoom button", "+")
    assert tab.boxes(".buffer.on")[0]["height"] > height
    tab.click("#buffer .value .link", "a")
    assert tab.text(".card.on .title") == "elementwise_add"


def test_the_plan_is_that_of_the_plan_command(page):
    flags = "-p", "run-training", "--shape", "ids=3,12", "--shape", "labels=3,12"
    flags += "--shape", "loss_mask=3,12"
    plan = report("plan", GPT, *flags)
    tab = page(GPT, *flags)
    assert tab.evaluate("data.memory.arena") == plan["arena_bytes"]


def test_names_stay_text_in_the_page(page, hostile):
    tab = page(hostile, "-p", "canonicalize")
    assert tab.evaluate("document.title") == f"{hostile} · Oarlock"
    tab.click("#stages button", "Given")
    for name in HOSTILE:
        find(tab, name)
        assert name in tab.each("#panel code", "e.textContent")
    tab.click("#tabs button", "Pipeline")
    assert "onerror=alert(1)" in tab.text("#rewrite") + tab.text("#rewrites") + tab.text("#passes")
    tab.click("#tabs button", "Memory")
    assert tab.evaluate("[document.scripts.length, document.images.length]") == [2, 0]


def test_names_stay_text_in_a_picture(hostile, tmp_path):
    oarlock("view", hostile, "-o", tmp_path / "g.svg")
    texts = svg_texts(tmp_path / "g.svg")
    assert {name for name in HOSTILE if len(name) <= 30} <= set(texts)
    assert "<script" not in (tmp_path / "g.svg").read_text()


def test_a_picture_has_every_op_or_those_around_a_name(small, tmp_path):
    oarlock("view", GPT, "-o", tmp_path / "all.svg")
    texts, counts = svg_texts(tmp_path / "all.svg"), report("info", GPT)["op_counts"]
    assert {op: texts.count(op) for op in counts} == counts
    oarlock("view", small, "--around", "gate", "--radius", 1, "-o", tmp_path / "near.svg")
    ops = {"matmul_v2", "elementwise_add", "sigmoid", "elementwise_mul", "scale"}
    near = [text for text in svg_texts(tmp_path / "near.svg") if text in ops]
    assert sorted(near) == ["elementwise_add", "elementwise_mul", "sigmoid"]


def test_graphviz_is_found_or_asked_for(small, tmp_path):
    oarlock("view", small, "-o", tmp_path / "bare.html", env={"PATH": ""}, cwd="/")
    missing = os.environ | {"OARLOCK_DOT": str(tmp_path / "nothing")}
    kept = (tmp_path / "bare.html").read_bytes()
    assert "install graphviz" in refusal("view", small, "-o", tmp_path / "bare.html", env=missing)
    assert (tmp_path / "bare.html").read_bytes() == kept
    oarlock("view", small, "-o", tmp_path / "g.dot", env=missing)
    assert (tmp_path / "g.dot").read_text().count(" -> ") == 11
    failing = os.environ | {"OARLOCK_DOT": "false"}
    assert "failed" in refusal("view", small, "-o", tmp_path / "g.svg", env=failing)


def test_the_page_is_the_same_each_time(tmp_path):
    for name in "ab":
        oarlock("view", GPT, "-p", "training", "-o", tmp_path / f"{name}.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


def test_bad_usage(small, tmp_path):
    assert ".svg" in refusal("view", small, "-o", tmp_path / "g.png")
    for name in "g.svg", "g.html":
        assert "did you mean swish" in refusal(
            "view", small, "--around", "swich", "-o", tmp_path / name
        )
    assert "nobody" in refusal("view", small, "--shape", "nobody=1", "-o", tmp_path / "g.html")
    assert list(tmp_path.iterdir()) == [small]


def test_an_empty_program(page, tmp_path):
    (tmp_path / "empty.oir").write_text("oir 1\n")
    tab = page(tmp_path / "empty.oir")
    assert tab.text("#panel h2") == "0 ops"
    for name in "Pipeline", "Memory":
        tab.click("#tabs button", name)
        assert tab.texts(".empty")


@pytest.mark.slow
@pytest.mark.parametrize("program", corpus.programs() + corpus.programs(pir=True))
def test_every_sheet_of_the_corpus_can_be_shown(page, program):
    tab = page(program, "-p", "run")
    tab.evaluate("""
        data.stages.forEach(({sheets}, stage) =>
            sheets.forEach((_, sheet) => show({tab: 'graph', stage, sheet})));
        data.passes.forEach((_, pass) => show({tab: 'pipeline', pass}));
        show({tab: 'memory', buffer: 0});
    """)
    assert tab.evaluate("data.stages.every(({nodes}) => nodes.every(node => 'sheet' in node))")
    if program.suffix != ".json":
        drawn = "data.stages[0].nodes.filter(node => node.at && node.type !== 'yield').length"
        assert tab.evaluate(drawn) == len(descs.op_types(program))
