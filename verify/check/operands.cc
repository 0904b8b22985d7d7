#include "verify/check/operands.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "ir/dims.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::check {
namespace {

// Cropping ends at so many elements.
constexpr int64_t kFewElements = 4096;
// Unequal dimensions get unequal ones of these, in turn.
constexpr Dim kCroppedSizes[] = {7, 9, 10, 11, 12};

llvm::hash_code HashOf(const Tensor& tensor) {
  const auto* bytes = reinterpret_cast<const char*>(tensor.data());
  return llvm::hash_combine_range(bytes, bytes + (tensor ? tensor.byte_size() : 0));
}

bool Agree(const Operands::Results& results) {
  return results.before.ok() && results.after.ok() && *results.before == *results.after;
}

}  // namespace

Operands::Operands(const Cone& cone, Sizing& sizing) : cone_(&cone) {
  for (const Value* leaf : cone.leaves()) {
    Fact& fact = facts_.emplace_back(sizing.Of(*leaf));
    // A weight that is no constant may be trained.
    if (!leaf->op() && IsFloat(fact.type.dtype())) fact.data = {};
  }
}

Operands::Operands(const Cone& cone, Dim size, int rank) : cone_(&cone) {
  for (const Value* leaf : cone.leaves()) {
    const Type type = leaf->type();
    Dims dims = type.ranked() ? type.dims() : Dims(rank, kDynamic);
    std::ranges::replace_if(dims, std::not_fn(IsKnown), size);
    const DType dtype = type.dtype() == DType::kUnknown ? DType::kF32 : type.dtype();
    facts_.push_back({type ? Type(type.kind(), dtype, dims) : type});
  }
}

int64_t Operands::elements() const {
  int64_t total = 0;
  for (const Fact& fact : facts_) total += std::max<int64_t>(fact.type.size(), 0);
  return total;
}

Operands::Results Operands::Infer() const {
  std::unordered_map<const Value*, Fact> known;
  for (const auto [leaf, fact] : llvm::zip_equal(cone_->leaves(), facts_)) {
    const Type type = fact.type;
    const bool tensor = type.dense() || (type.kind() == TypeKind::kSelectedRows && type.rank() > 0);
    const bool numbers = tensor && type.WithKind(TypeKind::kDense).IsStatic() &&
                         Tensor::FromInts(DType::kI64, {}, Dims{0}).Cast(type.dtype());
    if (type && !numbers) {
      const absl::Status status = Unsupported("there are no random values of type ", type);
      return {status, status};
    }
    known[leaf] = fact;
  }
  for (const auto& [value, tensor] : cone_->constants()) {
    known[value] = {Type(tensor.dtype(), tensor.dims()),
                    tensor.size() <= kMaxKnownElements ? tensor : Tensor()};
  }
  size_t done = 0;
  for (const Op* op : cone_->ops()) {
    absl::StatusOr<std::vector<Fact>> results = InferFacts(
        *op, [&](const Value& value) -> const Fact& { return known[&cone_->Resolve(value)]; });
    if (!results.ok() && done < cone_->old_op_count()) return {results.status(), results.status()};
    if (!results.ok()) return {known[&cone_->old_value()].type, results.status()};
    for (const Value& result : op->results()) known[&result] = (*results)[result.index()];
    ++done;
  }
  return {known[&cone_->old_value()].type, known[&cone_->new_value()].type};
}

Operands Operands::Cropped() const {
  Operands best = *this;
  if (elements() <= kFewElements || !Agree(Infer())) return best;
  std::set<Dim, std::greater<>> large;
  int most_axes = 0;
  for (const Fact& fact : facts_) {
    for (const Dim dim : fact.type.dims()) {
      if (dim > std::ranges::max(kCroppedSizes)) large.insert(dim);
    }
    most_axes = std::max(most_axes, fact.type.rank());
  }
  size_t turn = 0;
  for (const Dim size : large) {
    const Dim cropped = kCroppedSizes[turn++ % std::size(kCroppedSizes)];
    // On all axes at once, and then on each: the side of an image may equal its channels by chance.
    for (int only = -1; only < most_axes && best.elements() > kFewElements; ++only) {
      Operands tried = best;
      for (Fact& fact : tried.facts_) {
        if (fact.data || !fact.type) continue;
        Dims dims = fact.type.dims();
        for (int axis = 0; axis < std::ssize(dims); ++axis) {
          if (dims[axis] == size && (only < 0 || axis == only)) dims[axis] = cropped;
        }
        fact.type = fact.type.WithDims(dims);
      }
      if (tried.elements() < best.elements() && Agree(tried.Infer())) best = std::move(tried);
    }
  }
  return best;
}

uint64_t Operands::Identity() const {
  llvm::hash_code hash = 0;
  for (const Fact& fact : facts_)
    hash = llvm::hash_combine(hash, fact.type.key(), HashOf(fact.data));
  return hash;
}

uint64_t Operands::Likeness() const {
  llvm::hash_code hash = 0;
  Dims sizes = {0, 1};
  const auto add_type = [&](DType dtype, const Dims& dims) {
    hash = llvm::hash_combine(hash, dtype, dims.size());
    for (const Dim dim : dims) {
      if (!llvm::is_contained(sizes, dim)) sizes.push_back(dim);
      hash = llvm::hash_combine(hash, std::ranges::find(sizes, dim) - sizes.begin());
    }
  };
  for (const Fact& fact : facts_) add_type(fact.type.dtype(), fact.type.dims());
  llvm::DenseMap<const Value*, unsigned> numbers;
  const auto add_value = [&](const Value& value) {
    hash = llvm::hash_combine(hash, numbers.try_emplace(&value, numbers.size()).first->second);
    const Tensor constant = cone_->constants().lookup(&value);
    hash = llvm::hash_combine(hash, constant.dims().size());
    if (constant.size() <= 4) hash = llvm::hash_combine(hash, HashOf(constant));
  };
  for (const Op* op : cone_->ops()) {
    hash = llvm::hash_combine(hash, &op->signature());
    for (const Attr& attr : op->stored_attrs()) {
      if (!IsBookkeeping(attr.name.str()))
        hash = llvm::hash_combine(hash, attr.name.key(), attr.value.Hash());
    }
    for (const Use& use : op->operands()) {
      if (use.get()) add_value(cone_->Resolve(*use.get()));
    }
    for (const Value& result : op->results()) add_value(result);
  }
  add_value(cone_->old_value());
  add_value(cone_->new_value());
  return hash;
}

std::string Operands::ToString() const {
  std::vector<std::string> parts;
  for (const auto [leaf, fact] : llvm::zip_equal(cone_->leaves(), facts_))
    parts.push_back(absl::StrCat(leaf->name(), " is ", fact.type));
  return absl::StrJoin(parts, " and ");
}

}  // namespace oarlock::check
