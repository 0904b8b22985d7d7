// Generated kernels, and the primitives that are neither generated nor in another file here.
#include "kernels/codegen/generate.h"
#include "kernels/cuda/generate/compile.h"
#include "kernels/cuda/ops/lines.h"
#include "ops/prim/prim.h"

namespace oarlock::cuda {
namespace {

absl::Status WriteScan(StagedKernel& staged, const Place& out) {
  const KernelSetup& setup = staged.setup;
  OARLOCK_ASSIGN_OR_RETURN(const auto shape, elementwise::SplitAround(out.dims, setup.Int("axis")));
  staged.Then(Scanning(setup.In("X"), out, shape, codegen::FoldOf(CombineOf(setup))));
  return absl::OkStatus();
}

absl::Status WriteSort(StagedKernel& staged, const Place& out) {
  const KernelSetup& setup = staged.setup;
  OARLOCK_ASSIGN_OR_RETURN(const auto shape, elementwise::SplitAround(out.dims, setup.Int("axis")));
  SortLines(staged, setup.In("X"), out, shape, setup.Bool("descending"));
  return absl::OkStatus();
}

absl::Status WriteWindow(StagedKernel& staged, const Place& out) {
  const KernelSetup& setup = staged.setup;
  const Place x = setup.In("X");
  const Dims sizes = setup.Ints("sizes");
  if (x.dims.size() > FoldWindows::kMaxRank) return Unsupported("it has too many axes");
  FoldWindows job{.starts = {static_cast<int>(x.dims.size())},
                  .window = {static_cast<int>(sizes.size())},
                  .taps = Product(sizes),
                  .fold = codegen::FoldOf(CombineOf(setup))};
  const Dims strides = Selection::Whole(x.dims).strides;
  for (int i = 0; i < job.starts.rank; ++i) {
    job.starts.lengths[i] = out.dims.rbegin()[i];
    job.starts.strides[i] = strides.rbegin()[i];
    if (i >= job.window.rank) continue;
    job.starts.strides[i] *= setup.Ints("strides").rbegin()[i];
    job.window.lengths[i] = sizes.rbegin()[i];
    job.window.strides[i] = strides.rbegin()[i] * setup.Ints("dilations").rbegin()[i];
  }
  staged.Then(Doing({x.dtype}, out.size, {x, out}, [=](KernelArgs& args) mutable {
    job.x = x.Address(args);
    job.y = out.Address(args);
    return job;
  }));
  return absl::OkStatus();
}

absl::Status WriteRandom(StagedKernel& staged, const Place& out) {
  if (staged.setup.Int("seed") != 0) return Unsupported("its own seed asks for Paddle's sequence");
  // No more bits than the type holds, so that nothing is rounded up to 1.
  const int bits = out.dtype == DType::kF64 ? 53 : out.dtype == DType::kF32 ? 24 : 8;
  staged.Then(Doing({out.dtype}, out.size, {out}, [=](KernelArgs& args) {
    return DrawUniform{out.Address(args), Stream::Of(args.stream()).Carry(args.NextSeed()), bits};
  }));
  return absl::OkStatus();
}

}  // namespace

OARLOCK_KERNELS {
  codegen::RegisterGeneratedKernels(
      Device::kCuda,
      {.chains = Compile, .copy = Copying, .fill = Filling, .refuse_zeros = RefusingZeros});
  RegisterSingle("prim.scan", "Out", WriteScan);
  RegisterSingle("prim.sort", "Out", WriteSort);
  RegisterSingle("prim.window", "Out", WriteWindow);
  RegisterSingle("prim.random", "Out", WriteRandom);
}

}  // namespace oarlock::cuda
