// The spellings that the printer and the parser share.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "ir/graph.h"

namespace oarlock::text {

// Version 2 adds expressions as dimensions, `append` and users' ops. A text without them says
// version 1.
inline constexpr int kFormatVersion = 2;
inline constexpr std::string_view kDefaultRegion = "sub_block";

inline constexpr std::pair<std::string_view, Flag Flags::*> kFlagWords[] = {
    {"persistable", &Flags::persistable},
    {"is_parameter", &Flags::is_parameter},
    {"stop_gradient", &Flags::stop_gradient},
    {"need_check_feed", &Flags::need_check_feed},
};

inline constexpr std::pair<std::string_view, ValueKind> kArgumentWords[] = {
    {"input", ValueKind::kInput},      {"state", ValueKind::kState}, {"carry", ValueKind::kCarried},
    {"capture", ValueKind::kCaptured}, {"saved", ValueKind::kSaved}, {"bound", ValueKind::kBound},
};

// By Sharing::Kind.
inline constexpr std::string_view kSharingWords[] = {"in_place", "view", "part", "append"};

inline bool IsWordByte(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '@' || c == '/' || c == '$' ||
         !absl::ascii_isascii(c);
}

inline bool IsFileSlot(SlotKind kind) { return kind <= SlotKind::kNames; }

void AppendString(std::string& out, std::string_view text);
// Bare if it can be, and otherwise as a string.
void AppendWord(std::string& out, std::string_view word);

// The declaration that the short `feed` or `fetch` gives its holder, which has the op's name.
Declaration HolderDeclaration(std::string_view op_type);

// Whether the op lists the variables of its region in slots, as `while` does in X and Out.
bool ListsRegionVariables(const Schema* schema);

}  // namespace oarlock::text
