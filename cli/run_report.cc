#include "cli/run_report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/output.h"
#include "llvm/Support/JSON.h"
#include "support/text.h"

namespace oarlock {
namespace {

constexpr int64_t kFewElements = 8;
constexpr size_t kShownRows = 12;

std::string DescribeElements(const Tensor& tensor) {
  if (tensor.size() <= kFewElements && IsInteger(tensor.dtype())) {
    return absl::StrJoin(tensor.ToInts(), " ");
  }
  if (tensor.size() <= kFewElements) return absl::StrJoin(tensor.ToDoubles(), " ");
  int64_t nans = 0;
  double low = INFINITY;
  double high = -INFINITY;
  double sum = 0;
  // In pieces, since the doubles of a whole tensor may take several times its memory.
  std::array<double, 4096> piece;
  for (int64_t at = 0; at < tensor.size(); at += std::ssize(piece)) {
    const int64_t count = std::min(std::ssize(piece), tensor.size() - at);
    const std::byte* elements = tensor.data() + at * SizeOf(tensor.dtype());
    if (!ConvertElements(tensor.dtype(), elements, DType::kF64, piece.data(), count)) return "";
    for (const double value : std::span(piece).first(count)) {
      if (std::isnan(value)) {
        ++nans;
        continue;
      }
      low = std::min(low, value);
      high = std::max(high, value);
      sum += value;
    }
  }
  const std::string nan_note = nans > 0 ? absl::StrCat(nans, " NaN") : "";
  if (nans == tensor.size()) return nan_note;
  const double mean = sum / static_cast<double>(tensor.size() - nans);
  return absl::StrCat("min ", low, ", mean ", mean, ", max ", high, nans > 0 ? ", " : "", nan_note);
}

double Median(const std::vector<double>& sorted) {
  return std::midpoint(sorted[sorted.size() / 2], sorted[(sorted.size() - 1) / 2]);
}

void PrintSlowest(std::string_view heading, std::vector<OpTime> times, size_t limit) {
  double total = 0;
  for (const OpTime& time : times) total += time.seconds;
  std::ranges::stable_sort(times, std::greater(), &OpTime::seconds);
  times.resize(std::min(times.size(), limit));
  std::vector<std::vector<std::string>> rows = {{"ms", "share", "calls", std::string(heading)}};
  for (const OpTime& time : times) {
    rows.push_back({absl::StrFormat("%.3f", time.seconds * 1e3),
                    absl::StrFormat("%.1f%%", total > 0 ? time.seconds / total * 100 : 0),
                    absl::StrCat(time.calls), time.description});
  }
  PrintText("\n");
  PrintTable(rows, "", "rrr");
}

void PrintProfile(const std::vector<OpTime>& profile) {
  std::map<std::string, OpTime> by_type;
  for (const OpTime& time : profile) {
    OpTime& sum = by_type[time.type];
    sum.description = time.type;
    sum.calls += time.calls;
    sum.seconds += time.seconds;
  }
  std::vector<OpTime> types;
  for (const auto& [type, sum] : by_type) types.push_back(sum);
  PrintSlowest("op type, over all runs", types, types.size());
  PrintSlowest("slowest ops", profile, kShownRows);
}

void WriteOutput(llvm::json::OStream& json, const NamedTensor& output) {
  json.attribute("name", output.name);
  json.attribute("dtype", NameOf(output.tensor.dtype()));
  json.attribute("shape", output.tensor.dims());
  if (output.tensor.size() > kFewElements) return;
  json.attributeArray("values", [&] {
    for (double value : output.tensor.ToDoubles()) {
      std::isfinite(value) ? json.value(value) : json.value(absl::StrCat(value));
    }
  });
}

}  // namespace

void RunReport::Print() const {
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, tensor] :
       std::span(outputs).first(std::min(outputs.size(), kShownRows))) {
    rows.push_back({name, tensor.TypeName(), DescribeElements(tensor)});
  }
  PrintTable(rows);
  if (outputs.size() > kShownRows) oarlock::Print("and ", outputs.size() - kShownRows, " more\n");
  if (!milliseconds.empty()) {
    PrintText(absl::StrFormat("%s: median %.3f ms, min %.3f ms\n",
                              Count(std::ssize(milliseconds), "run"), Median(milliseconds),
                              milliseconds.front()));
  }
  if (!profile.empty()) PrintProfile(profile);
}

void RunReport::PrintAsJson() const {
  PrintJson([&](llvm::json::OStream& json) {
    json.attributeArray("outputs", [&] {
      for (const NamedTensor& output : outputs) json.object([&] { WriteOutput(json, output); });
    });
    if (!milliseconds.empty()) {
      json.attribute("median_ms", Median(milliseconds));
      json.attribute("min_ms", milliseconds.front());
      json.attribute("min_cpu_ms", min_cpu_ms);
    }
    if (profile.empty()) return;
    json.attributeArray("profile", [&] {
      for (const OpTime& time : profile) {
        json.object([&] {
          json.attribute("type", time.type);
          json.attribute("op", time.description);
          json.attribute("calls", time.calls);
          json.attribute("ms", time.seconds * 1e3);
          json.attribute("min_ms", time.min_seconds * 1e3);
        });
      }
    });
  });
}

std::string DescribeScalars(std::span<const NamedTensor> outputs) {
  std::vector<std::string> parts;
  for (const auto& [name, tensor] : outputs) {
    if (tensor.size() != 1 || parts.size() == 4) continue;
    parts.push_back(absl::StrCat(name, " = ", DescribeElements(tensor)));
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace oarlock
