#include "inspect/view/graphviz.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "absl/strings/ascii.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "support/interrupt.h"

namespace oarlock::view {
namespace {

constexpr unsigned kMostSeconds = 300;

// The environment of ./dev and the wheel both have Graphviz's bin/ beside abseil's folder.
std::string EnvironmentPrograms() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&absl::StatusCodeToString), &library) == 0) return "";
  return std::filesystem::path(library.dli_fname).parent_path().parent_path() / "bin";
}

absl::StatusOr<std::string> FindDot() {
  const std::string chosen = llvm::sys::Process::GetEnv("OARLOCK_DOT").value_or("");
  llvm::ErrorOr<std::string> dot = llvm::sys::findProgramByName(chosen.empty() ? "dot" : chosen);
  if (!dot && chosen.empty()) dot = llvm::sys::findProgramByName("dot", {EnvironmentPrograms()});
  if (dot && llvm::sys::fs::can_execute(*dot)) return *dot;
  return absl::FailedPreconditionError(absl::StrCat(
      "Graphviz does the layout, and ",
      chosen.empty() ? "its `dot` is not on the PATH" : "OARLOCK_DOT names no program: " + chosen,
      ". Install it with `apt install graphviz`, `dnf install graphviz` or `conda install "
      "graphviz`. A .dot file can be written without it"));
}

// A file without a name, so that not even a killed process leaves it behind.
class MemoryFile {
 public:
  MemoryFile() = default;
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  // It also serves a child, until that starts its program.
  std::string path() const { return absl::StrCat("/proc/self/fd/", descriptor_); }

  std::string Read() const {
    const auto buffer = llvm::MemoryBuffer::getFile(path());
    return buffer ? (*buffer)->getBuffer().str() : "";
  }

 private:
  const int descriptor_ = memfd_create("graphviz", MFD_CLOEXEC);
};

// LLVM's wait would take over SIGALRM, and cancel the host's alarm.
absl::Status WaitFor(pid_t child) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(kMostSeconds);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    absl::Status go_on = CheckInterrupt();
    if (std::chrono::steady_clock::now() > deadline)
      go_on.Update(Invalid("it was not done after ", kMostSeconds, " s"));
    if (!go_on.ok()) {
      kill(child, SIGKILL);
      llvm::sys::RetryAfterSignal(-1, waitpid, child, nullptr, 0);
      return go_on;
    }
    usleep(2000);
  }
  OARLOCK_REQUIRE(!WIFSIGNALED(status), strsignal(WTERMSIG(status)));
  OARLOCK_REQUIRE(status == 0, "exit status ", WEXITSTATUS(status));
  return absl::OkStatus();
}

}  // namespace

std::string WriteDot(const Sheet& sheet, const DotStyle& style) {
  // The last is for what is in no frame.
  std::vector<std::string> bodies(sheet.frames.size() + 1);
  const auto body = [&](int frame) -> std::string& {
    return frame < 0 ? bodies.back() : bodies[frame];
  };
  for (size_t i = 0; i < sheet.cards.size(); ++i)
    absl::StrAppend(&body(sheet.cards[i].frame), "  n", i, " [", style.card(sheet.cards[i]), "]\n");
  for (size_t i = sheet.frames.size(); i-- > 0;) {
    absl::StrAppend(&body(sheet.frames[i].parent), "  subgraph cluster", i, " {\n  graph [",
                    style.frame(sheet.frames[i]), "]\n", bodies[i], "  }\n");
  }
  const bool climbs = std::ranges::any_of(sheet.arrows, &Arrow::upwards);
  // Pieces with no arrow between them go in rows, not all side by side.
  const bool scattered = sheet.arrows.size() + 4 < sheet.cards.size();
  std::string dot = absl::StrCat("digraph {\n", style.header, "  nodesep=", climbs ? 0.9 : 0.3,
                                 " ranksep=0.34 nslimit=20\n",
                                 scattered ? "  pack=14 packmode=array_it4\n" : "", bodies.back());
  for (const Arrow& arrow : sheet.arrows) {
    const bool saved = arrow.style == "saved";
    absl::StrAppend(&dot, "  n", arrow.upwards ? arrow.to : arrow.from, " -> n",
                    arrow.upwards ? arrow.from : arrow.to, " [", style.arrow(arrow),
                    saved && climbs ? " minlen=0" : "", saved ? "" : " weight=4", "]\n");
  }
  return dot + "}\n";
}

absl::StatusOr<std::string> RunDot(std::string_view input, std::string_view format) {
  OARLOCK_ASSIGN_OR_RETURN(const std::string dot, FindDot());
  const MemoryFile in;
  const MemoryFile out;
  const MemoryFile errors;
  OARLOCK_REQUIRE(std::ofstream(in.path()) << input << std::flush,
                  "cannot hand the graph to Graphviz: ", std::strerror(errno));
  std::string message;
  const llvm::sys::ProcessInfo child =
      llvm::sys::ExecuteNoWait(dot, {dot, absl::StrCat("-T", format)}, std::nullopt,
                               {in.path(), out.path(), errors.path()}, 0, &message);
  const absl::Status status = child.Pid > 0 ? WaitFor(child.Pid) : Invalid(message);
  OARLOCK_REQUIRE(status.ok(), "Graphviz's ", dot, " failed: ",
                  absl::StripAsciiWhitespace(absl::StrCat(status.message(), "\n", errors.Read())));
  return out.Read();
}

}  // namespace oarlock::view
