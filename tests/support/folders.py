"""A model whose weights `-p inference` changes, and ways to see what a save did to a folder."""

import os
from pathlib import Path


def linear(first: float = 1, scale: float = 10) -> str:
    """For x = [[1, 2]] it gives `scale` times [first + 6.5, 9]."""
    return f"""
var %b : f32[2] persistable is_parameter = [0.5, -1]
var %w : f32[2,2] persistable is_parameter = [{first}, 2, 3, 4]
%x = feed : f32[1,2]
%m = matmul_v2(%x, %w)
%a = elementwise_add(%m, %b)
%y = scale(%a) {{scale = {scale}}}
fetch %y
"""


WEIGHTLESS = linear().replace(" = [0.5, -1]", "").replace(" = [1, 2, 3, 4]", "")


def contents(folder: Path) -> dict[str, bytes | str]:
    """Of each file at any depth, hidden ones too; of a link, where it leads."""
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }
