"""The C++ rules of this project, with its compiler options."""

COPTS = [
    "-Wall",
    "-Wextra",
    "-Werror",
    "-Wno-missing-field-initializers",
    "-Wno-sign-compare",
    # The environment's abseil and protobuf are built by GCC, which names some templates as Clang 17 did.
    "-fclang-abi-compat=17",
]

# That leaves AVX-512, AVX2 and the baseline.
HIGHWAY_TARGETS = [
    "HWY_DISABLED_TARGETS='(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)'",
]

_PRECOMPILED = Label("//bazel:precompiled")

# Bazel knows when the header is stale. Clang's own test compares times, which a disk cache changes.
USE_PRECOMPILED = ["-Xclang", "-fno-validate-pch", "-include-pch"]

def oarlock_library(name, copts = [], **kwargs):
    """Starts each source from bazel/common.h, precompiled, which halves the time of a build."""
    native.cc_library(
        name = name,
        additional_compiler_inputs = [_PRECOMPILED],
        copts = COPTS + USE_PRECOMPILED + ["$(PRECOMPILED_HEADER)"] + copts,
        linkstatic = True,
        toolchains = [_PRECOMPILED],
        **kwargs
    )

def oarlock_binary(name, copts = [], **kwargs):
    native.cc_binary(name = name, copts = COPTS + copts, **kwargs)

def oarlock_test(name, deps = [], **kwargs):
    """A Catch2 test. Its own code is not optimised, which halves the time to compile it."""
    native.cc_test(
        name = name,
        copts = COPTS + ["-O0", "-U_FORTIFY_SOURCE"],
        deps = deps + ["@conda//:catch2"],
        **kwargs
    )
