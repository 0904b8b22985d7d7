#include "driver/batches.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "desc/npz.h"
#include "ir/program.h"
#include "runtime/inputs/inputs.h"
#include "verify/case.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

// "in.npz", "x=x.npy", or "x.npy" for a program with one input.
absl::Status ReadInput(const std::string& argument, const Graph& graph,
                       std::vector<NamedTensor>& arrays) {
  std::error_code ignored;
  const size_t equals =
      std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
  if (equals == std::string::npos && !argument.ends_with(".npy")) {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> read, ReadNpz(argument));
    for (const auto& [name, tensor] : read) {
      OARLOCK_REQUIRE(!FindTensor(arrays, name), argument, ": ", name,
                      " is given twice; several batches go into a folder");
    }
    arrays.insert(arrays.end(), read.begin(), read.end());
    // numpy.savez(file, x) makes up this name.
    if (const std::vector<Value*> inputs = ProgramInputs(graph);
        inputs.size() == 1 && read.size() == 1 && read[0].name == "arr_0") {
      arrays.back().name = inputs[0]->name();
    }
    return absl::OkStatus();
  }
  std::string name = argument.substr(0, equals);
  if (equals == std::string::npos) {
    const std::vector<Value*> inputs = ProgramInputs(graph);
    OARLOCK_REQUIRE(inputs.size() == 1, "say which input this is: --input NAME=", argument);
    name = inputs[0]->name();
  }
  OARLOCK_ASSIGN_OR_RETURN(const Tensor tensor, ReadNpy(argument.substr(equals + 1)));
  arrays.push_back({name, tensor});
  return absl::OkStatus();
}

// In the order of their names. A case has one.
absl::StatusOr<std::vector<std::string>> BatchFiles(const fs::path& folder) {
  std::error_code error;
  if (fs::exists(folder / kCaseFile, error)) return std::vector<std::string>{folder / "inputs.npz"};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string extension = absl::AsciiStrToLower(entry.path().extension().string());
    if ((extension == ".npz" || extension == ".npy") && entry.path().filename().string()[0] != '.')
      files.push_back(entry.path());
  }
  OARLOCK_REQUIRE(!error, folder.string(), ": ", error.message());
  OARLOCK_REQUIRE(!files.empty(), folder.string(), ": the folder has no .npz or .npy file");
  std::ranges::sort(files);
  return files;
}

}  // namespace

absl::StatusOr<std::vector<Batch>> ReadBatches(std::span<const std::string> arguments,
                                               const Graph& graph, const Notes& note) {
  std::vector<std::vector<std::string>> sources;  // By batch.
  std::vector<std::string> files;
  for (const std::string& argument : arguments) {
    std::error_code ignored;
    if (!fs::is_directory(argument, ignored)) {
      files.push_back(argument);
      continue;
    }
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<std::string> found, BatchFiles(argument));
    for (const std::string& file : found) sources.push_back({file});
  }
  OARLOCK_REQUIRE(sources.empty() || files.empty(), "--input takes files or folders, but not both");
  if (!files.empty()) sources.push_back(files);

  std::vector<Batch> batches;
  std::set<std::string> told;
  for (const std::vector<std::string>& source : sources) {
    Batch arrays;
    for (const std::string& file : source) OARLOCK_RETURN_IF_ERROR(ReadInput(file, graph, arrays));
    OARLOCK_RETURN_IF_ERROR(AttachLod(arrays));
    std::vector<std::string> notes;
    absl::StatusOr<Batch> fitted = FitInputs(ProgramInputs(graph), arrays, &notes);
    OARLOCK_RETURN_IF_ERROR(InContext(fitted.status(), absl::StrJoin(source, ", ")));
    batches.push_back(*std::move(fitted));
    for (const std::string& text : notes) {
      if (note && told.insert(text).second) note(text);
    }
  }
  return batches;
}

}  // namespace oarlock
