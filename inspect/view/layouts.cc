#include "inspect/view/layouts.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "inspect/view/graphviz.h"
#include "llvm/Support/Unicode.h"

namespace oarlock::view {
namespace {

// In pixels, as page/sheet.js draws a card.
constexpr double kTitleLetter = 7.3;
constexpr double kLetter = 6.7;
constexpr int kTitleHeight = 24;
constexpr int kLineHeight = 17;
constexpr int kWidthStep = 24;  // Coarse, so that more sheets have one shape.
constexpr double kPixelsPerInch = 72;

double Columns(const std::string& text) {
  const int columns = llvm::sys::unicode::columnWidthUTF8(text);
  return columns < 0 ? static_cast<double>(text.size()) : columns;
}

std::string Size(const Card& card) {
  double width = Columns(card.title) * kTitleLetter + (Columns(card.aside) + 2) * kLetter;
  for (const Card::Line& line : card.lines)
    width = std::max(width, (Columns(line.text) + Columns(line.aside) + 4) * kLetter);
  const bool group = card.part >= 0;
  width = std::ceil(std::max(width + 16, group ? 300.0 : 0) / kWidthStep) * kWidthStep;
  const size_t height =
      kTitleHeight + (card.lines.empty() ? 0 : card.lines.size() * kLineHeight + 6);
  return absl::StrFormat("width=%.3f height=%.3f", width / kPixelsPerInch, height / kPixelsPerInch);
}

// One graph of `dot -Tplain`, whose y goes up.
struct Layout {
  void Read(const std::vector<std::string_view>& words) {
    const auto number = [&](size_t i) {
      double value = 0;
      return i < words.size() && absl::SimpleAtod(words[i], &value) ? value : 0;
    };
    const auto pixels = [&](size_t i) { return std::lround(number(i) * kPixelsPerInch); };
    const auto place = [](auto& list, std::string_view name) -> auto& {
      uint32_t index = 0;
      if (!absl::SimpleAtoi(name.substr(1), &index)) index = 0;
      if (index >= list.size()) list.resize(index + 1);
      return list[index];
    };
    if (words[0] == "graph") {
      width = pixels(2);
      height = pixels(3);
    } else if (words[0] == "node" && words.size() > 5) {
      place(boxes, words[1]) = {pixels(2) - pixels(4) / 2, height - pixels(3) - pixels(5) / 2,
                                pixels(4), pixels(5)};
    } else if (words[0] == "edge" && words.size() > 4) {
      std::string& path = place(paths, words[words.size() - 2]);
      for (int i = 0; i < number(3); ++i) {
        absl::StrAppend(&path,
                        i == 0   ? "M"
                        : i == 1 ? "C"
                                 : " ",
                        pixels(4 + 2 * i), ",", height - pixels(5 + 2 * i));
      }
    }
  }

  int64_t width = 0;
  int64_t height = 0;
  std::vector<std::vector<int64_t>> boxes;
  std::vector<std::string> paths;
};

void WriteCard(llvm::json::OStream& json, const Card& card, int inner) {
  json.attribute("style", llvm::StringRef(card.style));
  json.attribute("title", card.title);
  if (!card.aside.empty()) json.attribute("aside", card.aside);
  if (card.node >= 0) json.attribute("node", card.node);
  if (inner >= 0) json.attribute("opens", inner);
  if (card.frame >= 0) json.attribute("frame", card.frame);
  json.attributeArray("lines", [&] {
    for (const Card::Line& line : card.lines)
      json.value({llvm::StringRef(line.style), line.text, line.aside, line.node});
  });
}

}  // namespace

void Layouts::WriteSheet(llvm::json::OStream& json, const Sheet& sheet,
                         std::span<const int> inner) {
  // The plain format has no names for edges, but repeats their styles.
  const auto number = [&](const Arrow& arrow) {
    return absl::StrCat("style=e", &arrow - sheet.arrows.data());
  };
  const auto frame = [](const Frame&) -> std::string { return "margin=20"; };
  std::string dot = WriteDot(
      sheet, {"node [shape=box fixedsize=true label=\"\"] edge [dir=none]\n", Size, number, frame});
  const auto [entry, fresh] = numbers_.try_emplace(std::move(dot), numbers_.size());
  if (fresh) input_ += entry->first;

  json.attribute("layout", entry->second);
  json.attributeArray("cards", [&] {
    for (size_t i = 0; i < sheet.cards.size(); ++i)
      json.object([&] { WriteCard(json, sheet.cards[i], i < inner.size() ? inner[i] : -1); });
  });
  json.attributeArray("arrows", [&] {
    for (const Arrow& arrow : sheet.arrows) {
      json.value({arrow.from, arrow.to, llvm::StringRef(arrow.style), int{arrow.stopped},
                  int{arrow.upwards}, arrow.text});
    }
  });
  json.attributeArray("frames", [&] {
    for (const Frame& each : sheet.frames) json.value({each.title, each.parent});
  });
}

absl::Status Layouts::WriteLayouts(llvm::json::OStream& json) const {
  OARLOCK_ASSIGN_OR_RETURN(const std::string output, RunDot(input_, "plain"));
  size_t count = 0;
  Layout layout;
  for (const std::string_view line : absl::StrSplit(output, '\n', absl::SkipWhitespace())) {
    if (line != "stop") {
      layout.Read(absl::StrSplit(line, ' ', absl::SkipEmpty()));
      continue;
    }
    json.object([&] {
      json.attribute("width", layout.width);
      json.attribute("height", layout.height);
      json.attribute("boxes", layout.boxes);
      json.attribute("paths", layout.paths);
    });
    layout = {};
    ++count;
  }
  OARLOCK_REQUIRE(count == numbers_.size(), "Graphviz laid out ", count, " of ", numbers_.size(),
                  " graphs");
  return absl::OkStatus();
}

}  // namespace oarlock::view
