#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tests/fuzz/mutate.h"

namespace oarlock::fuzz {
namespace {

enum Kind { kNumber, kWord, kGroup, kLine, kByte, kKinds };

bool InWord(char c) { return absl::ascii_isalnum(c) || absl::StrContains("_.@-", c); }

std::vector<std::string_view> Pieces(std::string_view text, int kind) {
  std::vector<std::string_view> pieces;
  std::vector<size_t> open;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    end = at + 1;
    if (kind == kByte) {
      pieces.push_back(text.substr(at, 1));
    } else if (kind == kLine) {
      end = std::min(text.find('\n', at), text.size() - 1) + 1;
      pieces.push_back(text.substr(at, end - at));
    } else if (InWord(text[at])) {
      while (end < text.size() && InWord(text[end])) ++end;
      const bool number = absl::ascii_isdigit(text[at]) || text[at] == '-';
      if (kind == (number ? kNumber : kWord)) pieces.push_back(text.substr(at, end - at));
    } else if (absl::StrContains("([{", text[at])) {
      open.push_back(at);
    } else if (kind == kGroup && absl::StrContains(")]}", text[at]) && !open.empty()) {
      pieces.push_back(text.substr(open.back(), end - open.back()));
      open.pop_back();
    }
  }
  return pieces;
}

}  // namespace

int64_t Dice::Integer(int64_t old) {
  static constexpr int64_t kEdges[] = {64,        255,       1000,      65536,
                                       1 << 30,   INT32_MAX, INT32_MIN, 1LL << 32,
                                       1LL << 62, INT64_MAX, INT64_MIN};
  switch (Below(4)) {
    case 0:
      return static_cast<int64_t>(static_cast<uint64_t>(old) + (Below(2) ? 1 : -1));
    case 1:
      return Pick(kEdges);
    case 2:
      return Below(3) - 1;
    default:
      return Below(14) - 5;
  }
}

std::string MutateText(std::string_view text, Dice& dice) {
  const int kind = dice.Below(kKinds);
  const std::vector<std::string_view> pieces = Pieces(text, kind);
  if (pieces.empty()) return text.empty() ? "0" : MutateText(text, dice);
  const std::string_view piece = dice.Pick(pieces);
  std::string_view before(text.data(), piece.data());
  const std::string_view after = text.substr(before.size() + piece.size());
  switch (dice.Below(6)) {
    case 0:
      if (before.ends_with(',')) before.remove_suffix(1);
      return absl::StrCat(before, after);
    case 1:
      return absl::StrCat(before, piece, kind < kLine ? "," : "", piece, after);
    default:
      break;
  }
  if (int64_t old = 0; kind == kNumber && absl::SimpleAtoi(piece, &old))
    return absl::StrCat(before, dice.Integer(old), after);
  if (kind == kByte)
    return absl::StrCat(before, std::string(1, static_cast<char>(dice.Integer(piece[0]))), after);
  // What follows the same characters elsewhere is likely to fit here.
  std::string_view other = dice.Pick(pieces);
  const std::string_view context =
      before.substr(before.size() - std::min<size_t>(before.size(), 1 + dice.Below(4)));
  for (int tries = 0; tries < 30 && !std::string_view(text.data(), other.data()).ends_with(context);
       ++tries)
    other = dice.Pick(pieces);
  return absl::StrCat(before, other, after);
}

}  // namespace oarlock::fuzz
