#include "verify/json_files.h"

#include "desc/mapped_file.h"
#include "support/json_depth.h"

namespace oarlock {
namespace {

// The parser recurses, and none of our files goes nearly so deep.
constexpr int kDeepest = 256;

}  // namespace

std::string JsonObjectText(absl::FunctionRef<void(llvm::json::OStream&)> write) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  json.object([&] { write(json); });
  return text + "\n";
}

std::string JsonFileText(JsonFormat format, absl::FunctionRef<void(llvm::json::OStream&)> write) {
  return JsonObjectText([&](llvm::json::OStream& json) {
    json.attribute("format", format.name);
    json.attribute("version", format.version);
    write(json);
  });
}

absl::StatusOr<llvm::json::Value> ReadJsonFile(const std::string& path) {
  OARLOCK_ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  const absl::StatusOr<std::string_view> text = file.Text();
  OARLOCK_RETURN_IF_ERROR(InContext(text.status(), path));
  OARLOCK_REQUIRE(!IsJsonDeeperThan(*text, kDeepest), path, ": it is nested more than ", kDeepest,
                  " deep");
  llvm::Expected<llvm::json::Value> value = llvm::json::parse(*text);
  OARLOCK_REQUIRE(value, path, ": it is not JSON: ", llvm::toString(value.takeError()),
                  text->find("\n<<<<<<<") == text->npos ? "" : "; it has a merge conflict");
  return std::move(*value);
}

absl::StatusOr<llvm::json::Value> ReadJsonFile(const std::string& path, JsonFormat format) {
  OARLOCK_ASSIGN_OR_RETURN(llvm::json::Value value, ReadJsonFile(path));
  const llvm::json::Object* object = value.getAsObject();
  OARLOCK_REQUIRE(
      object && object->getString("format") == format.name && object->getInteger("version") >= 1,
      path, ": it is no ", format.name, " file");
  const int64_t version = *object->getInteger("version");
  OARLOCK_REQUIRE(version <= format.version, path, ": it has version ", version,
                  ", and this release reads up to ", format.version, "; use a newer Oarlock");
  return value;
}

}  // namespace oarlock
