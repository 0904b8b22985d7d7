"""Saving from Python, and files that change under a model."""

import os
import random
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock
from support.folders import WEIGHTLESS, contents, linear
from support.package import ENVIRONMENT, script

X = {"x": np.float32([[1, 2]])}
PROGRAMS = ["m.pdmodel", "m.oir", "m.pbtxt", "m", "n.pdmodel", "__model__", "__model__.oir"]


def result(model):
    """Of a model or a path. None if it has no weights, and the message if it cannot be loaded."""
    try:
        model = model if isinstance(model, oarlock.Model) else oarlock.load(model)
    except oarlock.Error as error:
        return str(error)
    return model.run(X, pipeline="none", threads=1)["y"].tolist() if model.weights else None


def rearrange(folder, choose):
    """What people do with a model's files between saves."""
    old = choose(sorted(folder.iterdir()))
    names = {".pdmodel": ["m", "__model__", "n.pdmodel"], ".pdiparams": ["params", "__params__"]}
    new = folder / choose([old.name, *names.get(old.suffix, [])])
    if old.exists() and not os.path.lexists(new):
        choose([os.rename, os.symlink, os.link, shutil.copy])(old, new)


@pytest.mark.parametrize("seed", range(12))
def test_no_save_changes_what_another_program_computes(seed, tmp_path):
    chance = random.Random(seed)
    folders = [tmp_path / "a", tmp_path / "b"]
    paths = [folder / name for folder in folders for name in PROGRAMS]
    for folder in folders:
        oarlock.parse(linear()).save(folder / "m.pdmodel")
    saved = 0
    for step in range(25):
        rearrange(chance.choice(folders), chance.choice)
        before = {path: result(path) for path in paths if path.exists()}
        runnable = [path for path, values in before.items() if isinstance(values, list)]
        fresh = oarlock.parse(chance.choice([WEIGHTLESS, linear(), linear(step, step + 1)]))
        model = oarlock.load(chance.choice(runnable)) if runnable and step % 2 else fresh
        model.apply(chance.choice(["none", "inference"]))
        target = chance.choice([path for path in paths if path.name != "m"])
        files = contents(tmp_path)
        try:
            with warnings.catch_warnings(action="ignore"):
                model.save(target)
        except oarlock.Error as error:
            assert contents(tmp_path) == files and "another name" in str(error)
            continue
        saved += 1
        assert result(target) == result(model), (step, target)
        for path in runnable:
            same_file = path.resolve() == target.resolve()
            assert result(path) in ([result(model), None] if same_file else []) + [before[path]], (
                step,
                path,
            )
    assert saved > 5


@pytest.mark.parametrize("name", ["m.pdmodel", "__model__"])
def test_saves_and_loads_at_once_never_mix_two_models(name, tmp_path):
    models = [oarlock.parse(linear(first, scale)) for first, scale in [(1, 10), (2, 1), (3, 2)]]
    right = [result(model) for model in models]
    models[0].save(tmp_path / name)
    (tmp_path / name).chmod(0o600)

    def work(model):
        seen = []
        for _ in range(40):
            model.save(tmp_path / name)
            seen += [result(tmp_path), result(tmp_path / name)]
        return [values for values in seen if values not in right]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, models)) == [[], [], []]
    assert not list(tmp_path.glob(".*"))
    assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


def test_the_source_is_known_from_any_folder(tmp_path, monkeypatch):
    oarlock.parse(linear()).save(tmp_path / "a/m.pdmodel")
    shutil.copy(tmp_path / "a/m.pdiparams", tmp_path / "a/best.pdiparams")
    monkeypatch.chdir(tmp_path / "a")
    model = oarlock.load("m.pdmodel", weights="best.pdiparams").copy()
    model.apply("inference")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(oarlock.Error, match="is an input"):
        model.save("a/best.pdmodel")
    for _ in range(2):
        model.save("a/m.pdmodel")
    assert result("a/m.pdmodel") == [[75, 90]]
    with pytest.warns(UserWarning, match="m.pdiparams.old"):
        oarlock.parse(WEIGHTLESS).save("a/m.pdmodel")


def test_a_picture_is_saved_as_any_output(tmp_path):
    model = oarlock.parse(linear())
    model.save(tmp_path / "m.pdmodel")
    (tmp_path / "link.dot").symlink_to("m.pdmodel")
    (tmp_path / "kept.dot").touch(0o444)
    before = contents(tmp_path)
    for name in "link.dot", "kept.dot":
        with pytest.raises(oarlock.Error, match="for a program|cannot write"):
            model.view().save(tmp_path / name)
    assert contents(tmp_path) == before


def test_the_signals_of_the_host_are_left_alone(tmp_path):
    source = f"""
import os, signal, oarlock
def dispositions():
    return [row for row in open("/proc/self/status") if row[:6] in ("SigCgt", "SigIgn", "SigBlk")]
heard = []
signal.signal(signal.SIGUSR1, lambda *_: heard.append(1))
signal.alarm(1000)
model = oarlock.parse({linear()!r})
before = dispositions()
model.save("m.pdmodel")
oarlock.load("m.pdmodel").view().save("m.svg")
assert dispositions() == before and signal.alarm(0) > 0
os.kill(os.getpid(), signal.SIGUSR1)
print(heard)
"""
    temporary = tmp_path / "100%"
    temporary.mkdir()
    assert script(source, cwd=tmp_path, env=ENVIRONMENT | {"TMPDIR": str(temporary)}) == "[1]\n"


# It runs in a process of its own, since the fault is a SIGBUS.
CHANGES = """
import os, numpy as np, oarlock
text = "var %w : f32[99999,2] persistable = 1\\n%i = feed : i64[1]\\n%y = gather(%w, %i)\\nfetch %y"
oarlock.parse(text).save(NAME)
model, last = oarlock.load(NAME), {"i": np.int64([99998])}

def change(path=WEIGHTS):
    with open(path, "r+b") as file:
        file.truncate(10) if SHORTER else (file.seek(-8, 2), file.write(bytes(8)))

def assert_refused(*uses):
    for use in uses:
        try:
            use()
        except oarlock.Error as error:
            assert "has been written over" in str(error), error
        else:
            raise AssertionError(use)
"""
CASES = {
    "later": """
session = oarlock.Session(model)
assert session.run(last)["y"].tolist() == [[1, 1]]
change()
assert_refused(lambda: session.run(last), session.state, lambda: model.copy().run(last),
               lambda: model.weights["w"], lambda: model.save("out.pdmodel"), model.plan)
""",
    "renamed": """
os.rename(WEIGHTS, "moved")
assert model.run(last)["y"].tolist() == [[1, 1]]
change("moved")
assert_refused(lambda: model.run(last))
""",
    "within a call": """
assert_refused(lambda: model.run(last, pipeline=lambda model: change()))
""",
    "under an array": """
array = model.weights["w"][1:]
del model
change()
assert (array == 1).all()
""",
    "under an array, while it is open": """
with open(WEIGHTS, "r+b"):
    array = model.weights["w"]
    change()
assert (array == 1).all()
""",
    "under a child's array": """
inherited = model.weights["w"]
if os.fork() == 0:
    array = model.weights["w"]
    del inherited
    change()
    os._exit(int((array != 1).any()))
assert os.wait()[1] == 0 and (inherited == 1).all()
""",
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("shorter", [False, True])
def test_weights_that_change_on_disk(case, shorter, tmp_path):
    layouts = [("__model__", "w"), ("m.pdmodel", "m.pdiparams")]
    for name, weights in layouts[: 2 if case == "later" else 1]:
        settings = f"NAME, WEIGHTS, SHORTER = {name!r}, {weights!r}, {shorter}"
        script(settings + CHANGES + CASES[case], cwd=tmp_path)
