"""diff, view, bisect and regress from Python, on one machine and on a Dask cluster."""

import html
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

import oarlock
from support import cli, venvs
from support.package import BUILT, CHAIN, GPT, LOOP, PARTS, PLUGIN, script

RULES = oarlock.load_plugin(PLUGIN)
FACTOR = 1.01


@oarlock.rule
def wrong_gelu(op, x):
    return op.gelu(x).any_attrs(), lambda match: op.scale(op.swish(x), scale=FACTOR)


def test_diff(tmp_path):
    a, b = oarlock.parse(CHAIN), oarlock.parse(CHAIN)
    b.ops[3].set_attrs(scale=3)
    b.weights["w"] = np.zeros(4)
    a.save(tmp_path / "a.pdmodel")
    b.save(tmp_path / "b.pdmodel")
    diff = oarlock.diff(a, tmp_path / "b.pdmodel")
    assert [(d.subject, d.b.name, [c.what for c in d.changes]) for d in diff.differences] == [
        ("op", "scale", ["attribute"]),
        ("variable", "w", ["weight"]),
    ]
    done = cli.oarlock("diff", tmp_path / "a.pdmodel", tmp_path / "b.pdmodel", status=1)
    assert str(diff) == done.stdout.rstrip()
    assert oarlock.diff(a, b, weights=False).changed == 1 and oarlock.diff(a, a).equal


def test_pictures_and_pages(tmp_path):
    model = oarlock.load(PARTS)
    assert "elementwise_div" in "".join(ElementTree.fromstring(model._repr_svg_()).itertext())
    near = model.view(around="e", radius=1)._repr_mimebundle_()["image/svg+xml"]
    assert "swish" in near and "clip" not in near
    view = model.view(RULES["hard_swish"])
    assert "hard_swish" in view.dot() and not list(model.walk("hard_swish"))
    view.save(tmp_path / "new" / "page.html")
    assert "clip.max is 5, wanted 6" in (tmp_path / "new" / "page.html").read_text()
    frame = view._repr_mimebundle_()["text/html"]
    assert frame.count("<") == 2 and "clip.max is 5" in html.unescape(frame)
    with pytest.raises(oarlock.Error, match="must end in"):
        view.save(tmp_path / "page.png")


def test_a_notebook_without_graphviz_still_shows_the_model(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.warns(UserWarning, match="Graphviz"):
        assert oarlock.parse(CHAIN)._repr_svg_() is None


def reproduce(reproducer):
    path = f"{cli.BINARY.parent}:{os.environ['PATH']}"
    options = {"cwd": "/", "env": os.environ | {"PATH": path}, "text": True}
    return subprocess.run(reproducer.command, shell=True, capture_output=True, **options)


def test_bisect_finds_a_python_rule_and_writes_a_reproducer(tmp_path):
    model = oarlock.load(GPT)
    model.apply("to-inference{outputs=matmul_v2_4.tmp_0}")
    assert not oarlock.bisect(model, "inference")
    found = oarlock.bisect(model, ["cse", wrong_gelu, "dce"], output=tmp_path / "bug")
    fault = found.fault
    assert (fault.kind, fault.pass_name, model.ops[fault.op].type) == (
        "wrong_result",
        "wrong_gelu",
        "gelu",
    )
    assert fault.there.beyond_rounding and found.reproducer.ops <= 10
    done = reproduce(found.reproducer)
    assert done.returncode == 1 and "wrong_gelu" in done.stdout + done.stderr


def test_the_reproducer_of_a_plugin(tmp_path):
    options = ["--plugin", PLUGIN, "-p", "hard_swish,swap_ops{new=relu}", "-o", tmp_path / "bug"]
    found = json.loads(cli.oarlock("bisect", PARTS, *options, "--json", status=1).stdout)
    assert (found["fault"]["pass"], found["fault"]["op"]) == ("swap_ops", 16)
    assert reproduce(type("Reproducer", (), found["reproducer"])).returncode == 1


def test_a_reproducer_needs_nothing_from_where_it_was_made(tmp_path):
    (tmp_path / "here/parts").mkdir(parents=True)
    (tmp_path / "here/parts/names.py").write_text("NEW = 'sigmoid'")
    (tmp_path / "here/helper.py").write_text("from parts.names import NEW")
    (tmp_path / "here/private.py").write_text("")
    (tmp_path / "here/my rules.py").write_text(
        "import oarlock, helper\n@oarlock.rule\n"
        "def swap(op, x):\n  return op.tanh(x), op(helper.NEW)(x)"
    )
    (tmp_path / "here/chain.oir").write_text(CHAIN)
    options = "--plugin", "my rules.py", "-p", "swap", "-o", "bug"
    cli.oarlock("bisect", "chain.oir", *options, cwd=tmp_path / "here", status=1)
    moved = shutil.move(tmp_path / "here/bug", tmp_path / "moved")
    shutil.rmtree(tmp_path / "here")
    assert not list(moved.rglob("private.py"))
    assert "/" not in json.loads((moved / "reproducer.json").read_text())["command"].split()[0]
    # On another machine, the build that wrote it is not there.
    script = (moved / "replay.sh").read_text()
    (moved / "replay.sh").write_text(script.replace("[ -e /", "[ -e /nowhere/"))
    (tmp_path / "link.sh").symlink_to(moved / "replay.sh")
    done = reproduce(SimpleNamespace(command=f"sh {tmp_path}/link.sh"))
    assert done.returncode == 1 and "at fault: swap" in done.stdout, done.stderr
    assert "replay.sh has the whole command" in cli.refusal("bisect", moved)


def test_bisect_outlives_a_pass_that_crashes_or_raises():
    def crash(model):
        os.kill(os.getpid(), signal.SIGSEGV)

    def fail(model):
        raise ValueError("no such luck")

    assert oarlock.bisect(oarlock.parse(CHAIN), crash).fault.kind == "crash"
    fault = oarlock.bisect(oarlock.parse(CHAIN), fail).fault
    assert (fault.kind, fault.pass_name, fault.number) == ("error", "fail", 0)
    assert "ValueError: no such luck (test_inspect.py, line" in fault.message


def test_bisect_does_not_blame_a_pass_for_the_edits_that_it_holds_back():
    def insist(model):
        for name in "acd":
            each = model.value(name).op
            new = oarlock.op.sigmoid if name == "d" else oarlock.op.assign
            assert each.result.replace(new(each.result))

    fault = oarlock.bisect(oarlock.parse(CHAIN), insist).fault
    assert (fault.kind, fault.number) == ("wrong_result", 3)


def test_bisect_blames_no_tiny_error_that_leaves_the_output_unchanged():
    text = """
    %x = feed : f32[8]
    %t = tanh(%x)
    %small = scale(%t) {scale = 1e-8}
    %y = scale(%small) {bias = 1}
    fetch %y
    """
    rule = oarlock.rule(
        lambda op, x: (op.scale(op.tanh(x), scale=1e-8), op.scale(op.sigmoid(x), scale=1e-8))
    )
    found = oarlock.bisect(oarlock.parse(text), rule)
    assert found.rewrites >= 1 and not found


def test_bisect_names_the_op_at_which_a_rule_raises():
    @oarlock.rule
    def picky(op, x):
        def result(match):
            if match[x].name == "a":
                raise KeyError("not this one")
            return op.relu(x)

        return op.abs(x), result

    text = "%x = feed : f32[4]\n%a = exp(%x)\n%b = abs(%a)\n%c = abs(%b)\nfetch %c"
    fault = oarlock.bisect(oarlock.parse(text), picky).fault
    assert (fault.kind, fault.op) == ("error", 2) and "not this one" in fault.message


@pytest.fixture
def suite(tmp_path):
    folder = tmp_path / "suite"
    shutil.copytree(GPT, folder / "gpt", ignore=shutil.ignore_patterns("startup.*"))
    for name, text in {"chain": CHAIN, "loop": LOOP, "parts": PARTS.read_text()}.items():
        (folder / f"{name}.oir").write_text(text)
    return folder


def test_regress_compares_with_a_baseline(suite, tmp_path):
    swap = RULES["swap_ops"]
    assert oarlock.regress(suite, swap, update=True).regressions == 0
    assert oarlock.regress(suite, swap, jobs=2).regressions == 0
    report = oarlock.regress(suite, swap.with_options(new="relu"), junit=tmp_path / "junit.xml")
    failed = ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase[failure]")
    assert report.regressions == len(failed) >= 1 and len(report.models) == 4
    options = ["--plugin", PLUGIN, "-p", 'swap_ops{new="relu"}']
    assert str(report) == cli.oarlock("regress", suite, *options, status=1).stdout.rstrip()
    assert len(oarlock.regress(suite, swap, shard=(1, 2)).models) == 2


def test_any_executor_gives_the_same_report(suite):
    data_only = oarlock.rule(lambda op, x: (op.tanh(x), op.sigmoid(x)))
    pipeline = [*RULES.values(), RULES["swap_ops"].with_options(new="relu"), data_only, "dce"]
    want = oarlock.regress(suite, pipeline)
    assert want.regressions > 0
    with ThreadPoolExecutor(2) as pool:
        assert oarlock.regress(suite, pipeline, executor=pool) == want
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert oarlock.regress(suite, pipeline, executor=pool) == want


def test_a_decorated_function_is_pickled_by_its_name():
    again = pickle.loads(pickle.dumps(wrong_gelu))
    assert oarlock.parse("%x = feed : f32[2]\n%y = gelu(%x)\nfetch %y").apply(again).rewrites == 1


DASK = """
import os, signal, subprocess, sys, threading, time
from pathlib import Path
import oarlock
from distributed import Client, LocalCluster

suite, scratch = Path({suite!r}), Path({scratch!r})
swap = oarlock.load_plugin({plugin!r})["swap_ops"].with_options(new="relu")
command = [sys.executable, "-m", "oarlock", "regress", suite, "--json"]
command += ["--plugin", {plugin!r}, "-p", "hard_swish"]

@oarlock.pass_
def stall(model):
    # Once, on a worker: says which process that is, and waits to be killed with it.
    if len(model.ops) > 100 and (scratch / "armed").exists():
        (scratch / "armed").write_text(str(os.getppid()))
        (scratch / "armed").rename(scratch / "victim")
        time.sleep(200)

def kill(workers):
    while not (scratch / "victim").exists():
        time.sleep(0.05)
    victim = int((scratch / "victim").read_text())
    assert victim in workers
    os.kill(victim, signal.SIGKILL)
    print("killed")

want = oarlock.regress(suite, [stall, swap])
assert want.regressions > 0
with LocalCluster(
    n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
    worker_dashboard_address=None, local_directory=scratch,
    scheduler_kwargs=dict(dashboard=False, dashboard_address="127.0.0.1:0"),
) as cluster, Client(cluster) as client:
    (scratch / "armed").touch()
    threading.Thread(target=kill, args=[set(client.run(os.getpid).values())], daemon=True).start()
    assert oarlock.regress(suite, [stall, swap], executor=client.get_executor()) == want

    local = subprocess.run(command, capture_output=True)
    command += ["--scheduler", cluster.scheduler_address]
    remote = subprocess.run(command, capture_output=True)
    assert (remote.returncode, remote.stdout) == (local.returncode, local.stdout), remote.stderr
    assert b"hard_swish" in local.stdout
"""

# Every process of the cluster starts with this. Some of Dask's defaults look beyond the machine.
LOOPBACK_ONLY = """
import sys

def guard(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        address = arguments[1]
        if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1"):
            raise RuntimeError(f"{event} {address} is not on loopback")

sys.addaudithook(guard)
"""


def test_a_dask_cluster_that_loses_a_worker(suite, tmp_path):
    names = {"suite": suite, "scratch": tmp_path, "plugin": PLUGIN}
    source = DASK.format(**{name: str(path) for name, path in names.items()})
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_ONLY)
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{BUILT}"}
    assert script(source, venvs.python_with("dask"), env=environment) == "killed\n"


FAILING_CLUSTER = """
import json, pathlib, subprocess, sys, time

scratch, victim = pathlib.Path({scratch!r}), {victim!r}
quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=scratch)
local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
file = scratch / "scheduler.json"

def start(name, *flags):
    command = [sys.executable, "-m", "distributed.cli.dask_" + name, *local, *flags]
    return subprocess.Popen([*command, "--scheduler-file", file], **quiet)

def wait_for(path):
    while not path.exists() or not path.read_text():
        time.sleep(0.05)

started = dict(scheduler=start("scheduler", "--port", "0"))
try:
    wait_for(file)
    if victim:
        started["worker"] = start("worker", "--nthreads", "1", "--no-nanny")
        from distributed import Client
        with Client(scheduler_file=file) as client:
            client.wait_for_workers(1)
    command = [sys.executable, "-m", "oarlock", "regress", "suite", "--json", "--update"]
    command += ["--plugin", "stall.py", "-p", "stall", "--timeout", "20"]
    command += ["--scheduler", json.loads(file.read_text())["address"]]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    regress = subprocess.Popen(command, cwd=scratch, **pipes)
    if victim:
        wait_for(scratch / "stalled")
        started[victim].kill()
    print(json.dumps([*regress.communicate(), regress.returncode]))
finally:
    (scratch / "over").touch()
    for process in started.values():
        process.kill()
"""

# Whichever model comes second never ends.
STALL = """
import pathlib, time, oarlock

@oarlock.pass_
def stall(model):
    scratch = pathlib.Path({scratch!r})
    if (scratch / "first").exists():
        time.sleep(1)
        (scratch / "stalled").write_text("yes")
        while not (scratch / "over").exists():
            time.sleep(0.05)
    (scratch / "first").touch()
"""


@pytest.mark.parametrize(
    ("victim", "cause"), [("", "no workers"), ("worker", "no workers"), ("scheduler", "was lost")]
)
def test_a_dask_cluster_that_fails(tmp_path, victim, cause):
    (tmp_path / "suite").mkdir()
    for name in "ab":
        shutil.copy(PARTS, tmp_path / "suite" / f"{name}.oir")
    (tmp_path / "stall.py").write_text(STALL.format(scratch=str(tmp_path)))
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_ONLY)
    environment = os.environ | {
        "PYTHONPATH": f"{tmp_path}:{BUILT}",
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s",
    }
    source = FAILING_CLUSTER.format(scratch=str(tmp_path), victim=victim)
    out, error, status = json.loads(script(source, venvs.python_with("dask"), env=environment))
    assert status == 2 and cause in error and error.count("\n") == 1, error
    assert f"measured {int(bool(victim))} of 2 models" in error
    if victim:
        assert sorted(row["result"] for row in json.loads(out)["models"]) == ["new", "unmeasured"]
        assert len(json.loads((tmp_path / "suite/baseline.json").read_text())["models"]) == 1
