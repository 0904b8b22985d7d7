"""Runs clang-tidy on each C++ source as a cached action. `./dev lint` applies this aspect."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain")

# The environment has GCC's built-in headers and not Clang's. Clang cannot read the intrinsics among
# them, so it is shown the portable paths of abseil and Highway.
_FLAGS = [
    "-std=c++20",
    "-w",
    "-nostdinc",
    "-U__SSE__",
    "-U__SSE2__",
    "-DHWY_COMPILE_ONLY_EMU128",
    "-DHWY_DISABLE_CACHE_CONTROL",
    "-D__malloc__(...)=__malloc__",
]

def _clang_tidy(target, ctx):
    if CcInfo not in target or target.label.workspace_name:
        return []
    private = getattr(ctx.rule.attr, "implementation_deps", [])
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in [target] + private],
    )
    flags = ctx.actions.args().add_all(_FLAGS)
    flags.add_all(context.defines, format_each = "-D%s")
    flags.add_all(target[CcInfo].compilation_context.local_defines, format_each = "-D%s")
    flags.add_all(context.quote_includes, before_each = "-iquote")
    flags.add_all(context.includes, before_each = "-I")
    flags.add_all(context.system_includes, before_each = "-isystem")
    built_in = find_cpp_toolchain(ctx).built_in_include_directories
    flags.add_all([path for path in built_in if "/c++" in path], before_each = "-isystem")
    flags.add_all([path for path in built_in if "/c++" not in path], before_each = "-idirafter")

    stamps = []
    for source in getattr(ctx.rule.files, "srcs", []):
        if source.extension != "cc" or not source.is_source:
            continue
        stamp = ctx.actions.declare_file("_tidy/%s/%s.ok" % (target.label.name, source.short_path))
        ctx.actions.run_shell(
            command = 'stamp=$1 && shift && "$@" >"$stamp" 2>&1 || { cat "$stamp" && false; }',
            arguments = [stamp.path, ctx.file._tool.path, "--quiet", source.path, "--", flags],
            inputs = depset([source, ctx.file._config], transitive = [context.headers]),
            tools = [ctx.file._tool],
            outputs = [stamp],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy,
    attrs = {
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_tool": attr.label(default = "@conda//:bin/clang-tidy", allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)
