// Ops on tensor arrays that ProgramDesc does with a loop, and those that choose among values.
#include "converters/pir/expansion.h"

namespace oarlock::pir {
namespace {

using Name = Composer::Name;

// An index of Python's, which is an operand or, in some releases, an attribute.
absl::StatusOr<Name> Position(Expansion& e, size_t operand, std::string_view attr,
                              const Name& length) {
  const Names names = e.List(operand);
  OARLOCK_REQUIRE(names.size() == 1 || e.Ints(attr).size() == 1, "its ", attr, " is not one index");
  if (names.empty()) return e.FromEnd(e.Constant(e.Number(attr), DType::kI64, {1}), length);
  const Name index = e.Reshape(names[0], {1});
  return e.FromEnd(e.lowering.Cast(index, DType::kI64), length);
}

void AppendRange(Expansion& e, const Name& from, const Name& begin, const Name& end,
                 const Name& to) {
  e.ForRange(begin, end, [&](const Name& i) { e.Write(to, e.Length(to), e.Read(from, i)); });
}

// In Paddle's executor an array keeps its length from one run to the next. One that nothing writes
// is always empty.
void Clear(Expansion& e, const Name& array) {
  e.lowering.Assign(e.lowering.Temporary(array + ".empty", e.lowering.TypeOf(array)), array);
}

absl::StatusOr<Name> DefineArray(Expansion& e) {
  const Value* result = e.from.Output(kResults);
  const Names names = result ? e.lowering.Define(*result) : Names();
  OARLOCK_REQUIRE(names.size() == 1, "it must have one result");
  Clear(e, names[0]);
  return names[0];
}

absl::Status Create(Expansion& e) { return DefineArray(e).status(); }

absl::Status CreateLike(Expansion& e) {
  OARLOCK_ASSIGN_OR_RETURN(const Name result, DefineArray(e));
  const Name array = e.In(0);
  e.ForRange(e.Constant(0, DType::kI64, {1}), e.Length(array), [&](const Name& i) {
    e.Write(result, i, e.FilledLike(e.Read(array, i), e.Number("val"), e.DTypeOf(array)));
  });
  return absl::OkStatus();
}

absl::Status Element(Expansion& e) {
  OARLOCK_ASSIGN_OR_RETURN(const Name index, Position(e, 1, "starts", e.Length(e.In(0))));
  e.Yield(0, e.Read(e.In(0), index));
  return absl::OkStatus();
}

absl::Status Slice(Expansion& e) {
  const Name length = e.Length(e.In(0));
  OARLOCK_ASSIGN_OR_RETURN(const Name begin, Position(e, 1, "starts", length));
  OARLOCK_ASSIGN_OR_RETURN(const Name end, Position(e, 2, "ends", length));
  OARLOCK_ASSIGN_OR_RETURN(const Name result, DefineArray(e));
  AppendRange(e, e.In(0), e.Binary("elementwise_max", begin, e.Constant(0, DType::kI64)),
              e.Binary("elementwise_min", end, length), result);
  return absl::OkStatus();
}

// In place, although its name does not say so.
absl::Status Pop(Expansion& e) {
  const Name array = e.In(0);
  const Name length = e.Length(array);
  OARLOCK_ASSIGN_OR_RETURN(const Name index, Position(e, 1, "index", length));
  e.Yield(1, e.Read(array, index));
  const Name rest = e.lowering.Temporary(array + ".rest", e.lowering.TypeOf(array));
  Clear(e, rest);
  AppendRange(e, array, e.Constant(0, DType::kI64, {1}), index, rest);
  AppendRange(e, array, e.Scale(index, 1, 1), length, rest);
  e.lowering.Assign(rest, array);
  if (const Value* result = e.from.Output(kResults)) e.lowering.Bind(*result, {array});
  return absl::OkStatus();
}

absl::Status SelectInput(Expansion& e) {
  Names choices = e.lowering.OperandNames(e.from);
  choices.erase(choices.begin());
  const Name mask = e.lowering.Cast(e.In(0), DType::kI32);
  e.lowering.Emit({"select_input",
                   {{"X", choices}, {"Mask", {mask}}},
                   {{"Out", e.lowering.DefineResults(e.from)}}});
  return absl::OkStatus();
}

absl::Status SelectOutput(Expansion& e) {
  const Name mask = e.lowering.Cast(e.In(0), DType::kI32);
  e.lowering.Emit({"select_output",
                   {{"X", {e.In(1)}}, {"Mask", {mask}}},
                   {{"Out", e.lowering.DefineResults(e.from)}}});
  return absl::OkStatus();
}

constexpr Formula kFormulas[] = {
    {"create_array", "", Create},
    {"create_array_like", "T", CreateLike},
    {"slice_array_dense", "T*", Element},
    {"slice_array", "T*", Slice},
    {"array_pop", "T", Pop},
    {"select_input", "TT*", SelectInput},
    {"select_output", "TT", SelectOutput},
};

}  // namespace

std::span<const Formula> ArrayFormulas() { return kFormulas; }

}  // namespace oarlock::pir
