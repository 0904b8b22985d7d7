#include "cli/plan_table.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "cli/output.h"
#include "desc/file_group.h"
#include "desc/mapped_file.h"
#include "desc/outputs.h"
#include "llvm/Support/JSON.h"
#include "passes/memory/placement/capacity.h"
#include "passes/memory/placement/csv.h"
#include "support/byte_count.h"
#include "support/text.h"

namespace oarlock {
namespace {

absl::StatusOr<BufferTable> ReadTable(const std::string& path) {
  OARLOCK_ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  const absl::StatusOr<std::string_view> text = file.Text();
  absl::StatusOr<BufferTable> table = text.ok() ? ParseBufferTable(*text) : text.status();
  if (!table.ok()) return InContext(table.status(), path);
  return table;
}

std::string_view NameOf(Verdict verdict) {
  if (verdict == Verdict::kPlaced) return "placed";
  return verdict == Verdict::kImpossible ? "impossible" : "budget spent";
}

absl::Status Failure(const Fit& fit, int64_t capacity) {
  const Placement& best = fit.placement;
  if (fit.verdict == Verdict::kBudgetSpent) {
    return Invalid("budget spent before the search could tell whether the buffers fit in ",
                   capacity, "; they fit in ", best.size, ". Raise --search-budget or --capacity");
  }
  return absl::AbortedError(
      best.lower_bound > capacity
          ? absl::StrCat("impossible: ", best.lower_bound,
                         " bytes are alive at once, and the capacity is ", capacity)
          : absl::StrCat("impossible: the search has ruled out every placement in ", capacity,
                         ", though no more than ", best.lower_bound, " bytes are alive at once"));
}

}  // namespace

bool TablePlanner::IsTable(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".csv") || absl::EndsWithIgnoreCase(path, ".tsv");
}

void TablePlanner::Declare(CommandLine& line) {
  line.Option("--capacity", "BYTES", capacity_, "For a .csv: the arena that its buffers must fit");
  line.Option("--search-budget", "N", million_steps_,
              "With --capacity: millions of search steps, about a millisecond each");
  line.Option("-o,--output", "FILE", output_, "For a .csv: write it with an offset column");
}

absl::Status TablePlanner::CheckUnused() const {
  OARLOCK_REQUIRE(capacity_.empty() && output_.empty(),
                  "--capacity and -o are for a .csv of buffers; a model takes --memory-budget");
  return absl::OkStatus();
}

absl::Status TablePlanner::Run(const std::string& path, bool json) const {
  OARLOCK_REQUIRE(!json || output_ != "-", "--json and -o - cannot both use standard output");
  std::optional<int64_t> capacity;
  if (!capacity_.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(capacity, ParseByteCount(capacity_, "--capacity"));
  }
  OARLOCK_ASSIGN_OR_RETURN(const BufferTable table, ReadTable(path));
  const int64_t steps = std::min<int64_t>(million_steps_, int64_t{1} << 40) * 1'000'000;
  const Fit fit = capacity ? PlaceWithin(table.intervals, *capacity, steps)
                           : Fit{Verdict::kPlaced, Place(table.intervals)};
  const Placement& placement = fit.placement;
  const bool placed = fit.verdict == Verdict::kPlaced;
  if (placed && !output_.empty()) {
    OARLOCK_RETURN_IF_ERROR(CheckKindOfOutput(output_, OutputKind::kReport));
    FileGroup files;
    files.MayReplace(path);  // The table only gains a column.
    OARLOCK_RETURN_IF_ERROR(files.Add(output_, FormatBufferTable(table, placement.offsets)));
    OARLOCK_RETURN_IF_ERROR(files.Commit());
  }
  if (json) {
    PrintJson([&](llvm::json::OStream& out) {
      out.attribute("verdict", llvm::StringRef(NameOf(fit.verdict)));
      out.attribute("buffers", std::ssize(table.intervals));
      out.attribute("arena_bytes", placement.size);
      out.attribute("lower_bound_bytes", placement.lower_bound);
    });
  } else if (placed && output_ != "-") {
    const double gap = static_cast<double>(placement.size - placement.lower_bound) /
                       static_cast<double>(std::max<int64_t>(placement.lower_bound, 1));
    Print("placed ", Count(std::ssize(table.intervals), "buffer"), " in ", placement.size,
          " bytes; the lower bound is ", placement.lower_bound,
          absl::StrFormat(", a gap of %.2f%%\n", 100 * gap));
  }
  return placed ? absl::OkStatus() : InContext(Failure(fit, *capacity), path);
}

}  // namespace oarlock
