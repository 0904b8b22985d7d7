"""Presents the CUDA toolkit that ./dev has found, if any, as the repository @cuda."""

_TOOLKIT = """
LIBRARY_FOLDERS = %r

def with_toolkit(labels):
    return labels if LIBRARY_FOLDERS else []
"""

def _find(folders, name):
    found = [folder for folder in folders if folder.get_child(name).exists]
    return found[0] if found else None

def _cuda_toolkit(ctx):
    root = ctx.getenv("OARLOCK_CUDA_TOOLKIT")
    folders = []
    if root:
        # Conda's packages have the toolkit under `targets`, and Debian's have cuDNN under /usr.
        roots = [ctx.path(root + "/targets/x86_64-linux"), ctx.path(root), ctx.path("/usr")]
        headers = [each.get_child(name) for each in roots for name in ["include", "include/x86_64-linux-gnu"]]
        libraries = [each.get_child(name) for each in roots for name in ["lib64", "lib", "lib/x86_64-linux-gnu"]]
        wanted = {name: _find(headers, name) for name in ["cublasLt.h", "cudnn.h"]}
        names = ["libcublasLt.so", "libcudart.so", "libcudnn.so", "libnvrtc.so"]
        wanted |= {name: _find(libraries, name) for name in names}
        missing = [name for name, folder in wanted.items() if not folder]
        if missing:
            print("%s lacks %s, so this build has no CUDA back end" % (root, ", ".join(missing)))
        else:
            folders = {str(wanted[name]): None for name in names}.keys()
            ctx.symlink(wanted["cublasLt.h"], "include")
            for header in wanted["cudnn.h"].readdir():
                if header.basename.startswith("cudnn"):
                    ctx.symlink(header, "cudnn/" + header.basename)
    ctx.symlink(Label("//bazel:cuda.BUILD"), "BUILD.bazel")
    ctx.file("toolkit.bzl", _TOOLKIT % folders)

cuda_toolkit = repository_rule(implementation = _cuda_toolkit)
