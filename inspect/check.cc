#include "inspect/check.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "inspect/cone.h"
#include "ir/dims.h"
#include "ir/regions.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 25;
constexpr int64_t kEnoughElements = 256;
// A larger tensor repeats this many random values; a prime, so that no two rows agree.
constexpr int64_t kMaxDrawn = 65537;

// Each shows faults that the others hide: a wrong bound needs large values, and a wrong epsilon
// small ones.
struct Range {
  double low;
  double high;
  double integers;  // They lie within plus or minus this.
};
constexpr Range kRanges[] = {{-2, 2, 8}, {-8, 8, 1e3}, {1e-3, 5e-2, 1e11}};

// Tried in turn, until the old ops accept one.
struct Setting {
  Dim size;      // Of every unknown dimension; 0 gives each symbol its own.
  bool indices;  // Integers are 0 or 1.
  bool crop;
};
constexpr Setting kSettings[] = {{0, false}, {8, false}, {8, true},
                                 {32, true}, {1, true},  {96, true}};

// The batch and the sides of an image. Equal sides stay equal.
Dims Cropped(Type type) {
  constexpr Dim kSide = 12;
  Dims dims = type.dims();
  if (dims.size() < 4) return dims;
  if (dims[0] > kSide) dims[0] = 2;
  for (Dim& side : std::span(dims).subspan(2)) {
    if (side > 2 * kSide) side = kSide + side % 5;
  }
  return dims;
}

class Comparison {
 public:
  Comparison(const Cone& cone, const Value& old_value, const Value& new_value, uint64_t seed)
      : cone_(cone),
        old_(old_value),
        new_(new_value),
        random_(seed),
        leaves_(cone.FreeLeaves(old_value)) {
    const std::vector<const Value*> kept = cone.FreeLeaves(new_value, true);
    std::ranges::copy_if(leaves_, std::back_inserter(dropped_), [&](const Value* leaf) {
      return IsFloat(leaf->type().dtype()) && !llvm::is_contained(kept, leaf);
    });
    std::ranges::copy_if(cone.FreeLeaves(new_value), std::back_inserter(leaves_),
                         [&](const Value* leaf) { return !llvm::is_contained(leaves_, leaf); });
  }

  // kAborted if the two differ, and another error if they cannot be compared.
  absl::Status Run() {
    // Most rewrites hold for images of any size. Only a failure needs the full one.
    const auto is_large = [](const Value* leaf) {
      return Cropped(leaf->type()) != leaf->type().dims();
    };
    if (std::ranges::any_of(leaves_, is_large) && RunWith({.crop = true}).ok())
      return absl::OkStatus();
    absl::Status status;
    for (const Setting& setting : kSettings) {
      status = RunWith(setting);
      if (status.ok() || absl::IsAborted(status) || leaves_.empty()) break;
    }
    return status;
  }

  // After kAborted.
  double error() const { return error_; }

 private:
  absl::Status RunWith(const Setting& setting) {
    for (const Range& range : kRanges) {
      constexpr int kMaxTrials = 32;
      int64_t compared = 0;
      for (int trial = 0; trial < kMaxTrials && compared < kEnoughElements; ++trial) {
        OARLOCK_ASSIGN_OR_RETURN(Cone::Tensors known, Draw(setting, range));
        OARLOCK_ASSIGN_OR_RETURN(const int64_t size, CompareOn(known));
        if (leaves_.empty()) return absl::OkStatus();
        compared += size;
        // A small result of a large operand, such as its shape, gains nothing from more trials.
        const auto is_large = [&](const Value* leaf) { return known[leaf].size() > kMaxDrawn; };
        if (std::ranges::any_of(leaves_, is_large)) break;
      }
    }
    // To ignore an operand, as x * 0 -> 0 does, is right for ordinary numbers only.
    if (dropped_.empty()) return absl::OkStatus();
    OARLOCK_ASSIGN_OR_RETURN(Cone::Tensors known, Draw(setting, kRanges[0]));
    const double nan = std::numeric_limits<double>::quiet_NaN();
    for (const Value* leaf : dropped_)
      known[leaf] =
          Tensor::FromDoubles(leaf->type().dtype(), known[leaf].dims(), std::span(&nan, 1));
    return CompareOn(known).status();
  }

  absl::StatusOr<Cone::Tensors> Draw(const Setting& setting, const Range& range) {
    Cone::Tensors known;
    for (const Value* leaf : leaves_) {
      const Type type = leaf->type();
      Dims dims = setting.crop ? Cropped(type) : type.dims();
      for (Dim& dim : dims) {
        if (!IsKnown(dim)) dim = setting.size > 0 ? setting.size : 5 + SymbolId(dim) % 7;
      }
      const Type sized = type.WithDims(dims);
      if (!type.ranked() || !sized.IsStatic() || sized.size() > kMaxElements)
        return Unsupported("there are no random values of type ", WithoutSymbols(type));
      const bool real = IsFloat(type.dtype());
      const bool bits = !real && (setting.indices || type.dtype() == DType::kBool);
      const double bound = std::min(
          range.integers, std::ldexp(1.0, 8 * static_cast<int>(SizeOf(type.dtype())) - 1) - 1);
      std::uniform_real_distribution<double> uniform(real   ? range.low
                                                     : bits ? 0
                                                            : -bound,
                                                     real   ? range.high
                                                     : bits ? 2
                                                            : bound);
      std::vector<double> values(std::min(sized.size(), kMaxDrawn));
      for (double& value : values) value = real ? uniform(random_) : std::floor(uniform(random_));
      const Tensor drawn = Tensor::FromDoubles(type.dtype(), Dims{std::ssize(values)}, values);
      Tensor& tensor = known[leaf] = Tensor(type.dtype(), dims);
      for (int64_t at = 0; at < tensor.byte_size(); at += drawn.byte_size()) {
        std::copy_n(drawn.data(), std::min(drawn.byte_size(), tensor.byte_size() - at),
                    tensor.mutable_data() + at);
      }
    }
    return known;
  }

  // Returns the number of elements.
  absl::StatusOr<int64_t> CompareOn(Cone::Tensors& known) {
    OARLOCK_ASSIGN_OR_RETURN(const Tensor before, cone_.Evaluate(old_, known));
    const absl::StatusOr<Tensor> after = cone_.Evaluate(new_, known);
    if (absl::IsInvalidArgument(after.status()))
      return absl::AbortedError(
          absl::StrCat("can no longer be computed: ", after.status().message()));
    OARLOCK_RETURN_IF_ERROR(after.status());
    if (!before || !*after) return Unsupported("the value is not a tensor");
    const Deviation deviation = Deviate(old_.name(), before, *after);
    if (deviation.beyond_rounding) {
      error_ = deviation.error;
      return absl::AbortedError(deviation.text);
    }
    return before.size();
  }

  const Cone& cone_;
  const Value& old_;
  const Value& new_;
  std::mt19937_64 random_;
  double error_ = std::numeric_limits<double>::infinity();
  std::vector<const Value*> leaves_;
  std::vector<const Value*> dropped_;  // Floats that only the old value reads.
};

}  // namespace

void RewriteChecker::Check(Rewriter& rewriter, const Value& old_value, const Value& new_value) {
  if (!status_.ok()) return;
  const Rewrite& rewrite = rewriter.current();
  double error = 0;
  const auto compare = [&](bool deeper) {
    const Cone cone(rewriter, old_value, new_value, deeper);
    Comparison comparison(cone, old_value, new_value, seed_ + rewrite.number);
    const absl::Status status = comparison.Run();
    if (!deeper) error = comparison.error();
    return status;
  };
  const Op* op = old_value.op();
  absl::Status status = Unsupported("the old value is not the result of a pure op");
  if (op && op->regions().empty() && op->IsPure()) status = compare(false);
  // The rule may rest on how an existing value was made, as relu(relu(x)) -> relu(x) does.
  const bool existing = new_value.op() && new_value.op()->origin() != rewrite.number;
  if (absl::IsAborted(status) && existing && compare(true).ok()) status = absl::OkStatus();

  std::string& obstacle = obstacles_[rewrite.number];
  if (absl::IsAborted(status)) {
    wrong_rewrite_ = rewrite.number;
    deviation_ = {std::string(old_value.name()), error, true, std::string(status.message())};
    status_ = absl::AbortedError(absl::StrCat(
        "rewrite ", rewrite.number, " is wrong: ", rewrite.pattern, " (pass ", rewrite.pass,
        ") at ", rewrite.site.ToString(), ": ", old_value.name(), " ", status.message()));
  } else if (!status.ok()) {
    obstacle = status.message();
  }
}

std::vector<RewriteChecker::Unchecked> RewriteChecker::UncheckedRewrites(
    const Record& record) const {
  std::vector<Unchecked> unchecked;
  for (const Rewrite& rewrite : record.rewrites()) {
    const auto obstacle = obstacles_.find(rewrite.number);
    if (obstacle == obstacles_.end()) {
      unchecked.push_back({&rewrite, "it replaces no value"});
    } else if (!obstacle->second.empty()) {
      unchecked.push_back({&rewrite, obstacle->second});
    }
  }
  return unchecked;
}

}  // namespace oarlock
