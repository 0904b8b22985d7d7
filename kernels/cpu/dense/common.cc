#include "kernels/cpu/dense/common.h"

#include <algorithm>

namespace oarlock {

absl::StatusOr<DType> CommonDType(const OpView& op, const std::vector<std::string_view>& slots) {
  std::string_view first;
  for (std::string_view slot : slots) {
    if (!op.Has(slot)) continue;
    if (first.empty()) first = slot;
    OARLOCK_REQUIRE(op.Input(slot).dtype() == op.Input(first).dtype(), first, " is ",
                    op.Input(first), ", but ", slot, " is ", op.Input(slot));
  }
  return op.Input(first).dtype();
}

KernelFactory ByFloatType(std::vector<std::string_view> slots, KernelFactory for_float,
                          KernelFactory for_double) {
  return [=](KernelSetup& setup) -> absl::StatusOr<Kernel> {
    OARLOCK_ASSIGN_OR_RETURN(const DType dtype, CommonDType(setup, slots));
    if (dtype == DType::kF32) return for_float(setup);
    if (dtype == DType::kF64 && for_double) return for_double(setup);
    return Unsupported("the element type ", dtype, " is not supported");
  };
}

absl::StatusOr<Epilogue> EpilogueOf(const OpView& op, std::string_view attr) {
  const std::string_view name = op.String(attr);
  if (name.empty()) return Epilogue();
  if (name == "relu") return Epilogue{Epilogue::kRelu};
  if (name == "relu6") return Epilogue{Epilogue::kClamp, 0, 6};
  if (name == "hard_swish") return Epilogue{Epilogue::kGate, 0, 6, 1.0F / 6, 3};
  if (name == "hard_sigmoid") {
    return Epilogue{Epilogue::kRamp, 0, 1, static_cast<float>(op.Float("slope")),
                    static_cast<float>(op.Float("offset"))};
  }
  return Unsupported(attr, "=", name, " is not supported");
}

bool PackedStorage::NeedsFilling() {
  if (memory_) return !constant_;
  memory_ = AllocateBytes(std::max<int64_t>(bytes_, 1));
  return true;
}

Kernel ZeroResults(std::vector<Result> results) {
  return [results = std::move(results)](KernelArgs& args) {
    for (const Result& result : results) {
      if (result) std::fill_n(args.Out(result), result.type.byte_size(), std::byte{0});
    }
    return absl::OkStatus();
  };
}

}  // namespace oarlock
