// diff, compare, view, bisect and regress. Their reports cross as the JSON and the text of the
// commands.
#include "driver/compare_report.h"
#include "driver/load.h"
#include "driver/progress.h"
#include "inspect/bisect/bisect.h"
#include "inspect/diff/diff.h"
#include "inspect/regress/regress.h"
#include "inspect/view/view.h"
#include "ir/text/printer.h"
#include "python/native/convert.h"
#include "python/native/passes.h"
#include "python/native/store.h"
#include "verify/prove/rules.h"

namespace oarlock::python {
namespace {

nb::tuple CompareStructure(Store& first, Store& second, bool weights) {
  const Model a = first.Snapshot();
  const Model b = second.Snapshot();
  ProgramDiff diff;
  WithoutGil([&] {
    OARLOCK_ASSIGN_OR_RETURN(diff, Diff(*a.graph, *b.graph, {.weights = weights}));
    return a.inputs->CheckUnchanged(b.inputs->CheckUnchanged());
  });
  return nb::make_tuple(Str(DiffJson(diff)), Str(DiffText(diff)));
}

Model Lowered(Store& store) {
  Model model = store.Snapshot();
  Check(Lower(model.graph));
  return model;
}

nb::tuple CompareValues(Store& first, Store& second, nb::handle data, uint64_t seed) {
  const Model a = Lowered(first);
  const Model b = Lowered(second);
  const std::vector<Batch> batches = ToBatches(data, *a.graph);
  ProgramComparison found;
  WithoutGil([&] {
    OARLOCK_REQUIRE(!batches.empty(), "inputs holds no batch");
    OARLOCK_ASSIGN_OR_RETURN(found,
                             ComparePrograms(*a.graph, *b.graph, {batches, seed, ProgressBars()}));
    return a.inputs->CheckUnchanged(b.inputs->CheckUnchanged());
  });
  return nb::make_tuple(Str(ComparisonJson(found, *b.graph)),
                        Str(ComparisonText(found, *b.graph, false)));
}

nb::tuple View(Store& store, nb::handle format, nb::handle pipeline, nb::handle definitions,
               nb::handle around, int radius, nb::handle shapes, bool prove, nb::handle data,
               nb::handle against) {
  const Model model = nb::len(data) > 0 ? Lowered(store) : store.Snapshot();
  const Model reference = nb::len(against) > 0 ? Lowered(nb::cast<Store&>(against[0])) : Model();
  const std::vector<Pass> passes = ToPasses(definitions);
  const GuestPasses guests(passes);
  std::vector<std::string> notes;
  ViewOptions options{.pipeline = Unwrap(ParsePipeline(Text(pipeline))),
                      .around = Text(around),
                      .radius = radius,
                      .shapes = ToShapes(shapes),
                      .prove = prove,
                      .batches = ToBatches(data, *model.graph),
                      .reference = reference.graph.get(),
                      .notes = &notes};
  if (!model.program_path.empty()) options.title = model.program_path;
  const auto draw = Text(format) == "svg" ? ViewSvg : Text(format) == "dot" ? ViewDot : ViewHtml;
  std::string text;
  WithoutGil([&] {
    OARLOCK_ASSIGN_OR_RETURN(text, draw(*model.graph, options));
    return absl::OkStatus();
  });
  return nb::make_tuple(Str(text), List(notes, Str));
}

nb::tuple FindFault(Store& store, nb::handle definitions, const nb::kwargs& given) {
  Model model = store.Snapshot();
  const std::vector<Pass> passes = ToPasses(definitions);
  const GuestPasses guests(passes);
  BisectOptions options{.pipeline = Text(given["pipeline"]),
                        .inputs = ToTensors(given["inputs"]),
                        .steps = nb::cast<int64_t>(given["steps"]),
                        .seed = nb::cast<uint64_t>(given["seed"]),
                        .timeout = nb::cast<double>(given["timeout"]),
                        .output = Text(given["output"]),
                        .program_path = model.program_path};
  for (const nb::handle plugin : nb::object(given["plugins"])) {
    const auto source = nb::cast<nb::bytes>(plugin[1]);
    options.plugins.push_back({Text(plugin[0]), std::string(source.c_str(), source.size())});
  }
  BisectResult result;
  WithoutGil([&] {
    OARLOCK_RETURN_IF_ERROR(Lower(model.graph));
    OARLOCK_ASSIGN_OR_RETURN(result, Bisect(*model.graph, options));
    return model.inputs->CheckUnchanged();
  });
  return nb::make_tuple(Str(result.ToJson()), Str(result.ToText()));
}

nb::list Measure(nb::handle tasks, nb::handle definitions, int64_t jobs) {
  const std::vector<std::string> texts = Texts(tasks);
  const std::vector<Pass> passes = ToPasses(definitions);
  const GuestPasses guests(passes);
  std::vector<std::string> rows;
  WithoutGil([&] {
    OARLOCK_ASSIGN_OR_RETURN(rows, MeasureModels(texts, jobs));
    return absl::OkStatus();
  });
  return List(rows, Str);
}

// `measure` turns the tasks into rows, wherever it likes.
nb::tuple Regress(nb::handle definitions, nb::handle measure, const nb::kwargs& given) {
  const std::vector<Pass> passes = ToPasses(definitions);
  const GuestPasses guests(passes);
  const RegressOptions options{.suite = Text(given["suite"]),
                               .pipeline = Text(given["pipeline"]),
                               .baseline = Text(given["baseline"]),
                               .junit = Text(given["junit"]),
                               .shard = Text(given["shard"]),
                               .update = nb::cast<bool>(given["update"]),
                               .random_weights = nb::cast<bool>(given["random_weights"]),
                               .timeout = nb::cast<double>(given["timeout"]),
                               .check = nb::cast<bool>(given["check"]),
                               .allow_unchecked = nb::cast<bool>(given["allow_unchecked"]),
                               .prove = nb::cast<bool>(given["prove"])};
  RegressReport report;
  WithoutGil([&] {
    OARLOCK_ASSIGN_OR_RETURN(const RegressJob job, PrepareRegress(options));
    std::vector<std::string> rows;
    OARLOCK_RETURN_IF_ERROR(WithGil([&] { rows = Texts(measure(List(job.tasks, Str))); }));
    OARLOCK_ASSIGN_OR_RETURN(report, FinishRegress(job, rows));
    return absl::OkStatus();
  });
  return nb::make_tuple(Str(report.json), Str(report.table), report.regressions);
}

// The fields of a _prove.Proof, with the programs as text. The rule is the first definition.
nb::tuple Prove(nb::handle definitions, nb::handle dtype) {
  const std::vector<Pass> passes = ToPasses(definitions);
  const GuestPasses guests(passes);
  const std::optional<DType> type = ParseDType(Text(dtype));
  RuleVerdict verdict;
  WithoutGil([&] {
    OARLOCK_REQUIRE(type, "dtype is a type such as f32 or i64");
    OARLOCK_ASSIGN_OR_RETURN(verdict, ProveRule(passes.at(0), passes[0].rules.at(0), *type));
    return absl::OkStatus();
  });
  const auto& [before, after, inputs] = verdict.counterexample;
  return nb::make_tuple(Str(verdict.word()), Str(verdict.reason), List(verdict.hazards, Str),
                        Str(before ? PrintGraph(*before) : ""),
                        Str(after ? PrintGraph(*after) : ""), FromTensors(inputs, true));
}

}  // namespace

void BindInspect(nb::module_& module, nb::class_<Store>& store) {
  store.def("diff", CompareStructure)
      .def("compare", CompareValues)
      .def("view", View)
      .def("bisect", FindFault);
  module.def("measure", Measure).def("regress", Regress).def("prove", Prove);
}

}  // namespace oarlock::python
