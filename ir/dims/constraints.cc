#include "ir/dims/constraints.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/dims/node.h"

namespace oarlock {
namespace {

thread_local ConstraintScope* innermost = nullptr;

}  // namespace

bool Constraint::Holds() const {
  switch (kind) {
    case kEqual:
      return a == b;
    case kAtLeast:
      return MustBeAtLeast(a, b);
    case kMultiple:
      return a / b * b == a;
    case kBroadcasts:
      return a == b || a == 1 || b == 1;
  }
  return false;
}

std::string Constraint::ToString() const {
  if (kind == kBroadcasts && b.is_number()) return absl::StrCat(a, " is ", b, " or 1");
  if (kind == kBroadcasts) return absl::StrCat(a, " == ", b, ", unless one is 1");
  return absl::StrCat(a,
                      kind == kEqual     ? " == "
                      : kind == kAtLeast ? " >= "
                                         : " is a multiple of ",
                      b);
}

bool Demand(const Constraint& constraint) {
  const auto [kind, a, b, op] = constraint;
  if (a.is_number() && b.is_number()) return constraint.Holds();
  if (!innermost || a.is_unknown() || b.is_unknown() || constraint.Holds()) return true;
  const bool symmetric = kind == Constraint::kEqual || kind == Constraint::kBroadcasts;
  if (symmetric && a.is_number()) return Demand({kind, b, a});
  // So min(n,1) == 1 becomes n >= 1.
  const dims::Node* least = dims::NodeOf(a, dims::Node::kMin);
  if (least &&
      (kind == Constraint::kAtLeast || (kind == Constraint::kEqual && MustBeAtLeast(b, a)))) {
    for (Dim operand : least->operands) DemandAtLeast(OfElement(operand), b);
  } else {
    innermost->Add(constraint);
  }
  return true;
}

ConstraintScope::ConstraintScope(bool nested)
    : outer_(std::exchange(innermost, this)), nested_(nested) {}

ConstraintScope::~ConstraintScope() { innermost = outer_; }

void ConstraintScope::Add(const Constraint& constraint) {
  const auto [kind, a, b, op] = constraint;
  if (!seen_.try_emplace({kind, a.element(), b.element()}).second) return;
  constraints_.push_back({kind, a, b});
  if (kind != Constraint::kAtLeast) return;
  const int64_t constant = dims::ConstantOf(a - b);
  const DimExpr open = a - b - OfElement(constant);
  if (open.is_number() || open.is_unknown()) return;
  const int64_t least = std::max(Least(open.element()), -constant);
  least_[SymbolId(open.element())] = least;
}

int64_t ConstraintScope::Least(Dim symbol) const {
  if (const auto found = least_.find(SymbolId(symbol)); found != least_.end()) return found->second;
  return nested_ && outer_ ? outer_->Least(symbol) : -dims::Bounds::kFar;
}

int64_t dims::LeastInScope(Dim symbol) {
  return innermost ? innermost->Least(symbol) : -Bounds::kFar;
}

}  // namespace oarlock
