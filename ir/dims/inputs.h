// The open dimensions of a program's inputs, of which all others are expressions. Axis 2 of the
// input x is called x.2, unless the user has named it. Two with one name are equal.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/dims/constraints.h"
#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// The attribute of an input's variable that holds the names that the user chose, as
// "batch,,length".
inline constexpr std::string_view kDimNamesAttr = "dim_names";

// Letters, digits and _, but no digit first.
bool IsUserDimName(std::string_view name);
// That attribute for the dimensions that are such names; nothing if there are none.
std::optional<Attr> DimNamesAttr(const Dims& dims);
// Makes it the variable's, in place of any that it had.
void SetDimNames(Variable& variable, const Dims& dims);

// The type of each of `inputs`, with a name for each open dimension.
std::vector<Type> NamedTypes(std::span<Value* const> inputs);

// The numbers that the names stand for, in one run.
class InputSizes {
 public:
  // From NamedTypes and the given shapes, which must outlive it. Fails if one name would have two
  // sizes.
  static absl::StatusOr<InputSizes> Of(std::span<Value* const> inputs, std::span<const Type> named,
                                       std::span<const Dims* const> given);

  // Unknown unless it follows from these names.
  DimExpr Evaluate(DimExpr expr) const;
  // The error names the inputs, the op and the constraint.
  absl::Status Check(std::span<const Constraint> constraints) const;

 private:
  struct Source {
    int64_t size;
    const Value* input;
    const Dims* given;
  };
  llvm::SmallDenseMap<uint32_t, Source, 16> sources_;  // By the symbol id of the name.
};

}  // namespace oarlock
