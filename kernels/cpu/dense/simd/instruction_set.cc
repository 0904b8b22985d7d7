// ONEDNN_MAX_CPU_ISA caps Highway's targets too, so that one variable tries another machine's path.
#include "hwy/targets.h"
#include "oneapi/dnnl/dnnl.h"

namespace oarlock {
namespace {

bool FollowOneDnn() {
  const dnnl_cpu_isa_t isa = dnnl_get_effective_cpu_isa();
  const auto has = [&](dnnl_cpu_isa_t wanted) { return (isa & wanted) == wanted; };
  // A better target has a lower bit.
  if (!has(dnnl_cpu_isa_avx512_core)) {
    hwy::DisableTargets(has(dnnl_cpu_isa_avx2) ? HWY_AVX2 - 1 : 2 * HWY_AVX2 - 1);
  }
  return true;
}

[[maybe_unused]] const bool kFollowsOneDnn = FollowOneDnn();

}  // namespace
}  // namespace oarlock
