"""Times writing the page of a large program, and opening it in headless Chromium.

Opening lasts from navigation to the first frame after the page has loaded. The yardstick is
Graphviz's picture of the same program with every op, opened in the same browser. Each time is the
median of several.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from _measure import launch, print_table

from support import browser, corpus
from support.cli import BINARY

MODEL = corpus.CORPUS / "made" / "gpt2-small-train"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=5)
    runs = range(parser.parse_known_args()[0].repeat)
    if not MODEL.is_dir() or not browser.CHROMIUM:
        print(f"view: skipped, as it {browser.ABSENT if MODEL.is_dir() else corpus.ABSENT}")
        return
    tab = browser.Browser()
    rows = [["file", "MB", "writing, CPU s", "opening, s", "ratio to the picture"]]
    picture = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for suffix, pipeline in (".svg", "none"), (".html", "none"), (".html", "run-training"):
            path = Path(folder) / f"view{suffix}"
            command = BINARY, "view", MODEL, "-p", pipeline, "-o", path
            writing = statistics.median(launch(*command).cpu_seconds for _ in runs)
            opening = statistics.median(tab.open(path) for _ in runs)
            picture = picture or opening
            figures = path.stat().st_size / 1e6, writing, opening, opening / picture
            rows.append([f"`{suffix}`, `-p {pipeline}`", *(f"{figure:.2f}" for figure in figures)])
    tab.close()
    print_table(rows)


if __name__ == "__main__":
    main()
