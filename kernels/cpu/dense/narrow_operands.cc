#include "kernels/cpu/dense/narrow_operands.h"

#include <algorithm>
#include <bit>

#include "ir/schema.h"
#include "kernels/body_kernel.h"

namespace oarlock {

NarrowOperands::NarrowOperands(const KernelSetup& setup, const Operand& weight, int64_t depth)
    : weight_(weight), form_{weight.type.dtype()} {
  constexpr int64_t kMostTerms = 1 << 16;  // Whose sum fits in an i32.
  if (narrow() && !IsHalf(form_.dtype) && form_.dtype != DType::kI8)
    Raise(Invalid("the weight is ", weight.type, ", but the input is f32"));
  if (!setup.op().schema()->FindInput("WeightScale")) {
    Require(!narrow(), "the weight is ", weight.type, ", but the input is f32");
    return;
  }
  scales_ = setup.In("WeightScale");
  if (scales_ && !scales_.constant) Raise(Unsupported("WeightScale is not constant"));
  rounding_ = {static_cast<float>(setup.Float("input_scale")), setup.Int("round_type") == 0};
  if (rounding_.scale == 0) return;
  form_.words = setup.Bool("rectified") ? &Tiles().naturals : &Tiles().integers;
  if (!scales_ || depth > kMostTerms || !(rounding_.scale > 1e-30F))
    Raise(Unsupported("this product is not computed in integers"));
  body_ = OrRaise(PrepareBody(setup));
}

std::string NarrowOperands::Layout() const {
  if (!narrow()) return "";
  return absl::StrCat(" ", form_.dtype, " ", word_size(), " ",
                      std::bit_cast<uint32_t>(rounding_.scale));
}

float NarrowOperands::Zero() const {
  return form_.words ? std::bit_cast<float>(form_.words->offset * 0x01010101U) : 0;
}

bool NarrowOperands::Stage(const float* source, int64_t runs, int64_t count, float* target) const {
  if (!form_.words) {
    std::copy_n(source, runs * count, target);
    return true;
  }
  if (count % word_size() == 0) count *= std::exchange(runs, 1);
  const int64_t words = Elements(count);
  bool numbers = true;
  for (int64_t run = 0; run < runs; ++run) {
    numbers &= form_.words->quantize(source + run * count, count, rounding_,
                                     reinterpret_cast<uint32_t*>(target) + run * words);
  }
  return numbers;
}

void NarrowOperands::Pack(const KernelArgs& args, PackedMatrix& matrix, int64_t first,
                          int64_t column_stride,
                          llvm::function_ref<int64_t(int64_t)> row_offset) const {
  matrix.PackNarrow(args.In(weight_) + first * column_stride * SizeOf(form_.dtype), row_offset,
                    column_stride, scales_ ? args.In<float>(scales_) + first : nullptr,
                    (form_.words ? rounding_.scale / 127.0 : 1) / 127);
}

}  // namespace oarlock
