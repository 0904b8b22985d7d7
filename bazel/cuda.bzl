"""Presents the machine's CUDA toolkit, if it has one, as the repository @cuda."""

def _find(folders, name):
    found = [folder for folder in folders if folder.get_child(name).exists]
    return found[0] if found else None

def _cuda_toolkit(ctx):
    nvcc = ctx.getenv("OARLOCK_NVCC")  # From ./dev, since Bazel has a PATH of its own.
    folders = []
    if nvcc:
        nvcc = ctx.path(nvcc).realpath
        root = nvcc.dirname.dirname
        system = ctx.path("/usr/include")
        cudnn = _find([root.get_child("include"), system.get_child("x86_64-linux-gnu"), system], "cudnn.h")
        libraries = [root.get_child("lib64"), root.get_child("lib"), ctx.path("/usr/lib/x86_64-linux-gnu")]
        folders = [_find(libraries, name) for name in ["libcublasLt.so", "libcudnn.so"]]
        if cudnn and all(folders):
            ctx.symlink(root.get_child("include"), "include")
            for header in cudnn.readdir():
                if header.basename.startswith("cudnn"):
                    ctx.symlink(header, "cudnn/" + header.basename)
        else:
            print("nvcc is there, but cuBLASLt or cuDNN is not: building without CUDA")
            nvcc, folders = None, []
    ctx.symlink(Label("//bazel:cuda.BUILD"), "BUILD.bazel")
    ctx.file("toolkit.bzl", "NVCC = %r\nLIBRARY_FOLDERS = %r\n" % (
        str(nvcc) if nvcc else None,
        [str(folder) for folder in folders],
    ))

cuda_toolkit = repository_rule(implementation = _cuda_toolkit)
