// PIR ops that become several ProgramDesc ops. One that also has a rule is expanded only where the
// rule refuses.
#pragma once

#include <span>
#include <string_view>

#include "converters/pir/composer.h"
#include "converters/pir/graph_form.h"

namespace oarlock::pir {

// One op on its way.
class Expansion : public Composer {
 public:
  Expansion(Lowering& lowering, const Op& from);

  Names List(size_t operand) const { return lowering.NamesOf(from.Input(kOperands, operand)); }
  Name In(size_t operand) const;  // Empty if it is absent.
  double Number(std::string_view attr, double fallback = 0) const;
  Dims Ints(std::string_view attr) const;

  // Gives a result, unless it is absent. This may rename the variables, so it is their last use.
  void Yield(size_t result, const Name& name) { YieldList(result, {name}); }
  void YieldList(size_t result, const Names& names);

  const Op& from;
};

struct Formula {
  std::string_view ops;
  // A letter for each: `T` a tensor or an array, `L` a list that is not empty, `?` anything. A last
  // `*` allows more.
  std::string_view operands;
  absl::Status (*expand)(Expansion&);
};

std::span<const Formula> TensorFormulas();
std::span<const Formula> ArrayFormulas();
std::span<const Formula> PoolingFormulas();

const Formula* FindFormula(std::string_view name);
absl::Status Expand(Lowering& lowering, const Op& op, const Formula& formula);

}  // namespace oarlock::pir
