#include "verify/check/check.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/paddle/optimizer.h"
#include "support/raise.h"
#include "support/text.h"
#include "verify/check/comparison.h"
#include "verify/check/gradients.h"
#include "verify/check/implementations.h"
#include "verify/check/whole_program.h"
#include "verify/execution.h"
#include "verify/precision/compare.h"
#include "verify/prove/proof.h"

namespace oarlock {
namespace {

std::string Describe(const Rewrite& rewrite) {
  return absl::StrCat(rewrite.pattern, " (pass ", rewrite.pass, ") at ", rewrite.site.ToString());
}

bool HasAttrsOf(const Op& op, const Op& other) {
  return std::ranges::all_of(other.stored_attrs(), [&](const Attr& attr) {
    const AttrValue* own = op.attrs().Find(attr.name.str());
    return IsBookkeeping(attr.name.str()) || (own && *own == *other.attrs().Find(attr.name.str()));
  });
}

// The same result of the same op on the same operands, which needs no kernel to be known equal.
bool IsTwin(const Value& old_value, const Value& new_value, const Rewrite& rewrite) {
  const Op* a = old_value.op();
  const Op* b = new_value.op();
  if (a && b && a->IsPure() && a->SlotOf(old_value).name == b->SlotOf(new_value).name &&
      elementwise::IsEntryOfJoint(*a, *b,
                                  static_cast<int>(new_value.index() - b->SlotOf(new_value).begin)))
    return true;
  // An op with an effect equals only the one that takes its place.
  return a && b && (a->IsPure() || b->origin() == rewrite.number) && a->regions().empty() &&
         &a->signature() == &b->signature() && old_value.index() == new_value.index() &&
         std::ranges::equal(a->operands(), b->operands(), {}, &Use::get, &Use::get) &&
         HasAttrsOf(*a, *b) && HasAttrsOf(*b, *a);
}

check::Verdict Compare(Rewriter& rewriter, const Value& old_value, const Value& new_value,
                       check::Context& context, uint64_t seed, bool trains) {
  const Op* op = old_value.op();
  if (op && !op->schema()) return {Unsupported("there is no schema for ", op->type())};
  if (op && !ControlRegions(*op).empty()) return {Unsupported(op->type(), " has a region")};
  if (op && !op->IsPure()) return {Unsupported(op->type(), " has an effect")};
  const check::Cone cone(rewriter, old_value, new_value, false);
  check::Verdict verdict = Compare(cone, context, seed);
  if (verdict.status.ok() && trains && !old_value.stop_gradient() &&
      !(op && RoleBits(*op) & ~kLossRole)) {
    verdict.status = check::CompareGradients(cone, context.sizings[0], seed);
    if (!verdict.status.ok()) verdict.error = std::numeric_limits<double>::infinity();
  }
  if (const Op* closed = absl::IsAborted(verdict.status) ? cone.ClosedOp() : nullptr)
    return {Unsupported("it rests on what ", closed->type(), " computes")};
  // The rule may rest on how an existing value was made, as relu(relu(x)) -> relu(x) does.
  const bool existing = new_value.op() && new_value.op()->origin() != rewriter.current().number;
  if (!absl::IsAborted(verdict.status) || !existing) return verdict;
  const check::Verdict deeper = Compare({rewriter, old_value, new_value, true}, context, seed);
  return deeper.status.ok() ? deeper : verdict;
}

// Why the two cannot be proved equal; empty if they are.
std::string Doubt(prove::Prover& prover, Rewriter& rewriter, const Value& old_value,
                  const Value& new_value, bool compared) {
  std::string doubt;
  for (const bool deeper : {false, true}) {
    const check::Cone cone(rewriter, old_value, new_value, deeper);
    // Of constants alone, the one comparison has left nothing out.
    if (compared && cone.leaves().empty()) return "";
    const prove::Proof proof = prover.Prove(
        {&cone.old_value(), &cone.new_value(), cone.ops(), cone.old_op_count(), cone.constants(),
         [&](const Value& value) -> const Value& { return cone.Resolve(value); }});
    if (proof.proved) return "";
    if (!deeper) doubt = proof.reason;
  }
  return doubt;
}

}  // namespace

Checker::Checker(const Graph& graph, CheckOptions options)
    : graph_(graph),
      options_(std::move(options)),
      prover_(options_.prove ? std::make_unique<prove::Prover>() : nullptr) {}

Checker::~Checker() = default;

ManagerOptions Checker::Watch(ManagerOptions options) {
  options.before_replace = std::bind_front(&Checker::CheckValue, this);
  options.before_pass = [this, first = std::move(options.before_pass)](const PipelineStep& step) {
    if (first) first(step);
    BeforePass(step);
  };
  options.after_pass = [this, first = std::move(options.after_pass)](const PassRun& run) {
    if (first) OARLOCK_RETURN_IF_ERROR(first(run));
    changed_ |= !editing_ && run.rewrites > 0;
    if (!editing_) stretches_.back().end = run.first_rewrite + run.rewrites;
    rewrites_ = run.first_rewrite + run.rewrites;
    if (!editing_ && stretches_.back().max_error) EndStretch();
    return options_.stop ? status_ : absl::OkStatus();
  };
  return options;
}

void Checker::BeforePass(const PipelineStep& step) {
  editing_ = ChangesMeaning({step});
  if (editing_ || step.MaxError()) EndStretch();
  if (editing_) return;
  if (!context_) BeginStretch();
  stretches_.back().max_error = step.MaxError();
  stretches_.back().pass = step.pass->name;
  trains_ =
      step.goal == Goal::kTraining || (step.goal == Goal::kUnstated && HasBackwardPart(graph_));
  for (check::Sizing& sizing : context_->sizings) sizing.Forget();
}

void Checker::BeginStretch() {
  context_ =
      std::make_unique<check::Context>(check::Context{.sizings = check::ChooseSizings(graph_),
                                                      .negligible = options_.negligible,
                                                      .quick = options_.quick});
  if (options_.whole_program) original_ = Clone(graph_);
  changed_ = rounds_ = false;
  stretches_.push_back({rewrites_, rewrites_});
}

void Checker::EndStretch() {
  const std::unique_ptr<check::Context> context = std::move(context_);
  const std::unique_ptr<Graph> original = std::move(original_);
  if (!original || !changed_ || !status_.ok()) return;
  const bool lossy = stretches_.back().max_error.has_value();
  const check::WholeProgramOptions whole = {
      context->sizings,
      options_.batches.empty() ? std::span<const NamedTensor>() : options_.batches[0],
      options_.seed, rounds_ || !options_.each_rewrite};
  const absl::StatusOr<int64_t> runs =
      lossy ? CompareLossy(*original) : check::CompareWholePrograms(*original, graph_, whole);
  if (runs.ok()) {
    if (!lossy && IsTooLargeForReference(whole))
      Note("the whole program is too large for the reference, so the CPU's kernels ran it");
    runs_compared_ += *runs;
    stretches_.back().obstacle = "";
  } else if (absl::IsAborted(runs.status()) || absl::IsCancelled(runs.status())) {
    status_ = lossy ? runs.status()
                    : InContext(runs.status(), "the passes change what the whole program computes");
  } else {
    stretches_.back().obstacle = runs.status().message();
    Note(absl::StrCat("not checked: the whole program: ", runs.status().message()));
  }
}

absl::StatusOr<int64_t> Checker::CompareLossy(const Graph& original) {
  const Stretch& stretch = stretches_.back();
  const double most = stretch.max_error.value_or(0);
  std::vector<Batch> batches = options_.batches;
  if (batches.empty()) batches.emplace_back();
  for (Batch& batch : batches) {
    OARLOCK_ASSIGN_OR_RETURN(batch, CompleteInputs(original, batch, options_.seed));
  }
  std::optional<ErrorMeter> meter;
  OARLOCK_RETURN_IF_ERROR(Catching([&] { meter.emplace(original, batches, options_.seed); }));
  OutputError found;
  const absl::Status ran = Catching([&] { found = meter->Measure(graph_); });
  const std::string name = absl::StrCat("the lossy pass ", stretch.pass, " ");
  if (absl::IsInvalidArgument(ran))
    return absl::AbortedError(absl::StrCat(name, "makes the program fail: ", ran.message()));
  OARLOCK_RETURN_IF_ERROR(ran);
  std::string text = absl::StrCat(name, found.ToString(), ", and may by ", most,
                                  options_.batches.empty() ? ", on random inputs" : "");
  if (found.error <= most) {
    Note(text);
    return std::ssize(batches);
  }
  const auto values =
      ComparePrograms(original, graph_, {{&batches[found.batch], 1}, options_.seed});
  if (const auto worst = values.ok() ? values->Worst() : std::vector<const ValueError*>();
      !worst.empty()) {
    const Value& value = *worst[0]->value;
    absl::StrAppendFormat(&text, "; the %s that gives %s adds the most, %.3g",
                          value.op()->type().str(), value.name(), worst[0]->own_error.value_or(0));
  }
  return absl::AbortedError(text);
}

void Checker::Note(std::string note) {
  if (!llvm::is_contained(notes_, note)) notes_.push_back(std::move(note));
}

void Checker::CheckValue(Rewriter& rewriter, const Value& old_value, const Value& new_value) {
  const Rewrite& rewrite = rewriter.current();
  const bool wanted = options_.pattern.empty() || rewrite.pattern == options_.pattern;
  if (!status_.ok() || editing_ || stretches_.back().max_error || !wanted || !options_.each_rewrite)
    return;
  auto& [obstacle, doubt] = gaps_[rewrite.number];
  // What nothing reads cannot be wrong.
  if (!old_value.HasUses() || IsTwin(old_value, new_value, rewrite)) return;
  rounds_ = true;
  const auto [status, error, hands_on_nan] =
      Compare(rewriter, old_value, new_value, *context_, options_.seed + rewrite.number, trains_);
  const bool may_hold = !absl::IsAborted(status) && !absl::IsCancelled(status);
  if (prover_ && may_hold) {
    std::string own = Doubt(*prover_, rewriter, old_value, new_value, status.ok());
    if (own.empty() && !status.ok()) return;
    if (doubt.empty()) doubt = std::move(own);
  }
  if (absl::IsAborted(status)) {
    wrong_rewrite_ = rewrite.number;
    deviation_ = {std::string(old_value.name()), error, true, std::string(status.message())};
    status_ = absl::AbortedError(absl::StrCat("rewrite ", rewrite.number,
                                              " is wrong: ", Describe(rewrite), ": ",
                                              old_value.name(), " ", status.message()));
  } else if (absl::IsCancelled(status)) {
    status_ = status;
  } else if (!status.ok() && rewrite.pass == "upgrade") {
    // An op in an old form means what this pass makes of it, also in a run.
    gaps_.erase(rewrite.number);
  } else if (!status.ok()) {
    obstacle = status.message();
  } else if (hands_on_nan) {
    Note(absl::StrCat(rewrite.pattern, " (pass ", rewrite.pass,
                      ") hands on a NaN or an infinity that was turned into a number before"));
  }
}

absl::Status Checker::Finish(const absl::Status& ran, const Record& record) {
  // A wrong rewrite explains whatever went wrong after it.
  OARLOCK_RETURN_IF_ERROR(status_);
  OARLOCK_RETURN_IF_ERROR(ran);
  if (options_.whole_program) {
    OARLOCK_ASSIGN_OR_RETURN(implementations_compared_,
                             check::CompareImplementations(graph_, options_.seed));
  }
  // The edits of a transaction may round in any way.
  rounds_ |= std::ranges::any_of(record.rewrites(), &Rewrite::whole);
  EndStretch();
  if (!status_.ok() || options_.allow_unchecked) return status_;
  std::vector<Unchecked> unchecked = UncheckedRewrites(record);
  std::erase_if(unchecked, [](const Unchecked& entry) { return !entry.replaces; });
  if (unchecked.empty()) return absl::OkStatus();
  const auto& [rewrite, reason, replaces] = unchecked[0];
  const int64_t others = std::ssize(unchecked) - 1;
  return absl::AbortedError(
      absl::StrCat("rewrite ", rewrite->number, " cannot be checked: ", Describe(*rewrite), ": ",
                   reason, others > 0 ? absl::StrCat("; nor can ", Count(others, "other")) : "",
                   "; to accept that, give --allow-unchecked, or in Python allow_unchecked=True"));
}

const Checker::Stretch* Checker::StretchOf(const Rewrite& rewrite) const {
  const auto found = std::ranges::find_if(stretches_, [&](const Stretch& each) {
    return each.begin < rewrite.number && rewrite.number <= each.end;
  });
  return found == stretches_.end() ? nullptr : &*found;
}

std::vector<Checker::Unchecked> Checker::UncheckedRewrites(const Record& record) const {
  std::vector<Unchecked> unchecked;
  for (const Rewrite& rewrite : record.rewrites()) {
    const auto gaps = gaps_.find(rewrite.number);
    const Stretch* stretch = StretchOf(rewrite);
    if (stretch && (rewrite.whole || stretch->max_error) && stretch->obstacle) {
      if (!stretch->obstacle->empty()) unchecked.push_back({&rewrite, *stretch->obstacle, true});
    } else if (gaps == gaps_.end()) {
      unchecked.push_back({&rewrite, "it replaces no value"});
    } else if (!gaps->second.obstacle.empty()) {
      unchecked.push_back({&rewrite, gaps->second.obstacle, true});
    }
  }
  return unchecked;
}

std::optional<Checker::Evidence> Checker::EvidenceFor(const Record& record) const {
  if (!prover_) return std::nullopt;
  llvm::DenseSet<const Rewrite*> unchecked;
  for (const Unchecked& entry : UncheckedRewrites(record)) unchecked.insert(entry.rewrite);
  Evidence evidence;
  for (const Rewrite& rewrite : record.rewrites()) {
    if (unchecked.contains(&rewrite)) continue;
    const std::string doubt = rewrite.whole || !gaps_.contains(rewrite.number)
                                  ? "only the whole program tells what it does"
                                  : gaps_.at(rewrite.number).doubt;
    if (doubt.empty()) {
      evidence.proved.push_back(rewrite.number);
    } else {
      evidence.sampled.push_back({&rewrite, doubt, true});
    }
  }
  return evidence;
}

std::string ListRewrites(std::span<const int64_t> numbers) {
  const size_t listed = std::min<size_t>(numbers.size(), 5);
  return absl::StrCat(
      numbers.size() > 1 ? "rewrites " : "rewrite ", absl::StrJoin(numbers.first(listed), ", "),
      listed < numbers.size() ? absl::StrCat(" and ", numbers.size() - listed, " more") : "");
}

}  // namespace oarlock
