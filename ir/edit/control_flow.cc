// New loops and branches, in the form that Paddle's own API gives them.
#include "ir/edit/regions.h"
#include "ir/edit/state.h"
#include "ir/regions.h"
#include "llvm/Support/SaveAndRestore.h"

namespace oarlock {
namespace {

Value& AsCondition(Value& value) {
  const Type type = value.type();
  Require(type.dtype() == DType::kBool && (type.size() == 1 || !type.IsStatic()),
          "a condition must be one bool, not ", type);
  return value;
}

void RequireSameElements(Type a, Type b, std::string_view what) {
  Require(MayBeSameType(Type::Unranked(a.kind(), a.dtype()), Type::Unranked(b.kind(), b.dtype())),
          what, " ", a, " and ", b);
}

int DepthOf(const Block& block) { return block.owner() ? DepthOf(block.owner()->block()) + 1 : 0; }

}  // namespace

// `build` gives the next value for each carried one.
void Transaction::FillRegion(Block& region, llvm::function_ref<Values()> build) {
  State& state = *state_;
  Require(DepthOf(region) < kMaxNesting, "blocks are nested more than ", kMaxNesting, " deep");
  const llvm::SaveAndRestore block(state.block, &region);
  const llvm::SaveAndRestore before(state.before, static_cast<Op*>(nullptr));
  Values next = build();
  state.before = nullptr;
  for (size_t i = 0; i < next.size(); ++i) {
    if (next[i] != region.arguments()[i]) next[i] = &Copy(*next[i], region.arguments()[i]->home());
  }
  for (size_t i = 0; i < next.size(); ++i)
    rewriter_.SetOperand(region.yield().Inputs(kCarriedSlot)[i], next[i]);
  state.regions.insert(&region);
  state.stale_types = true;
}

Transaction::Values Transaction::AddLoop(const Patterns& initial,
                                         const std::function<Pattern(const Values&)>& condition,
                                         const std::function<Patterns(const Values&)>& step,
                                         SourceLine line) {
  Values results;
  Do(line, [&] {
    // The loop overwrites what it carries, so that has to be a copy.
    Values first;
    for (const Pattern& value : initial) first.push_back(&Make(value));
    const llvm::SaveAndRestore block(state_->block);
    for (const Value* value : first) {
      if (Encloses(*state_->block, value->block())) state_->block = &value->block();
    }
    Value& enters = Copy(AsCondition(Make(condition(first))), nullptr);
    state_->block = &enters.block();
    Values carried;
    for (Value* value : first) carried.push_back(&Copy(*value, nullptr));
    carried.push_back(&enters);
    Block& region = AddRegion(rewriter_, PlaceIn(enters.block()), /*loop=*/true, enters, carried);
    FillRegion(region, [&] {
      const Values present(region.arguments().begin(),
                           region.arguments().begin() + std::ssize(first));
      const Patterns given = step(present);
      Require(given.size() == present.size(), "the loop carries ", present.size(),
              " values, but its step gives ", given.size());
      Values next;
      for (const auto [value, pattern] : llvm::zip(present, given)) {
        next.push_back(&Reach(rewriter_, Make(pattern, value), region));
        RequireSameElements(value->type(), next.back()->type(), "a carried value is");
      }
      next.push_back(&AsCondition(Make(condition(next))));
      return next;
    });
    RefreshTypes();
    for (Value& result : region.owner()->RegionResults().first(first.size()))
      results.push_back(&result);
  });
  return results;
}

Transaction::Values Transaction::AddBranch(const Pattern& condition,
                                           const std::function<Patterns()>& if_true,
                                           const std::function<Patterns()>& if_false,
                                           SourceLine line) {
  Values results;
  Do(line, [&] {
    Value& test = AsCondition(Make(condition));
    Value& opposite = Emit(OpSpec("logical_not").In("X", &test)).results()[0];
    Block& outer = opposite.block();
    const llvm::SaveAndRestore block(state_->block, &outer);
    // Each side writes variables of its own, of which `select_input` then takes one.
    const auto add_side = [&](Value& taken, const std::function<Patterns()>& build) -> Block& {
      Block& region = AddRegion(rewriter_, PlaceIn(outer), /*loop=*/false, taken, {});
      FillRegion(region, [&] {
        Values values;
        for (const Pattern& pattern : build()) values.push_back(&Make(pattern));
        ArgumentEdit edit;
        for (const Value* value : values) {
          Variable& home = rewriter_.Edit().AddFreshVariable(outer, "branch.tmp",
                                                             {WithoutSymbols(value->type())});
          edit.carry.push_back(
              rewriter_.Insert(*region.owner(), OpSpec(kUndef).Out("Out", &home)).Output("Out"));
        }
        rewriter_.EditArguments(*region.owner(), edit);
        return values;
      });
      return region;
    };
    const Block& yes = add_side(*opposite.op()->Input("X"), if_true);
    const Block& no = add_side(opposite, if_false);
    RefreshTypes();
    const std::span<Value> a = yes.owner()->RegionResults();
    const std::span<Value> b = no.owner()->RegionResults();
    Require(a.size() == b.size(), "one side of the branch gives ", a.size(),
            " values, and the other ", b.size());
    OpSpec cast("cast");
    Value& mask =
        Emit(cast.In("X", &test).Attr("out_dtype", static_cast<int>(DType::kI32))).results()[0];
    for (auto [x, y] : llvm::zip(a, b)) {
      RequireSameElements(x.type(), y.type(), "the two sides give");
      results.push_back(
          Emit(OpSpec("select_input").In("X", std::array{&y, &x}).In("Mask", &mask)).Output("Out"));
    }
  });
  return results;
}

}  // namespace oarlock
