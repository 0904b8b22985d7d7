#include "cli/command.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>

#include "cli/command_line.h"
#include "cli/output.h"
#include "desc/input_files.h"
#include "desc/temporary_files.h"
#include "llvm/Support/ErrorHandling.h"
#include "support/mapping.h"
#include "support/raise.h"
#include "support/text.h"

namespace oarlock {
namespace {

constexpr std::string_view kVersion = "0.1.0";

std::map<std::string_view, CommandInfo>& Commands() {
  static auto& commands = *new std::map<std::string_view, CommandInfo>;
  return commands;
}

void PrintOverview() {
  Print("Oarlock reads, rewrites, plans and runs PaddlePaddle programs.\n\n",
        "oarlock COMMAND [OPTIONS]\n\nCOMMANDS:\n");
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, info] : Commands()) {
    rows.push_back({std::string(name), std::string(info.summary)});
  }
  PrintTable(rows, "  ");
  Print("\n`oarlock COMMAND --help` has its options and an example.\n");
}

absl::Status Dispatch(std::vector<std::string> arguments) {
  OARLOCK_REQUIRE(!arguments.empty(), "no command given; `oarlock --help` lists them");
  std::string name = arguments[0];
  arguments.erase(arguments.begin());
  if (name == "--version") {
    Print("oarlock ", kVersion, "\n");
    return absl::OkStatus();
  }
  if (name == "help" || name == "--help" || name == "-h") {
    if (!arguments.empty()) return Dispatch({arguments[0], "--help"});
    PrintOverview();
    return absl::OkStatus();
  }

  const auto found = Commands().find(name);
  if (found == Commands().end()) {
    std::vector<std::string_view> names;
    for (const auto& [known, info] : Commands()) names.push_back(known);
    const std::string nearest = SuggestNearest(name, names);
    return Invalid("unknown command ", name,
                   nearest.empty() ? "; `oarlock --help` lists the commands" : nearest);
  }
  const std::unique_ptr<Command> command = found->second.make();
  OARLOCK_ASSIGN_OR_RETURN(const bool run,
                           ParseCommandLine(found->second, *command, std::move(arguments)));
  return run ? command->Run() : absl::OkStatus();
}

// LLVM's containers would abort.
void OutOfMemory(void*, const char*, bool) {
  TemporaryFiles::RemoveAll();
  std::fputs("oarlock: error: out of memory\n", stderr);
  std::_Exit(2);
}

absl::Status DispatchAndCatch(std::vector<std::string> arguments) {
  try {
    return Catching([&] { return Dispatch(std::move(arguments)); });
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return Internal(error.what());
  }
}

}  // namespace

bool RegisterCommand(const CommandInfo& info) {
  OARLOCK_CHECK(Commands().emplace(info.name, info).second);
  return true;
}

int OarlockMain(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size then reads as a full disk does.
  llvm::install_bad_alloc_error_handler(OutOfMemory);
  const InputScope inputs;
  const BusErrorGuard guard;
  absl::Status status = CurrentInputs()->CheckUnchanged(DispatchAndCatch({argv + 1, argv + argc}));
  llvm::remove_bad_alloc_error_handler();
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    status.Update(Invalid("cannot write to standard output: ", std::strerror(errno)));
  }
  if (status.ok()) return 0;

  const bool finding = absl::IsAborted(status);
  const bool fault = absl::IsInternal(status);
  if (!status.message().empty())
    Note(status.message(), finding ? "" : fault ? "internal error: " : "error: ");
  return finding ? 1 : fault ? 3 : 2;
}

}  // namespace oarlock
