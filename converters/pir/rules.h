// How each PIR op becomes a ProgramDesc op. The columns of a rule are words, separated by spaces:
//
//   ops       relu            the same name on both sides; relu_ has the rule of relu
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
//             -values         dropped, or left to `finish`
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

// One op on its way.
struct Translation {
  // Of the first variable in a slot of `to`.
  Type Input(const std::string& slot) const;
  Type Output(const std::string& slot) const;
  absl::Status Set(std::string_view name, const AttrValue& value);

  Lowering& lowering;
  const Op& from;
  AttrList declared;  // The attributes that the op may have, for their kinds.
  DraftOp to;
  std::vector<DraftOp> after;  // Further ops, which follow it.
};

struct Rule {
  std::string_view ops;
  std::string_view operands;
  std::string_view results;
  std::string_view attrs;
  absl::Status (*finish)(Translation&) = nullptr;  // For what the columns cannot say.
};

std::span<const Rule> ForwardRules();
std::span<const Rule> TrainingRules();
std::span<const Rule> SchemalessRules();  // For ops that Paddle 2.6 runs, and Oarlock only carries.

// Columns that a rule shares with that of its gradient.
inline constexpr std::string_view kLookupTableAttrs =
    "is_distributed:bool remote_prefetch:bool entry_config:string is_test:bool entry:string "
    "table_class:string table_names:strings trainer_id:int slot:int grad_inplace:bool "
    "epmap:strings height_sections:longs";
inline constexpr std::string_view kSequenceConvAttrs =
    "context_length>contextLength padding_trainable>paddingTrainable context_start>contextStart "
    "context_stride>contextStride";

// What several rules finish with.
absl::Status FinishAssignValue(Translation& op);
absl::Status FinishBatchNorm(Translation& op);
absl::Status FinishCast(Translation& op);
absl::Status FinishEinsum(Translation& op);
absl::Status FinishEinsumGrad(Translation& op);
absl::Status FinishFill(Translation& op);
absl::Status FinishFusedGrad(Translation& op);
absl::Status FinishGatherGrad(Translation& op);
absl::Status FinishGridSample(Translation& op);
absl::Status FinishIndexed(Translation& op);
absl::Status FinishIntArray(Translation& op);
absl::Status FinishPut(Translation& op);
absl::Status FinishQuantizeLinear(Translation& op);
absl::Status FinishReduction(Translation& op);
absl::Status FinishRepeat(Translation& op);
absl::Status FinishReshapeGrad(Translation& op);
absl::Status FinishResize(Translation& op);
absl::Status FinishRounding(Translation& op);
absl::Status FinishSetValue(Translation& op);
absl::Status FinishSetValueGrad(Translation& op);
absl::Status FinishShape64(Translation& op);
absl::Status FinishSlice(Translation& op);
absl::Status FinishSplit(Translation& op);
absl::Status FinishTransposeGrad(Translation& op);

// As a tensor of that type would hold them.
AttrValue AsElements(const AttrValue& numbers, DType dtype);
// The type of the XShape that a reshaping op makes of its input.
Type ShapeRecordType(Type input);

}  // namespace oarlock::pir
