# Every tool and library of the build. ./dev installs them; versions are exact so that all machines agree.
name: oarlock
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
  - gxx_linux-64=14.4.0
  - lld=21.1.8
  - libprotobuf=6.33.5
  - libabseil=20260107.1
  - llvmdev=21.1.8
  - zlib=1.3.2
  - zstd=1.5.7
  - onednn=3.13.4
  - libhwy=1.4.0
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - libzip=1.12.1
  - catch2=3.16.0
  - python=3.11.17
  - numpy=2.4.6
  - pytest=9.1.1
  - lit=22.1.1
  - buildifier=8.5.1
  - clang-tools=21.1.8
  - ruff=0.16.9
  - mypy=2.3.0
  - graphviz=14.1.2
  - nanobind=2.12.0
  - auditwheel=6.6.0
  - patchelf=0.19.2
  - clangxx=21.1.8
  - compiler-rt=21.1.8
