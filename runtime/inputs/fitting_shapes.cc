#include "runtime/inputs/fitting_shapes.h"

#include <algorithm>
#include <map>

#include "ir/builder.h"
#include "ir/dims.h"
#include "ir/dims/inputs.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock {
namespace {

// Sizes up to this are tried one by one, and larger ones only if a constraint states them.
constexpr int64_t kLargestTried = 512;
constexpr int64_t kMostEvaluations = 200'000;

// Mends the constraints in their order, each by the least step that breaks no earlier one.
class SizeSearch {
 public:
  explicit SizeSearch(std::vector<Constraint> constraints) : constraints_(std::move(constraints)) {
    for (const Constraint& each : constraints_) {
      if (each.kind == Constraint::kEqual && !each.a.name().empty() && !each.b.name().empty())
        equal_.unionSets(each.a.dim(), each.b.dim());
    }
  }

  // The first start of a name counts, and of those that are equal to it.
  void Start(Dim name, int64_t size, bool fixed) { sizes_.try_emplace(Leader(name), size, fixed); }
  int64_t SizeOf(Dim name) const { return sizes_.at(Leader(name)).value; }

  bool Solve() {
    for (size_t count = 1; count <= constraints_.size(); ++count) {
      const auto first = std::span<const Constraint>(constraints_).first(count);
      if (!Holds(first.back()) && !Mend(first)) return false;
    }
    return true;
  }

 private:
  struct Size {
    int64_t value;
    bool fixed;
  };

  Dim Leader(Dim name) const { return equal_.contains(name) ? equal_.getLeaderValue(name) : name; }

  DimExpr Evaluate(DimExpr expr) const {
    return Substitute(expr, [&](DimExpr name) {
      const auto found = sizes_.find(Leader(name.dim()));
      return found == sizes_.end() ? DimExpr::Unknown() : OfElement(found->second.value);
    });
  }

  bool Holds(const Constraint& constraint) const {
    const Constraint numbers = {constraint.kind, Evaluate(constraint.a), Evaluate(constraint.b)};
    return !numbers.a.is_number() || !numbers.b.is_number() || numbers.Holds();
  }

  // The last of `constraints` is broken.
  bool Mend(std::span<const Constraint> constraints) {
    std::vector<int64_t*> free;
    std::vector<int64_t> stated;
    for (const DimExpr side : {constraints.back().a, constraints.back().b}) {
      stated.push_back(Evaluate(side).element());
      for (const DimExpr name : NamesIn(side)) {
        const auto found = sizes_.find(Leader(name.dim()));
        if (found != sizes_.end() && !found->second.fixed) free.push_back(&found->second.value);
      }
    }
    for (int64_t* size : free) {
      // The sides of an image move together.
      std::vector<int64_t*> alike = free;
      std::erase_if(alike, [&](const int64_t* other) { return *other != *size; });
      if (Move(alike, stated, constraints) ||
          (alike.size() > 1 && Move({size}, stated, constraints)))
        return true;
    }
    return false;
  }

  bool Move(const std::vector<int64_t*>& sizes, std::vector<int64_t> candidates,
            std::span<const Constraint> constraints) {
    const int64_t old = *sizes[0];
    for (int64_t size = 1; size <= kLargestTried; ++size) candidates.push_back(size);
    std::ranges::sort(candidates, {}, [&](int64_t size) { return std::abs(size - old); });
    const auto holds = [&](const Constraint& each) { return --budget_ > 0 && Holds(each); };
    for (const int64_t candidate : candidates) {
      for (int64_t* size : sizes) *size = candidate;
      if (candidate > 0 && llvm::all_of(llvm::reverse(constraints), holds)) return true;
    }
    for (int64_t* size : sizes) *size = old;
    return false;
  }

  const std::vector<Constraint> constraints_;
  llvm::EquivalenceClasses<Dim> equal_;
  std::map<Dim, Size> sizes_;  // By the leader of equal names.
  int64_t budget_ = kMostEvaluations;
};

}  // namespace

void FitShapes(const Graph& graph, std::span<ShapeGuess> guesses) {
  const std::unique_ptr<Graph> copy = Clone(graph);
  const std::vector<Value*> inputs = ProgramInputs(*copy);
  for (const auto [input, guess] : llvm::zip_equal(inputs, guesses))
    Builder(*copy).SetType(*input, guess.declared);
  const std::vector<Type> named = NamedTypes(inputs);
  const auto for_each_open = [&](bool fixed, llvm::function_ref<void(Dim, int64_t&)> visit) {
    for (const auto [type, guess] : llvm::zip_equal(named, guesses)) {
      for (const auto [name, size] : llvm::zip(type.dims(), guess.dims)) {
        if (guess.fixed == fixed && IsSymbol(name)) visit(name, size);
      }
    }
  };
  std::vector<Constraint> constraints;
  if (!InferTypes(*copy, {.constraints = &constraints}).ok()) return;
  SizeSearch search(std::move(constraints));
  for (const bool fixed : {true, false})
    for_each_open(fixed, [&](Dim name, int64_t& size) { search.Start(name, size, fixed); });
  if (search.Solve())
    for_each_open(false, [&](Dim name, int64_t& size) { size = search.SizeOf(name); });
}

}  // namespace oarlock
