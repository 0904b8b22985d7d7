#include "converters/model.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "converters/pir/pir.h"
#include "converters/program_desc.h"
#include "desc/file_kind.h"
#include "desc/mapped_file.h"
#include "desc/model_paths.h"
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

GraphOrError LoadProgram(const std::string& path) {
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

absl::Status WriteProgram(const Graph& graph, ProgramFormat format, bool with_weights,
                          llvm::raw_ostream& out) {
  if (format == ProgramFormat::kText) {
    PrintGraph(graph, {.small_weights = with_weights}, [&](std::string_view part) { out << part; });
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

bool SameFile(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored);
}

}  // namespace

absl::StatusOr<Model> LoadModel(const std::string& path, const LoadOptions& options) {
  Model model;
  OARLOCK_ASSIGN_OR_RETURN(model.program_path, FindProgram(path));
  OARLOCK_ASSIGN_OR_RETURN(model.graph, LoadProgram(model.program_path));
  OARLOCK_RETURN_IF_ERROR(InContext(CheckWidths(*model.graph), model.program_path));
  const std::vector<std::string_view> absent = AbsentWeights(*model.graph);
  if (!options.weights.empty()) {
    model.weights_path = ResolveWeights(options.weights, model.program_path, absent);
  } else if (options.find_weights && !absent.empty()) {
    model.weights_path = FindWeights(model.program_path, absent);
  }
  if (!model.weights_path.empty()) {
    OARLOCK_RETURN_IF_ERROR(LoadWeights(*model.graph, model.weights_path));
  }
  return model;
}

absl::Status CheckModelName(const std::string& path) {
  OARLOCK_REQUIRE(path == "-" || FormatOfName(path), path,
                  ": the name must end in .pdmodel, .oir, .pbtxt or .json, or be __model__");
  return absl::OkStatus();
}

absl::Status AddModel(const Graph& graph, const std::string& path, FileGroup& files,
                      const Model* source) {
  OARLOCK_RETURN_IF_ERROR(CheckModelName(path));
  const ProgramFormat format = FormatOfName(path).value_or(ProgramFormat::kText);
  if (IsPir(graph) && format != ProgramFormat::kPirJson && format != ProgramFormat::kText) {
    OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> lowered,
                             Named(LowerPir(graph), source ? source->program_path : path));
    return AddModel(*lowered, path, files, source);
  }
  // Text can hold the few weights that a program has without a weights file.
  const bool weights_in_text =
      path == "-" || (format == ProgramFormat::kText && !AbsentWeights(graph).empty());
  OARLOCK_RETURN_IF_ERROR(files.Add(path, [&](llvm::raw_ostream& out) {
    return WriteProgram(graph, format, weights_in_text, out);
  }));
  if (weights_in_text || !HasWeights(graph)) return absl::OkStatus();

  const std::string weights = WeightsPathFor(path);
  if (source && !SameFile(path, source->program_path) &&
      SameFile(weights, WeightsPathFor(source->program_path))) {
    OARLOCK_REQUIRE(HasWeightsOfFile(graph, weights), path, ": its weights would replace ", weights,
                    ", which ", source->program_path, " needs; choose another name");
    return absl::OkStatus();
  }
  return AddWeights(graph, weights, files);
}

absl::Status SaveModel(const Graph& graph, const std::string& path, const Model* source) {
  FileGroup files;
  OARLOCK_RETURN_IF_ERROR(AddModel(graph, path, files, source));
  return files.Commit();
}

}  // namespace oarlock
