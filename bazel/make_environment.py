"""Installs packages from conda-forge in a new folder. It needs only Python 3.10 and its pip.

make_environment.py FOLDER SPEC...

The folder appears whole or not at all. Downloads are kept beside it, so a second try is quick.
"""

import asyncio
import fcntl
import importlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

RATTLER = "py-rattler==0.30.0"


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


@contextmanager
def making(folder: Path) -> Iterator[Path]:
    """Gives a draft that becomes the folder if all goes well. The caller holds the lock."""
    draft = folder.with_name(folder.name + ".draft")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        yield draft
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def import_rattler(cache: Path) -> Any:
    folder = cache / RATTLER.replace("==", "-")
    if not folder.exists():
        say(f"fetching {RATTLER}, which installs the rest")
        with making(folder) as draft:
            python = sys.executable
            if not importlib.util.find_spec("pip"):
                subprocess.run([python, "-m", "venv", draft / "venv"], stdout=2, check=True)
                python = str(draft / "venv/bin/python")
            options = ["--quiet", "--no-user", "--target", str(draft)]
            quiet = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_ROOT_USER_ACTION": "ignore"}
            command = [python, "-m", "pip", "install", *options, RATTLER]
            subprocess.run(command, stdout=2, check=True, env=os.environ | quiet)
    sys.path.insert(0, str(folder))
    return importlib.import_module("rattler")


async def install(folder: Path, specs: list[str]) -> None:
    rattler = import_rattler(folder.parent)
    downloads = folder.parent / "downloads"
    say("choosing packages")
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) >> 20
    say(f"installing {len(records)} packages ({megabytes} MB to download) in {folder}")
    with making(folder) as draft:
        task = asyncio.ensure_future(
            rattler.install(
                records,
                draft,
                alternative_target_prefix=folder,
                cache_dir=downloads,
                show_progress=sys.stderr.isatty(),
            )
        )
        # Without a terminal there is no bar, and a log should still show life.
        start = time.monotonic()
        while not (await asyncio.wait([task], timeout=15))[0]:
            if not sys.stderr.isatty():
                done = len(list(draft.glob("conda-meta/*.json")))
                say(f"{done} of {len(records)} packages after {time.monotonic() - start:.0f} s")
        task.result()
        # The wheel carries some of them.
        for record in records:
            licences = (
                downloads / f"{record.name.source}-{record.version}-{record.build}/info/licenses"
            )
            if licences.is_dir():
                shutil.copytree(licences, draft / "licenses" / record.name.source)


def main(folder: Path, specs: list[str]) -> str:
    """Returns what went wrong, if anything."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.parent / "install.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            if not folder.exists():
                asyncio.run(install(folder, specs))
        except KeyboardInterrupt:
            return "dev: interrupted. Run the command again to go on.\n"
        except Exception as error:
            return (
                f"dev: could not install {folder}: {error}\ndev: run the command again to go on.\n"
            )
    return ""


if __name__ == "__main__":
    failure = main(Path(sys.argv[1]).absolute(), sys.argv[2:])
    print(failure, end="", file=sys.stderr, flush=True)
    # Rattler's threads are still running, and could crash while the interpreter shuts down.
    os._exit(1 if failure else 0)
