"""Prints one total for the JUnit reports of `./dev test`, with `./dev lint` as one more test.

usage: count_results.py TEST_STATUS LINT_STATUS
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def main() -> int:
    test_status, lint_status = map(int, sys.argv[1:])
    reports = [*Path(".out/reports").glob("*.xml"), *Path("bazel-testlogs").rglob("test.xml")]
    counts = Counter(
        outcome(case) for report in reports for case in ElementTree.parse(report).iter("testcase")
    )
    if test_status and not counts["failed"]:  # A build error or a crash leaves no report.
        counts["failed"] += 1
    counts["failed" if lint_status else "passed"] += 1
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
