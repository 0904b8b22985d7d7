// The line of one op, up to its regions.
#pragma once

#include <span>
#include <string>

#include "ir/graph.h"

namespace oarlock::text {

class OpPrinter {
 public:
  // `versions` is by value id, and may be empty.
  OpPrinter(std::string& out, std::span<const uint32_t> versions, bool brief)
      : out_(out), versions_(versions), brief_(brief) {}

  bool with_types = true;

  void AppendName(std::string_view name);
  void AppendValue(const Value* value);
  void AppendOp(const Op& op) { AppendOp(op, op.type()); }
  void AppendOp(const Op& op, Symbol type);
  void AppendSharing(const Op& op);

 private:
  bool AppendShortOp(const Op& op);
  bool AppendShortYield(const Op& op);
  bool AppendSlots(const Op& op, bool outputs);
  void AppendSlotValues(const Op& op, const Slot& slot, bool outputs);
  void AppendAttrs(const Op& op, std::span<const Attr> attrs);
  void AppendTypes(const Op& op);

  std::string& out_;
  std::span<const uint32_t> versions_;
  bool brief_;
  int64_t feeds_ = 0;
  int64_t fetches_ = 0;
  Type last_type_;
  std::string last_type_text_ = "none";
};

// Whether a brief view leaves the attribute out: bookkeeping, defaults, and the switches of
// Paddle's back ends, which no schema declares.
bool IsNoise(const Op& op, const Attr& attr);
// Whether the op is a feed or a fetch that can be written without its holder.
bool HasShortForm(const Op& op);
// Whether the op's one region goes by the default name.
bool HasDefaultRegion(const Op& op);

}  // namespace oarlock::text
