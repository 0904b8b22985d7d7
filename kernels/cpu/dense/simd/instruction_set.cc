// ONEDNN_MAX_CPU_ISA caps Highway's targets too, so that one variable tries another machine's path.
#include "kernels/cpu/dense/simd/instruction_set.h"

#include "hwy/targets.h"
#include "oneapi/dnnl/dnnl.h"

namespace oarlock {
namespace {

bool Has(dnnl_cpu_isa_t wanted) { return (dnnl_get_effective_cpu_isa() & wanted) == wanted; }

bool FollowOneDnn() {
  // A better target has a lower bit.
  if (!Has(dnnl_cpu_isa_avx512_core))
    hwy::DisableTargets(Has(dnnl_cpu_isa_avx2) ? HWY_AVX2 - 1 : 2 * HWY_AVX2 - 1);
  return true;
}

[[maybe_unused]] const bool kFollowsOneDnn = FollowOneDnn();

}  // namespace

bool HasVnni() {
  static const bool has = Has(dnnl_cpu_isa_avx512_core_vnni);
  return has;
}

}  // namespace oarlock
