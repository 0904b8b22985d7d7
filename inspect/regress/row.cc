#include "inspect/regress/row.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "llvm/Support/FormatVariadic.h"
#include "support/utf8.h"
#include "verify/json_files.h"

namespace oarlock::regress {
namespace {

std::string Quoted(std::string_view text) {
  return llvm::formatv("{0}", llvm::json::Value(Utf8(text)));
}

// A line for each item would make a baseline ten times as long.
void WritePacked(llvm::json::OStream& json, llvm::StringRef key, std::string_view brackets,
                 const std::vector<std::string>& items) {
  constexpr size_t kWidth = 90;
  constexpr std::string_view kBreak = "\n          ";
  std::string text(1, brackets[0]);
  size_t column = key.size();
  for (const std::string& item : items) {
    const bool first = &item == items.data();
    const bool wraps = column + item.size() > kWidth;
    absl::StrAppend(&text, first ? "" : ",", wraps ? kBreak : first ? "" : " ", item);
    column = (wraps ? 0 : column) + item.size() + 2;
  }
  json.attributeBegin(key);
  json.rawValue(text + brackets[1]);
  json.attributeEnd();
}

std::optional<Site> ReadSite(const llvm::json::Value& value) {
  if (const std::optional<int64_t> position = value.getAsInteger())
    return Site{0, static_cast<int32_t>(*position)};
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(std::string_view(value.getAsString().value_or("")), absl::MaxSplits(':', 1));
  Site site;
  if (absl::SimpleAtoi(parts.first, &site.block) && absl::SimpleAtoi(parts.second, &site.position))
    return site;
  return std::nullopt;
}

}  // namespace

bool Row::failed() const { return std::ranges::max(verdicts) >= kFail; }

int64_t Row::rewrites() const {
  int64_t count = 0;
  for (const auto& [pattern, places] : sites) count += std::ssize(places);
  return count;
}

std::string ShortName(Site site) {
  return site.block == 0 ? absl::StrCat(site.position)
                         : absl::StrCat(site.block, ":", site.position);
}

void WriteRow(llvm::json::OStream& json, const Row& row) {
  std::vector<std::string> items;
  for (size_t check = 0; check < kCheckNames.size(); ++check) {
    items.push_back(
        absl::StrCat(Quoted(kCheckNames[check]), ": ", Quoted(kVerdictNames[row.verdicts[check]])));
  }
  WritePacked(json, "checks", "{}", items);
  if (row.arena_bytes) json.attribute("arena_bytes", *row.arena_bytes);
  if (row.error) {
    json.attributeBegin("error");
    json.rawValue(std::isinf(*row.error) ? Quoted("inf") : absl::StrFormat("%.3g", *row.error));
    json.attributeEnd();
  }
  if (!row.ops_in) return;
  json.attribute("ops_in", *row.ops_in);
  json.attribute("ops_out", row.ops_out);
  items.clear();
  for (const auto& [type, count] : row.op_counts)
    items.push_back(absl::StrCat(Quoted(type), ": ", count));
  WritePacked(json, "op_counts", "{}", items);
  json.attributeObject("sites", [&] {
    for (const auto& [pattern, sites] : row.sites) {
      items.clear();
      for (const Site site : sites)
        items.push_back(site.block == 0 ? ShortName(site) : Quoted(ShortName(site)));
      WritePacked(json, Utf8(pattern), "[]", items);
    }
  });
}

void WriteMessages(llvm::json::OStream& json, const Row& row) {
  json.attributeObject("messages", [&] {
    for (size_t check = 0; check < kCheckNames.size(); ++check) {
      if (!row.messages[check].empty())
        json.attribute(kCheckNames[check], Utf8(row.messages[check]));
    }
  });
  if (!row.proved) return;
  json.attribute("proved", llvm::json::Array(*row.proved));
  json.attribute("sampled", llvm::json::Array(row.sampled));
}

absl::StatusOr<Row> ReadRow(const llvm::json::Value& value) {
  Row row;
  std::map<std::string, std::string> verdicts;
  std::map<std::string, std::string> messages;
  llvm::json::Path::Root root("it");
  llvm::json::ObjectMapper fields(value, root);
  OARLOCK_REQUIRE(
      fields && fields.map("checks", verdicts) && fields.map("arena_bytes", row.arena_bytes) &&
          fields.map("ops_in", row.ops_in) && fields.mapOptional("ops_out", row.ops_out) &&
          fields.mapOptional("op_counts", row.op_counts) && fields.map("proved", row.proved) &&
          fields.mapOptional("sampled", row.sampled) && fields.mapOptional("messages", messages) &&
          fields.mapOptional("seconds", row.seconds),
      llvm::toString(root.getError()));
  for (size_t check = 0; check < kCheckNames.size(); ++check) {
    row.messages[check] = messages[kCheckNames[check]];
    const std::string& name = verdicts.try_emplace(kCheckNames[check], "skip").first->second;
    const auto* verdict = std::find(kVerdictNames.begin(), kVerdictNames.end(), name);
    OARLOCK_REQUIRE(verdict != kVerdictNames.end(), "\"", name, "\" is no result of a check");
    row.verdicts[check] = static_cast<Verdict>(verdict - kVerdictNames.begin());
  }
  if (const llvm::json::Value* error = value.getAsObject()->get("error")) {
    row.error = error->getAsString() == "inf" ? INFINITY : error->getAsNumber();
    OARLOCK_REQUIRE(row.error >= 0, "its error is no number from 0 up");
  }
  const llvm::json::Object* sites = value.getAsObject()->getObject("sites");
  OARLOCK_REQUIRE(sites || !row.ops_in, "it has no sites");
  if (!sites) return row;
  for (const auto& [pattern, places] : *sites) {
    std::vector<Site>& list = row.sites[pattern.str()];
    OARLOCK_REQUIRE(places.getAsArray(), "the sites of ", pattern.str(), " are no list");
    for (const llvm::json::Value& place : *places.getAsArray()) {
      const std::optional<Site> site = ReadSite(place);
      OARLOCK_REQUIRE(site, "a site of ", pattern.str(), " is neither OP nor \"BLOCK:OP\"");
      list.push_back(*site);
    }
    std::ranges::sort(list);
  }
  return row;
}

std::string RowText(const Row& row) {
  return JsonObjectText([&](llvm::json::OStream& json) {
    WriteRow(json, row);
    WriteMessages(json, row);
    json.attribute("seconds", row.seconds);
  });
}

absl::StatusOr<Row> ParseRow(const std::string& text) {
  llvm::Expected<llvm::json::Value> value = llvm::json::parse(text);
  OARLOCK_REQUIRE(value, "a row is not JSON: ", llvm::toString(value.takeError()));
  return ReadRow(*value);
}

}  // namespace oarlock::regress
