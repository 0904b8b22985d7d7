// Runs one op's shape rule, after the checks that every rule relies on.
#include <algorithm>

#include "ir/infer.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "support/raise.h"

namespace oarlock {
namespace {

absl::Status CheckAttrs(const Op& op) {
  const Schema& schema = *op.schema();
  for (const Attr& required : schema.required_attrs) {
    OARLOCK_REQUIRE(FindAttr(op.stored_attrs(), required.name.str()), "the attribute ",
                    required.name, " is missing");
  }
  for (const AttrList* declared : {&schema.defaults, &schema.required_attrs}) {
    for (const Attr& attr : *declared) {
      const AttrValue* stored = FindAttr(op.stored_attrs(), attr.name.str());
      OARLOCK_REQUIRE(!stored || stored->ConvertsTo(attr.value.kind), "the attribute ", attr.name,
                      " is of kind ", NameOf(stored->kind), ", not ", NameOf(attr.value.kind));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckCounts(const Op& op) {
  for (const SlotSchema& slot : op.schema()->inputs) {
    if (slot.names_only) continue;
    const size_t count = op.Inputs(slot.name.str()).size();
    OARLOCK_REQUIRE(slot.optional || op.Input(slot.name.str()), "the input ", slot.name,
                    " is missing");
    OARLOCK_REQUIRE(slot.list || count <= 1, "the input ", slot.name, " takes one variable, not ",
                    count);
  }
  for (const Slot& slot : op.signature().outputs) {
    OARLOCK_REQUIRE(!slot.schema || slot.schema->list || slot.size <= 1, "the output ", slot.name,
                    " takes one variable, not ", slot.size);
  }
  return absl::OkStatus();
}

// Counting each unknown dimension as one, so that no rule's arithmetic on the others overflows.
bool IsWithinLimits(Type type) {
  if (type.size() >= 0) return true;
  Dims dims = type.dims();
  for (Dim& dim : dims) dim = IsKnown(dim) ? dim : 1;
  return ByteSize(DType::kU8, dims).has_value();
}

bool Accepts(const Slot& slot, DType dtype) {
  return !slot.schema || slot.schema->elements == kAnyElements || dtype == DType::kUnknown ||
         (slot.schema->elements & ElementsOf(dtype));
}

bool LacksRank(Type type) {
  return !type.ranked() && (type.dense() || type.kind() == TypeKind::kSelectedRows);
}

// False if the rule has to wait for more to be known. `unranked` gets the values that lack only a
// rank.
absl::StatusOr<bool> OperandsAreKnown(const Op& op, const OpFacts& facts,
                                      llvm::SmallPtrSetImpl<const Value*>& unranked) {
  bool known = true;
  for (const Slot& slot : op.signature().inputs) {
    if (!slot.schema && slot.kind != SlotKind::kAttribute) continue;
    for (const Use& use : op.operands(slot)) {
      // It would stand for a number that is still unknown when the kernel needs it.
      const bool needed = !slot.schema || (slot.schema->setup_data && slot.schema->list);
      OARLOCK_REQUIRE(use.get() || !needed, slot.name, " cannot hold @EMPTY@");
      if (!use.get()) continue;
      const Type type = facts.OperandType(op, use.index());
      if (!type) {
        known &= slot.schema && slot.schema->may_be_undefined;
        continue;
      }
      OARLOCK_REQUIRE(type.dense() || op.schema()->any_kind, "the input ", slot.name, " is ", type,
                      ", not a dense tensor");
      OARLOCK_REQUIRE(Accepts(slot, type.dtype()), "the input ", slot.name, " is ", type,
                      ", whose element type the op does not take");
      OARLOCK_REQUIRE(type.rank() <= kMaxRank, "the input ", slot.name, " has more than ", kMaxRank,
                      " dimensions");
      OARLOCK_REQUIRE(IsWithinLimits(type), "the input ", slot.name, " is ", type,
                      ", which is past the limits on size");
      if (!LacksRank(type)) continue;
      known &= type.dtype() != DType::kUnknown;
      unranked.insert(use.get());
    }
  }
  return known;
}

absl::Status RunRule(const Op& op, const OpFacts& facts, std::vector<Type>& results,
                     Dims& contents) {
  ShapeContext context(op, facts, results, contents);
  absl::Status status = Catching([&] { return op.schema()->infer(context); });
  for (Type type : results) {
    if (!status.ok() || type.IsStatic() || !type.dense() || !type.ranked()) continue;
    if (std::ranges::all_of(type.dims(), IsKnown) && type.dtype() != DType::kUnknown) {
      status = Invalid("a result of type ", type,
                       " is past the limits on size, or has no known element type");
    }
  }
  if (!status.ok()) {
    results.assign(results.size(), Type());
    contents.clear();
  }
  return status;
}

// Shows each operand of unknown rank with `rank` open dimensions.
class SupposedRank : public OpFacts {
 public:
  SupposedRank(const OpFacts& facts, int rank) : facts_(facts), dims_(rank, kDynamic) {}

  Type OperandType(const Op& op, int operand) const override {
    const Type type = facts_.OperandType(op, operand);
    return LacksRank(type) ? type.WithDims(dims_) : type;
  }
  const Tensor* Data(const Op& op, int operand) const override { return facts_.Data(op, operand); }
  const Dims* Contents(const Op& op, int operand) const override {
    return facts_.Contents(op, operand);
  }

 private:
  const OpFacts& facts_;
  Dims dims_;
};

// Keeps what holds at every rank that the rule accepts, so that a transpose or a reshape gives its
// result a rank again. Of `several` such operands each may have a rank of its own, and then only
// the element types are certain.
void JoinOverRanks(const Op& op, const OpFacts& facts, bool several, std::vector<Type>& results) {
  std::vector<Type> supposed;
  Dims contents;
  for (int rank = 0; rank <= kMaxRank; ++rank) {
    const ConstraintScope only_at_this_rank(/*nested=*/true);
    supposed.assign(results.size(), Type());
    if (!RunRule(op, SupposedRank(facts, rank), supposed, contents).ok()) continue;
    for (size_t i = 0; i < results.size(); ++i) {
      const Type type = supposed[i];
      results[i] = several ? Type::Unranked(type.kind(), type.dtype()) : Join(results[i], type);
    }
    if (std::ranges::none_of(results, &Type::ranked)) return;
  }
}

}  // namespace

absl::Status ApplyShapeRule(const Op& op, const OpFacts& facts, std::vector<Type>& results,
                            Dims& contents) {
  results.assign(op.results().size(), Type());
  contents.clear();
  if (!op.schema() || !op.schema()->infer) return absl::OkStatus();
  OARLOCK_RETURN_IF_ERROR(CheckAttrs(op));
  OARLOCK_RETURN_IF_ERROR(CheckCounts(op));
  llvm::SmallPtrSet<const Value*, 2> unranked;
  OARLOCK_ASSIGN_OR_RETURN(const bool known, OperandsAreKnown(op, facts, unranked));
  if (!known) return absl::OkStatus();
  if (unranked.empty()) return RunRule(op, facts, results, contents);
  JoinOverRanks(op, facts, unranked.size() > 1, results);
  return absl::OkStatus();
}

}  // namespace oarlock
