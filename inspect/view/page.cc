// The page is page/page.html with its style, its script and its data inside. The script draws
// everything from the data, and sets each name as text.
#include <deque>

#include "absl/strings/str_replace.h"
#include "inspect/view/errors.h"
#include "inspect/view/graph_data.h"
#include "inspect/view/memory_data.h"
#include "inspect/view/page_files.h"
#include "inspect/view/pipeline_data.h"
#include "inspect/view/subject.h"
#include "ir/builder.h"
#include "llvm/ADT/StringExtras.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"
#include "support/utf8.h"

namespace oarlock {
namespace view {
namespace {

constexpr int kMostOps = 100'000;

class PageWriter {
 public:
  PageWriter(llvm::json::OStream& json, const Graph& given, const ViewOptions& options)
      : json_(json), given_(given), options_(options) {}

  absl::Status Run() {
    AddStage("given", given_);
    OARLOCK_REQUIRE(stages_[0].outline.size() <= kMostOps, "a page holds at most ", kMostOps,
                    " ops; --around NAME with an .svg or .dot file shows a part of this program");
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedShape> shapes, Shapes());
    json_.attribute("title", Utf8(options_.title));
    OARLOCK_RETURN_IF_ERROR(WritePipeline());
    OARLOCK_RETURN_IF_ERROR(WriteStart());
    Outline& last = stages_.back().outline;
    OARLOCK_ASSIGN_OR_RETURN(const auto errors, MeasureErrors(last, given_, options_));
    if (errors) json_.attributeObject("errors", [&] { WriteErrors(json_, *errors, last); });
    WritePlan(shapes);
    json_.attributeArray("stages", [&] {
      for (const Stage& stage : stages_) {
        json_.object([&] {
          json_.attribute("name", stage.name);
          WriteGraph(json_, stage.outline, layouts_);
        });
      }
    });
    absl::Status status;
    json_.attributeArray("layouts", [&] { status = layouts_.WriteLayouts(json_); });
    return status;
  }

 private:
  struct Stage {
    const char* name;
    Outline outline;
  };

  void AddStage(const char* name, const Graph& graph) { stages_.push_back({name, Outline(graph)}); }

  // Shapes that were asked for must be right. If others cannot be guessed, the plan says so.
  absl::StatusOr<std::vector<NamedShape>> Shapes() {
    absl::StatusOr<std::vector<NamedShape>> shapes =
        InputShapes(given_, options_.shapes, options_.notes);
    return shapes.ok() || !options_.shapes.empty() ? shapes : std::vector<NamedShape>();
  }

  absl::Status WritePipeline() {
    absl::Status status;
    json_.attributeArray("passes", [&] {
      if (options_.pipeline.empty()) return;
      rewritten_ = Clone(given_);
      status = ApplyAndWrite(json_, *rewritten_, options_, layouts_);
    });
    if (status.ok() && rewritten_) AddStage("rewritten", *rewritten_);
    return status;
  }

  // The latest stage that has the name.
  absl::Status WriteStart() {
    if (options_.around.empty()) return absl::OkStatus();
    absl::StatusOr<std::vector<int>> nodes;
    for (int stage = static_cast<int>(stages_.size()); stage-- > 0 && !nodes.ok();) {
      nodes = stages_[stage].outline.NodesAt(options_.around);
      if (nodes.ok()) json_.attribute("start", {stage, nodes->front()});
    }
    return nodes.status();
  }

  // As `plan` does it, so the pipeline runs again, now that the shapes are fixed.
  void WritePlan(const std::vector<NamedShape>& shapes) {
    CompileOptions options;
    for (const Value* input : ProgramInputs(given_)) {
      const auto shape = std::ranges::find(shapes, input->name(), &NamedShape::name);
      if (shape != shapes.end())
        options.input_types.emplace_back(input->name(), Type(input->type().dtype(), shape->dims));
    }
    // A lossy pass takes long, and may choose otherwise for other shapes.
    const bool again = !options_.pipeline.empty() && options_.batches.empty();
    if (again) {
      options.optimize = [&](Graph& graph) {
        return PassManager(graph, {.evaluate = EvaluateOp}).Run(options_.pipeline);
      };
    }
    compiled_ = Compile(Clone(again || !rewritten_ ? given_ : *rewritten_), options);
    if (!compiled_.ok()) {
      Note(options_, absl::StrCat("the page has no memory plan: ", compiled_.status().message()));
      json_.attribute("noPlan", Utf8(compiled_.status().message()));
      return;
    }
    const Outline planned(*compiled_->graph);
    if (!stages_.back().outline.Adopt(planned)) AddStage("planned", *compiled_->graph);
    json_.attributeObject("memory", [&] {
      json_.attributeArray("inputs", [&] {
        for (const auto& [name, type] : options.input_types)
          json_.value(Utf8(absl::StrCat(name, " : ", type)));
      });
      WriteMemory(json_, *compiled_, planned);
    });
  }

  llvm::json::OStream& json_;
  const Graph& given_;
  const ViewOptions& options_;
  std::unique_ptr<Graph> rewritten_;
  absl::StatusOr<Compiled> compiled_;
  std::deque<Stage> stages_;
  Layouts layouts_;
};

}  // namespace
}  // namespace view

absl::StatusOr<std::string> ViewHtml(const Graph& graph, const ViewOptions& options) {
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> given, view::CopyToView(graph, options));
  std::string data;
  llvm::raw_string_ostream data_stream(data);
  llvm::json::OStream json(data_stream);
  absl::Status status;
  json.object([&] { status = view::PageWriter(json, *given, options).Run(); });
  OARLOCK_RETURN_IF_ERROR(status);
  std::string title;
  llvm::raw_string_ostream title_stream(title);
  llvm::printHTMLEscaped(Utf8(options.title), title_stream);
  // With no `<` in the data, nothing in it can end its element.
  return absl::StrReplaceAll(view::kPageHtml,
                             {{"{{title}}", title},
                              {"/*style*/", view::kPageStyle},
                              {"/*script*/", view::kPageScript},
                              {"/*data*/", absl::StrReplaceAll(data, {{"<", "\\u003c"}})}});
}

}  // namespace oarlock
