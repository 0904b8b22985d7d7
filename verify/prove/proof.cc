#include "verify/prove/proof.h"

#include <algorithm>

#include "ir/devices.h"
#include "ir/dims.h"
#include "llvm/ADT/STLExtras.h"
#include "verify/prove/evaluate.h"
#include "verify/prove/meaning.h"

namespace oarlock::prove {
namespace {

class ClaimFacts : public OpFacts {
 public:
  explicit ClaimFacts(const Claim& claim) : claim_(claim) {}

  const Tensor* Data(const Op& op, int operand) const override {
    const Value* value = op.operands()[operand].get();
    const auto found =
        value ? claim_.constants.find(&claim_.resolve(*value)) : claim_.constants.end();
    const bool small = found != claim_.constants.end() && found->second.size() <= kMaxKnownElements;
    return small && IsSetupData(op.operands()[operand]) ? &found->second : nullptr;
  }

 private:
  const Claim& claim_;
};

class Attempt {
 public:
  Attempt(Sizes& sizes, const Claim& claim) : sizes_(sizes), claim_(claim), facts_(claim) {}

  Proof Prove() {
    const absl::Status status = Guarded([&] {
      AddOldSide();
      Compare();
    });
    proof_.proved = status.ok();
    proof_.reason = status.message();
    return std::move(proof_);
  }

  // An op without a formula still has its constraints.
  std::vector<Lengths> SomeSizes() {
    Guarded([&] { AddOldSide(); }).IgnoreError();
    Guarded([&] { Suggest(); }).IgnoreError();
    return std::move(proof_.suspects);
  }

 private:
  static absl::Status Guarded(llvm::function_ref<void()> work) {
    try {
      return Catching(work);
    } catch (const z3::exception& error) {
      return Unsupported("Z3 refused a query: ", error.msg());
    }
  }

  void AddValue(const Value& given) {
    const Value& value = claim_.resolve(given);
    if (!llvm::is_contained(claim_.ops, value.op()) && added_.insert(&value).second) {
      const Tensor constant = claim_.constants.lookup(&value);
      const bool is_tensor = constant || (value.type().dense() && value.type().ranked());
      if (!is_tensor) return;  // An op that reads it gives up.
      meanings_.AddLeaf(value, constant);
      for (Dim dim : value.type().dims()) {
        if (IsSymbol(dim) && !llvm::is_contained(open_, dim)) open_.push_back(dim);
      }
    }
    if (&value != &given) meanings_.Alias(given, value);
  }

  void AddOps(std::span<const Op* const> ops, const std::vector<Constraint>& constraints) {
    for (const Op* op : ops) {
      for (const Use& use : op->operands()) {
        if (use.get()) AddValue(*use.get());
      }
    }
    Require(constraints);
    for (const Op* op : ops) meanings_.AddOp(*op, facts_);
  }

  // Nothing for a compound length, which the primitives' own demands have to cover.
  std::optional<Index> StatementOf(const Constraint& constraint) {
    Indices sides;
    for (const DimExpr side : {constraint.a, constraint.b}) {
      if (!side.is_number() && !llvm::is_contained(open_, side.element())) return std::nullopt;
      sides.push_back(side.is_number() ? sizes_(side.element()) : meanings_.LengthOf(side.dim()));
    }
    const Index& a = sides[0];
    const Index& b = sides[1];
    if (constraint.kind == Constraint::kEqual) return a == b;
    if (constraint.kind == Constraint::kAtLeast) return a >= b;
    return constraint.kind == Constraint::kMultiple ? z3::mod(a, b) == 0
                                                    : a == b || a == 1 || b == 1;
  }

  void Require(const std::vector<Constraint>& constraints) {
    for (const Constraint& constraint : constraints) {
      if (const auto statement = StatementOf(constraint)) meanings_.Require(*statement, "op");
    }
  }

  void AddOldSide() {
    AddOps(std::span(claim_.ops).first(claim_.old_op_count), claim_.old_constraints);
    AddValue(*claim_.old_value);
    // The graph knows lengths that come from outside the claim, such as by a tensor of sizes.
    const Type type = claim_.old_value->type();
    for (const auto& [dim, length] :
         llvm::zip(type.dims(), meanings_.Of(*claim_.old_value)->dims)) {
      if (IsKnown(dim) || llvm::is_contained(open_, dim)) meanings_.Equate(dim, length);
    }
  }

  // Adds the smallest sizes at which `wanted` holds, if there are any.
  bool Suspect(const z3::expr& wanted, std::span<const int> limits = kLimits) {
    for (const int limit : limits) {
      z3::solver solver = sizes_.Solver();
      solver.add(wanted);
      for (Dim dim : open_) solver.add(meanings_.LengthOf(dim) <= limit);
      if (solver.check() != z3::sat) continue;
      Lengths& lengths = proof_.suspects.emplace_back();
      for (Dim dim : open_)
        lengths[dim] = solver.get_model().eval(meanings_.LengthOf(dim), true).get_numeral_int64();
      return true;
    }
    return false;
  }

  // Sizes that are all above 1, and such that differ where they may.
  void Suggest() {
    for (const int round : {0, 1, 2}) {
      z3::expr wanted = sizes_.z3.bool_val(true);
      z3::solver solver = sizes_.Solver();
      for (const bool exactly : {false, true}) {
        for (const auto& [i, dim] : llvm::enumerate(open_)) {
          const Index length = meanings_.LengthOf(dim);
          const int size =
              round == 0 ? 2 : 2 + static_cast<int>(i + round) % (open_.size() > 8 ? 2 : 3);
          const z3::expr wish = exactly ? length == size : length >= (round == 2 ? 1 : 2);
          solver.push();
          solver.add(wish);
          if (solver.check() == z3::sat) {
            wanted = wanted && wish;
          } else {
            solver.pop();
          }
        }
      }
      Suspect(wanted);
    }
  }

  bool IsImpossible(const z3::expr& statement) {
    z3::solver solver = sizes_.Solver();
    solver.add(statement);
    solver.add(algebra_.axioms);
    return solver.check() == z3::unsat;
  }

  void CompareSizes(const Formula& before, const Formula& after) {
    if (before.dtype != after.dtype) GiveUp("the element types differ");
    if (before.dims.size() != after.dims.size()) GiveUp("the ranks differ");
    for (const auto& [a, b] : llvm::zip(before.dims, after.dims)) meanings_.Require(a == b, "");
    for (const auto& [statement, op] : meanings_.demands) {
      z3::expr filled = !statement;
      for (Dim dim : open_) filled = filled && meanings_.LengthOf(dim) > 0;
      if (!Suspect(filled) && !Suspect(!statement) && IsImpossible(!statement)) continue;
      if (op.empty()) GiveUp("the shapes may differ");
      GiveUp("the replacement may not take all sizes that the pattern takes");
    }
  }

  void Compare() {
    const FormulaRef before = meanings_.Of(*claim_.old_value);
    meanings_.assumes = false;
    AddOps(std::span(claim_.ops).subspan(claim_.old_op_count), claim_.new_constraints);
    AddValue(*claim_.new_value);
    const FormulaRef after = meanings_.Of(*claim_.new_value);
    CompareSizes(*before, *after);

    // A short list of integers, such as a folded shape, has no formula for all its elements.
    const auto count = before->dims.size() == 1 ? NumberIn(before->dims[0]) : std::nullopt;
    if (count && *count <= kMaxKnownElements && IsInteger(before->dtype)) {
      for (int64_t i = 0; i < *count; ++i) CompareAt(before, after, {{sizes_(i)}});
      return;
    }
    Positions at;
    for (const Index& length : before->dims)
      at.push_back({NumberIn(length) == 1 ? sizes_(0) : algebra_.Count(length).index});
    CompareAt(before, after, at);
  }

  void CompareAt(const FormulaRef& before, const FormulaRef& after, const Positions& at) {
    const Scalar a = meanings_.At(before, at);
    const Scalar b = meanings_.At(after, at);
    const DType dtype = before->dtype;
    const Polynomial left = RingValueOf(algebra_, a);
    const Polynomial right = RingValueOf(algebra_, b);
    const Polynomial difference = Difference(left, right, IsFloat(dtype) ? kRounding : 0);
    const bool same_domain = b.faults.terms.empty() || a.faults.terms == b.faults.terms;
    const bool equal =
        difference.terms.empty() || (IsFloat(dtype) && (AreEqualFractions(left, right) ||
                                                        CancelsByConstants(algebra_, difference)));
    if (equal && same_domain) return;
    const z3::expr defined = algebra_.ToReal(a.faults) == 0;
    if (!equal) {
      const Polynomial rest =
          IsFloat(dtype) ? difference : ValueOf(algebra_, a, dtype) - ValueOf(algebra_, b, dtype);
      const z3::expr differs = defined && algebra_.ToReal(rest) != 0;
      if (!IsImpossible(differs)) {
        Suspect(differs, std::span(kLimits).first(2));
        GiveUp("the elements cannot be shown to be equal");
      }
    }
    if (!same_domain && !IsImpossible(defined && algebra_.ToReal(b.faults) != 0))
      GiveUp("the replacement may divide by 0, or leave the domain of a function");
  }

  // If the products grow too long, Z3 may still decide it.
  bool AreEqualFractions(const Polynomial& a, const Polynomial& b) {
    bool equal = false;
    Catching([&] { equal = algebra_.AreEqualFractions(a, b); }).IgnoreError();
    return equal;
  }

  static constexpr int kLimits[] = {3, 8, 40};

  Sizes& sizes_;
  const Claim& claim_;
  const ClaimFacts facts_;
  const Assuming facts_end_{sizes_};
  Algebra algebra_{sizes_};
  Meanings meanings_{algebra_};
  std::set<const Value*> added_;
  Dims open_;  // The symbols of the leaves.
  Proof proof_;
};

}  // namespace

Prover::Prover() : sizes_(std::make_unique<Sizes>()) {}
Prover::~Prover() = default;

Proof Prover::Prove(const Claim& claim) { return Attempt(*sizes_, claim).Prove(); }

std::vector<Lengths> Prover::Suggest(const Claim& claim) {
  return Attempt(*sizes_, claim).SomeSizes();
}

}  // namespace oarlock::prove
