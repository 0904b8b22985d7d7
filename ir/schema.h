// A schema holds all that is known about an op type. Schemas are in ir/ops, a file per family:
//
//   OARLOCK_SCHEMAS {
//     Define("leaky_relu").In("X").Out("Out").Attr("alpha", 0.02)
//         .Infer(SameType("X", "Out")).InPlace("X", "Out").Differentiable();
//   }
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/op_view.h"

namespace oarlock {

// What an op does besides computing its results. Such ops are never merged, folded, repeated or
// removed, and keep their order among themselves.
enum class Effect : uint8_t { kNone, kRandom, kIo, kCollective, kHiddenAlias, kUnknown };

struct AxisRule;

using ShapeRule = std::function<absl::Status(ShapeContext&)>;
using OpPredicate = bool (*)(const OpView&);
// Where each part starts in the whole, in bytes; empty unless each is one unchanged run of bytes.
// All types are static when this is called.
using OffsetRule = std::vector<int64_t> (*)(const OpView&);

struct SlotSchema {
  Symbol name;
  bool optional = false;
  bool list = false;
  bool shape_only = false;
  bool setup_data = false;
  bool may_be_undefined = false;
  bool binds_name = false;
  bool names_only = false;
  bool auxiliary = false;
  bool kept = false;
  OpPredicate unwritten = nullptr;
};

struct SlotPair {
  Symbol input;
  Symbol output;
  OffsetRule offset = nullptr;
  OpPredicate when = nullptr;
};

struct Schema {
  // Slots, separated by spaces, in Paddle's order: "X Bias? Shapes*". A `?` is optional, and a `*`
  // a list, which may be empty. Any output may be absent from an op.
  Schema& In(std::string_view slots);
  Schema& Out(std::string_view slots);
  // With Paddle's kind and default. For an empty list give the kind: Attr("axes", AttrKind::kInts).
  Schema& Attr(std::string_view name, AttrValue default_value);
  Schema& RequiredAttr(std::string_view name, AttrKind kind);
  Schema& Infer(ShapeRule rule);
  Schema& HasEffect(Effect effect, OpPredicate when = nullptr);
  Schema& Differentiable();

  // Inputs of which only the type is read, so their buffers may be gone.
  Schema& ShapeOnly(std::string_view slots);
  // Inputs whose elements the shape rule or the kernel's preparation reads, such as ShapeTensor.
  Schema& SetupData(std::string_view slots);
  // Inputs that may never have been written; the op then sees them as absent.
  Schema& MayBeUndefined(std::string_view slots);
  // The shape rule also takes SelectedRows, arrays and scopes.
  Schema& AnyKind();
  // By-products, such as XShape and SavedMean, which are never the purpose of a program.
  Schema& Auxiliary(std::string_view slots);

  // The kernel is right if the result lies on the operand, given equal sizes in elements and bytes.
  // For lists, element i pairs with element i. Another operand may lie there too only if it has
  // such a pair itself. The first pair that is safe is taken.
  Schema& InPlace(std::string_view input, std::string_view output, OpPredicate when = nullptr);
  // Each result is bytes of the operand (all of them, without a rule), so it may be a view.
  Schema& View(std::string_view input, std::string_view output, OffsetRule offset = nullptr);
  // The result is its operands' bytes side by side, so they may be computed there.
  Schema& Parts(std::string_view input, std::string_view output, OffsetRule offset);

  // Paddle's kernel needs the two to be one variable, as an optimizer's Param and ParamOut.
  Schema& Tied(std::string_view input, std::string_view output);
  // Outputs that are named but left as they are, as batch_norm's MeanOut in test mode.
  Schema& Unwritten(std::string_view slots, OpPredicate when);
  // Outputs that may keep their old contents, which are therefore operands.
  Schema& Keeps(std::string_view slots);
  // Inputs that are found by their spelling, so no other variable can stand in.
  Schema& BindsNames(std::string_view slots);
  // Slots that list variables but carry no values, as the holder of `feed` and X of `while`.
  Schema& NamesOnly(std::string_view slots);
  // How the op carries the axes of its operands to its results (ir/axis_rule.h). Without this, no
  // pass changes its layout. The rule must outlive the schema.
  Schema& Axes(const AxisRule& rule);
  // A further fact for passes or the executor; docs/ir.md lists them.
  Schema& Trait(std::string_view name);

  const SlotSchema* FindInput(std::string_view name) const;
  const SlotSchema* FindOutput(std::string_view name) const;
  bool HasTrait(std::string_view name) const;

  Symbol type;
  std::vector<SlotSchema> inputs;
  std::vector<SlotSchema> outputs;
  AttrList defaults;
  AttrList required_attrs;  // Only their kinds count.
  ShapeRule infer;
  Effect effect = Effect::kNone;
  OpPredicate effect_when = nullptr;
  bool differentiable = false;
  bool any_kind = false;
  std::vector<SlotPair> in_place;
  std::vector<SlotPair> tied;
  std::optional<SlotPair> view;
  std::optional<SlotPair> parts;
  const AxisRule* axes = nullptr;
  std::vector<Symbol> traits;
};

Schema& Define(std::string_view type);
// Starts from a copy of an earlier schema of the same file, as a gradient op takes its attributes.
Schema& DefineLike(std::string_view type, std::string_view other);
// The same, but copying only the attributes.
Schema& DefineWithAttrsOf(std::string_view type, std::string_view other);

const Schema* FindSchema(std::string_view type);
std::vector<const Schema*> AllSchemas();  // By type.

// The rule that gives `output` the type of `input`.
ShapeRule SameType(std::string_view input, std::string_view output);

// Its body runs when the program starts. Once per file.
#define OARLOCK_SCHEMAS                                                         \
  [[gnu::cold]] static void DefineSchemas();                                    \
  [[maybe_unused]] static const bool kSchemasDefined = (DefineSchemas(), true); \
  static void DefineSchemas()

}  // namespace oarlock
