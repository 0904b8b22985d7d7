#include "verify/check/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "support/interrupt.h"
#include "verify/check/judge.h"
#include "verify/check/operands.h"
#include "verify/check/samples.h"

namespace oarlock::check {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// In elements of the operands.
constexpr int64_t kCheap = 1 << 14;  // Drawn as often as helps.
constexpr int64_t kAffordable =
    1 << 18;                          // Tried once at their full size, though they can be cropped.
constexpr int64_t kCostly = 1 << 21;  // If they cannot be cropped, they get few samples.
constexpr int64_t kTooLarge = 1 << 27;
// A small result is drawn again until so many elements have been compared.
constexpr int64_t kEnoughElements = 256;

// Where the old ops reject the integers of a sample, they may be indices, divisors or sizes.
constexpr std::pair<double, double> kTameIntegers[] = {{0, 3}, {0, 1}, {1, 4},
                                                       {1, 1}, {0, 0}, {-1, -1}};

// The old ops do not take these operands, which is nobody's fault.
absl::Status Rejected(const absl::Status& status) {
  return absl::FailedPreconditionError(status.message());
}

absl::Status UnlessRejected(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) ? absl::OkStatus() : status;
}

// The values of one draw.
struct Request {
  Sample sample;
  std::vector<const Value*> nan;  // Leaves that hold nothing else.
  const Value* special = nullptr;
  int64_t turn = 0;  // As for Sampler::Draw.
};

// The numbers at which the ops may change their behaviour.
std::vector<double> ConstantsOf(const Cone& cone) {
  constexpr int64_t kLongestVector = 4096;
  constexpr size_t kMostOfOne = 4;
  std::vector<double> constants;
  const auto add = [&](std::span<const double> values) {
    llvm::append_range(constants, values.first(std::min(values.size(), kMostOfOne)));
  };
  for (const Op* op : cone.ops()) {
    const AttrList none;
    for (const AttrList* list :
         {&op->stored_attrs(), op->schema() ? &op->schema()->defaults : &none}) {
      for (const Attr& attr : *list) {
        add(attr.value.floats);
        if (!attr.value.scalars.empty()) add(attr.value.ToFloats());
      }
    }
  }
  for (const auto& [value, tensor] : cone.constants()) {
    if (tensor.size() <= kLongestVector) add(tensor.ToDoubles());
  }
  return constants;
}

class Comparison {
 public:
  Comparison(const Cone& cone, Context& context, uint64_t seed)
      : cone_(cone),
        context_(context),
        sampler_(seed, Neighbourhoods(ConstantsOf(cone))),
        judge_(cone, context.negligible, seed) {
    for (const auto& [value, tensor] : cone.constants()) constant_elements_ += tensor.size();
  }

  Verdict Run() && {
    const absl::Status status = TryAllSizes();
    return {status, error_, judge_.hands_on_nan()};
  }

 private:
  absl::Status TryAllSizes() {
    absl::Status rejection;
    bool compared = false;
    llvm::DenseSet<uint64_t> tried;
    const auto attempt = [&](const Operands& operands) {
      if (!tried.insert(operands.Identity()).second || (compared && context_.quick))
        return absl::OkStatus();
      const absl::Status status = TrySize(operands);
      compared |= status.ok();
      rejection.Update(status);
      return UnlessRejected(status);
    };
    for (Sizing& sizing : context_.sizings) OARLOCK_RETURN_IF_ERROR(attempt({cone_, sizing}));
    for (const Dim size : {3, 8, 32, 1, 96}) {
      if (compared) break;
      for (const int rank : {2, 4, 3, 1, 5}) OARLOCK_RETURN_IF_ERROR(attempt({cone_, size, rank}));
    }
    return compared ? absl::OkStatus() : rejection;
  }

  // Each size gets ordinary operands, and the first all others, unless a like rewrite has had them.
  absl::Status TrySize(const Operands& operands) {
    const auto [before, after] = operands.Infer();
    if (!before.ok()) return Rejected(before.status());
    if (after.ok() && before->IsStatic() && after->IsStatic() && *before != *after)
      return Wrong(absl::StrCat("was ", *before, " and becomes ", *after), kInfinity, operands);
    const bool first = !context_.quick && elements_compared_ == 0;
    const uint64_t likeness = operands.Likeness() + first;
    const bool familiar = context_.passed.contains(likeness);
    const int64_t cost = operands.elements() + constant_elements_;
    if (familiar && elements_compared_ > 0 && cost > kCheap) return absl::OkStatus();

    // Most rewrites hold at any size. One that does not, such as a sum over 64 as a mean, fails
    // already for ordinary operands.
    const Operands cropped = operands.Cropped();
    const bool crops =
        cropped.elements() < operands.elements() && TrySample(cropped, kOrdinary).ok();
    if (!crops && (operands.elements() > kTooLarge || before->size() > kTooLarge))
      return Rejected(Unsupported("its values are too large"));
    if (!crops || (first && !familiar && operands.elements() <= kAffordable))
      OARLOCK_RETURN_IF_ERROR(TrySample(operands, kOrdinary));
    if (first) {
      static constexpr Sample kFew[] = {kNear, kWhole, kLarge};
      const Operands& sized = crops ? cropped : operands;
      std::span<const Sample> samples = kSamples;
      if (familiar || sized.elements() > kCostly) samples = std::span(kFew).first(familiar ? 1 : 3);
      OARLOCK_RETURN_IF_ERROR(TrySamples(sized, samples));
    }
    context_.passed.insert(likeness);
    return absl::OkStatus();
  }

  // The old ops need not take these.
  absl::Status TrySamples(const Operands& operands, std::span<const Sample> samples) {
    const auto is_fixed = [](const Fact& fact) { return !fact.type || fact.data; };
    if (std::ranges::all_of(operands.facts(), is_fixed)) return absl::OkStatus();
    for (const Sample& sample : samples)
      OARLOCK_RETURN_IF_ERROR(UnlessRejected(TrySample(operands, sample)));
    // To ignore an operand, as x * 0 -> 0 does, is right for ordinary numbers only.
    Request request{{Sample::kUniform, "that are NaN", -2, 2}, cone_.DroppedLeaves()};
    return request.nan.empty() ? absl::OkStatus() : UnlessRejected(TryDraw(operands, request));
  }

  absl::Status TrySample(const Operands& operands, const Sample& sample) {
    OARLOCK_RETURN_IF_ERROR(CheckInterrupt());
    const bool near = sample.kind == Sample::kNearConstants;
    if (near && sampler_.neighbour_count() == 0) return absl::OkStatus();
    const int64_t cost = std::max<int64_t>(operands.elements() + constant_elements_, 1);
    std::vector<const Value*> drawn;
    for (const auto [leaf, fact] : llvm::zip_equal(cone_.leaves(), operands.facts())) {
      if (fact.type && !fact.data) drawn.push_back(leaf);
    }
    if (drawn.empty()) return TryDraw(operands, {sample});
    // Each operand has its turn to be special.
    const int64_t round =
        sample.HasSpecialOperand() ? std::min<int64_t>(drawn.size(), cost > kCheap ? 3 : 8) : 1;
    const int64_t fewest = sample.kind == Sample::kNotFinite ? 2 * round : round;
    const int64_t most = std::min<int64_t>(sample.HasTies() ? 512 : 32, 4 * kCheap / cost);
    const int64_t start = elements_compared_;
    const int64_t enough = start + round * (near ? sampler_.neighbour_count() : kEnoughElements);
    for (int64_t draw = 0; draw < fewest || (draw < most && elements_compared_ < enough); ++draw) {
      const absl::Status status = TryDraw(
          operands, {.sample = sample, .special = drawn[draw % round], .turn = draw / round});
      OARLOCK_RETURN_IF_ERROR(draw == 0 ? status : UnlessRejected(status));
      if (elements_compared_ == start) break;
    }
    return absl::OkStatus();
  }

  Cone::Tensors Draw(const Operands& operands, const Request& request,
                     const std::pair<double, double>* integers) {
    Cone::Tensors leaves;
    for (const auto [leaf, fact] : llvm::zip_equal(cone_.leaves(), operands.facts())) {
      Tensor& tensor = leaves[leaf] = fact.data;
      if (fact.data || !fact.type) continue;
      const Type type = fact.type.WithKind(TypeKind::kDense);
      const auto turn = leaf == request.special ? std::optional(request.turn) : std::nullopt;
      tensor = integers && IsInteger(type.dtype())
                   ? sampler_.DrawIntegers(type, integers->first, integers->second)
                   : sampler_.Draw(request.sample, type, turn);
      if (llvm::is_contained(request.nan, leaf))
        tensor = MapFloats(tensor, [](double) { return std::nan(""); });
      const Dim rows = type.rank() > 0 ? type.dim(0) : 0;
      if (!fact.type.dense()) {
        Rows twice{.height = rows};
        for (Dim row = 0; row < rows; ++row) twice.ids.push_back(row / 2);
        tensor.rows = std::make_shared<Rows>(std::move(twice));
      } else if (sequences_ && rows > 0) {
        tensor.lod = {rows > 1 ? Dims{0, (rows + 2) / 3, rows} : Dims{0, rows}};
      }
    }
    return leaves;
  }

  absl::Status TryDraw(const Operands& operands, const Request& request) {
    const bool has_integers = std::ranges::any_of(operands.facts(), [](const Fact& fact) {
      return !fact.data && IsInteger(fact.type.dtype());
    });
    absl::Status rejection;
    // Until one draw is taken, it is open whether the operands have to be sequences.
    const bool undecided = elements_compared_ == 0;
    for (int way = 0; way < (undecided ? 2 : 1); ++way) {
      if (undecided) sequences_ = way == 1;
      for (int tame = -1; tame < (has_integers ? std::ssize(kTameIntegers) : 0); ++tame) {
        Cone::Tensors known = Draw(operands, request, tame < 0 ? nullptr : &kTameIntegers[tame]);
        const absl::StatusOr<Tensor> before =
            cone_.Evaluate(cone_.old_value(), request.sample, known);
        if (before.ok()) return CompareOn(operands, request.sample, known, *before);
        rejection.Update(before.status());
      }
    }
    return Rejected(rejection);
  }

  absl::Status CompareOn(const Operands& operands, const Sample& sample,
                         const Cone::Tensors& computed, const Tensor& before) {
    Cone::Tensors known = computed;
    const absl::StatusOr<Tensor> after = cone_.Evaluate(cone_.new_value(), sample, known);
    if (absl::IsInvalidArgument(after.status())) {
      return Wrong(absl::StrCat("can no longer be computed: ", after.status().message()), kInfinity,
                   operands);
    }
    if (!after.ok()) return Unsupported(after.status().message());
    if (!before) return *after ? Unsupported("the value is not a tensor") : absl::OkStatus();
    elements_compared_ += before.size();
    const Deviation deviation = judge_.Compare(sample, computed, before, *after);
    if (!deviation.beyond_rounding || AreSameAsWritten(sample, computed)) return absl::OkStatus();
    std::string text = deviation.text;
    if (!cone_.leaves().empty()) absl::StrAppend(&text, ", for operands ", sample.name);
    for (const Value* leaf : cone_.leaves()) {
      const Tensor tensor = computed.lookup(leaf);
      const std::vector<double> numbers = Numbers(tensor);
      if (tensor.dims() == before.dims() && deviation.element >= 0 &&
          deviation.element < std::ssize(numbers))
        absl::StrAppendFormat(&text, "; there %s is %.9g", leaf->name(),
                              numbers[deviation.element]);
    }
    return Wrong(text, deviation.error, operands);
  }

  // An op and its own body are, though the reference computes only the first in f64.
  bool AreSameAsWritten(Sample sample, const Cone::Tensors& computed) const {
    sample.as_written = true;
    Cone::Tensors known;
    for (const Value* leaf : cone_.leaves()) known[leaf] = computed.lookup(leaf);
    const absl::StatusOr<Tensor> before = cone_.Evaluate(cone_.old_value(), sample, known);
    const absl::StatusOr<Tensor> after = cone_.Evaluate(cone_.new_value(), sample, known);
    return before.ok() && after.ok() && !Deviate("", *before, *after, kSameBits).beyond_rounding;
  }

  absl::Status Wrong(std::string_view text, double error, const Operands& operands) {
    error_ = error;
    const auto is_open = [](const Value* leaf) { return !leaf->type().IsStatic(); };
    if (std::ranges::none_of(cone_.leaves(), is_open)) return absl::AbortedError(text);
    return absl::AbortedError(absl::StrCat(text, " (when ", operands.ToString(), ")"));
  }

  const Cone& cone_;
  Context& context_;
  Sampler sampler_;
  Judge judge_;
  int64_t constant_elements_ = 0;
  int64_t elements_compared_ = 0;
  bool sequences_ = false;
  double error_ = 0;
};

}  // namespace

Verdict Compare(const Cone& cone, Context& context, uint64_t seed) {
  return Comparison(cone, context, seed).Run();
}

}  // namespace oarlock::check
