// Runs one op's shape rule, after the checks that every rule relies on.
#include "ir/infer.h"
#include "ir/schema.h"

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

// False if the rule has to wait for more to be known.
absl::StatusOr<bool> OperandsAreKnown(const Op& op, const OpFacts& facts) {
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
      OARLOCK_REQUIRE(type.rank() <= kMaxRank, "the input ", slot.name, " has more than ", kMaxRank,
                      " dimensions");
      OARLOCK_REQUIRE(IsWithinLimits(type), "the input ", slot.name, " is ", type,
                      ", which is past the limits on size");
      known &= type.ranked() || (!type.dense() && type.kind() != TypeKind::kSelectedRows);
    }
  }
  return known;
}

}  // namespace

absl::Status ApplyShapeRule(const Op& op, const OpFacts& facts, std::vector<Type>& results,
                            Dims& contents) {
  results.assign(op.results().size(), Type());
  contents.clear();
  if (!op.schema() || !op.schema()->infer) return absl::OkStatus();
  OARLOCK_RETURN_IF_ERROR(CheckAttrs(op));
  OARLOCK_RETURN_IF_ERROR(CheckCounts(op));
  OARLOCK_ASSIGN_OR_RETURN(const bool known, OperandsAreKnown(op, facts));
  if (!known) return absl::OkStatus();
  ShapeContext context(op, facts, results, contents);
  absl::Status status = op.schema()->infer(context);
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

}  // namespace oarlock
