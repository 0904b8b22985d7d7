"""The C++ rules of this project, with its compiler options."""

COPTS = [
    "-Wall",
    "-Wextra",
    "-Werror",
    "-Wno-missing-field-initializers",
    "-Wno-sign-compare",
    # GCC reports these inside library headers, after inlining.
    "-Wno-array-bounds",
    "-Wno-maybe-uninitialized",
    "-Wno-stringop-overflow",
    "-Wno-stringop-overread",
]

_PRECOMPILED = Label("//bazel:precompiled")

def oarlock_library(name, copts = [], **kwargs):
    """Starts each source from bazel/common.h, precompiled, which halves the time of a build."""
    header = ["-include", "$(PRECOMPILED_HEADER)"]

    # Where the options differ from those of the precompiled header, GCC reads its text, and Clang fails.
    header_for_clang = [] if copts else header
    native.cc_library(
        name = name,
        additional_compiler_inputs = [_PRECOMPILED],
        copts = COPTS + select({
            Label("//bazel:sanitize"): header_for_clang,
            "//conditions:default": header,
        }) + copts,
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
