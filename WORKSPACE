workspace(name = "oarlock")

load("//bazel:conda.bzl", "conda_environment")
load("//bazel:cuda.bzl", "cuda_toolkit")
load("//bazel:python.bzl", "python_repository")

# Bazel's built-in WORKSPACE suffix asks for rules_cc, and would download it.
local_repository(
    name = "rules_cc",
    path = "bazel/stubs/rules_cc",
)

conda_environment(name = "conda")

python_repository(name = "python")

cuda_toolkit(name = "cuda")
