// Gives inputs other shapes, and declares every variable with the shape that follows from them.
#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/dims.h"
#include "ir/dims/inputs.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "passes/pass.h"
#include "support/text.h"

namespace oarlock {
namespace {

absl::StatusOr<Dims> ParseDims(std::string_view name, std::string_view text) {
  Dims dims;
  if (absl::ConsumePrefix(&text, "[")) absl::ConsumeSuffix(&text, "]");
  for (std::string_view word : absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    if (IsUserDimName(word)) {
      dims.push_back(DimExpr::Named(word).dim());
      continue;
    }
    for (std::string_view item : absl::StrSplit(word, 'x', absl::SkipEmpty())) {
      Dim dim = kDynamic;
      OARLOCK_REQUIRE(item == "?" || (absl::SimpleAtoi(item, &dim) && dim >= kDynamic),
                      "the shape of ", name,
                      " must be numbers, with a name or -1 for an open one, not ", text);
      dims.push_back(dim);
    }
  }
  Dims known = dims;
  std::erase_if(known, std::not_fn(IsKnown));
  OARLOCK_REQUIRE(dims.size() <= kMaxRank && ByteSize(DType::kC128, known), "the shape of ", name,
                  " is too large");
  return dims;
}

absl::StatusOr<Value*> FindInput(const Graph& graph, std::string_view name) {
  std::vector<std::string_view> names;
  for (Value* input : ProgramInputs(graph)) {
    if (input->name() == name && input->type().dense()) return input;
    names.push_back(input->name());
  }
  return Invalid("the program has no input ", name, SuggestNearest(name, names));
}

// Whether every tensor of the new shape also has the old one, so that what was declared still
// holds.
bool Narrows(Type type, const Dims& dims) {
  return type.ranked() && std::ranges::equal(type.dims(), dims, [](Dim before, Dim after) {
           return !IsKnown(before) || before == after;
         });
}

void ForEachValue(const Graph& graph, llvm::function_ref<void(Value&)> visit) {
  for (const Block* block : graph.blocks()) {
    for (Value* argument : block->arguments()) visit(*argument);
    for (const Op& op : block->ops()) {
      for (Value& result : op.results()) {
        if (op.Writes(result)) visit(result);
      }
    }
  }
}

// By variable id: a type that holds all its values, or else that of its last.
std::vector<Type> InferredTypes(const Graph& graph) {
  std::vector<Type> types(graph.variable_id_bound());
  ForEachValue(graph, [&](const Value& value) {
    if (!value.type().dense()) return;
    Type& type = types[value.home()->id()];
    const bool alike = type.dtype() == value.type().dtype() && type.rank() == value.type().rank();
    type = WithoutSymbols(alike ? Join(type, value.type()) : value.type());
  });
  return types;
}

Dims DeclaredDims(Type declared, Type inferred, bool declared_holds) {
  if (!inferred.ranked()) return declared_holds ? declared.dims() : Dims(declared.rank(), kDynamic);
  Dims dims = inferred.dims();
  if (!declared_holds || declared.rank() != inferred.rank()) return dims;
  for (int axis = 0; axis < declared.rank(); ++axis) {
    if (!IsKnown(dims[axis])) dims[axis] = declared.dim(axis);
  }
  return dims;
}

absl::Status SetShapes(PassContext& context) {
  Graph& graph = context.graph();
  OARLOCK_REQUIRE(!context.options().stored().empty(),
                  "expected shapes, as in set-shape{x=1,3,224,224}");
  Builder& builder = context.rewriter().Edit();
  bool narrows = true;
  for (const auto& [name, text] : context.options().stored()) {
    OARLOCK_ASSIGN_OR_RETURN(Value * input, FindInput(graph, name.str()));
    OARLOCK_ASSIGN_OR_RETURN(const Dims dims, ParseDims(name.str(), text.strings[0]));
    narrows &= Narrows(input->type(), dims);
    builder.SetType(*input, input->type().WithDims(dims));
    SetDimNames(*input->home(), dims);
  }
  InferOptions options{.evaluate = context.rewriter().evaluator(), .strict = true};
  OARLOCK_RETURN_IF_ERROR(InferTypes(graph, options).status());

  // An input is declared as it is fed, whatever the program writes to its name afterwards.
  std::vector<Type> types = InferredTypes(graph);
  for (const Value* input : ProgramInputs(graph))
    types[input->home()->id()] = WithoutSymbols(input->type());
  for (const Block* block : graph.blocks()) {
    for (Variable* variable : block->variables()) {
      const Type declared = variable->type();
      const Type inferred = types[variable->id()];
      if (!inferred || !declared.dense() || !declared.ranked() || variable->persistable()) continue;
      builder.declaration(*variable).type =
          declared.WithDims(DeclaredDims(declared, inferred, narrows));
    }
  }
  // Where no rule gives a type, later passes go by the declaration, as they do after an import.
  ForEachValue(graph, [&](Value& value) {
    if (value.type().dense() && !value.type().ranked())
      builder.SetType(value, value.home()->type());
  });
  options.strict = false;
  return InferTypes(graph, options).status();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("set-shape", "Sets the shapes of inputs, and of all that follows from them")
      .KeepsGradients()
      .Pairs("INPUT=1,3,224,224", "An input and its shape; a name, or -1, leaves a dimension open")
      .IsEdit()
      .Run(SetShapes);
}

}  // namespace oarlock
