#include "inspect/regress/regress.h"

#include <cmath>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "desc/links.h"
#include "desc/outputs.h"
#include "inspect/regress/baseline.h"
#include "inspect/regress/measure.h"
#include "inspect/regress/report.h"
#include "inspect/regress/suite.h"
#include "passes/pipeline.h"
#include "support/text.h"
#include "verify/json_files.h"

namespace oarlock {
namespace regress {
namespace {

// Escapes, since a path need not be UTF-8.
std::string TaskText(const Task& task) {
  return JsonObjectText([&](llvm::json::OStream& json) {
    json.attribute("path", absl::CEscape(task.path));
    json.attribute("pipeline", absl::CEscape(task.pipeline));
    json.attribute("random_weights", task.random_weights);
    json.attribute("check", task.check);
    json.attribute("allow_unchecked", task.allow_unchecked);
    json.attribute("prove", task.prove);
    json.attribute("timeout", task.timeout);
  });
}

absl::StatusOr<Task> ParseTask(const std::string& text) {
  const llvm::json::Value value =
      llvm::expectedToOptional(llvm::json::parse(text)).value_or(nullptr);
  Task task;
  std::string path;
  std::string pipeline;
  llvm::json::Path::Root root;
  llvm::json::ObjectMapper fields(value, root);
  OARLOCK_REQUIRE(fields && fields.map("path", path) && fields.map("pipeline", pipeline) &&
                      fields.map("random_weights", task.random_weights) &&
                      fields.map("check", task.check) && fields.map("prove", task.prove) &&
                      fields.map("allow_unchecked", task.allow_unchecked) &&
                      fields.map("timeout", task.timeout) && absl::CUnescape(path, &task.path) &&
                      absl::CUnescape(pipeline, &task.pipeline),
                  "this is no task of PrepareRegress: ", text);
  return task;
}

Row RowOf(const ChildResult& child, const Task& task) {
  const bool returned = child.end == ChildResult::kReturned;
  Row row = ParseRow(returned ? child.value : child.note).value_or(Row{.verdicts = {kCrash}});
  row.seconds = child.seconds;
  for (size_t check = 0; check < row.verdicts.size(); ++check) {
    if (row.verdicts[check] != kCrash) continue;
    const bool late = child.end == ChildResult::kTimedOut;
    if (late) row.verdicts[check] = kTimeout;
    std::string& message = row.messages[check];
    message =
        absl::StrCat(late ? absl::StrFormat("not done after %g s", task.timeout) : child.value,
                     message.empty() ? "" : " ", message);
  }
  return row;
}

struct Shard {
  int64_t index = 1;
  int64_t count = 1;
};

absl::StatusOr<Shard> ParseShard(const std::string& text) {
  Shard shard;
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('/', 1));
  OARLOCK_REQUIRE(text.empty() || (absl::SimpleAtoi(parts.first, &shard.index) &&
                                   absl::SimpleAtoi(parts.second, &shard.count) &&
                                   shard.index >= 1 && shard.index <= shard.count),
                  "a shard is I/N with I from 1 to N, as in 1/4, not \"", text, "\"");
  return shard;
}

std::string Settings(const std::string& pipeline, bool random_weights, bool check) {
  return absl::StrCat(pipeline.empty() ? "the default pipeline" : absl::StrCat("-p ", pipeline),
                      random_weights ? " --random-weights" : "", check ? " --check" : "");
}

absl::Status Update(const RegressJob& job, Summary& summary, FileGroup& files) {
  const RegressOptions& options = job.options;
  OARLOCK_RETURN_IF_ERROR(UpdateBaseline(options.baseline, files, [&](Baseline& baseline) {
    baseline.pipeline = options.pipeline;
    baseline.random_weights = options.random_weights;
    baseline.check = options.check;
    baseline.allow_unchecked = options.allow_unchecked;
    for (const std::string& name : job.missing) {
      if (options.shard.empty()) baseline.rows.erase(name);
    }
    for (const Judged& model : summary.models) {
      if (model.result != kMissing && model.result != kUnmeasured)
        baseline.rows[model.name] = model.row;
    }
  }));
  summary.notes.push_back(absl::StrCat("wrote ", options.baseline));
  const int64_t failed = std::ranges::count_if(summary.models, &Row::failed, &Judged::row);
  if (failed > 0)
    summary.notes.push_back(
        absl::StrCat("it records ", Count(failed, "model"), " as known to fail"));
  return absl::OkStatus();
}

}  // namespace
}  // namespace regress

absl::StatusOr<RegressJob> PrepareRegress(RegressOptions options) {
  OARLOCK_REQUIRE(options.timeout > 0 && std::isfinite(options.timeout),
                  "the time limit must be a number of seconds above 0");
  OARLOCK_ASSIGN_OR_RETURN(const regress::Shard shard, regress::ParseShard(options.shard));
  OARLOCK_ASSIGN_OR_RETURN(const auto models, regress::ListSuite(options.suite));
  const bool named = !options.baseline.empty();
  if (!named) options.baseline = std::filesystem::path(options.suite) / "baseline.json";
  OARLOCK_REQUIRE(options.baseline != "-" && RealPath(options.baseline) != RealPath(options.junit),
                  options.baseline, ": the baseline needs a file of its own");
  OARLOCK_ASSIGN_OR_RETURN(const std::optional<regress::Baseline> baseline,
                           regress::ReadBaseline(options.baseline));
  OARLOCK_REQUIRE(baseline || !named || options.update, options.baseline,
                  ": there is no such baseline; --update writes one");
  if (options.update) OARLOCK_RETURN_IF_ERROR(CheckOutput(options.baseline, OutputKind::kBaseline));
  if (!options.junit.empty())
    OARLOCK_RETURN_IF_ERROR(CheckOutput(options.junit, OutputKind::kReport));
  options.check |= options.prove;
  // An update that names a pipeline states all the settings anew.
  if (baseline && (options.pipeline.empty() || !options.update)) {
    if (options.pipeline.empty()) options.pipeline = baseline->pipeline;
    options.random_weights |= baseline->random_weights;
    options.check |= baseline->check;
    options.allow_unchecked |= baseline->allow_unchecked;
  }
  if (!options.pipeline.empty()) OARLOCK_RETURN_IF_ERROR(ParsePipeline(options.pipeline).status());

  RegressJob job{options};
  int64_t position = 0;
  for (const auto& [name, path] : models) {
    if (position++ % shard.count != shard.index - 1) continue;
    job.names.push_back(name);
    job.tasks.push_back(
        regress::TaskText({path, options.pipeline, options.random_weights, options.check,
                           options.timeout, options.allow_unchecked, options.prove}));
  }
  if (!baseline || shard.index != 1) return job;
  for (const auto& [name, row] : baseline->rows) {
    if (!models.contains(name)) job.missing.push_back(name);
  }
  return job;
}

absl::StatusOr<std::vector<std::string>> MeasureModels(std::span<const std::string> texts,
                                                       int64_t jobs,
                                                       const MeasureProgress& progress) {
  std::vector<regress::Task> tasks;
  for (const std::string& text : texts) {
    OARLOCK_ASSIGN_OR_RETURN(tasks.emplace_back(), regress::ParseTask(text));
  }
  std::vector<std::string> rows(tasks.size());
  int64_t done = 0;
  OARLOCK_RETURN_IF_ERROR(RunInChildren(
      tasks.size(), std::max<int64_t>(jobs, 1), /*time_limit=*/0,
      [&](size_t index, Parent& parent) {
        parent.SetTimeLimit(tasks[index].timeout);
        return regress::RowText(regress::Measure(tasks[index], parent));
      },
      [&](size_t index, const ChildResult& child) {
        rows[index] = regress::RowText(regress::RowOf(child, tasks[index]));
        if (progress) progress(++done);
      }));
  return rows;
}

absl::StatusOr<std::string> MeasureModel(const std::string& task) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<std::string> rows, MeasureModels({&task, 1}, 1));
  return rows[0];
}

RemoteMeasure& RemoteMeasureHook() {
  static auto& hook = *new RemoteMeasure;
  return hook;
}

absl::StatusOr<RegressReport> FinishRegress(const RegressJob& job,
                                            std::span<const std::string> rows) {
  const RegressOptions& options = job.options;
  OARLOCK_REQUIRE(rows.size() == job.names.size(), "there are ", rows.size(), " rows for ",
                  Count(std::ssize(job.names), "model"));
  OARLOCK_ASSIGN_OR_RETURN(const std::optional<regress::Baseline> baseline,
                           regress::ReadBaseline(options.baseline));
  regress::Summary summary{options.pipeline, options.update};
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::string& name = job.names[i];
    if (rows[i].empty()) {
      summary.models.push_back({name, regress::kUnmeasured, {"the cluster failed before it"}});
      continue;
    }
    OARLOCK_ASSIGN_OR_RETURN(regress::Row row, regress::ParseRow(rows[i]));
    const regress::Row* old =
        baseline && baseline->rows.contains(name) ? &baseline->rows.at(name) : nullptr;
    summary.models.push_back(regress::Judge(name, std::move(row), old, baseline || options.update));
  }
  for (const std::string& name : job.missing) {
    summary.models.push_back(
        {name, regress::kMissing, {"the suite lacks it; --update without --shard drops its row"}});
  }

  const std::string settings =
      regress::Settings(options.pipeline, options.random_weights, options.check);
  if (baseline) {
    const std::string old =
        regress::Settings(baseline->pipeline, baseline->random_weights, baseline->check);
    if (old != settings) summary.notes.push_back(absl::StrCat("the baseline was made with ", old));
  }
  FileGroup files;
  if (!options.junit.empty())
    OARLOCK_RETURN_IF_ERROR(files.Add(options.junit, regress::JunitOf(summary)));
  if (options.update) {
    OARLOCK_RETURN_IF_ERROR(regress::Update(job, summary, files));
  } else if (!baseline) {
    summary.notes.push_back("there is no baseline, so only the checks count; --update writes one");
  } else if (summary.Count(regress::kOk) + summary.Count(regress::kKnownFailure) +
                 summary.Count(regress::kUnmeasured) <
             std::ssize(summary.models)) {
    summary.notes.push_back("--update accepts these results");
  }
  if (!options.update) OARLOCK_RETURN_IF_ERROR(files.Commit());
  return RegressReport{summary.regressions(), regress::TableOf(summary), regress::JsonOf(summary)};
}

}  // namespace oarlock
