// The targets for what is not a program.
#include <fstream>

#include "desc/npz.h"
#include "desc/params_info.h"
#include "desc/state_dict.h"
#include "desc/weights.h"
#include "inspect/bisect/reproducer.h"
#include "inspect/lint/patch_lint.h"
#include "inspect/regress/baseline.h"
#include "passes/memory/placement/csv.h"
#include "tests/fuzz/target.h"
#include "verify/case.h"

namespace oarlock::fuzz {
namespace {

absl::Status Weights(std::string_view bytes) {
  using enum Weight::Kind;
  const std::string path = AsFile(bytes);
  absl::Status status;
  for (const std::vector<Weight::Kind>& kinds :
       {std::vector{kDense}, {kDense, kDense}, {kSelectedRows}, {kVocab, kDense}}) {
    std::vector<Weight> weights;
    for (Weight::Kind kind : kinds) weights.push_back({absl::StrCat(weights.size()), kind});
    if (!Succeeded(status = ReadWeights(path, weights))) continue;
    FileGroup files;
    for (Weight& weight : weights) weight.tensor = weight.tensor.Copy();
    return WriteCombinedWeights("/dev/null", weights, files);
  }
  return status;
}

absl::Status ParamsInfo(std::string_view bytes) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<ParamInfo> entries, ParseParamsInfo(bytes));
  const auto again = ParseParamsInfo(SerializeParamsInfo(entries));
  return again.ok() && *again == entries ? absl::OkStatus() : Internal("it does not come back");
}

absl::Status StateDict(std::string_view bytes) {
  OARLOCK_ASSIGN_OR_RETURN(std::vector<StateEntry> entries, ReadStateDict(AsFile(bytes)));
  FileGroup files;
  for (StateEntry& entry : entries) entry.tensor = entry.tensor.Copy();
  return WriteStateDict("/dev/null", entries, files);
}

absl::Status Npy(std::string_view bytes) {
  OARLOCK_ASSIGN_OR_RETURN(const Tensor tensor, ReadNpy(AsFile(bytes)));
  FileGroup files;
  return WriteNpy("/dev/null",
                  tensor.dtype() == DType::kBool ? tensor.Cast(DType::kI32) : tensor.Copy(), files);
}

absl::Status Npz(std::string_view bytes) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> arrays, ReadNpz(AsFile(bytes)));
  FileGroup files;
  return WriteNpz("/dev/null", arrays, files);
}

absl::Status Table(std::string_view text) {
  OARLOCK_ASSIGN_OR_RETURN(const BufferTable table, ParseBufferTable(text));
  const std::string written = FormatBufferTable(table, Place(table.intervals).offsets);
  const absl::Status again = ParseBufferTable(written).status();
  return again.ok() ? again : Internal("what it writes is refused: ", again.message());
}

absl::Status Patch(std::string_view text) {
  const absl::StatusOr<std::vector<Approval>> approvals = ParseApprovals(text);
  const std::vector<Approval> fallback = {{"paddle/", "approver", "reason"}};
  const absl::Status status = LintPatch(text, approvals.value_or(fallback)).status();
  return Succeeded(status) ? status : approvals.status();
}

absl::Status Baseline(std::string_view text) {
  return regress::ReadBaseline(AsFile(text)).status();
}

// The files that describe a folder.
absl::Status Manifest(std::string_view text) {
  for (const char* name : {kCaseFile, "reproducer.json"}) std::ofstream(InScratch(name)) << text;
  for (const char* name : {"model.pdmodel", "model.pdiparams", "model.json"})
    std::ofstream(InScratch(name)).close();
  const absl::Status as_case = ReadCase(InScratch("")).status();
  BisectOptions options;
  const absl::Status as_reproducer = bisect::ReadReproducer(InScratch(""), options).status();
  return Succeeded(as_reproducer) ? as_reproducer : as_case;
}

OARLOCK_FUZZ_TARGET("manifest", Manifest);
OARLOCK_FUZZ_TARGET("baseline", Baseline);
OARLOCK_FUZZ_TARGET("weights", Weights);
OARLOCK_FUZZ_TARGET("info", ParamsInfo);
OARLOCK_FUZZ_TARGET("state", StateDict);
OARLOCK_FUZZ_TARGET("npy", Npy);
OARLOCK_FUZZ_TARGET("npz", Npz);
OARLOCK_FUZZ_TARGET("csv", Table);
OARLOCK_FUZZ_TARGET("patch", Patch);

}  // namespace
}  // namespace oarlock::fuzz
