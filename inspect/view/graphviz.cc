#include "inspect/view/graphviz.h"

#include <dlfcn.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "desc/file_group.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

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

absl::StatusOr<std::string> Read(const std::string& path) {
  const auto buffer = llvm::MemoryBuffer::getFile(path);
  OARLOCK_REQUIRE(buffer, path, ": ", buffer.getError().message());
  return (*buffer)->getBuffer().str();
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
  llvm::SmallString<128> made;
  const std::error_code failure = llvm::sys::fs::createUniqueDirectory("oarlock-view", made);
  OARLOCK_REQUIRE(!failure, "cannot make a temporary folder for Graphviz: ", failure.message());
  const std::string folder(made);
  const auto clean_up = llvm::scope_exit([&] { (void)llvm::sys::fs::remove_directories(folder); });
  const std::string files[] = {folder + "/in", folder + "/out", folder + "/errors"};
  OARLOCK_RETURN_IF_ERROR(WriteFile(files[0], input));
  std::string message;
  const int status =
      llvm::sys::ExecuteAndWait(dot, {dot, absl::StrCat("-T", format)}, std::nullopt,
                                {files[0], files[1], files[2]}, kMostSeconds, 0, &message);
  OARLOCK_REQUIRE(status == 0, "Graphviz's ", dot, " failed: ",
                  absl::StripAsciiWhitespace(message + " " + Read(files[2]).value_or("")));
  return Read(files[1]);
}

}  // namespace oarlock::view
