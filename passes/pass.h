// Passes register themselves, a file each; docs/writing-a-pass.md is the tutorial.
//
//   OARLOCK_PASSES {
//     Pattern x = m::Any();
//     DefinePass("fuse-square", "Turns x * x into square(x)")
//         .Add({"square", m::Op("elementwise_mul", {x, x}), m::Op("square", {x})});
//   }
//
// Public, but for what is marked as internal.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/edit/transaction.h"
#include "ir/match/rule.h"
#include "ops/user/user_op.h"

namespace oarlock {

// Internal. What a pass needs to measure the program that it rewrites.
struct Measuring {
  std::span<const Batch> batches;
  uint64_t seed = 0;
  std::function<void(std::string_view what, int64_t done, int64_t total)> progress;
};

class PassContext {
 public:
  // Internal.
  struct CachedAnalysis {
    size_t rewrites = 0;  // How many there had been when it was made.
    std::shared_ptr<const void> result;
  };
  using AnalysisCache = std::map<const void*, CachedAnalysis>;
  PassContext(Rewriter& rewriter, AttrReader options, AnalysisCache& analyses,
              std::vector<std::string>& notes, Measuring measuring = {})
      : rewriter_(&rewriter),
        options_(options),
        analyses_(&analyses),
        notes_(&notes),
        measuring_(std::move(measuring)) {}
  const Measuring& measuring() const { return measuring_; }

  Graph& graph() const { return rewriter_->graph(); }
  Rewriter& rewriter() const { return *rewriter_; }
  // As given, or else the defaults. Reading one that the pass has not declared fails the pass.
  // `stored()` also has the pairs of Pass::Pairs, as strings.
  AttrReader options() const { return options_; }
  // Tells the user something that is no error.
  void Note(std::string note) const { notes_->push_back(std::move(note)); }

  // An analysis is a class that is constructed from a PassContext&. It is kept for later calls and
  // later passes, until the next rewrite.
  template <typename A>
  std::shared_ptr<const A> Analysis() {
    static const char kKey = 0;
    const size_t rewrites = rewriter_->record().rewrites().size();
    CachedAnalysis& cached = (*analyses_)[&kKey];
    if (!cached.result || cached.rewrites != rewrites)
      cached = {rewrites, std::make_shared<A>(*this)};
    return std::static_pointer_cast<const A>(cached.result);
  }

 private:
  Rewriter* rewriter_;
  AttrReader options_;
  AnalysisCache* analyses_;
  std::vector<std::string>* notes_;
  Measuring measuring_;
};

// Internal.
struct PassOption {
  Symbol name;
  AttrValue fallback;  // Its kind is the option's: a bool, a number, a string, or a list.
  std::string help;
};

struct Pass {
  // A pass has rules, a function, or both; the rules go first.
  Pass& Add(Rule rule);
  Pass& Run(std::function<absl::Status(PassContext&)> body);
  Pass& Option(std::string_view name, AttrValue fallback, std::string_view help);
  // Takes options of any name, as in rename{old=new}.
  Pass& Pairs(std::string_view placeholder, std::string_view help);
  // The goal when neither the option `for` nor a named pipeline gives one.
  Pass& DefaultGoal(Goal goal);
  // It may change the flags of a variable.
  Pass& ChangesFlags();
  // The user counts on its effect, so it refuses a program that other passes would leave alone.
  Pass& IsEdit();
  // It sees to the backward part of a training program itself. Otherwise that is built again after
  // the pass has changed the forward part, and its rules do not see it (docs/training.md).
  Pass& KeepsGradients();
  // It may move each output by this part of its norm, and is checked for that (docs/precision.md).
  Pass& Lossy(double most);
  // The same, by the value of one of its options.
  Pass& Lossy(std::string_view option);

  // Internal. It takes a program whose gradient ops are stale, since none of them stays.
  Pass& DropsGradients();
  // Internal. Its function sees no backward part, as rules do not.
  Pass& SeesForwardOnly();

  // Internal. Users' passes may have had its name before it did. Theirs then counts, unless a
  // pipeline gives an option that only this one takes.
  Pass& SharesName();

  // Internal.
  Symbol name;
  std::string summary;
  std::vector<Rule> rules;
  std::function<absl::Status(PassContext&)> function;
  std::vector<PassOption> options;
  std::optional<PassOption> pairs;
  Goal goal = Goal::kUnstated;
  bool changes_flags = false;
  bool is_edit = false;
  bool shares_name = false;
  std::optional<double> max_error;
  Symbol max_error_option;
  enum class Gradients : uint8_t { kRebuilt, kHidden, kKept, kDropped };
  Gradients gradients = Gradients::kRebuilt;
  std::shared_ptr<const Schema> user_op;  // If it is no pass, but a guest that brings this op.
};

Pass& DefinePass(std::string_view name, std::string_view summary);

// Internal.
const Pass* FindPass(std::string_view name, std::span<const std::string_view> options = {});
std::vector<const Pass*> AllPasses();  // By name.

// Its body runs when the program starts, perhaps before the schemas are defined. Once per file.
#define OARLOCK_PASSES                                                        \
  [[gnu::cold]] static void DefinePasses();                                   \
  [[maybe_unused]] static const bool kPassesDefined = (DefinePasses(), true); \
  static void DefinePasses()

}  // namespace oarlock
