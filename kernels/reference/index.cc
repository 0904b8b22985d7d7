// gather, scatter and nonzero.
#include <algorithm>

#include "kernels/reference/elements.h"

namespace oarlock::reference {
namespace {

// What the indices pick is runs of `run` elements of X.
class Picks {
 public:
  explicit Picks(const KernelSetup& setup)
      : indices_(setup.Ins("Indices")),
        dims_(setup.Input("X").dims()),
        axis_(setup.Int("axis")),
        batch_(setup.Int("batch")) {}

  int64_t run() const { return Product(dims_, axis_ + std::ssize(indices_), std::ssize(dims_)); }

  // Where each run starts, in the order of the result.
  absl::StatusOr<std::vector<int64_t>> Starts(const KernelArgs& args) const {
    const Dims strides = StridesOf(dims_);
    std::vector<int64_t> offsets(indices_[0].type.size());
    for (size_t k = 0; k < indices_.size(); ++k) {
      const Loaded<int64_t> index(args, indices_[k]);
      const int64_t length = dims_[axis_ + k];
      for (int64_t i = 0; i < std::ssize(offsets); ++i) {
        OARLOCK_REQUIRE(index[i] >= 0 && index[i] < length, "the index ", index[i],
                        " is out of range for an axis of length ", length);
        offsets[i] += index[i] * strides[axis_ + k];
      }
    }
    const int64_t per_batch = Product(indices_[0].type.dims(), batch_, indices_[0].type.rank());
    const int64_t between = Product(dims_, batch_, axis_);
    const int64_t block = Product(dims_, axis_, std::ssize(dims_));
    std::vector<int64_t> starts;
    for (int64_t outer = 0; outer < Product(dims_, 0, axis_); ++outer) {
      for (int64_t i = 0; i < per_batch; ++i)
        starts.push_back(outer * block + offsets[outer / between * per_batch + i]);
    }
    return starts;
  }

 private:
  std::vector<Operand> indices_;
  Dims dims_;
  int64_t axis_;
  int64_t batch_;
};

absl::StatusOr<Kernel> PrepareGather(KernelSetup& setup, Result out) {
  return Kernel([=, x = setup.In("X"), picks = Picks(setup)](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<int64_t> starts, picks.Starts(args));
    const size_t width = SizeOf(out.type.dtype());
    const size_t bytes = picks.run() * width;
    for (size_t i = 0; i < starts.size(); ++i)
      std::memcpy(args.Out(out) + i * bytes, args.In(x) + starts[i] * width, bytes);
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareScatter(KernelSetup& setup, Result out) {
  const Operand x = setup.In("X");
  const Operand updates = setup.In("Updates");
  const Combine combine = CombineOf(setup);
  return InWidest(out.type.dtype(), [&]<typename T>(T) {
    return Kernel([=, picks = Picks(setup)](KernelArgs& args) -> absl::Status {
      OARLOCK_ASSIGN_OR_RETURN(const std::vector<int64_t> starts, picks.Starts(args));
      const Loaded<T> old(args, x);
      const Loaded<T> given(args, updates);
      return Store<T>(args, out, [&](T* result) {
        CopyBytes(result, old.data(), out.type.size() * sizeof(T));
        const int64_t run = picks.run();
        const T* next = given.data();
        for (int64_t start : starts) {
          for (int64_t i = start; i < start + run; ++i)
            result[i] = Combined(combine, result[i], *next++);
        }
      });
    });
  });
}

absl::StatusOr<Kernel> PrepareNonzero(KernelSetup& setup, Result out) {
  return Kernel([=, x = setup.In("X")](KernelArgs& args) -> absl::Status {
    std::vector<int64_t> positions;
    for (int64_t i = 0; i < x.type.size(); ++i) {
      if (args.In<uint8_t>(x)[i]) positions.push_back(i);
    }
    OARLOCK_RETURN_IF_ERROR(args.Allocate(out, {std::ssize(positions)}));
    std::ranges::copy(positions, args.Out<int64_t>(out));
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterPrimitive("gather", PrepareGather);
  RegisterPrimitive("scatter", PrepareScatter);
  RegisterPrimitive("nonzero", PrepareNonzero);
}

}  // namespace oarlock::reference
