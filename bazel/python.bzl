"""Presents a Python and nanobind as the repository @python, and lays out the package."""

_BUILD = """
package(default_visibility = ["//visibility:public"])

exports_files(["launcher"])

cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    hdrs = glob(["include/**", "nanobind/include/**", "nanobind/ext/**"]),
    copts = ["-Os", "-fno-strict-aliasing", "-fvisibility=hidden"],
    includes = ["include", "nanobind/include", "nanobind/ext/robin_map/include"],
    linkstatic = True,
    textual_hdrs = glob(["nanobind/src/*"]),
)
"""

def _ask(ctx, python, expression):
    answer = ctx.execute([python, "-I", "-c", expression])
    if answer.return_code:
        fail(answer.stderr)
    return answer.stdout.strip()

def _python(ctx):
    own = ctx.getenv("CONDA_PREFIX") + "/bin/python"

    # `./dev wheel` names another, to build for a different version.
    python = ctx.getenv("OARLOCK_PYTHON") or own
    ctx.symlink(_ask(ctx, python, "import sysconfig; print(sysconfig.get_path('include'))"), "include")
    ctx.symlink(_ask(ctx, own, "import nanobind; print(nanobind.__path__[0])"), "nanobind")
    ctx.file("launcher", "#!%s\nfrom oarlock.__main__ import main\n\nmain()\n" % python)
    ctx.file("BUILD.bazel", _BUILD)

python_repository = repository_rule(implementation = _python)

def _python_package(ctx):
    def isolate(step, inputs, output):
        ctx.actions.run(
            executable = "python",
            arguments = ["-I", ctx.file._isolate.path, step] + [file.path for file in inputs + [output]],
            inputs = inputs + [ctx.file._isolate],
            outputs = [output],
            use_default_shell_env = True,
            mnemonic = "Isolate",
        )
        return output

    # The list seldom changes when the extension does, so the libraries stay cached.
    extension = ctx.file.extension
    needed = isolate("list", [extension], ctx.actions.declare_file("needed.txt"))
    libraries = isolate("libraries", [needed], ctx.actions.declare_directory("oarlock/_libs"))
    files = [libraries, isolate("extension", [extension, libraries], ctx.actions.declare_file("oarlock/_core.so"))]
    for plugin in ctx.files.plugins:
        files.append(isolate("extension", [plugin, libraries], ctx.actions.declare_file("oarlock/" + plugin.basename)))
    for source in ctx.files.srcs:
        files.append(ctx.actions.declare_file("oarlock/" + source.basename))
        ctx.actions.symlink(output = files[-1], target_file = source)

    # The stubs of `oarlock.op` list what the build's own schemas say.
    files.append(ctx.actions.declare_file("oarlock/_op_methods.pyi"))
    ctx.actions.run_shell(
        command = 'set -o pipefail; "$1" ops --json | python -I "$2" >"$3"',
        arguments = [ctx.file.command.path, ctx.file._signatures.path, files[-1].path],
        inputs = [ctx.file.command, ctx.file._signatures],
        outputs = [files[-1]],
        use_default_shell_env = True,
        mnemonic = "OpStubs",
    )

    # A copy, since Python looks for the package beside the script's real path.
    files.append(ctx.actions.declare_file("oarlock-python"))
    ctx.actions.expand_template(template = ctx.file._launcher, output = files[-1], is_executable = True)
    return [DefaultInfo(files = depset(files))]

python_package = rule(
    doc = "The folder oarlock, ready to import, and the command oarlock-python beside it.",
    implementation = _python_package,
    attrs = {
        "command": attr.label(allow_single_file = True),
        "extension": attr.label(allow_single_file = True),
        "plugins": attr.label_list(doc = "Libraries that the extension loads from its own folder.", allow_files = True),
        "srcs": attr.label_list(allow_files = True),
        "_isolate": attr.label(default = "//python:packing/isolate.py", allow_single_file = True),
        "_launcher": attr.label(default = "@python//:launcher", allow_single_file = True),
        "_signatures": attr.label(default = "//python:oarlock/_signatures.py", allow_single_file = True),
    },
)
