#include "converters/program_files.h"

#include "absl/strings/ascii.h"
#include "converters/paddle/program_desc.h"
#include "converters/pir/pir.h"
#include "desc/file_kind.h"
#include "desc/mapped_file.h"
#include "desc/program_file.h"
#include "ir/program.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "llvm/Support/raw_ostream.h"

namespace oarlock {
namespace {

using GraphOrError = absl::StatusOr<std::unique_ptr<Graph>>;

// A large program is millions of small messages, which an arena makes and frees fastest.
class ArenaProgram {
 public:
  proto::ProgramDesc& operator*() const { return *program_; }

 private:
  google::protobuf::Arena arena_{{.max_block_size = size_t{1} << 20}};
  proto::ProgramDesc* program_ = google::protobuf::Arena::Create<proto::ProgramDesc>(&arena_);
};

GraphOrError Named(GraphOrError graph, std::string_view name) {
  OARLOCK_RETURN_IF_ERROR(InContext(graph.status(), name));
  return graph;
}

GraphOrError Import(const std::string& path) {
  const std::string name = path == "-" ? "<stdin>" : path;
  OARLOCK_ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  const FileKind kind = KindOfFile(file.bytes());
  const absl::StatusOr<std::string_view> decoded =
      kind == FileKind::kUnknown || kind == FileKind::kJson ? file.Text() : file.bytes();
  OARLOCK_RETURN_IF_ERROR(InContext(decoded.status(), name));
  const std::string_view text = *decoded;
  const ArenaProgram program;
  switch (FormatOfFile(path, text)) {
    case ProgramFormat::kText:
      return ParseGraph(text, name);
    case ProgramFormat::kPirJson:
      return Named(ImportPirJson(text), name);
    case ProgramFormat::kProgramDescText:
      if (const absl::Status status = ParseProgramText(text, *program); !status.ok()) {
        const bool located = absl::ascii_isdigit(status.message()[0]);
        return Invalid(name, located ? ":" : ": ", status.message());
      }
      break;
    case ProgramFormat::kProgramDesc:
      OARLOCK_RETURN_IF_ERROR(InContext(ParseProgram(file.bytes(), *program), name));
      break;
  }
  file = MappedFile();  // Its pages need not count towards the peak.
  return Named(ImportProgramDesc(*program), name);
}

// Passes look slots and attributes up by searching, which is quick for the dozens that ops have.
absl::Status CheckWidths(const Graph& graph) {
  constexpr size_t kMax = 1024;
  for (const Block* block : graph.blocks()) {
    for (const Op& op : block->ops()) {
      const Signature& slots = op.signature();
      OARLOCK_REQUIRE(
          slots.inputs.size() + slots.outputs.size() <= kMax && op.stored_attrs().size() <= kMax,
          Describe(op), " has more than ", kMax, " slots or attributes");
    }
  }
  return absl::OkStatus();
}

}  // namespace

GraphOrError ReadProgram(const std::string& path) {
  OARLOCK_ASSIGN_OR_RETURN(std::unique_ptr<Graph> graph, Import(path));
  OARLOCK_RETURN_IF_ERROR(InContext(CheckWidths(*graph), path));
  return graph;
}

absl::Status WriteProgram(const Graph& graph, ProgramFormat format, int64_t weight_elements,
                          llvm::raw_ostream& out) {
  if (format == ProgramFormat::kText) {
    OARLOCK_RETURN_IF_ERROR(CheckPrintable(graph));
    PrintGraph(graph, {.weight_elements = weight_elements},
               [&](std::string_view part) { out << part; });
    return absl::OkStatus();
  }
  if (format == ProgramFormat::kPirJson) {
    OARLOCK_ASSIGN_OR_RETURN(const std::string json, ExportPirJson(graph));
    out << json;
    return absl::OkStatus();
  }
  const ArenaProgram program;
  OARLOCK_RETURN_IF_ERROR(ExportProgramDesc(graph, *program));
  OARLOCK_ASSIGN_OR_RETURN(const std::string bytes, format == ProgramFormat::kProgramDesc
                                                        ? SerializeProgram(*program)
                                                        : SerializeProgramText(*program));
  out << bytes;
  return absl::OkStatus();
}

}  // namespace oarlock
