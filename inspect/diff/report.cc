// A diff as text and as JSON.
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "inspect/diff/diff.h"
#include "ir/rewrite/record.h"
#include "llvm/Support/JSON.h"
#include "support/text.h"
#include "support/utf8.h"

namespace oarlock {
namespace {

constexpr const char* kKinds[] = {"added", "removed", "changed"};
constexpr const char* kSubjects[] = {"op", "variable"};
constexpr const char* kMarks[] = {"+", "-", "~"};
constexpr const char* kColors[] = {"\033[32m", "\033[31m", "\033[33m"};
constexpr size_t kReadersShown = 4;

int64_t CountOf(const ProgramDiff& diff, int subject, int kind) {
  return std::ranges::count_if(diff.differences, [&](const Difference& difference) {
    return difference.subject == subject && difference.kind == kind;
  });
}

class TextWriter {
 public:
  explicit TextWriter(bool color) : color_(color) {}

  std::string Write(const ProgramDiff& diff) {
    for (const Difference& difference : diff.differences) Write(difference);
    std::vector<std::string> counts;
    for (const int subject : {Difference::kOp, Difference::kVariable}) {
      for (const int kind : {Difference::kChanged, Difference::kRemoved, Difference::kAdded}) {
        if (const int64_t count = CountOf(diff, subject, kind))
          counts.push_back(absl::StrCat(Count(count, kSubjects[subject]), " ", kKinds[kind]));
      }
    }
    absl::StrAppend(&out_, diff.equal() ? "no difference" : "\n", absl::StrJoin(counts, ", "), "; ",
                    Count(diff.same_ops, "op"), " the same\n");
    for (const std::string& note : diff.notes) absl::StrAppend(&out_, "note: ", note, "\n");
    return std::move(out_);
  }

 private:
  // A model's names must not steer the terminal.
  std::string Paint(int kind, std::string_view text) const {
    const std::string plain = Plain(text);
    return color_ ? absl::StrCat(kColors[kind], plain, "\033[0m") : plain;
  }
  static std::string Plain(std::string_view text) {
    return std::ranges::any_of(text, absl::ascii_iscntrl) ? absl::Utf8SafeCEscape(text)
                                                          : std::string(text);
  }

  static std::string Place(const Difference::Side& side) {
    return side.position < 0 ? "var" : Site{side.block, side.position}.ToString();
  }

  void Write(const Difference& difference) {
    const Difference::Side& side = difference.a ? *difference.a : *difference.b;
    std::string place = Place(side);
    if (difference.a && difference.b && Place(*difference.b) != place)
      absl::StrAppend(&place, " -> ", Place(*difference.b));
    const std::string line = absl::StrCat(kMarks[difference.kind], " ", place,
                                          side.position < 0 ? " " : ": ", side.text);
    absl::StrAppend(&out_, Paint(difference.kind, line), "\n");
    size_t readers = 0;
    for (const Difference::Change& change : difference.changes) {
      if (change.what == "reader" && ++readers > kReadersShown) continue;
      const std::string subject = absl::StrCat(change.what, " ", change.name);
      absl::StrAppend(&out_, "    ", Plain(absl::StripTrailingAsciiWhitespace(subject)), ": ",
                      Paint(Difference::kRemoved, change.a), " -> ",
                      Paint(Difference::kAdded, change.b),
                      change.detail.empty() ? "" : absl::StrCat(" (", change.detail, ")"), "\n");
    }
    if (readers > kReadersShown)
      absl::StrAppend(&out_, "    and ", Count(readers - kReadersShown, "more reader"), "\n");
  }

  const bool color_;
  std::string out_;
};

void WriteSide(llvm::json::OStream& json, llvm::StringRef key,
               const std::optional<Difference::Side>& side) {
  if (!side) return json.attribute(key, nullptr);
  json.attributeObject(key, [&] {
    json.attribute("name", Utf8(side->name));
    json.attribute("block", side->block);
    json.attribute("position", side->position < 0 ? nullptr : llvm::json::Value(side->position));
    json.attribute("text", Utf8(side->text));
  });
}

void WriteDifference(llvm::json::OStream& json, const Difference& difference) {
  json.attribute("kind", kKinds[difference.kind]);
  json.attribute("subject", kSubjects[difference.subject]);
  WriteSide(json, "a", difference.a);
  WriteSide(json, "b", difference.b);
  json.attributeArray("changes", [&] {
    for (const Difference::Change& change : difference.changes) {
      json.object([&] {
        json.attribute("what", change.what);
        json.attribute("name", Utf8(change.name));
        json.attribute("a", Utf8(change.a));
        json.attribute("b", Utf8(change.b));
        json.attribute("detail", change.detail);
      });
    }
  });
}

}  // namespace

std::string DiffText(const ProgramDiff& diff, bool color) { return TextWriter(color).Write(diff); }

std::string DiffJson(const ProgramDiff& diff) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  json.object([&] {
    json.attribute("equal", diff.equal());
    for (const int kind : {Difference::kAdded, Difference::kRemoved, Difference::kChanged})
      json.attribute(kKinds[kind], CountOf(diff, Difference::kOp, kind) +
                                       CountOf(diff, Difference::kVariable, kind));
    json.attribute("same_ops", diff.same_ops);
    json.attributeArray("differences", [&] {
      for (const Difference& difference : diff.differences)
        json.object([&] { WriteDifference(json, difference); });
    });
    json.attribute("notes", diff.notes);
  });
  return text + "\n";
}

}  // namespace oarlock
