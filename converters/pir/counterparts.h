// The PIR ops that become one ProgramDesc op. The columns of their tables are words, separated by
// spaces:
//
//   ops       relu            the same name on both sides; relu_ has the row of relu
//             add=elementwise_add
//   operands  X               a slot; X:i32 casts to that type first, and X:out to the result's
//             k/K/KList       an attribute if the operand is constant; or else the slot for a
//                             tensor, or that for a list. `@` for the first is a VAR attribute.
//             axis>dim/@      the same, for an attribute with another name in PIR
//             ~Out            no slot, but a variable that a result is written to
//             _  ?  !         not needed; nor always there; must be absent
//   results   Out             a slot. Those past PIR's results get new variables.
//             ParamOut=Param  written to the variable of that input
//             _               must have no reader
//   attrs     perm>axis       renamed. Without a word, an attribute keeps its name.
//             -values         dropped, or left to `adjust`
//             value==0        dropped if it has that value, which ProgramDesc's op assumes
//             lower=1         set, to a number or a word
//             min:float       an attribute that Paddle declares, and no schema does
//
// Attributes take the kinds that the op's schema declares. One that it lacks is refused.
#pragma once

#include <span>
#include <string_view>

#include "converters/pir/lowering.h"

namespace oarlock::pir {

// The new op as the columns describe it, for a function to adjust before it is inserted.
struct Translation {
  Terms Ins(std::string_view slot) const;
  Term In(std::string_view slot) const;  // The first; false if there is none.
  void SetIn(std::string_view slot, const Terms& terms) { to.In(slot, ValuesOf(terms)); }
  void DropSlot(std::string_view slot);
  std::span<OpSpec::Result> Outs(std::string_view slot);
  Variable& Out(std::string_view slot);  // Of the first; raises if there is none.
  // The result's variable gets `change` of what the op computes.
  void ChangeResult(OpSpec::Result& result, std::function<Term(Term)> change);

  bool Has(std::string_view attr) const { return FindAttr(to.attrs, attr); }
  Dims Ints(std::string_view attr) const { return AttrReader(to.attrs, nullptr).Ints(attr); }
  // Converts the value to the attribute's kind, and raises if the op has no such attribute.
  void Set(std::string_view attr, const AttrValue& value);

  PirOp& pir;
  const AttrList& declared;  // The attributes that the op may have, for their kinds.
  OpSpec to;
  std::optional<AttrValue> elements;           // Of its result, if that is a constant.
  std::vector<std::function<void()>> changes;  // What ChangeResult has left for afterwards.
};

struct Counterpart {
  std::string_view ops;
  std::string_view operands;
  std::string_view results;
  std::string_view attrs;
  void (*adjust)(Translation&) = nullptr;  // For what the columns cannot say. It may raise.
};

std::span<const Counterpart> ForwardCounterparts();
std::span<const Counterpart> TrainingCounterparts();
std::span<const Counterpart> RareCounterparts();

// Columns that an op shares with its gradient.
inline constexpr std::string_view kLookupTableAttrs =
    "is_distributed:bool remote_prefetch:bool entry_config:string is_test:bool entry:string "
    "table_class:string table_names:strings trainer_id:int slot:int grad_inplace:bool "
    "epmap:strings height_sections:longs";
inline constexpr std::string_view kSequenceConvAttrs =
    "context_length>contextLength padding_trainable>paddingTrainable context_start>contextStart "
    "context_stride>contextStride";

void AdjustAssignValue(Translation& op);
void AdjustBatchNorm(Translation& op);
void AdjustEinsum(Translation& op);
void AdjustEinsumGrad(Translation& op);
void AdjustFill(Translation& op);
void AdjustFusedGrad(Translation& op);
void AdjustGatherGrad(Translation& op);
void AdjustGridSample(Translation& op);
void AdjustIndexed(Translation& op);
void AdjustIntArray(Translation& op);
void AdjustPut(Translation& op);
void AdjustQuantizeLinear(Translation& op);
void AdjustReduction(Translation& op);
void AdjustRepeat(Translation& op);
void AdjustReshapeGrad(Translation& op);
void AdjustResize(Translation& op);
void AdjustRounding(Translation& op);
void AdjustSetValue(Translation& op);
void AdjustSetValueGrad(Translation& op);
void AdjustShape64(Translation& op);
void AdjustSlice(Translation& op);
void AdjustSplit(Translation& op);
void AdjustTransposeGrad(Translation& op);

}  // namespace oarlock::pir
