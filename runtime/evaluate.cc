#include "runtime/evaluate.h"

#include <new>

#include "kernels/backend.h"
#include "kernels/evaluate.h"
#include "runtime/machine.h"
#include "support/threads.h"

namespace oarlock {
namespace {

absl::StatusOr<std::vector<Tensor>> EvaluateAlone(Device device, const Op& op,
                                                  std::span<const Tensor> operands) {
  const ThreadScope one(1);  // So that folded weights do not depend on the number of cores.
  SeedSequence seeds(0);
  try {
    return EvaluateOn(device, op, operands, [&] { return seeds.Next(); });
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("there is not enough memory");
  }
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> EvaluateOp(const Op& op, std::span<const Tensor> operands) {
  return EvaluateAlone({}, op, operands);
}

absl::StatusOr<std::vector<Tensor>> EvaluateByBody(const Op& op, std::span<const Tensor> operands) {
  return EvaluateAlone(ReferenceBackend().device, op, operands);
}

}  // namespace oarlock
