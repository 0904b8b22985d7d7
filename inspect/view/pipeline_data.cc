#include "inspect/view/pipeline_data.h"

#include "absl/strings/str_split.h"
#include "inspect/diff/diff.h"
#include "inspect/view/cards.h"
#include "inspect/view/subject.h"
#include "ir/builder.h"
#include "ir/text/scanner.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"
#include "support/utf8.h"
#include "verify/check/check.h"

namespace oarlock::view {
namespace {

constexpr size_t kMostDrawn = 60;  // A larger side of a rewrite is shown as text only.
constexpr size_t kMostOperands = 8;
constexpr size_t kMostDifferences = 200;

struct Names {
  std::vector<std::string> results;
  std::vector<std::string> operands;
};

// An erased op has lost its operands, so they come from the line that the record kept of it.
Names ReadNames(std::string_view line) {
  text::Scanner in(line, "");
  Names names;
  bool operands = in.EatWord("fetch");
  while (!in.AtEnd() && in.Peek() != '{') {
    if (in.Eat('%')) {
      (operands ? names.operands : names.results).emplace_back(in.Word("a name"));
    } else if (in.AtWord()) {
      in.Word("a word");
    } else {
      operands |= in.Peek() == '(';
      in.Expect(in.Peek());
    }
  }
  return names;
}

class PipelineWriter {
 public:
  PipelineWriter(llvm::json::OStream& json, Graph& graph, Layouts& layouts)
      : json_(json), graph_(graph), layouts_(layouts) {}

  absl::Status Run(const ViewOptions& view) {
    ManagerOptions options{.evaluate = EvaluateOp,
                           .record = {.keep_text = true, .keep_remarks = true}};
    options.before_replace = [&](Rewriter& rewriter, const Value& old_value,
                                 const Value& new_value) {
      replaced_[rewriter.current().number].emplace_back(old_value.name(), new_value.name());
    };
    options.after_pass = [&](const PassRun& run) {
      if (run.rewrites > 0) NoteWeights();
      json_.object([&] { WritePass(run); });
      if (run.rewrites > 0) earlier_ = Clone(graph_);
      return absl::OkStatus();
    };
    if (view.prove) OARLOCK_RETURN_IF_ERROR(Judge(view));
    NoteWeights();
    earlier_ = Clone(graph_);
    options.measuring = {view.batches};
    PassManager manager(graph_, std::move(options));
    record_ = &manager.record();
    OARLOCK_RETURN_IF_ERROR(manager.Run(view.pipeline));
    if (!manager.obstacle().empty()) Note(view, "no pass ran, since " + manager.obstacle());
    return absl::OkStatus();
  }

 private:
  // On a copy, since a rewrite is written before the whole program can be judged.
  absl::Status Judge(const ViewOptions& view) {
    const std::unique_ptr<Graph> copy = Clone(graph_);
    Checker checker(*copy, {.allow_unchecked = true, .batches = view.batches, .prove = true});
    PassManager manager(*copy,
                        checker.Watch({.evaluate = EvaluateOp, .measuring = {view.batches}}));
    OARLOCK_RETURN_IF_ERROR(checker.Finish(manager.Run(view.pipeline), manager.record()));
    const Checker::Evidence evidence = *checker.EvidenceFor(manager.record());
    for (const int64_t number : evidence.proved) evidence_[number] = "proved";
    for (const auto& [rewrite, reason, replaces] : evidence.sampled)
      evidence_[rewrite->number] = "only sampled: " + reason;
    for (const auto& [rewrite, reason, replaces] : checker.UncheckedRewrites(manager.record()))
      evidence_[rewrite->number] = "not checked: " + reason;
    return absl::OkStatus();
  }

  // Those that a pass drops stay here, for the ops that read them.
  void NoteWeights() {
    for (const Variable* weight : StateVariables(graph_))
      weights_[std::string(weight->name())] = WeightLine(*weight);
  }

  void WritePass(const PassRun& run) {
    const auto rewrites = std::span(record_->rewrites()).subspan(run.first_rewrite, run.rewrites);
    const Pass* pass = FindPass(run.pass.str());
    json_.attribute("name", Utf8(run.text));
    json_.attribute("summary", pass ? Utf8(pass->summary) : "");
    json_.attribute("ops", {run.ops_before, run.ops_after});
    json_.attributeArray("rewrites", [&] {
      for (const Rewrite& rewrite : rewrites) json_.object([&] { WriteRewrite(rewrite); });
    });
    json_.attributeArray("declined", [&] {
      for (const Remark& remark : record_->Remarks()) {
        if (remark.pass != run.pass) continue;
        json_.object([&] {
          WriteSite(remark.pattern, remark.site);
          json_.attribute("op", Utf8(remark.root->type().str()));
          json_.attribute("reason", Utf8(remark.reason));
        });
      }
    });
    // Edits of flags, names and attributes leave no op in the record.
    const auto in_place = [](const Rewrite& r) { return r.removed.empty() && r.added.empty(); };
    if (std::ranges::none_of(rewrites, in_place)) return;
    absl::StatusOr<ProgramDiff> diff = Diff(*earlier_, graph_);
    if (!diff.ok() || diff->equal()) return;
    if (diff->differences.size() > kMostDifferences) {
      diff->notes.push_back(absl::StrCat("these are the first ", kMostDifferences, " of ",
                                         diff->differences.size(), " differences"));
      diff->differences.resize(kMostDifferences);
    }
    json_.attribute("diff", Utf8(DiffText(*diff)));
  }

  void WriteSite(Symbol pattern, Site site) {
    json_.attribute("pattern", Utf8(pattern.str()));
    json_.attribute("at", {site.block, site.position});
  }

  void WriteRewrite(const Rewrite& rewrite) {
    json_.attribute("number", rewrite.number);
    if (evidence_.contains(rewrite.number))
      json_.attribute("evidence", Utf8(evidence_[rewrite.number]));
    WriteSite(rewrite.pattern, rewrite.site);
    WriteSide("before", rewrite.removed, rewrite.before, DrawOps(rewrite.removed, rewrite.before));
    WriteSide("after", rewrite.added, rewrite.after,
              rewrite.added.empty() ? DrawBypass(rewrite) : DrawOps(rewrite.added, rewrite.after));
  }

  void WriteSide(llvm::StringRef key, std::span<const Op* const> ops, const std::string& text,
                 const Sheet& sheet) {
    json_.attributeObject(key, [&] {
      json_.attribute("text", Utf8(text));
      json_.attributeArray("types", [&] {
        for (const Op* op : ops) json_.value(Utf8(op->type().str()));
      });
      if (!sheet.cards.empty())
        json_.attributeObject("sheet", [&] { layouts_.WriteSheet(json_, sheet); });
    });
  }

  static int AddStub(Sheet& sheet, std::string title) {
    sheet.cards.push_back({"stub", std::move(title)});
    return static_cast<int>(sheet.cards.size()) - 1;
  }

  Sheet DrawOps(std::span<const Op* const> ops, std::string_view text) const {
    const std::vector<std::string_view> lines = absl::StrSplit(text, '\n', absl::SkipEmpty());
    Sheet sheet;
    if (ops.size() > kMostDrawn || lines.size() != ops.size()) return sheet;
    std::vector<Names> names;
    for (size_t i = 0; i < ops.size(); ++i) {
      sheet.cards.push_back(ResultsCard(*ops[i]));
      names.push_back(ReadNames(lines[i]));
    }
    // The record's order is nearly the program's: the latest earlier write, or else a later one.
    const auto writer = [&](int reader, const std::string& name) {
      int found = -1;
      for (int i = 0; i < std::ssize(ops) && (i < reader || found < 0); ++i) {
        const bool overwrites = i >= reader && llvm::is_contained(names[i].operands, name);
        if (!overwrites && llvm::is_contained(names[i].results, name)) found = i;
      }
      return found;
    };
    std::map<std::string_view, int> stubs;
    for (int i = 0; i < std::ssize(ops); ++i) {
      const std::vector<std::string>& operands = names[i].operands;
      for (const std::string& name :
           std::span(operands).first(std::min(operands.size(), kMostOperands))) {
        int from = writer(i, name);
        if (const auto weight = weights_.find(name); from < 0 && weight != weights_.end()) {
          sheet.cards[i].lines.push_back(weight->second);
          continue;
        }
        if (from < 0 && !stubs.contains(name)) stubs[name] = AddStub(sheet, Label(name));
        sheet.arrows.push_back({from < 0 ? stubs[name] : from, i, "data"});
      }
    }
    return sheet;
  }

  Sheet DrawBypass(const Rewrite& rewrite) {
    Sheet sheet;
    for (const auto& [old_name, new_name] : replaced_[rewrite.number]) {
      if (sheet.cards.size() >= kMostDrawn) break;
      const int from = AddStub(sheet, Label(new_name));
      sheet.arrows.push_back({from, AddStub(sheet, "readers of " + Label(old_name)), "data"});
    }
    return sheet;
  }

  llvm::json::OStream& json_;
  Graph& graph_;
  Layouts& layouts_;
  const Record* record_ = nullptr;
  std::unique_ptr<Graph> earlier_;  // Before the pass.
  std::map<std::string, Card::Line> weights_;
  std::map<int64_t, std::string> evidence_;                                        // By rewrite.
  std::map<uint32_t, std::vector<std::pair<std::string, std::string>>> replaced_;  // By rewrite.
};

}  // namespace

absl::Status ApplyAndWrite(llvm::json::OStream& json, Graph& graph, const ViewOptions& options,
                           Layouts& layouts) {
  return PipelineWriter(json, graph, layouts).Run(options);
}

}  // namespace oarlock::view
