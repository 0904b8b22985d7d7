package(default_visibility = ["//visibility:public"])

exports_files([
    "bin/clang-tidy",
    "bin/protoc",
    "bin/x86_64-conda-linux-gnu-clang++.cfg",
    "libexec/llvm/FileCheck",
])

filegroup(
    name = "onnx_proto",
    srcs = ["lib/python3.11/site-packages/onnx/onnx.proto"],
)

# The run path lets a binary start from any folder with nothing activated.
cc_library(
    name = "prefix",
    includes = ["include"],
    linkopts = [
        "-L{prefix}/lib",
        "-Wl,-rpath,{prefix}/lib",
        "-Wl,--as-needed",
        "-pthread",
        "-ldl",
    ],
    visibility = ["//visibility:private"],
)

cc_library(
    name = "abseil",
    hdrs = glob(["include/absl/**"]),
    linkopts = ["-l" + path[len("lib/lib"):-len(".so")] for path in glob(
        ["lib/libabsl_*.so"],
        exclude = [
            "lib/*flags*",
            "lib/*mock*",
            "lib/*matchers*",
            "lib/*test*",
        ],
    )],
    deps = [":prefix"],
)

cc_library(
    name = "protobuf",
    hdrs = glob([
        "include/google/protobuf/**",
        "include/utf8_*.h",
    ]),
    linkopts = ["-lprotobuf"],
    deps = [":abseil"],
)

cc_library(
    name = "llvm",
    srcs = [
        # do not sort
        "lib/libLLVMSupport.a",
        "lib/libLLVMDemangle.a",
    ],
    hdrs = glob([
        "include/llvm-c/**",
        "include/llvm/ADT/**",
        "include/llvm/Config/**",
        "include/llvm/Support/**",
    ]),
    linkopts = [
        "-lz",
        "-lzstd",
    ],
    deps = [":prefix"],
)

cc_library(
    name = "onednn",
    hdrs = glob([
        "include/dnnl*",
        "include/oneapi/dnnl/**",
    ]),
    linkopts = ["-ldnnl"],
    deps = [":prefix"],
)

cc_library(
    name = "highway",
    hdrs = glob(["include/hwy/**"]),
    linkopts = ["-lhwy"],
    deps = [":prefix"],
)

cc_library(
    name = "z3",
    hdrs = glob(["include/z3*.h"]),
    linkopts = ["-lz3"],
    deps = [":prefix"],
)

cc_library(
    name = "eigen",
    hdrs = glob(["include/eigen3/**"]),
    includes = ["include/eigen3"],
)

cc_library(
    name = "cli11",
    hdrs = glob(["include/CLI/**"]),
    deps = [":prefix"],
)

cc_library(
    name = "json",
    hdrs = glob(["include/nlohmann/**"]),
    deps = [":prefix"],
)

cc_library(
    name = "libzip",
    hdrs = glob([
        "include/zconf.h",
        "include/zip*.h",
        "include/zlib.h",
    ]),
    linkopts = [
        "-lzip",
        "-lz",
    ],
    deps = [":prefix"],
)

cc_library(
    name = "libfuzzer",
    srcs = glob(["lib/clang/*/lib/linux/libclang_rt.fuzzer_no_main-x86_64.a"]),
    linkopts = ["-Wl,--undefined=LLVMFuzzerRunDriver"],
)

cc_library(
    name = "catch2",
    testonly = True,
    hdrs = glob(["include/catch2/**"]),
    linkopts = [
        "-lCatch2Main",
        "-lCatch2",
    ],
    deps = [":prefix"],
)
