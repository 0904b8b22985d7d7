// Where ops run and values lie, once a pass place-on-NAME has decided. All values of a variable lie
// on one side, so regions and state, which keep their names, need no rule of their own.
#pragma once

#include <string_view>

#include "ir/graph.h"

namespace oarlock {

// Attributes, of an op and of a variable, whose value is the name of a back end.
inline constexpr std::string_view kRunsOn = "runs_on";
inline constexpr std::string_view kLivesOn = "lives_on";

// The only ops whose operand and result lie on different sides.
inline constexpr std::string_view kToDevice = "to_device";
inline constexpr std::string_view kToHost = "to_host";

// Of every value on the device, views included. Libraries choose their kernels by it.
inline constexpr int64_t kDeviceAlignment = 16;

bool RunsOnDevice(const AttrReader& op);
inline bool OnDevice(const Op& op) { return RunsOnDevice(op.attrs()); }
bool OnDevice(const Variable& variable);
inline bool OnDevice(const Value& value) { return value.home() && OnDevice(*value.home()); }
inline bool IsTransfer(const Op& op) { return op.Is(kToDevice) || op.Is(kToHost); }

// The name of the back end on which something lies; empty if nothing does.
std::string_view PlacedOn(const Graph& graph);
inline bool IsPlaced(const Graph& graph) { return !PlacedOn(graph).empty(); }

// Whether the shape rule or the kernel's preparation reads this operand's elements. It then lies on
// the host, wherever the op runs.
bool IsSetupData(const Use& use);

}  // namespace oarlock
