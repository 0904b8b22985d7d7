"""A precompiled header, made with the options that the C++ rules use."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

def _precompiled_header(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    context = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).compilation_context

    # GCC looks beside the header, and reads that as text if its options are not those of the copy.
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    ctx.actions.expand_template(template = ctx.file.src, output = header, substitutions = {})
    compiled = ctx.actions.declare_file(header.basename + ".gch")
    variables = cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ["-x", "c++-header"],
        system_include_directories = context.system_includes,
        use_pic = True,
    )
    action = {"action_name": "c++-compile", "feature_configuration": features}
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(**action),
        arguments = cc_common.get_memory_inefficient_command_line(variables = variables, **action) +
                    [header.path, "-o", compiled.path],
        inputs = depset([header], transitive = [context.headers]),
        outputs = [compiled],
        use_default_shell_env = True,
        mnemonic = "CppPrecompile",
    )
    return [
        DefaultInfo(files = depset([header, compiled])),
        platform_common.TemplateVariableInfo({"PRECOMPILED_HEADER": header.path}),
    ]

precompiled_header = rule(
    implementation = _precompiled_header,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "src": attr.label(allow_single_file = [".h"]),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
