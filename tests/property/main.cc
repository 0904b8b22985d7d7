// Checks generated programs against themselves:
//
//   generated programs FIRST_SEED COUNT [FOLDER]
//   generated networks FIRST_SEED COUNT
//   generated bodies FIRST_SEED COUNT
//   generated undrawn FIRST_SEED COUNT
//   generated write FIRST_SEED COUNT FOLDER
//
// With a count of 1 it prints a program that fails. With a folder it writes each program as a
// corpus case. `undrawn` names the ops that run, but
// that no program or network of these seeds has. `write` saves each network with its inputs,
// unchecked.
#include <cstdio>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "converters/model.h"
#include "desc/npz.h"
#include "ir/schema.h"
#include "ir/text/printer.h"
#include "runtime/compile.h"
#include "support/threads.h"
#include "tests/property/bodies.h"
#include "tests/property/networks.h"
#include "tests/property/programs.h"

namespace oarlock {
namespace {

// Sharing that depends on a branch, a size or an earlier step may be refused.
bool IsRefusal(const absl::Status& status) {
  return absl::IsUnimplemented(status) &&
         absl::StrContains(status.message(), "cannot be made explicit");
}

absl::Status WriteNetwork(const GeneratedProgram& network, const std::string& folder) {
  FileGroup files;
  OARLOCK_RETURN_IF_ERROR(AddModel(*network.graph, folder + "/model.pdmodel", files));
  OARLOCK_RETURN_IF_ERROR(WriteNpz(folder + "/inputs.npz", network.inputs, files));
  return files.Commit();
}

int Check(std::string_view what, uint64_t first, uint64_t count, const std::string& folder) {
  const bool networks = what != "programs";
  uint64_t failed = 0;
  uint64_t refused = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const std::string own = folder.empty() ? "" : absl::StrCat(folder, "/", seed);
    const absl::StatusOr<GeneratedProgram> program =
        networks ? GenerateNetwork(seed)
                 : GenerateProgram(seed, folder.empty() ? Ops::kAll : Ops::kPortable);
    const absl::Status status = !program.ok()      ? program.status()
                                : what == "bodies" ? CheckBodies(*program)
                                : networks         ? CheckNetwork(*program, seed)
                                                   : CheckProgram(*program, seed, own);
    if (status.ok()) continue;
    ++(IsRefusal(status) ? refused : failed);
    if (IsRefusal(status) && count > 1) continue;
    std::puts(absl::StrCat("seed ", seed, ": ", status.message()).c_str());
    if (program.ok() && count == 1) std::puts(PrintGraph(*program->graph, {.brief = true}).c_str());
  }
  std::puts(absl::StrCat(count, " ", what, ": ", failed, " wrong, ", refused, " refused").c_str());
  // If refusals were free, refusing everything would pass.
  return failed > 0 || refused > 1 + count / 10 ? 1 : 0;
}

int ListUndrawn(uint64_t first, uint64_t count) {
  std::set<std::string_view> types;
  for (const Schema* schema : AllSchemas()) {
    if (CanRun(*schema)) types.insert(schema->type.str());
  }
  for (uint64_t seed = first; seed < first + count; ++seed) {
    for (const auto& program : {GenerateProgram(seed, Ops::kAll), GenerateNetwork(seed)})
      Walk(program.value().graph->top(), [&](const Op& op) { types.erase(op.type().str()); });
  }
  for (const std::string_view type : types) std::puts(std::string(type).c_str());
  return 0;
}

int WriteNetworks(uint64_t first, uint64_t count, const std::string& folder) {
  for (uint64_t seed = first; seed < first + count; ++seed)
    OARLOCK_CHECK(
        WriteNetwork(GenerateNetwork(seed).value(), absl::StrCat(folder, "/", seed)).ok());
  return 0;
}

}  // namespace
}  // namespace oarlock

int main(int argc, char** argv) {
  const std::string_view what = argc > 1 ? argv[1] : "";
  uint64_t first = 0;
  uint64_t count = 0;
  if (argc < 4 || !absl::SimpleAtoi(argv[2], &first) || !absl::SimpleAtoi(argv[3], &count) ||
      (what != "programs" && what != "networks" && what != "bodies" && what != "undrawn" &&
       (what != "write" || argc < 5))) {
    std::fputs(
        "usage: generated programs|networks|bodies|undrawn|write FIRST_SEED COUNT [FOLDER]\n",
        stderr);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // A crash must not take earlier findings with it.
  const oarlock::ThreadScope threads(1);
  if (what == "undrawn") return oarlock::ListUndrawn(first, count);
  if (what == "write") return oarlock::WriteNetworks(first, count, argv[4]);
  return oarlock::Check(what, first, count, argc > 4 ? argv[4] : "");
}
