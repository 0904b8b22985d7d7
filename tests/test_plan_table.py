"""`oarlock plan` on a table of buffers."""

import csv
import io
import itertools

import pytest

from support.cli import EXAMPLES, oarlock, refusal, report
from support.corpus import CORPUS, needs_shared

# No more than 5 bytes are ever alive, yet no placement has room in 5.
EXAMPLE = EXAMPLES / "placement" / "buffers.csv"


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def assert_placed(problem, placed, capacity):
    table = rows(placed.read_text())
    assert [{**row, "offset": 0} for row in table] == [
        {**row, "offset": 0} for row in rows(problem.read_text())
    ]
    boxes = [[int(row[key]) for key in ("lower", "upper", "offset", "size")] for row in table]
    assert all(0 <= offset <= capacity - size for _, _, offset, size in boxes)
    for a, b in itertools.combinations(boxes, 2):
        assert a[1] <= b[0] or b[1] <= a[0] or a[2] + a[3] <= b[2] or b[2] + b[3] <= a[2], (a, b)


@needs_shared
@pytest.mark.parametrize("name", "ABCDEFGHIJK")
def test_challenging_cases(tmp_path, name):
    problem = CORPUS / "minimalloc" / "challenging" / f"{name}.1048576.csv"
    oarlock("plan", problem, "--capacity", "1MiB", "-o", tmp_path / "placed.csv")
    assert_placed(problem, tmp_path / "placed.csv", 1048576)


def test_without_a_capacity_the_arena_is_made_small(tmp_path):
    assert report("plan", EXAMPLE, "-o", tmp_path / "placed.csv") == {
        "verdict": "placed",
        "buffers": 8,
        "arena_bytes": 6,
        "lower_bound_bytes": 5,
    }
    assert_placed(EXAMPLE, tmp_path / "placed.csv", 6)


@pytest.mark.parametrize(
    ("flags", "status", "verdict", "cause"),
    [
        (["--capacity", 4], 1, "impossible", "5 bytes are alive at once"),
        (["--capacity", 5], 1, "impossible", "ruled out every placement"),
        (["--capacity", 5, "--search-budget", 0], 2, "budget spent", "--search-budget"),
    ],
)
def test_failures_are_told_apart(tmp_path, flags, status, verdict, cause):
    (tmp_path / "placed.csv").write_text("as it was")
    message = oarlock("plan", EXAMPLE, *flags, "-o", tmp_path / "placed.csv", status=status).stderr
    assert verdict in message and cause in message
    assert (tmp_path / "placed.csv").read_text() == "as it was"
    assert report("plan", EXAMPLE, *flags, status=status)["verdict"] == verdict


CLEAN = 'id,lower,upper,size,offset\n"a,""1",0,3,4,0\nb,3,9,2,0\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        'My buffers;;\r\n\r\nid;lower;upper;size;\r\n"a,""1";0;3;4,0;\r\n;;;;\r\nb;3;9;2;',
        'id\t lower \tupper\tsize\n"a,""1"\t"0"\t3.0\t+4\n\nb\t 3\t9\t2\n\n',
    ],
)
def test_tables_as_they_are_saved(tmp_path, text, encoding):
    (tmp_path / "p.csv").write_text(text, encoding=encoding, newline="")
    assert oarlock("plan", tmp_path / "p.csv", "-o", "-").stdout == CLEAN


def test_columns_are_found_by_name(tmp_path):
    (tmp_path / "p.csv").write_text("Size,note,UPPER,Lower\n4,x,2,0\n0,,1,1\n3,,5,1\n")
    assert report("plan", tmp_path / "p.csv")["arena_bytes"] == 7


def test_the_header_says_what_the_separator_is(tmp_path):
    (tmp_path / "p.csv").write_text("Size, in bytes\nname, if any;size;lower;upper\na|b, c;4;0;2\n")
    placed = oarlock("plan", tmp_path / "p.csv", "-o", "-").stdout
    assert placed == '"name, if any",size,lower,upper,offset\n"a|b, c",4,0,2,0\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line names the columns"),
        ("lower,upper,size,size\n", "line 1: two columns are named size"),
        ("lower,upper,size\n0,1,2\n0,1\n", "line 3: size is missing"),
        ("lower,upper,size\n0,1,1,024\n", "line 2: the row has 4 cells"),
        ("lower;upper;size\n0;1;1.000\n", "line 2: size is '1.000'"),
        ("lower,upper,size\n0,1,1.05E+06\n", "line 2: size is '1.05E+06'"),
        ("lower,upper,size\n2,1,2\n", "upper (1) is less than lower (2)"),
        ("lower,upper,size\n0,1,-2\n", "size is negative"),
        ('lower,upper,size\n0,1,"2\n', "line 2: a quotation mark is never closed"),
        ("lower,upper,size\n" + f"0,1,{2**60}\n" * 2, "line 3: the sizes add up"),
        ("id,lower,upper,size\na,0,1,2\nb,1,2,3\nTotal,1,3,5\n", "line 4: this row adds up"),
        ("lower,upper,size,alignment\n0,1,2,8\n", "alignment is not supported"),
    ],
)
def test_bad_tables(tmp_path, text, cause):
    (tmp_path / "p.csv").write_text(text)
    assert cause in refusal("plan", tmp_path / "p.csv")


@pytest.mark.parametrize(("size", "fits"), [("1KiB", True), ("1 k", True), ("1kB", False)])
def test_units(tmp_path, size, fits):
    (tmp_path / "p.csv").write_text("lower,upper,size\n0,1,1024\n")
    oarlock("plan", tmp_path / "p.csv", "--capacity", size, status=0 if fits else 1)
    assert "is not a size" in refusal("plan", tmp_path / "p.csv", "--capacity", f"{size}x")
