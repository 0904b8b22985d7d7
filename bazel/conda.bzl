"""Presents the conda environment as the repository @conda."""

def _conda_environment(ctx):
    prefix = ctx.getenv("CONDA_PREFIX")
    if not prefix:
        fail("CONDA_PREFIX is not set: run Bazel as ./dev bazel ARGS")
    for folder in ["bin", "include", "lib", "libexec"]:
        ctx.symlink(prefix + "/" + folder, folder)
    ctx.template("BUILD.bazel", Label("//bazel:conda.BUILD"), {"{prefix}": prefix})

conda_environment = repository_rule(implementation = _conda_environment)
