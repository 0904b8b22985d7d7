// A schema holds all that is known about an op type. Schemas are in ops/, a file per family, and
// docs/adding-an-op.md is the tutorial:
//
//   OARLOCK_SCHEMAS {
//     Define("leaky_relu").In("X").Out("Out").Attr("alpha", 0.02).Body([](BodyContext& op) {
//       const Term x = op.In("X");
//       op.Set("Out", Select(x > 0, x, x * op.Float("alpha")));
//     });
//   }
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/op_view.h"

namespace oarlock {

// What an op does besides computing its results. Such ops are never merged, folded, repeated or
// removed, and keep their order among themselves.
enum class Effect : uint8_t { kNone, kRandom, kIo, kCollective, kHiddenAlias, kUnknown };

// What an op does in a training step.
enum class Role : uint8_t { kForward, kGradient, kOptimizer };

// What an operand is to its op, where a pass has to know.
enum class SlotRole : uint8_t {
  kPlain,
  kParameter,  // The weight that an optimizer updates.
  kGradient,   // The gradient by which it does.
  kRate,       // Its learning rate.
  kFilter,     // The weight of a convolution.
  kWide,       // It stays f32 where the op works on a half type, as a normalisation's scale does.
};

// Further facts, for passes and the executor.
enum class Trait : uint8_t {
  kCommutative,    // The two operands may change places. The matcher tries both orders.
  kSetsLod,        // Its result gets other sequence offsets than its operand has. Never folded.
  kForwards,       // It only hands its operand on, so an undefined one gives an undefined result.
  kLooksUp,        // Its CPU kernel copies some elements from any address, so a table stays mapped.
  kMatrixProduct,  // Its cost grows with an inner dimension, which recomputation weighs.
  kOarlockOnly,    // Stock Paddle cannot run it on a CPU.
  kLoop,           // Its region runs any number of times.
  kBranch,         // Its region runs at most once.
  kGradientRegion,  // Its region is the gradient of another, and is tied to that by names.
  kFusion,          // Its region runs once, as one kernel.
  kPrimitive,       // One of the ops of which all bodies are made in the end.
  kRoundsAsStored,  // Its meaning depends on how wide its floats are, so its body is never widened.
};

// A set of element types, as in `kIntegers | kReals`.
enum Elements : uint8_t {
  kBooleans = 1,
  kIntegers = 2,
  kReals = 4,  // Floating-point numbers.
  kComplexes = 8,
  kInexact = kReals | kComplexes,
  kNumbers = kIntegers | kInexact,
  kOrdered = kBooleans | kIntegers | kReals,
  kAnyElements = kBooleans | kNumbers,
};
constexpr Elements operator|(Elements a, Elements b) { return Elements(int{a} | int{b}); }
// The one of the first four that holds it; none for a type without arithmetic.
Elements ElementsOf(DType dtype);

struct AxisRule;
class BodyContext;
class GradientContext;
struct UserParts;

// These two are declared in ir/body.h. They refuse by raising (support/raise.h).
using BodyRule = std::function<void(BodyContext&)>;
using GradientRule = std::function<void(GradientContext&)>;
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
  Elements elements = kAnyElements;
  SlotRole role = SlotRole::kPlain;
  Symbol gradient_of;  // In a gradient op: the slot of the forward op whose gradient this holds.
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
  // One that has no default, and is written only if it is given. Absent, it reads as zero or empty.
  Schema& OptionalAttr(std::string_view name, AttrKind kind);
  // The element types that these inputs take, where the body would take more.
  Schema& Takes(std::string_view slots, Elements elements);

  // The op's meaning, in primitives or other ops. It gives the shape rule, unless there is one.
  Schema& Body(BodyRule rule);
  // For an op that has no sensible body. The reason goes into the manual.
  Schema& Opaque(std::string_view reason);
  // For an opaque op, or where it is quicker or knows more than the body. The body then runs only
  // on ops that have passed it.
  Schema& Infer(ShapeRule rule);
  // For a primitive or an opaque op, or where it is more stable than the body's own.
  Schema& Gradient(GradientRule rule);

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
  Schema& Is(Trait trait);
  Schema& Is(Role new_role);
  Schema& Mark(std::string_view inputs, SlotRole slot_role);

  const SlotSchema* FindInput(std::string_view name) const;
  const SlotSchema* FindOutput(std::string_view name) const;
  const AttrValue* FindDeclared(std::string_view attr) const;  // For its kind.
  bool HasTrait(Trait trait) const { return traits >> static_cast<int>(trait) & 1; }

  Symbol type;
  std::vector<SlotSchema> inputs;
  std::vector<SlotSchema> outputs;
  AttrList defaults;
  AttrList required_attrs;  // Only their kinds count.
  AttrList optional_attrs;  // The same.
  BodyRule body;
  std::string_view opaque;
  ShapeRule infer;
  GradientRule gradient;
  Role role = Role::kForward;
  Symbol gradient_of;  // The type of a gradient op's forward op.
  Effect effect = Effect::kNone;
  OpPredicate effect_when = nullptr;
  bool differentiable = false;
  bool any_kind = false;
  std::vector<SlotPair> in_place;
  std::vector<SlotPair> tied;
  std::optional<SlotPair> view;
  std::optional<SlotPair> parts;
  const AxisRule* axes = nullptr;
  uint32_t traits = 0;
  // Only for an op that a user has defined (ir/user_ops.h).
  std::shared_ptr<UserParts> user;
  std::weak_ptr<const Schema> self;
};

// False for an op without a schema.
bool HasTrait(const Op& op, Trait trait);

// As in Paddle, the name TYPE_grad declares the gradient op of TYPE, and in it the slot X@GRAD
// holds the gradient of X.
Schema& Define(std::string_view type);
// Starts from a copy of an earlier schema of the same file, as a gradient op takes its attributes.
Schema& DefineLike(std::string_view type, std::string_view other);
// The same, but copying only the attributes.
Schema& DefineWithAttrsOf(std::string_view type, std::string_view other);

// Of the ops that are built in.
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
