#include "converters/model.h"

#include <filesystem>

#include "converters/other_programs.h"
#include "converters/paddle/stock.h"
#include "converters/pir/pir.h"
#include "converters/program_files.h"
#include "converters/state_dicts.h"
#include "desc/folder_lock.h"
#include "desc/links.h"
#include "desc/outputs.h"
#include "desc/state_dict.h"
#include "ir/text/printer.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

// The elements of weights in text: on a terminal, and in a file where they have no other place.
constexpr int64_t kMostShown = 256;
constexpr int64_t kMostInText = int64_t{1} << 22;

// Those in which a save of this model renames files.
std::set<std::string> FoldersOf(const std::string& model, const std::string& weights) {
  std::error_code ignored;
  // Whoever fills a pipe may first have to save.
  if (model == "-" || fs::is_other(model, ignored)) return {};
  std::vector<std::string> paths = {model, weights};
  if (!fs::is_regular_file(model, ignored)) {
    // FindProgram would miss a link whose file a save has moved away just now.
    const fs::path in = fs::is_directory(model, ignored) ? model + "/" : LinkChain(model).front();
    for (const auto& entry : fs::directory_iterator(in.parent_path(), ignored)) {
      if (entry.is_symlink(ignored) && FormatOfName(entry.path())) paths.push_back(entry.path());
    }
  }
  std::set<std::string> folders;
  for (const std::string& path : paths) {
    if (path.empty()) continue;
    for (const fs::path file : LinkChain(fs::is_directory(path, ignored) ? path + "/" : path))
      folders.insert(file.parent_path());
  }
  return folders;
}

bool IsInPlace(const std::string& path, const Model* source) {
  return source && !source->real_path.empty() && RealPath(path) == source->real_path;
}

// Moves away the weights that `program`, which is written without any, would take for its own.
void SetAsideStaleWeights(const std::string& program, const WantedWeights& wanted, FileGroup& files,
                          std::vector<std::string>* notes) {
  // A file that goes may uncover those of the next convention.
  while (!wanted.names.empty()) {
    const std::string found = FindWeights(program, wanted, &files);
    if (found.empty()) return;
    std::string kept;
    for (const std::string& path : WeightPaths(found, wanted.names)) {
      std::error_code ignored;
      if (files.Future(path) != path || !fs::is_regular_file(path, ignored)) continue;
      const std::string name = files.SetAside(path);
      if (kept.empty()) kept = name;
    }
    if (kept.empty()) return;  // They are written by this group, for another program.
    if (notes)
      notes->push_back(
          absl::StrCat(program, " has no weights, so the old ones are kept as ", kept));
  }
}

absl::Status AddProgramAndWeights(const Graph& graph, const std::string& path, bool weights_in_text,
                                  const Model* source, FileGroup& files,
                                  std::vector<std::string>* notes) {
  const ProgramFormat format = FormatOfName(path).value_or(ProgramFormat::kText);
  const int64_t elements = path == "-" ? kMostShown : weights_in_text ? kMostInText : 0;
  const auto write = [&](llvm::raw_ostream& out) {
    return WriteProgram(graph, format, elements, out);
  };
  OARLOCK_RETURN_IF_ERROR(files.Add(path, write, FileGroup::Role::kProgram));
  if (path == "-") return absl::OkStatus();

  const bool beside = !weights_in_text && HasWeights(graph);
  const std::string weights = beside ? WeightsPathFor(path) : "";
  if (beside)
    OARLOCK_RETURN_IF_ERROR(AddWeights(graph, weights, files, {}, FileGroup::Role::kCompanion));
  WantedWeights wanted = WeightsWantedBy(graph);
  if (beside) wanted.names = StoredNames(graph);
  if (IsInPlace(path, source)) {
    files.BeforeCommit([&graph, &files, path] {
      files.MayReplace(path);
      const std::string old = FindWeights(path, {StoredNames(graph)});
      for (const std::string& file : WeightPaths(old, StoredNames(graph))) files.MayReplace(file);
      return absl::OkStatus();
    });
  }
  files.BeforeCommit([&graph, &files, path, beside, weights, wanted, notes]() -> absl::Status {
    if (!beside) SetAsideStaleWeights(path, wanted, files, notes);
    const std::string found = beside ? FindWeights(path, wanted, &files) : "";
    OARLOCK_REQUIRE(found.empty() || !weights.ends_with('/') || found + "/" == weights, path,
                    ": it would take ", found, " for all its weights; write NAME.pdmodel");
    return InContext(CheckOtherPrograms(graph, path, wanted, files), path);
  });
  return absl::OkStatus();
}

// Text can hold the weights of a program that has too few for a weights file.
bool NeedsWeightsInText(const Graph& graph, const std::string& path) {
  return FormatOfName(path) == ProgramFormat::kText && !AbsentWeights(graph).empty();
}

// The state may replace the weights that the run started from, but not those of another program.
void GuardState(const Graph& graph, const std::string& program, const std::string& path,
                FileGroup& files) {
  for (const std::string& file : WeightPaths(path, StoredNames(graph))) {
    if (file != path || KindAt(file) == FileKind::kWeights || IsNameOfStateDict(file))
      files.MayReplace(file);
  }
  files.BeforeCommit([&graph, &files, program, path] {
    return InContext(CheckOtherPrograms(graph, program, {StoredNames(graph)}, files), path);
  });
}

}  // namespace

absl::StatusOr<Model> LoadModel(const std::string& path, const LoadOptions& options) {
  FolderLock lock;
  OARLOCK_RETURN_IF_ERROR(lock.Take(FoldersOf(path, options.weights), FolderLock::kRead));
  Model model;
  model.inputs = CurrentInputs();
  OARLOCK_ASSIGN_OR_RETURN(model.program_path, FindProgram(path));
  model.real_path = RealPath(model.program_path);
  OARLOCK_ASSIGN_OR_RETURN(model.graph, ReadProgram(model.program_path));
  const WantedWeights wanted = WeightsWantedBy(*model.graph);
  const bool finds = options.find_weights && !wanted.names.empty();
  const std::string given = options.weights.empty()
                                ? ""
                                : ResolveWeights(options.weights, model.program_path, wanted.names);
  // A state dict may hold only some weights, and its keys are in the .info of the program's own.
  const bool overlays = HoldsStateDict(given);
  model.weights_path = !given.empty() && !overlays ? given
                       : finds || overlays         ? FindWeights(model.program_path, wanted)
                                                   : "";
  if (!model.weights_path.empty())
    OARLOCK_RETURN_IF_ERROR(LoadWeights(*model.graph, model.weights_path));
  if (overlays) {
    if (model.weights_path.empty())
      OARLOCK_RETURN_IF_ERROR(
          LoadJitInfo(*model.graph, WeightsPathFor(model.program_path) + ".info"));
    OARLOCK_RETURN_IF_ERROR(LoadStateDict(*model.graph, model.weights_path = given, model.notes));
  }
  // As paddle.static.save leaves them.
  const std::string beside = fs::path(model.program_path).replace_extension(".pdparams");
  if (finds && model.weights_path.empty() && !wanted.startup && HoldsStateDict(beside)) {
    const absl::Status status = LoadStateDict(*model.graph, beside, model.notes);
    if (status.ok()) model.weights_path = beside;
    model.notes.push_back(status.ok() ? absl::StrCat("read the weights in ", beside)
                                      : absl::StrCat("read no weights: ", status.message()));
  }
  return model;
}

absl::Status CheckModelName(const std::string& path) {
  if (IsNameOfStateDict(path)) return CheckOutput(path, OutputKind::kWeights);
  OARLOCK_REQUIRE(
      path == "-" || FormatOfName(path), path,
      ": the name must end in .pdmodel, .oir, .pbtxt, .json or .onnx, or be __model__; for "
      "the weights alone, in .pdparams or .pdopt");
  return CheckOutput(path, OutputKind::kProgram);
}

absl::Status AddModel(const Graph& graph, const std::string& path, FileGroup& files) {
  OARLOCK_RETURN_IF_ERROR(CheckModelName(path));
  return AddProgramAndWeights(graph, path, NeedsWeightsInText(graph, path), nullptr, files,
                              nullptr);
}

absl::Status SaveModel(const Graph& given, const std::string& path, const Model* source,
                       std::vector<std::string>* notes, std::span<const std::string> kept_ops) {
  OARLOCK_RETURN_IF_ERROR(CheckModelName(path));
  if (IsNameOfStateDict(path)) {
    FileGroup files;
    OARLOCK_RETURN_IF_ERROR(AddWeights(given, path, files));
    return files.Commit();
  }
  const ProgramFormat format = FormatOfName(path).value_or(ProgramFormat::kText);
  std::unique_ptr<Graph> stock;
  if (format != ProgramFormat::kPirJson && format != ProgramFormat::kText) {
    absl::StatusOr<std::unique_ptr<Graph>> converted =
        IsPir(given) ? LowerPir(given) : ForStockPaddle(given, kept_ops);
    const bool of_source = IsPir(given) && source;
    OARLOCK_RETURN_IF_ERROR(InContext(converted.status(), of_source ? source->program_path : path));
    if (IsPir(given)) return SaveModel(**converted, path, source, notes, kept_ops);
    stock = *std::move(converted);
  }
  const Graph& graph = stock ? *stock : given;
  const auto save = [&](bool weights_in_text) {
    FileGroup files;
    if (notes) notes->clear();
    OARLOCK_RETURN_IF_ERROR(
        AddProgramAndWeights(graph, path, weights_in_text, source, files, notes));
    return files.Commit();
  };
  const bool fit_in_text =
      FormatOfName(path) == ProgramFormat::kText && CanPrintWeights(graph, kMostInText);
  if (NeedsWeightsInText(graph, path)) {
    OARLOCK_REQUIRE(fit_in_text, path, ": ", AbsentWeights(graph)[0],
                    " has no weight, and the others can only be kept in a file with all of them");
    return save(true);
  }
  const absl::Status status = save(false);
  // The name of the weights is taken. Text needs none, but has no place for the flags of jit.save.
  if (absl::IsFailedPrecondition(status) && fit_in_text && !graph.info().jit_info)
    return save(true);
  return status;
}

absl::Status AddState(const Graph& graph, const std::string& program, const std::string& path,
                      std::span<const NamedTensor> state, FileGroup& files) {
  OARLOCK_RETURN_IF_ERROR(AddWeights(graph, path, files, state));
  GuardState(graph, program, path, files);
  return absl::OkStatus();
}

absl::Status CheckStateName(const Graph& graph, const std::string& program,
                            const std::string& path) {
  FileGroup files;
  OARLOCK_RETURN_IF_ERROR(AddBlankWeights(graph, path, files));
  GuardState(graph, program, path, files);
  return files.Rehearse();
}

}  // namespace oarlock
