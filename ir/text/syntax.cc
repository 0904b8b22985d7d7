#include "ir/text/syntax.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "ir/schema.h"
#include "llvm/Support/ConvertUTF.h"

namespace oarlock::text {
namespace {

bool IsUtf8(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return true;
  const auto* begin = reinterpret_cast<const llvm::UTF8*>(text.data());
  return llvm::isLegalUTF8String(&begin, begin + text.size());
}

}  // namespace

void AppendString(std::string& out, std::string_view text) {
  absl::StrAppend(&out, "\"", IsUtf8(text) ? absl::Utf8SafeCEscape(text) : absl::CEscape(text),
                  "\"");
}

void AppendWord(std::string& out, std::string_view word) {
  const bool bare = !word.empty() && std::ranges::all_of(word, IsWordByte) && word != "_" &&
                    word[0] != '.' && word.find("//") == word.npos && IsUtf8(word);
  if (bare) {
    out += word;
  } else {
    AppendString(out, word);
  }
}

Declaration HolderDeclaration(std::string_view op_type) {
  return {.type = Type::Unranked(op_type == "feed" ? TypeKind::kFeedList : TypeKind::kFetchList),
          .flags = {.persistable = Flag::kTrue},
          .source = Declaration::kImplied};
}

bool ListsRegionVariables(const Schema* schema) {
  const SlotSchema* out = schema ? schema->FindOutput("Out") : nullptr;
  return out && out->names_only && schema->type != "fetch";
}

}  // namespace oarlock::text
