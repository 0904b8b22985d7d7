#include "tests/property/bodies.h"

#include <algorithm>
#include <cmath>

#include "ir/body.h"
#include "ir/devices.h"
#include "ir/text/printer.h"
#include "runtime/evaluate.h"
#include "tests/property/interpret.h"
#include "verify/as_written.h"
#include "verify/generator/dice.h"

namespace oarlock {
namespace {

using Tensors = std::vector<Tensor>;

// A complex number counts as two.
std::vector<double> Numbers(const Tensor& tensor) {
  if (ElementsOf(tensor.dtype()) != kComplexes) return tensor.ToDoubles();
  const DType part = tensor.dtype() == DType::kC64 ? DType::kF32 : DType::kF64;
  return Tensor(part, Dims{2 * tensor.size()}, tensor.shared_data()).ToDoubles();
}

// Kernels differ in which way a NaN or an overflow takes; tests/ops pins down those that matter.
bool IsOrdinary(const Tensor& tensor) {
  return !tensor.rows &&
         (!IsFloat(tensor.dtype()) ||
          std::ranges::all_of(Numbers(tensor), [](double x) { return std::abs(x) < 1e18; }));
}

double Rounding(DType dtype) { return SizeOf(dtype) == 2 ? 1e-2 : 1e-6; }

// Judges results by the reference's. Each element may be off by a little of itself and of its
// tensor, by what rounding does to it inside the body, and by what it moves when the operands are
// off by a few roundings.
class Comparison {
 public:
  Comparison(const Op& op, std::span<const Tensor> operands, Tensors want)
      : op_(op), operands_(operands), want_(std::move(want)), slack_(want_.size()) {
    for (size_t r = 0; r < want_.size(); ++r) {
      const std::vector<double> numbers = Numbers(want_[r]);
      double largest = 0;
      for (double x : numbers)
        largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
      const bool inexact = ElementsOf(want_[r].dtype()) & kInexact;
      const double unit = inexact ? Rounding(want_[r].dtype()) : 0;
      for (double x : numbers) slack_[r].push_back(unit * (20 * std::abs(x) + 4 * largest + 1));
    }
  }

  absl::Status Judge(const Tensors& got) {
    constexpr int kMostShakings = 24;
    absl::Status status;
    for (int i = 0; !(status = Compare(got)).ok() && i < kMostShakings; ++i)
      Allow(EvaluateAsWritten(op_, i == 0 ? operands_ : Shaken()).value_or(want_));
    return status;
  }

 private:
  absl::Status Compare(const Tensors& got) const {
    for (const Value& result : op_.results()) {
      const size_t r = result.index();
      if (!result.HasUses()) continue;
      const std::string_view slot = op_.SlotOf(result).name.str();
      OARLOCK_REQUIRE(got[r].dims() == want_[r].dims(), slot, " is ", got[r].TypeName(),
                      ", and in the reference ", want_[r].TypeName());
      const std::vector<double> ours = Numbers(got[r]);
      const std::vector<double> theirs = Numbers(want_[r]);
      for (size_t i = 0; i < theirs.size(); ++i) {
        // At a pole, or outside the domain, formulas that are equal elsewhere part ways.
        if (!std::isfinite(theirs[i]) || std::abs(theirs[i]) > 1e30) continue;
        OARLOCK_REQUIRE(std::abs(ours[i] - theirs[i]) <= slack_[r][i] || std::isinf(slack_[r][i]),
                        "element ", i, " of ", slot, " is ", ours[i], ", and in the reference ",
                        theirs[i]);
      }
    }
    return absl::OkStatus();
  }

  Tensors Shaken() {
    Tensors shaken(operands_.begin(), operands_.end());
    for (const Use& use : op_.operands()) {
      Tensor& operand = shaken[use.index()];
      if (!IsFloat(operand.dtype()) || IsSetupData(use)) continue;
      std::vector<double> numbers = operand.ToDoubles();
      for (double& x : numbers) x *= 1 + Rounding(operand.dtype()) * (dice_.Below(5) - 2);
      const Lod lod = operand.lod;
      operand = Tensor::FromDoubles(operand.dtype(), operand.dims(), numbers);
      operand.lod = lod;
    }
    return shaken;
  }

  void Allow(const Tensors& moved) {
    for (size_t r = 0; r < want_.size(); ++r) {
      const std::vector<double> before = Numbers(want_[r]);
      const std::vector<double> after = Numbers(moved[r]);
      for (size_t i = 0; i < before.size() && after.size() == before.size(); ++i) {
        const double change = std::isnan(after[i]) ? INFINITY : std::abs(after[i] - before[i]);
        slack_[r][i] = std::max(slack_[r][i], 4 * change);
      }
    }
  }

  const Op& op_;
  std::span<const Tensor> operands_;
  Tensors want_;
  std::vector<std::vector<double>> slack_;
  Dice dice_{0};
};

absl::Status CheckOp(const Op& op, std::span<const Tensor> operands, const Tensors& got,
                     const KnownValues& known) {
  absl::StatusOr<Tensors> want = EvaluateByBody(op, operands);
  // A kernel need not look at an op whose results are empty.
  if (!want.ok() && std::ranges::all_of(got, std::logical_not(), &Tensor::size))
    return absl::OkStatus();
  if (!want.ok()) return InContext(want.status(), "the reference");
  // Random numbers differ from one kernel to another.
  if (!op.IsPure() || !std::ranges::all_of(operands, IsOrdinary) ||
      !std::ranges::all_of(got, [](const Tensor& result) { return !result.rows; }))
    return absl::OkStatus();
  Comparison comparison(op, operands, *std::move(want));
  OARLOCK_RETURN_IF_ERROR(InContext(comparison.Judge(got), "the kernel"));
  // The body that `decompose` puts in differs from the reference's for these.
  const auto is_open_or_half = [](const Use& use) {
    return use.get() && (!use.get()->type().IsStatic() || IsHalf(use.get()->type().dtype()));
  };
  const auto is_typed = [](const Use& use) {
    return !use.get() || use.get()->type().dtype() != DType::kUnknown;
  };
  if (!op.schema()->body || std::ranges::none_of(op.operands(), is_open_or_half) ||
      !std::ranges::all_of(op.operands(), is_typed))
    return absl::OkStatus();
  const absl::StatusOr<Expansion> body = ExpandForProgram(op, known);
  if (IsUndecided(body.status())) return absl::OkStatus();
  const absl::StatusOr<Tensors> open =
      body.ok() ? EvaluateExpansion(*body, operands, EvaluateByBody) : body.status();
  return InContext(open.ok() ? comparison.Judge(*open) : open.status(), "the body for a program");
}

}  // namespace

absl::Status CheckBodies(const GeneratedProgram& network) {
  OARLOCK_ASSIGN_OR_RETURN(const KnownValues known,
                           InferTypes(*network.graph, {.evaluate = EvaluateOp}));
  absl::Status status;
  Interpret(*network.graph, network.inputs, [&](const Op& op, std::span<const Tensor> operands) {
    absl::StatusOr<Tensors> got = EvaluateOp(op, operands);
    if (!status.ok() || !got.ok() || (!op.schema()->body && !HasTrait(op, Trait::kPrimitive)))
      return got;
    std::string types;
    for (const Tensor& operand : operands) absl::StrAppend(&types, " ", operand.TypeName());
    status = InContext(CheckOp(op, operands, *got, known), PrintOp(op) + " on" + types);
    return got;
  });
  return status;
}

}  // namespace oarlock
