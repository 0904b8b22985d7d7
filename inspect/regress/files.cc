#include "inspect/regress/files.h"

#include "converters/paddle/program_desc.h"
#include "converters/paddle/stock.h"
#include "converters/pir/pir.h"
#include "desc/mapped_file.h"
#include "desc/model_paths.h"
#include "desc/program_file.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "llvm/Support/JSON.h"

namespace oarlock::regress {
namespace {

absl::StatusOr<std::string> Serialize(const Graph& graph) {
  if (IsPir(graph)) return ExportPirJson(graph);
  proto::ProgramDesc program;
  OARLOCK_RETURN_IF_ERROR(ExportProgramDesc(graph, program));
  return SerializeProgram(program);
}

// As text, if stock Paddle has no way to say one of its ops.
absl::StatusOr<std::unique_ptr<Graph>> SavedAndLoaded(const Graph& graph) {
  const absl::StatusOr<std::unique_ptr<Graph>> stock = ForStockPaddle(graph);
  if (!stock.ok()) return ParseGraph(PrintGraph(graph), "the text form");
  proto::ProgramDesc program;
  OARLOCK_RETURN_IF_ERROR(ExportProgramDesc(*stock ? **stock : graph, program));
  return ImportProgramDesc(program);
}

bool IsSameJson(std::string_view a, std::string_view b) {
  return llvm::expectedToOptional(llvm::json::parse(a)) ==
         llvm::expectedToOptional(llvm::json::parse(b));
}

}  // namespace

absl::Status CheckRoundTrip(const Model& model) {
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> again,
                           ParseGraph(PrintGraph(*model.graph), "the text form"));
  OARLOCK_ASSIGN_OR_RETURN(const std::string got, Serialize(*again));
  OARLOCK_ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(model.program_path));
  const std::string_view text = file.Text().value_or(file.bytes());
  const ProgramFormat format = FormatOfFile(model.program_path, text);
  std::string want(file.bytes());
  if (format == ProgramFormat::kText || format == ProgramFormat::kProgramDescText) {
    OARLOCK_ASSIGN_OR_RETURN(want, Serialize(*model.graph));
  }
  OARLOCK_REQUIRE(got == want || (format == ProgramFormat::kPirJson && IsSameJson(got, text)),
                  "it comes back different from byte ",
                  std::ranges::mismatch(got, want).in1 - got.begin(), " on");
  return absl::OkStatus();
}

absl::Status CheckSavedFlags(const Graph& source, const Graph& result) {
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> saved, SavedAndLoaded(result));
  for (const Variable* before : source.top().variables()) {
    const Variable* after = saved->top().FindLocal(before->name());
    if (!after || before != source.top().FindLocal(before->name())) continue;
    const char* flag = before->persistable() != after->persistable()       ? "persistable"
                       : before->is_parameter() != after->is_parameter()   ? "is_parameter"
                       : before->stop_gradient() != after->stop_gradient() ? "stop_gradient"
                                                                           : nullptr;
    OARLOCK_REQUIRE(!flag, flag, " of ", before->name(), " is not as it was");
  }
  return absl::OkStatus();
}

}  // namespace oarlock::regress
