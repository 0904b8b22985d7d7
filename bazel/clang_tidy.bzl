"""Runs clang-tidy on each C++ source as a cached action. `./dev lint` applies this aspect."""

load(":rules.bzl", "USE_PRECOMPILED")

# Highway's other targets would only repeat each loop.
_FLAGS = ["-std=c++20", "-w", "-DHWY_COMPILE_ONLY_STATIC"]

def _clang_tidy(target, ctx):
    if CcInfo not in target or target.label.workspace_name:
        return []
    private = getattr(ctx.rule.attr, "implementation_deps", [])
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in [target] + private],
    )
    flags = ctx.actions.args().add_all(_FLAGS).add("--config=" + ctx.file._compiler.path)
    flags.add_all(context.defines, format_each = "-D%s")
    flags.add_all(target[CcInfo].compilation_context.local_defines, format_each = "-D%s")
    flags.add_all(context.quote_includes, before_each = "-iquote")
    flags.add_all(context.includes, before_each = "-I")
    flags.add_all(context.system_includes, before_each = "-isystem")
    flags.add_all(USE_PRECOMPILED).add(ctx.file._precompiled)

    stamps = []
    for source in getattr(ctx.rule.files, "srcs", []):
        if source.extension != "cc" or not source.is_source:
            continue
        stamp = ctx.actions.declare_file("_tidy/%s/%s.ok" % (target.label.name, source.short_path))
        ctx.actions.run_shell(
            command = 'stamp=$1 && shift && "$@" >"$stamp" 2>&1 || { cat "$stamp" && false; }',
            arguments = [stamp.path, ctx.file._tool.path, "--quiet", source.path, "--", flags],
            inputs = depset([source, ctx.file._config, ctx.file._precompiled], transitive = [context.headers]),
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
        "_compiler": attr.label(default = "@conda//:bin/x86_64-conda-linux-gnu-clang++.cfg", allow_single_file = True),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_precompiled": attr.label(default = "//bazel:precompiled_for_lint", allow_single_file = True),
        "_tool": attr.label(default = "@conda//:bin/clang-tidy", allow_single_file = True),
    },
)
