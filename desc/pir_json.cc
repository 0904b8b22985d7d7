#include "desc/pir_json.h"

#include "support/json_depth.h"

namespace oarlock {
namespace {

// The library parses without recursion, but copies, compares and prints with it.
constexpr int kMaxDepth = 512;

}  // namespace

std::string_view MessageOf(const Json::exception& error) {
  const std::string_view message = error.what();
  return message.substr(message.find(' ') + 1, 200);
}

absl::StatusOr<Json> ParseJson(std::string_view text) {
  OARLOCK_REQUIRE(!IsJsonDeeperThan(text, kMaxDepth), "the JSON is nested more than ", kMaxDepth,
                  " deep");
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    return Invalid("the JSON is cut short or damaged: ", MessageOf(error));
  }
}

absl::StatusOr<Json> ParsePirJson(std::string_view text) {
  OARLOCK_ASSIGN_OR_RETURN(Json json, ParseJson(text));
  const Json* base = json.is_object() && json.contains("base_code") ? &json["base_code"] : nullptr;
  OARLOCK_REQUIRE(base && base->contains("magic") && base->at("magic") == "pir",
                  "this JSON is not a Paddle program: it has no base_code with the magic \"pir\"");
  const Json version = base->value("version", Json());
  OARLOCK_REQUIRE(version.is_number_integer() && version >= 1, "the PIR file has no valid version");
  if (version > kNewestPirVersion) {
    return Unsupported("the PIR file has version ", version.dump(),
                       ", from a Paddle newer than 3.3; ", "Oarlock reads versions 1 to ",
                       kNewestPirVersion);
  }
  return json;
}

absl::StatusOr<std::string> SerializeJson(const Json& json) {
  try {
    return json.dump();
  } catch (const Json::exception& error) {
    return Invalid("the program cannot be written as JSON: ", MessageOf(error));
  }
}

}  // namespace oarlock
