#include "kernels/cpu/dense/common.h"

#include <algorithm>

#include "kernels/weight_cache.h"

namespace oarlock {

KernelFactory ByFloatType(std::vector<std::string_view> slots, KernelFactory for_float,
                          KernelFactory for_double) {
  return [=](KernelSetup& setup) -> absl::StatusOr<Kernel> {
    const auto first = std::ranges::find_if(slots, [&](auto slot) { return setup.Has(slot); });
    const Type type = setup.Input(*first);
    if (type.dtype() != DType::kF32 && (type.dtype() != DType::kF64 || !for_double))
      return Unsupported("the element type ", type.dtype(), " is not supported");
    for (std::string_view slot : slots) {
      OARLOCK_REQUIRE(!setup.Has(slot) || setup.Input(slot).dtype() == type.dtype(), *first, " is ",
                      type, ", but ", slot, " is ", setup.Input(slot));
    }
    return type.dtype() == DType::kF32 ? for_float(setup) : for_double(setup);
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

PackedStorage::PackedStorage(const KernelSetup& setup, std::string layout, int64_t bytes,
                             const Operand& weights, const Operand& bias, const Operand& scales)
    : cache_(setup.target().weights),
      layout_(std::move(layout)),
      bytes_(bytes),
      weights_(weights),
      bias_(bias),
      scales_(scales) {}

float* PackedStorage::Get(const KernelArgs& args, llvm::function_ref<void(float*)> fill) {
  const bool constant = weights_.constant && (!bias_ || bias_.constant);
  if (!memory_ || !constant) {
    std::shared_ptr<std::byte>& kept =
        constant && cache_
            ? cache_->At(layout_, args.In(weights_), args.In(bias_), args.In(scales_))
            : memory_;
    if (!kept || !constant) {
      const std::shared_ptr<std::byte> memory = kept ? kept : AllocateBytes(bytes_);
      fill(reinterpret_cast<float*>(memory.get()));
      kept = memory;
    }
    memory_ = kept;
  }
  return reinterpret_cast<float*>(memory_.get());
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
