"""Compiles CUDA sources."""

load("@cuda//:toolkit.bzl", "NVCC")

_OPTIONS = [
    "-std=c++20",
    "-O3",
    "--expt-relaxed-constexpr",
    # Each step rounds, as it does on the host.
    "--fmad=false",
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=sm_90",
    "-gencode=arch=compute_100,code=sm_100",
    "-gencode=arch=compute_90,code=compute_90",
    "-Xptxas=--warn-on-spills,--warning-as-error",
    "-Werror=all-warnings",
    "-Xcompiler=-fPIC,-fvisibility=hidden",
    "-ccbin=x86_64-conda-linux-gnu-g++",
]

def with_nvcc(labels):
    """The labels if the machine has a CUDA toolkit, and otherwise none."""
    return labels if NVCC else []

def nvcc_object(name, src, hdrs):
    """Machine code for sm_80, sm_90 and sm_100 that spills no register, and PTX for other GPUs."""
    native.genrule(
        name = name,
        srcs = [src] + hdrs,
        outs = [name + ".pic.o"],
        cmd = "%s %s -I. -c $(location %s) -o $@" % (NVCC, " ".join(_OPTIONS), src),
        message = "Compiling " + src,
        target_compatible_with = [] if NVCC else ["@cuda//:absent"],
    )
