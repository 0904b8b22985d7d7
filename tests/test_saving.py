"""No output changes what another program computes, or destroys a file of another kind."""

import fcntl
import os
import pickle
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support import descs
from support.cli import BINARY, EXAMPLES, oarlock, refusal, report
from support.folders import WEIGHTLESS, contents, linear
from support.sanitizers import needs_shared_libraries

FOLD = "-p", "inference"
RIGHT = [75, 90]
TRAINS = """
var %w : f32[2] persistable = [1, 2]
%x = feed : f32[1,2]
%w#2 = scale(%w) {scale = 2}
%y = elementwise_mul(%x, %w#2)
fetch %y
"""


@pytest.fixture(autouse=True)
def in_a_folder_with_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.float32([[1, 2]]))


def save(name, text=None, *flags):
    return oarlock("opt", "-", "-o", name, *flags, input=text or linear())


def result(name, *flags):
    return report("run", name, "--input", "x.npy", "--threads", 1, *flags)["outputs"][0]["values"]


def refused(*arguments, **options):
    before = contents(Path.cwd())
    message = refusal(*arguments, **options)
    assert contents(Path.cwd()) == before
    return message


@pytest.mark.parametrize(
    "other, weights, written",
    [
        ("model.oir", "model.pdiparams", "model.pdmodel"),
        ("model.pbtxt", "model.pdiparams", "model.pdmodel"),
        ("model.pdmodel", "model.pdiparams", "model.pbtxt"),
        ("model.pdmodel", "model.pdiparams", "model.PDMODEL"),
        ("model", "params", "__model__"),
        ("model", "__params__", "__model__"),
        ("model", "params", "model.pdmodel"),
        ("net.pdmodel", "params", "__model__"),
        ("model", "", "__model__"),
        ("net.pdmodel", "", "__model__"),
        ("__model__", "", "__model__.pdmodel"),
    ],
)
def test_weights_that_another_program_reads_stay(other, weights, written):
    first = "b/first" + (Path(other).suffix or ".pdmodel") if weights else "b/__model__"
    save(first)
    os.rename(first, f"b/{other}")
    if weights:
        os.rename("b/first.pdiparams", f"b/{weights}")
    message = refused("opt", "-", "-o", f"b/{written}", input=linear(first=2))
    assert f"the weights of b/{other}," in message and "another name" in message
    # The same weights may be shared, but then neither may change them.
    save(f"b/{written}")
    assert f"b/{other}," in refused("opt", f"b/{written}", "--random-weights", "-o", f"b/{written}")
    assert result(f"b/{other}") == result(f"b/{written}") == RIGHT


def test_a_pir_program_keeps_its_weights():
    shutil.copytree(EXAMPLES / "pir-while", "b", copy_function=shutil.copyfile)
    assert "b/model.json," in refused("opt", "-", "-o", "b/model.pdmodel", input=linear())
    oarlock("opt", "b/model.json", "-o", "b/model.pdmodel")
    assert "b/model.pdmodel," in refused(
        "opt", "b/model.json", "--random-weights", "-o", "b/model.json"
    )


@pytest.mark.parametrize("source", ["model.oir", "model.pdmodel", "a/m.pdmodel"])
def test_text_holds_its_weights_where_their_name_is_taken(source):
    for name in "model.pdmodel", "model.oir", "a/m.pdmodel":
        save(name)
    weights = Path("model.pdiparams").read_bytes()
    oarlock("opt", source, *FOLD, "-o", "model.oir")
    assert Path("model.pdiparams").read_bytes() == weights
    assert result("model.oir") == result("model.pdmodel") == RIGHT
    oarlock("opt", "model.pdmodel", *FOLD, "-o", "model.pdmodel")  # They are its own again.
    assert result("model.oir") == result("model.pdmodel") == RIGHT


def test_the_flags_of_jit_save_are_shared_too():
    save("m.pdmodel")
    info = pickle.dumps({name: {"stop_gradient": False, "trainable": True} for name in "wb"}, 2)
    Path("m.pdiparams.info").write_bytes(info)
    oarlock("opt", "m.pdmodel", "-o", "m.pbtxt")
    assert Path("m.pdiparams.info").read_bytes() == info
    assert "the weights of m." in refused("opt", "m.pdmodel", *FOLD, "-o", "m.oir")
    assert "the weights of m." in refused("opt", "-", "-o", "m.pbtxt", input=linear())


def test_a_program_that_cannot_be_read_may_need_its_weights():
    save("model.pdmodel")
    Path("model.oir").write_text("%half = written(")
    assert "model.oir," in refused("opt", "model.pdmodel", *FOLD, "-o", "model.pdmodel")


def test_a_startup_program_needs_no_weights():
    save("b/m.pdmodel")
    os.rename("b/m.pdmodel", "b/__model__")
    os.rename("b/m.pdiparams", "b/params")
    startup = "var %w : f32[2,2] persistable\n%w = fill_constant() {shape = [2, 2], value = 1}"
    assert save("b/startup.pdmodel", startup).stderr == ""
    oarlock("opt", "b", *FOLD, "-o", "b/__model__")
    assert result("b") == RIGHT
    oarlock("run", "b/startup.pdmodel")
    flags = "--startup", "b/startup.pdmodel", "-o", "b/startup.pdmodel"
    assert "is an input" in refused(
        "opt", "-", *flags, input=TRAINS.replace("[2] p", "[2,2] p").replace(" = [1, 2]", "")
    )


def test_weights_that_were_given_stay():
    save("model.pdmodel")
    save("best.pdmodel", linear(first=2))
    os.remove("best.pdmodel")
    given = "model.pdmodel", "--weights", "best.pdiparams"
    assert "best.pdiparams: this is an input" in refused("opt", *given, *FOLD, "-o", "best.pdmodel")
    oarlock("opt", *given, "-o", "best.pdmodel")
    assert result("best.pdmodel") == result(*given) == [85, 90]


def test_a_program_without_weights_takes_no_old_ones():
    save("m.pdmodel")
    for kept in "m.pdiparams.old", "m.pdiparams.old2":
        save("m.pdmodel")
        assert kept in save("m.pdmodel", WEIGHTLESS).stderr
        assert "no weight for" in refusal("run", "m.pdmodel")
        assert result("m.pdmodel", "--weights", kept) == RIGHT
    save("b/__model__")
    save("b/__model__", WEIGHTLESS)
    assert "no weight for" in refusal("run", "b")
    save("m.pdmodel")
    assert "of m.pdmodel," in refused("opt", "-", "-o", "m.oir", input=WEIGHTLESS)


def test_a_program_without_weights_gets_only_its_own():
    Path("m.oir").write_text(WEIGHTLESS)
    assert "m.oir has no weights" in refused("opt", "-", *FOLD, "-o", "m.pdmodel", input=linear())
    oarlock("opt", "m.oir", "--random-weights", "-o", "m.pdmodel")
    assert result("m.oir") == result("m.pdmodel")


def test_some_of_the_weights_are_not_dropped():
    text = "var %u : f32[2] persistable\nvar %w : f32[500] persistable = 3\nfetch %w"
    save("m.oir", text)
    assert "min 3" in oarlock("run", "m.oir").stdout
    assert "u has no weight" in refused(
        "opt", "-", "-o", "m.oir", input=text.replace("f32[5", "f16[5")
    )


def test_a_weight_cannot_pass_for_the_combined_file():
    text = linear().replace("%w", "%params")
    assert "for all its weights" in refused("opt", "-", "-o", "b/__model__", input=text)


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("program, weights", [("m.pdmodel", ["m.pdiparams"]), ("__model__", "bw")])
def test_weights_are_not_written_through_a_link(link, program, weights):
    save(f"a/{program}")
    os.mkdir("b")
    shutil.copy(f"a/{program}", "b")
    for name in weights:
        link(Path("a", name).absolute(), f"b/{name}")
    before = contents(Path("a"))
    save(f"b/{program}", linear(first=2))
    assert contents(Path("a")) == before and result("b") == [85, 90]


def test_weights_that_the_source_links_to_stay():
    save("a/m.pdmodel")
    os.mkdir("b")
    shutil.copy("a/m.pdmodel", "b")
    os.symlink("../a/m.pdiparams", "b/m.pdiparams")
    assert "of b/m.pdmodel," in refused("opt", "b", *FOLD, "-o", "a/m.pdmodel")


def test_a_model_of_links_stays_one():
    save("a/v3.pdmodel")
    os.symlink("a/v3.pdmodel", "latest.pdmodel")
    message = refused("opt", "-", *FOLD, "-o", "latest.pdmodel", input=linear())
    assert "a/v3.pdmodel is the same file" in message
    os.symlink("a/v3.pdiparams", "latest.pdiparams")
    save("latest.pdmodel", linear(first=2), *FOLD)
    assert os.path.islink("latest.pdmodel") and os.path.islink("latest.pdiparams")
    assert result("latest.pdmodel") == result("a/v3.pdmodel") == [85, 90]
    os.symlink("a/new.npz", "out.npz")
    oarlock("run", "a", "-o", "out.npz")
    assert os.path.islink("out.npz") and os.path.exists("a/new.npz")


def test_the_state_replaces_only_its_own_weights():
    save("m.pdmodel", TRAINS)
    save("other.pdmodel", TRAINS)
    # It is refused before the first step.
    forever = "run", "m.pdmodel", "--steps", 10**15, "--save-state"
    assert "of other.pdmodel," in refused(*forever, "other.pdiparams", timeout=60)
    assert "a folder" in refused(*forever[:-1], "-o", ".", timeout=60)
    assert "for arrays" in refused(*forever, "x.npy", timeout=60)
    save("b/__model__", TRAINS)
    assert "of b/__model__," in refused(*forever, "b/", timeout=60)
    assert "of b/__model__," in refused(*forever, "b/params", timeout=60)
    oarlock("run", "m.pdmodel", "--save-state", "m.pdiparams")
    oarlock("run", "b", "--save-state", "b")
    assert result("m.pdmodel") == result("b") == [4, 16]
    for _ in range(2):
        shutil.copy("m.pdiparams", "latest")
        oarlock("run", "m.pdmodel", "--weights", "latest", "--save-state", "latest")
    assert result("m.pdmodel", "--weights", "latest") == [8, 32]


@pytest.mark.parametrize(
    "command, name",
    [
        (["regress", "s", "--update", "--junit"], "out.xml"),
        (["run", "s/m.pdmodel", "-o"], "out.npz"),
        (["view", "s/m.pdmodel", "-o"], "out.dot"),
        (["plan", EXAMPLES / "placement/buffers.csv", "-o"], "out.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_report_replaces_a_model(command, name):
    save("s/m.pdmodel")
    save("s/t.oir")
    save("s/b/__model__")
    shutil.copy("s/m.pdmodel", "s/b/model")
    Path("s/case.json").write_text('{"program": "m.pdmodel"}')
    for victim in "m.pdmodel", "m.pdiparams", "t.oir", "b/model", "b/w", "case.json", "params":
        refused(*command, f"s/{victim}")
        os.symlink(f"s/{victim}", name)
        assert "choose another name" in refused(*command, name)
        os.remove(name)
    for _ in range(2):
        oarlock(*command, name)


def test_no_output_replaces_an_input():
    Path("net.dot").write_text(linear())
    np.savez("in.npz", x=np.float32([[1, 2]]))
    for command in [
        ["view", "net.dot", "-o", "./net.dot"],
        ["run", "net.dot", "-o", "net.dot"],
        ["run", "net.dot", "--save-state", "net.dot"],
        ["run", "net.dot", "--input", "in.npz", "-o", Path("in.npz").absolute()],
        ["run", "net.dot", "--input", "x=x.npy", "-o", "x.npy"],
    ]:
        assert "this is an input" in refused(*command)
    save("s/m.pdmodel")
    assert "of its own" in refused("regress", "s", "--update", "--junit", "./s/baseline.json")
    assert "for a program" in refused("regress", "s", "--update", "--baseline", "s/new.pdmodel")
    assert "cannot write" in refused("regress", "s", "--update", "--junit", "/proc/out.xml")
    oarlock("regress", "s", "--update")
    assert "other JSON" in refused("opt", EXAMPLES / "pir-while", "-o", "s/baseline.json")


def test_a_read_only_file_stays():
    save("s/m.pdmodel")
    for name, command in {
        "s/m.pdmodel": ["opt", "s", "-o", "s/m.pdmodel"],
        "s/m.pdiparams": ["opt", "s", *FOLD, "-o", "s/m.pdmodel"],
        "out.npz": ["run", "s", "-o", "out.npz"],
        "out.dot": ["view", "s", "-o", "out.dot"],
        "s/baseline.json": ["regress", "s", "--update"],
    }.items():
        Path(name).touch()
        os.chmod(name, 0o444)
        assert f"{name}: cannot write" in refused(*command)
        os.chmod(name, 0o644)
    os.chmod("s/m.pdiparams", 0o444)
    oarlock("opt", "s", "-o", "s/m.oir")  # It need not be written.


@pytest.mark.parametrize("name", ["100%/a%20b%%.pdmodel", "%/__model__", "n" * 245 + ".oir"])
def test_any_name_can_be_written(name):
    for first in 2, 1:
        save(name, linear(first))
    assert result(name) == RIGHT
    assert not any("/." in f"/{path}" for path in contents(Path.cwd()))


def test_a_model_of_many_files_needs_few_descriptors():
    names = [f'%"layer{i}/w"' for i in range(60)]
    text = "".join(f"var {name} : f32[20000] persistable = 1\n" for name in names)
    text += f"%y = sum([{', '.join(names)}])\nfetch %y"
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))}
    oarlock("opt", "-", "-o", "a/__model__", input=text, **few)
    assert "min 60" in oarlock("run", "a", "--save-state", "b/", **few).stdout


def test_a_lock_on_the_folder_holds_nothing_up():
    folder = os.open(".", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    oarlock("opt", "-", "-o", "m.pdmodel", input=linear(), timeout=60)
    os.close(folder)


def stalled_save(**options):
    """It has written the program under a temporary name, and waits at a pipe."""
    save("a/m.pdmodel")
    os.mkdir("b")
    os.mkfifo("b/m.pdiparams")
    command = subprocess.Popen([BINARY, "opt", "a", "-o", "b/m.pdmodel"], **options)
    while command.poll() is None and not any(p.stat().st_size for p in Path("b").glob(".oar*")):
        time.sleep(0.01)
    return command


def test_the_next_writer_removes_what_a_killed_one_left():
    with stalled_save() as command:
        try:
            oarlock("run", "a", "-o", "b/out.npz", timeout=60)
            assert len(list(Path("b").glob(".oar*"))) == 1  # Its writer lives.
        finally:
            command.kill()
    Path("b/.oarlock-notes").touch()
    oarlock("run", "a", "-o", "b/out.npz")
    assert sorted(os.listdir("b")) == [".oarlock-notes", "m.pdiparams", "out.npz"]


def test_signals_mean_what_they_meant_before_a_save():
    with stalled_save(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as command:
        command.send_signal(signal.SIGHUP)
        command.send_signal(signal.SIGUSR1)
        try:
            assert command.wait(60) == -signal.SIGUSR1
        finally:
            command.kill()
    assert os.listdir("b") == ["m.pdiparams"]


@pytest.mark.parametrize("shorter", [False, True])
def test_weights_that_change_during_a_command(shorter):
    save(
        "m.pdmodel",
        "var %w : f32[2,50000] persistable = 1\n%x = feed : f32[1,2]\n%y = matmul_v2(%x, %w)",
    )
    os.mkfifo("in.npy")
    command = [BINARY, "run", "m.pdmodel", "--input", "in.npy", "-o", "out.npz"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as run:
        with open("in.npy", "wb") as pipe:  # It opens once the model has been loaded.
            twos = descs.weight_record(np.full((2, 50000), 2, np.float32))
            Path("m.pdiparams").write_bytes(b"" if shorter else twos)
            pipe.write(Path("x.npy").read_bytes())
        output, errors = run.communicate()
    assert run.returncode == 2 and "m.pdiparams has been written over" in errors
    assert output == "" and not os.path.exists("out.npz")


# Logs each fsync and rename, and kills the process before the rename with the number in KILL_AT.
SPY = """
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int descriptor) {
  struct stat status;
  fstat(descriptor, &status);
  fputs(S_ISDIR(status.st_mode) ? "folder " : "file ", stderr);
  return syscall(SYS_fsync, descriptor);
}
int rename(const char* from, const char* to) {
  static int count;
  if (++count == atoi(getenv("KILL_AT"))) raise(SIGKILL);
  fputs("rename ", stderr);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
"""


@needs_shared_libraries
def test_a_crash_never_leaves_a_program_with_other_weights():
    compile = ["clang", "-shared", "-fPIC", "-x", "c", "-", "-o", "spy.so"]
    subprocess.run(compile, input=SPY, text=True, check=True)

    def save_until(rename, status):
        spy = {"LD_PRELOAD": str(Path("spy.so").absolute()), "KILL_AT": str(rename)}
        new = linear(first=2, scale=1)
        return oarlock(
            "opt", "-", "-o", "b/m.pdmodel", input=new, env=os.environ | spy, status=status
        )

    save("b/m.pdmodel")
    old = contents(Path("b"))
    assert save_until(0, 0).stderr.split() == ["file"] * 2 + ["rename"] * 3 + ["folder"]
    for rename in 1, 2, 3:
        save("b/m.pdmodel")
        assert contents(Path("b")) == old
        save_until(rename, -signal.SIGKILL)
        if rename == 1:
            assert result("b/m.pdmodel") == RIGHT
            continue
        assert "the old files are b/.oarlock-old-*" in refusal("run", "b/m.pdmodel")
        assert {name: Path(f"b/.oarlock-old-{name}").read_bytes() for name in old} == old
