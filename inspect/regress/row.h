// What is known of one model after a pipeline.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/rewrite/record.h"
#include "llvm/Support/JSON.h"
#include "support/status.h"

namespace oarlock::regress {

enum Check : uint8_t { kLoad, kRoundTrip, kPipeline, kRewrites, kFlags, kNumerics, kPlan };
inline constexpr std::array kCheckNames = {"load",  "round_trip", "pipeline", "rewrites",
                                           "flags", "numerics",   "plan"};

// From kFail on, each is a failure.
enum Verdict : uint8_t { kSkip, kPass, kFail, kCrash, kTimeout };
inline constexpr std::array kVerdictNames = {"skip", "pass", "fail", "crash", "timeout"};

struct Row {
  bool failed() const;
  int64_t rewrites() const;

  std::array<Verdict, kCheckNames.size()> verdicts{};
  // These four are set once the pipeline has ended.
  std::optional<int64_t> ops_in;
  int64_t ops_out = 0;
  std::map<std::string, int64_t> op_counts;
  std::map<std::string, std::vector<Site>> sites;  // By "pass/pattern", sorted.
  std::optional<int64_t> arena_bytes;
  // Relative, at the worst output; 0 where exact passes have only rounded.
  std::optional<double> error;

  // These differ from machine to machine, and so stay out of a baseline.
  std::array<std::string, kCheckNames.size()> messages;
  double seconds = 0;
  // With --prove, which a baseline does not record: the numbers of rewrites.
  std::optional<std::vector<int64_t>> proved;
  std::vector<int64_t> sampled;
};

// "7", or "1:7" in block 1.
std::string ShortName(Site site);

// The attributes that a baseline keeps, in lines short enough to review.
void WriteRow(llvm::json::OStream& json, const Row& row);
void WriteMessages(llvm::json::OStream& json, const Row& row);
absl::StatusOr<Row> ReadRow(const llvm::json::Value& value);

// All of it.
std::string RowText(const Row& row);
absl::StatusOr<Row> ParseRow(const std::string& text);

}  // namespace oarlock::regress
