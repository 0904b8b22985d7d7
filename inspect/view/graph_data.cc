#include "inspect/view/graph_data.h"

#include <deque>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "inspect/view/cards.h"
#include "inspect/view/drawing.h"
#include "ir/text/literals.h"
#include "ir/text/op_printer.h"
#include "ir/text/syntax.h"
#include "llvm/ADT/MapVector.h"
#include "support/utf8.h"

namespace oarlock::view {
namespace {

constexpr size_t kLongestAttribute = 2000;
constexpr size_t kFramesShown = 2;

// The innermost frames of op_callstack that are not Paddle's own. Each is two lines.
std::string Source(const Op& op) {
  const std::vector<std::string> stack = op.attrs().Strings("op_callstack");
  std::deque<std::string> frames;
  for (size_t i = 0; i + 1 < stack.size(); i += 2) {
    if (absl::StrContains(stack[i], "paddle/") || absl::StrContains(stack[i], "<decorator"))
      continue;
    frames.push_back(absl::StrCat(absl::StripAsciiWhitespace(stack[i]), "\n  ",
                                  absl::StripAsciiWhitespace(stack[i + 1])));
    if (frames.size() > kFramesShown) frames.pop_front();
  }
  return absl::StrJoin(frames, "\n");
}

class GraphWriter {
 public:
  GraphWriter(llvm::json::OStream& json, const Outline& outline, Layouts& layouts)
      : json_(json), outline_(outline), layouts_(layouts) {}

  void Run() {
    json_.attributeArray("sheets", [&] { WriteSheets(); });
    json_.attributeArray("nodes", [&] {
      for (const Outline::Node& node : outline_.nodes) json_.object([&] { WriteNode(node); });
    });
    json_.attributeArray("values", [&] {
      for (const auto& [value, number] : values_) json_.object([&] { WriteValue(*value); });
    });
    json_.attributeArray("details", [&] {
      for (const auto& [key, op] : details_) json_.object([&] { WriteDetails(*op); });
    });
  }

 private:
  // Breadth first, so the whole program is sheet 0.
  void WriteSheets() {
    const Group root = Fold(outline_);
    std::vector<const Group*> groups = {&root};
    for (size_t i = 0; i < groups.size(); ++i) {
      const Group& group = *groups[i];
      std::vector<int> inner;
      for (const Group& part : group.parts) {
        inner.push_back(part.parts.empty() ? -1 : static_cast<int>(groups.size()));
        if (!part.parts.empty()) groups.push_back(&part);
      }
      json_.object([&] { layouts_.WriteSheet(json_, Draw(outline_, group.parts), inner); });
    }
  }

  int NumberOf(const Value& value) {
    return values_.insert({&outline_.Origin(value), values_.size()}).first->second;
  }

  void WriteNode(const Outline::Node& node) {
    const Op* op = node.op;
    json_.attribute("type", op ? Utf8(op->type().str()) : "input");
    json_.attributeArray("in", [&] {
      for (const Use& use : op ? op->operands() : std::span<Use>()) {
        if (use.get()) json_.value({Utf8(op->SlotOf(use).name.str()), NumberOf(*use.get())});
      }
    });
    json_.attributeArray("out", [&] {
      if (!op) json_.value({"", NumberOf(*node.input)});
      for (const Value& result : op ? op->results() : std::span<Value>()) {
        if (result.home()) json_.value({Utf8(op->SlotOf(result).name.str()), NumberOf(result)});
      }
    });
    if (!op) return;
    json_.attribute("at", {op->block().index(), outline_.name.Position(*op)});
    const auto entry = details_.insert({{op->type().key(), &op->stored_attrs()}, op}).first;
    json_.attribute("details", entry - details_.begin());
    if (op->origin() != 0) json_.attribute("rewrite", op->origin());
    if (node.planned->sharing().empty()) return;
    json_.attributeArray("shares", [&] {
      for (const Sharing& sharing : node.planned->sharing()) {
        json_.value({llvm::StringRef(text::kSharingWords[sharing.kind]),
                     NumberOf(op->results()[sharing.result]),
                     NumberOf(*op->operands()[sharing.operand].get())});
      }
    });
  }

  void WriteValue(const Value& value) {
    json_.attribute("name", Utf8(value.name()));
    json_.attribute("type", value.type().ToString());
    json_.attribute("from", outline_.Producer(value));
    const std::string_view weight = WeightStyle(*value.home());
    if (!weight.empty()) json_.attribute("weight", llvm::StringRef(weight));
    if (value.stop_gradient()) json_.attribute("stopped", true);
  }

  void WriteDetails(const Op& op) {
    if (!op.schema()) json_.attribute("unknown", true);
    json_.attribute("scope", Utf8(op.attrs().String("op_namescope")));
    json_.attribute("source", Utf8(Source(op)));
    json_.attributeArray("attributes", [&] {
      for (const Attr& attr : op.stored_attrs()) {
        if (attr.name == "op_callstack") continue;
        std::string line;
        text::AppendAttr(line, {"a", attr.value}, nullptr, /*with_kind=*/false);
        json_.value({Utf8(attr.name.str()),
                     Label(line.substr(std::string_view("a = ").size()), kLongestAttribute),
                     int{text::IsNoise(op, attr)}});
      }
    });
  }

  llvm::json::OStream& json_;
  const Outline& outline_;
  Layouts& layouts_;
  llvm::MapVector<const Value*, int> values_;
  // Ops of one type with the same attributes share an entry.
  llvm::MapVector<std::pair<const void*, const AttrList*>, const Op*> details_;
};

}  // namespace

void WriteGraph(llvm::json::OStream& json, const Outline& outline, Layouts& layouts) {
  GraphWriter(json, outline, layouts).Run();
}

}  // namespace oarlock::view
