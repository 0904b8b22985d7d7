"""`oarlock lint --patch`."""

import difflib
import random

import pytest

from support.cli import EXAMPLES, oarlock, refusal, report

CALL = "out->ShareDataWith(x);"


def patch_of(*lines, path="a_op.cc", first=10):
    """One hunk. Each line starts with its mark."""
    old, new = (sum(line[0] != other for line in lines) for other in "+-")
    head = [f"--- a/{path}", f"+++ b/{path}", f"@@ -{first},{old} +{first},{new} @@"]
    return "\n".join([*head, *lines, ""])


def found(patch, *flags):
    result = report("lint", "--patch", "-", *flags, input=patch, status=None)
    assert result["count"] == len(result["findings"])
    return [(finding["file"], finding["line"]) for finding in result["findings"]]


def test_report():
    out = oarlock("lint", "--patch", EXAMPLES / "lint/share.patch", status=1).stdout
    assert "kernels/flatten_kernel.cc:22: ShareDataWith" in out
    assert "TensorCopy" in out
    assert out.endswith("1 added line with a forbidden call, 0 approved\n")
    assert oarlock("lint", "--patch", "-", input="").stdout.startswith("0 added lines")


# A line that must be reported is marked `!`, which stands for `+`.
HUNKS = {
    "kinds": ["!a.ShareBufferWith (b);", "!ShareDataWith(c);", "!return T::ShareDataWith(c);"],
    "twice on a line": [f"!{CALL} {CALL}"],
    "not added": [f" {CALL}", f"-{CALL}", "+int x;"],
    "other names": ["+MyShareDataWith(x);", "+a.ShareDataWithout(x);", "+IsSharedBufferWith(x);"],
    "no call": ["+using Base::ShareDataWith;", "+f(&Tensor::ShareDataWith);"],
    "declared": ["+Tensor& Tensor::ShareDataWith(const Tensor& x) {", "+void ShareBufferWith();"],
    "after a directive": ["+#ifdef CUDA", "!ShareDataWith(x);", "!#define S ShareDataWith(x)"],
    "comments": [f"+// {CALL}", f"+/* {CALL} */", f"!/* a */ {CALL} // b"],
    "long comment": [" /* begins", f"+{CALL}", " ends */", f"!{CALL}"],
    "removed comment": ["-/*", f"!{CALL}", "-*/"],
    "comment opened above": [f"+ don't {CALL}", "  */", f"!{CALL}"],
    "margin of stars": ["  * Never call", f"+ * {CALL}"],
    "dereference": ["!*y = x.ShareDataWith(z);", "+void f(char*/*name*/);"],
    "continued comment": ["+// a \\", f"+{CALL}", f"!{CALL}"],
    "strings": [f'+Log("{CALL}");', f'+Log("\\" {CALL}");', f'!Log("//", "\\\\"); {CALL}'],
    "characters": [f"!c = '\"'; {CALL} d = '\"';", f"!n = 1'000; {CALL} m = 2'000;"],
    "raw string": ['+s = R"doc(', f'+)" {CALL}', '+)doc";', f"!{CALL}"],
    "raw string opened above": [f"+  {CALL}", ' )DOC");', f"!{CALL}"],
    "split call": ["+out", "!  ->ShareDataWith  // why", "   (x);", "!a.ShareBufferWith"],
    "lines like headers": ["--- x", "+++ y;", f"!{CALL}"],
}


@pytest.mark.parametrize("name", HUNKS)
def test_only_calls_count(name):
    lines = HUNKS[name]
    kept = [line for line in lines if line[0] != "-"]
    want = [("a_op.cc", 10 + i) for i, line in enumerate(kept) if line[0] == "!"]
    assert found(patch_of(*(line.replace("!", "+", 1) for line in lines))) == want


def test_only_cpp_and_cuda_files_count():
    paths = ["a.cu", "b.cu.h", "c.kps", "d.CPP", "e.py", "f.md", "cc"]
    patch = "".join(patch_of(f"+{CALL}", path=path) for path in paths)
    assert [path for path, _ in found(patch)] == paths[:4]


GIT = f"""From 1234 Mon Sep 17 00:00:00 2001
Subject: [PATCH] Share

+ {CALL}
---
 old.cc => new.cc | 2 +-

diff --git a/old.py b/new name.cc
similarity index 90%
rename from old.py
rename to new name.cc
--- a/old.py
+++ b/new name.cc\t
@@ -3,2 +3,3 @@ void f() {{

-last
\\ No newline at end of file
+last
+{CALL}
\\ No newline at end of file
diff --git a/x.png b/x.png
Binary files a/x.png and b/x.png differ
diff --git "a/\\303\\251.cu" "b/\\303\\251.cu"
new file mode 100644
--- /dev/null
+++ "b/\\303\\251.cu"
@@ -0,0 +1 @@
+{CALL}
diff --git b/plain.cc b/plain.cc
--- b/plain.cc
+++ b/plain.cc
@@ -7,0 +8 @@
+{CALL}
diff --cc merged.cc
--- a/merged.cc
+++ b/merged.cc
@@@ -1,2 -1,0 +1,2 @@@
- gone
 +{CALL}
++{CALL}
--\x20
2.40.0
"""
IN_GIT = [("new name.cc", 5), ("é.cu", 1), ("b/plain.cc", 8), ("merged.cc", 2)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_what_git_writes(tmp_path, encoding, newline):
    (tmp_path / "p.diff").write_text(GIT, encoding=encoding, newline=newline)
    findings = report("lint", "--patch", tmp_path / "p.diff", status=1)["findings"]
    assert [(finding["file"], finding["line"]) for finding in findings] == IN_GIT


def test_colours():
    assert found("".join(f"\x1b[32m{line}\x1b[m\n" for line in GIT.splitlines())) == IN_GIT


@pytest.mark.parametrize("seed", range(10))
def test_line_numbers_of_random_edits(seed):
    rng = random.Random(seed)
    old = [f"int v{i};\n" for i in range(80)]
    new = []
    for i, line in enumerate(old):
        new += rng.choices([[line], [], [line, f"t{i}.ShareDataWith(x);\n"]], [10, 1, 1])[0]
    patch = "".join(difflib.unified_diff(old, new, "k.cc.orig", "k.cc", "then", "now", n=seed % 4))
    assert found(patch) == [("k.cc", i + 1) for i, line in enumerate(new) if "Share" in line]


@pytest.mark.parametrize(
    "text",
    [
        "ops/a.cc owners a view, by design\n",
        "# why\n\n./ops/a.cc, owners, a view, by design\n",
        '\ufeffPath;Approver;Reason\r\nops\\a.cc;owners;"a view, by design"\r\n;;\r\n',
        "ops/\towners\ta view, by design",
        "path,approver,reason\n# why\nops/a.cc,owners,a view, by design\n",
        'Approved\n\nreason,date,path,approver\n"a view, by design",May,ops/a.cc,owners\n',
        'sep=;\npath;approver;reason;note\nb.cc;x;"two\nlines"\nops/;owners;a view, by design;y',
    ],
)
def test_approvals(tmp_path, text):
    (tmp_path / "ok").write_text(text, newline="")
    flags = ["--approvals", tmp_path / "ok"]
    approved = patch_of(f"+{CALL}", path="ops/a.cc")
    out = oarlock("lint", "--patch", "-", *flags, input=approved).stdout
    assert "ops/a.cc:10: ShareDataWith is approved by owners: a view, by design\n" in out
    other = patch_of(f"+{CALL}", path="more/ops/a.cc")
    assert found(approved + other, *flags) == [("more/ops/a.cc", 10)]


def test_an_approval_needs_its_reason(tmp_path):
    (tmp_path / "ok").write_text("a.cc,owners,fine\nb.cc,owners,\n")
    message = refusal("lint", "--patch", "-", "--approvals", tmp_path / "ok", input="")
    assert "ok: line 2: an approval needs" in message
    (tmp_path / "ok").write_text("reason,path,approver\nfine, really,a.cc,owners\n")
    message = refusal("lint", "--patch", "-", "--approvals", tmp_path / "ok", input="")
    assert "line 2: the row has more cells than the header" in message


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        (CALL, "not a unified diff"),
        (f"@@ -1 +1 @@\n-a\n+{CALL}\n", "line 1: no '---' and '+++' lines"),
        (patch_of("+a").replace("+10,1", "+x"), "line 3: the hunk's header is damaged"),
        (patch_of("+a", "+b")[:-3], "cut or edited"),
        (patch_of("+a") + f" b\n+{CALL}\n", "cut or edited"),
    ],
)
def test_a_damaged_patch_never_passes(patch, cause):
    assert cause in refusal("lint", "--patch", "-", input=patch)
