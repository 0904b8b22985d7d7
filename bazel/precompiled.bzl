"""A precompiled header, made with the options that the C++ rules use."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load(":rules.bzl", "COPTS")

def _precompiled_header(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    context = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).compilation_context

    header = ctx.file.src
    compiled = ctx.actions.declare_file(ctx.label.name + ".pch")
    options = ["-c", "-x", "c++-header", "-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
    variables = cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + COPTS + options + ctx.attr.copts,
        system_include_directories = context.system_includes,
        use_pic = True,
    )
    action = {"action_name": "c++-compile", "feature_configuration": features}

    # The header comes as input, or its absolute path would be among the dependencies of each source.
    ctx.actions.run_shell(
        command = 'header=$1 && shift && "$@" - <"$header"',
        arguments = [header.path, cc_common.get_tool_for_action(**action), "-o", compiled.path] +
                    cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        inputs = depset([header], transitive = [context.headers]),
        outputs = [compiled],
        # This keeps the path of the checkout out of the result, as it does for the C++ rules.
        env = {"PWD": "/proc/self/cwd"},
        use_default_shell_env = True,
        mnemonic = "CppPrecompile",
    )
    return [
        DefaultInfo(files = depset([compiled])),
        platform_common.TemplateVariableInfo({"PRECOMPILED_HEADER": compiled.path}),
    ]

precompiled_header = rule(
    implementation = _precompiled_header,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "src": attr.label(allow_single_file = [".h"]),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
