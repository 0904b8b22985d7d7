#include "support/halves.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "support/halves.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename From, typename To>
int64_t ConvertVectors(const void* source, void* target, int64_t count) {
  const hn::ScalableTag<float> floats;
  const hn::Rebind<From, decltype(floats)> from;
  const hn::Rebind<To, decltype(floats)> to;
  const hn::Repartition<uint8_t, decltype(from)> from_bytes;
  const hn::Repartition<uint8_t, decltype(to)> to_bytes;
  constexpr int64_t kLanes = hn::MaxLanes(floats);
  // Older machines have no instruction for f16.
  const int64_t whole = kLanes < 8 ? 0 : count / kLanes * kLanes;
  for (int64_t i = 0; i < whole; i += kLanes) {
    const uint8_t* in = static_cast<const uint8_t*>(source) + i * sizeof(From);
    uint8_t* out = static_cast<uint8_t*>(target) + i * sizeof(To);
    const auto x = hn::BitCast(from, hn::LoadU(from_bytes, in));
    if constexpr (sizeof(From) < sizeof(To)) {
      hn::StoreU(hn::BitCast(to_bytes, hn::PromoteTo(to, x)), to_bytes, out);
    } else {
      hn::StoreU(hn::BitCast(to_bytes, hn::DemoteTo(to, x)), to_bytes, out);
    }
  }
  return whole;
}

}  // namespace

int64_t Widen(DType half, const void* source, void* target, int64_t count) {
  return half == DType::kF16 ? ConvertVectors<hwy::float16_t, float>(source, target, count)
                             : ConvertVectors<hwy::bfloat16_t, float>(source, target, count);
}

int64_t Round(DType half, const void* source, void* target, int64_t count) {
  return half == DType::kF16 ? ConvertVectors<float, hwy::float16_t>(source, target, count)
                             : ConvertVectors<float, hwy::bfloat16_t>(source, target, count);
}

}  // namespace oarlock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock {

HWY_EXPORT(Widen);
HWY_EXPORT(Round);

int64_t WidenHalves(DType half, const void* source, void* target, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(Widen)(half, source, target, count);
}

int64_t RoundToHalves(DType half, const void* source, void* target, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(Round)(half, source, target, count);
}

}  // namespace oarlock
#endif
