load(":toolkit.bzl", "LIBRARY_FOLDERS")

package(default_visibility = ["//visibility:public"])

constraint_setting(name = "toolkit")

constraint_value(
    name = "absent",
    constraint_setting = ":toolkit",
)

# Without a toolkit, `//...` leaves out whatever depends on this.
cc_library(
    name = "libraries",
    hdrs = glob(
        [
            "cudnn/*.h",
            "include/*.h",
            "include/*.hpp",
            "include/crt/*",
            "include/nv/**",
        ],
        allow_empty = True,
    ),
    includes = [
        "cudnn",
        "include",
    ],
    linkopts = [option + folder for folder in LIBRARY_FOLDERS for option in [
        "-L",
        "-Wl,-rpath,",
    ]] + [
        "-lcublasLt",
        "-lcudnn",
        "-lnvrtc",
    ],
    target_compatible_with = [] if LIBRARY_FOLDERS else [":absent"],
)

cc_library(
    name = "runtime",
    linkopts = ["-lcudart"],
    deps = [":libraries"],
)
