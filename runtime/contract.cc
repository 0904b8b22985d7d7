#include "runtime/contract.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/dims.h"
#include "ir/dims/inputs.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "runtime/compile.h"
#include "runtime/structure.h"

namespace oarlock {
namespace {

// So many dimensions are tried one by one, where some cannot stay open.
constexpr int kMostTried = 16;

llvm::SmallVector<const Dims*, 16> ShapesOf(std::span<const Type> types) {
  return llvm::map_to_vector<16>(types, [](Type type) { return &type.dims(); });
}

Type Opened(Type declared, Type given) {
  if (!given.dense()) return given;
  Dims dims = given.dims();
  for (int axis = 0; axis < given.rank(); ++axis) {
    if (declared.rank() != given.rank() || declared.dim(axis) != dims[axis]) dims[axis] = kDynamic;
  }
  return given.WithDims(dims);
}

}  // namespace

InputContract::InputContract(const Graph& graph, std::span<const Type> given)
    : InputContract(given) {
  std::vector<Type> open;
  for (const auto [input, type] : llvm::zip_equal(ProgramInputs(graph), given))
    open.push_back(Opened(input->home()->type(), type));
  if (open == types_ || !CheckStructure(graph).ok()) return;
  graph_ = Clone(graph);
  inputs_ = ProgramInputs(*graph_);
  const int64_t unranked = Infer(open);
  if (unranked == 0) {
    types_ = open;
    return;
  }
  // Passes can do little without ranks. Sizes that fail say nothing about which ones are needed.
  const int64_t fewest = Infer(given);
  if (unranked < INT64_MAX && unranked <= fewest) types_ = open;
  int tried = 0;
  for (size_t i = 0; i < open.size() && fewest < INT64_MAX; ++i) {
    for (int axis = 0; axis < open[i].rank(); ++axis) {
      if (open[i].dim(axis) == types_[i].dim(axis) || ++tried > kMostTried) continue;
      Dims dims = types_[i].dims();
      dims[axis] = kDynamic;
      const Type before = std::exchange(types_[i], open[i].WithDims(dims));
      if (Infer(types_) > fewest) types_[i] = before;
    }
  }
  Infer(types_);
}

// Counts the results without a rank; the largest number if an op refuses the types.
int64_t InputContract::Infer(std::span<const Type> types) {
  for (const auto [input, type] : llvm::zip_equal(inputs_, types))
    Builder(*graph_).SetType(*input, type);
  named_ = NamedTypes(inputs_);
  constraints_.clear();
  if (!InferToRun(*graph_, /*any_step=*/true, &constraints_).ok()) return INT64_MAX;
  int64_t unranked = 0;
  Walk(graph_->top(), [&](const Op& op) {
    for (const Value& result : op.results())
      unranked += result.type().dense() && !result.type().ranked();
  });
  return unranked;
}

bool InputContract::Covers(std::span<const Tensor* const> given) const {
  return std::ranges::equal(types_, given, [](Type open, const Tensor* tensor) {
    return open.dense() == !tensor->rows && open.dtype() == tensor->dtype() &&
           MayEqual(open.dims(), tensor->dims());
  });
}

absl::Status InputContract::Check(std::span<const Type> given) const {
  return Check(ShapesOf(given));
}

absl::Status InputContract::Check(std::span<const Tensor* const> given) const {
  return Check(
      llvm::map_to_vector<16>(given, [](const Tensor* tensor) { return &tensor->dims(); }));
}

absl::Status InputContract::Check(std::span<const Dims* const> shapes) const {
  if (!graph_) return absl::OkStatus();
  OARLOCK_ASSIGN_OR_RETURN(const InputSizes sizes, InputSizes::Of(inputs_, named_, shapes));
  return sizes.Check(constraints_);
}

absl::Status CheckDeclared(std::span<Value* const> inputs, std::span<const Type> given) {
  for (const auto [input, type] : llvm::zip_equal(inputs, given)) {
    // Paddle checks only inputs that ask for it; old programs declare sizes that they do not need.
    const Type declared = input->home()->type();
    const bool checked = input->home()->flags().need_check_feed == Flag::kTrue && declared.ranked();
    OARLOCK_REQUIRE(!checked || MayEqual(declared.dims(), type.dims()), "the input ", input->name(),
                    " is ", type, ", but the program wants ", declared);
  }
  return InputSizes::Of(inputs, NamedTypes(inputs), ShapesOf(given)).status();
}

}  // namespace oarlock
