// Kernels that put pooled maxima back where they were found.
#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cpu/tensor/common.h"

namespace oarlock::tensor_ops {
namespace {

// Where indices repeat the last element stays, so it alone has a gradient.
absl::StatusOr<Kernel> PrepareUnpool(KernelSetup& setup, const Result& out) {
  const bool backward = setup.Has("Out@GRAD");
  const Operand in = setup.In(backward ? "Out@GRAD" : "X");
  const Operand indices = setup.In("Indices");
  const int64_t planes = out.type.dim(0) * out.type.dim(1);
  const int64_t maxima = indices.type.size() / planes;
  const int64_t pixels = (backward ? in.type : out.type).size() / planes;
  const int64_t bytes = ElementBytes(out.type);
  const int64_t workspace = setup.ReserveWorkspace(planes * pixels);
  return Kernel([=](KernelArgs& args) {
    bool* taken = args.workspace<bool>(workspace);
    std::fill_n(taken, planes * pixels, false);
    FillZeros(args.Out(out), out.type.byte_size());
    for (int64_t i = planes * maxima; i-- > 0;) {
      const int64_t place = args.In<int32_t>(indices)[i];
      if (place == -1) continue;  // Its window held no number.
      OARLOCK_REQUIRE(place >= 0 && place < pixels, "Indices holds ", place,
                      ", outside an image of ", pixels, " pixels");
      const int64_t pixel = i / maxima * pixels + place;
      if (std::exchange(taken[pixel], true)) continue;
      std::memcpy(args.Out(out) + (backward ? i : pixel) * bytes,
                  args.In(in) + (backward ? pixel : i) * bytes, bytes);
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("unpool unpool3d", "Out", PrepareUnpool);
  RegisterSingle("unpool_grad unpool3d_grad", "X@GRAD", PrepareUnpool);
}

}  // namespace oarlock::tensor_ops
