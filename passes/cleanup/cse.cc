// Merges pure ops of one block that have equal types, attributes and operands. Ops of different
// roles or devices stay apart, since Paddle selects ops by those, and so do ops that update state.
#include <algorithm>

#include "ir/program.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/Hashing.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

// Numbers attribute lists, so that those that mean the same get one number.
class AttrClasses {
 public:
  uint32_t Of(const Op& op) {
    const auto [entry, added] = by_list_.try_emplace({&op.stored_attrs(), op.schema()});
    if (added) entry->second = Classify(Meaning(op));
    return entry->second;
  }

 private:
  static AttrList Meaning(const Op& op) {
    AttrList attrs;
    for (const Attr& attr : op.stored_attrs()) {
      const std::string_view name = attr.name.str();
      const bool places = (name == "op_role" && RoleBits(op) != 0) ||
                          (name == "op_device" && attr.value != AttrValue(""));
      if (IsBookkeeping(name) && !places) continue;
      const AttrValue* fallback = FindAttr(op.schema()->defaults, name);
      if (FindAttr(op.stored_attrs(), name) == &attr.value &&
          !(fallback && *fallback == attr.value))
        attrs.push_back(attr);
    }
    std::ranges::sort(attrs, {}, [](const Attr& attr) { return attr.name.str(); });
    return attrs;
  }

  uint32_t Classify(AttrList attrs) {
    uint64_t hash = 0;
    for (const Attr& attr : attrs)
      hash = llvm::hash_combine(hash, attr.name.key(), attr.value.Hash());
    for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
      if (classes_[entry->second] == attrs) return entry->second;
    }
    classes_.push_back(std::move(attrs));
    return by_hash_.emplace(hash, classes_.size() - 1)->second;
  }

  llvm::DenseMap<std::pair<const AttrList*, const Schema*>, uint32_t> by_list_;
  std::multimap<uint64_t, uint32_t> by_hash_;
  std::vector<AttrList> classes_;
};

constexpr uint32_t kRealHash = 1U << 31;

struct Expression {
  Op* op;
  uint32_t attrs;
  uint32_t hash;
};

struct ExpressionInfo {
  using Pointers = llvm::DenseMapInfo<Op*>;
  static Expression getEmptyKey() { return {Pointers::getEmptyKey(), 0, 0}; }
  static Expression getTombstoneKey() { return {Pointers::getTombstoneKey(), 0, 0}; }
  static unsigned getHashValue(const Expression& expression) { return expression.hash; }
  static bool isEqual(const Expression& a, const Expression& b) {
    if (a.op == b.op) return true;
    // The two special keys have the hash 0.
    return a.hash == b.hash && a.hash != 0 && a.attrs == b.attrs && !a.op->erased() &&
           !b.op->erased() && &a.op->block() == &b.op->block() &&
           &a.op->signature() == &b.op->signature() &&
           std::ranges::equal(a.op->operands(), b.op->operands(), {}, &Use::get, &Use::get);
  }
};

bool MayMerge(const Op& op) {
  return op.regions().empty() && !op.Is(kUndef) && op.IsPure() &&
         std::ranges::none_of(op.operands(), &Use::BindsName) &&
         std::ranges::none_of(op.results(), [](const Value& result) {
           return result.home() && result.home()->persistable();
         });
}

bool Merge(Op& op, Op& earlier, Rewriter& rewriter) {
  std::vector<Value*> values;
  for (const Value& result : op.results()) {
    Value& twin = earlier.results()[result.index()];
    values.push_back(result.HasUses() && earlier.Writes(twin) ? &twin : nullptr);
  }
  return rewriter.Replace(op, values);
}

absl::Status EliminateCommonExpressions(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  AttrClasses classes;
  llvm::DenseMap<Expression, Op*, ExpressionInfo> seen(context.graph().op_id_bound());
  const auto enter = [&](Op& op) {
    const uint32_t attrs = classes.Of(op);
    llvm::hash_code hash = llvm::hash_combine(&op.block(), &op.signature(), attrs);
    for (const Use& use : op.operands()) hash = llvm::hash_combine(hash, use.get());
    return seen.try_emplace({&op, attrs, static_cast<uint32_t>(hash) | kRealHash}, &op);
  };
  for (Op* op : EditableOps(context.graph())) {
    if (op->erased() || !MayMerge(*op)) continue;
    const auto [entry, added] = enter(*op);
    if (added) continue;
    Op*& earlier = entry->second;
    // An op that had to stay is the likelier partner for the next.
    if (earlier->erased() ||
        !rewriter.Apply("cse", *op, [&] { return Merge(*op, *earlier, rewriter); }))
      earlier = op;
  }
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("cse", "Merges ops that compute the same")
      .KeepsGradients()
      .Run(EliminateCommonExpressions);
}

}  // namespace oarlock
