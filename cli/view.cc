#include "inspect/view/view.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "cli/options.h"
#include "cli/output.h"
#include "desc/outputs.h"

namespace oarlock {
namespace {

class ViewCommand : public Command {
 public:
  void Declare(CommandLine& line) override {
    model_.Declare(line);
    line.Option("-p,--pipeline", "PIPELINE", pipeline_, "Passes to apply (default: none)");
    line.Option("-o,--output", "OUT", output_, "An .html page, or an .svg or .dot picture");
    line.Require("--output");
    line.Option("--around", "NAME", around_,
                "Draw only the ops near this variable; a page opens there");
    line.Option("--radius", "N", radius_, "How many edges away they may be (default: 3)");
    line.Option("--shape", "x=1,3,8,8", shapes_, "The shape of an input, for the memory plan");
    data_.Declare(line, "Colour the ops by their error on this");
    line.Option("--against", "MODEL", reference_.model,
                "The program whose values count as right (default: that before the pipeline)");
    line.Flag("--prove", prove_, "Tell on a page which rewrites are proved, and which sampled");
  }

  absl::Status Run() override {
    const std::string format =
        absl::AsciiStrToLower(std::filesystem::path(output_).extension().string());
    const auto draw = format == ".html" || format == ".htm" ? ViewHtml
                      : format == ".svg"                    ? ViewSvg
                      : format == ".dot" || format == ".gv" ? ViewDot
                                                            : nullptr;
    OARLOCK_REQUIRE(draw, output_, ": the name must end in .html, .svg or .dot");
    std::vector<std::string> notes;
    ViewOptions options{.around = around_,
                        .radius = static_cast<int>(std::min<int64_t>(radius_, INT_MAX)),
                        .prove = prove_,
                        .notes = &notes};
    OARLOCK_ASSIGN_OR_RETURN(options.pipeline, ParsePipeline(pipeline_));
    OARLOCK_ASSIGN_OR_RETURN(options.shapes, ParseShapes(shapes_));
    OARLOCK_ASSIGN_OR_RETURN(const Model model, options.pipeline.empty() && data_.inputs.empty()
                                                    ? model_.LoadAsItIs()
                                                    : model_.Load());
    OARLOCK_ASSIGN_OR_RETURN(const Model reference,
                             reference_.model.empty() ? Model() : reference_.Load());
    OARLOCK_ASSIGN_OR_RETURN(options.batches, data_.Load(*model.graph));
    options.reference = reference.graph.get();
    options.title = model.program_path;
    const absl::StatusOr<std::string> text = draw(*model.graph, options);
    OARLOCK_RETURN_IF_ERROR(InContext(text.status(), model.program_path));
    for (const std::string& note : notes) Note(note);
    return WriteReport(output_, *text);
  }

 private:
  ModelOptions model_;
  ModelOptions reference_;
  BatchOptions data_;
  std::string pipeline_ = "none";
  std::string output_;
  std::string around_;
  int64_t radius_ = ViewOptions().radius;
  std::vector<std::string> shapes_;
  bool prove_ = false;
};

OARLOCK_COMMAND(ViewCommand, "view", "Draws the graph, a pipeline's rewrites and the memory plan",
                "oarlock view examples/gpt-tiny-train -p training -o report.html");

}  // namespace
}  // namespace oarlock
