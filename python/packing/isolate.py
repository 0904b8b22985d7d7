"""Gives the extension private copies of its C++ libraries. bazel/python.bzl runs the steps.

Paddle loads a oneDNN with the same soname as ours, another OpenMP with the same symbols, and the
system's libstdc++, which may be too old for us. auditwheel would not bundle libstdc++, and renames
only files: two copies of it still share their GNU_UNIQUE symbols, whatever their names. So each
copy here gets a new soname, and each symbol that it defines a new name. auditwheel bundles the C
libraries that remain.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile

PREFIX = "oarlock_"
ENVIRONMENT = Path(sys.prefix) / "lib"
RUNTIMES = {"libstdc++.so.6", "libgomp.so.1"}
SYMBOLS = "symbols.map"
# Highway wants __extendhfdf2, which the system's libgcc_s has only from GCC 12 on. So it alone gets
# a copy. That keeps its names, so that exceptions still go through the system's unwinder.
LIBGCC = "libgcc_s.so.1"
HIGHWAY = "libhwy.so.1"


def patchelf(*arguments: object) -> str:
    command = ["patchelf", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def needed(library: Path) -> list[str]:
    return patchelf("--print-needed", library).split()


def private_name(soname: str) -> str:
    return f"lib{PREFIX}{soname.removeprefix('lib')}"


def closure(roots: list[str]) -> dict[str, list[str]]:
    """The environment's libraries among the roots and all that they need, each with its needs."""
    needs: dict[str, list[str]] = {}
    pending = list(roots)
    while pending:
        name = pending.pop()
        if name not in needs and (ENVIRONMENT / name).exists():
            needs[name] = needed(ENVIRONMENT / name)
            pending += needs[name]
    return needs


def cpp_libraries(roots: list[str]) -> list[str]:
    """The runtimes, and what links them, in the closure of the roots."""
    needs = closure(roots)
    # Some of abseil's small libraries use nothing of the runtime, but their names are C++ too.
    return sorted(
        name for name in needs if RUNTIMES & {name, *needs[name]} or name.startswith("libabsl")
    )


def defined_symbols(library: Path) -> set[str]:
    with library.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        return {
            symbol.name
            for symbol in table.iter_symbols()
            if symbol.name and symbol["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS")
        }


def rename_versions(library: Path) -> None:
    """auditwheel takes these for demands on the system, whichever file they are asked of.

    The loader compares their stored hashes and then their names, so the hashes can stay.
    """
    with library.open("r+b") as file:
        section = ELFFile(file).get_section_by_name(".dynstr")
        strings = section.data()
        for old, new in ("GLIBCXX_", "OARLCXX_"), ("CXXABI_", "OARABI_"), ("GCC_12.", "OAR_12."):
            strings = strings.replace(f"\0{old}".encode(), f"\0{new}".encode())
        file.seek(section["sh_offset"])
        file.write(strings)


def relink(source: Path, target: Path, folder: Path, private: set[str], origin: str) -> None:
    shutil.copyfile(source, target)
    subprocess.run(["x86_64-conda-linux-gnu-strip", "--strip-unneeded", target], check=True)
    rename_versions(target)
    patchelf("--rename-dynamic-symbols", folder / SYMBOLS, target)
    replacements = [
        word
        for name in needed(source)
        if private_name(name) in private
        for word in ("--replace-needed", name, private_name(name))
    ]
    if replacements:
        patchelf(*replacements, target)
    patchelf("--force-rpath", "--set-rpath", f"{origin}:{ENVIRONMENT}", target)


def copy_libraries(roots: Path, folder: Path) -> None:
    names = cpp_libraries(roots.read_text().split())
    symbols = set().union(*(defined_symbols(ENVIRONMENT / name) for name in names))
    (folder / SYMBOLS).write_text("".join(f"{name} {PREFIX}{name}\n" for name in sorted(symbols)))
    for name in [*names, LIBGCC]:
        target = folder / private_name(name)
        private = [*names, LIBGCC] if name == HIGHWAY else names
        relink(ENVIRONMENT / name, target, folder, set(map(private_name, private)), "$ORIGIN")
        patchelf("--set-soname", target.name, target)


def main(step: str, *paths: Path) -> None:
    if step == "list":
        paths[1].write_text("\n".join(sorted(needed(paths[0]))))
    elif step == "libraries":
        copy_libraries(*paths)
    else:
        extension, folder, target = paths
        private = {path.name for path in folder.iterdir()} - {private_name(LIBGCC)}
        run_path = patchelf("--print-rpath", extension).strip().split(":")
        toolkit = [each for each in run_path if any(Path(each).glob("libcud*"))]
        relink(extension, target, folder, private, ":".join([f"$ORIGIN/{folder.name}", *toolkit]))


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
