// The errors of a lossy program, on its cards and for the page's plot.
#pragma once

#include "inspect/view/groups.h"
#include "inspect/view/sheet.h"
#include "inspect/view/view.h"
#include "llvm/Support/JSON.h"
#include "verify/precision/compare.h"

namespace oarlock::view {

// Compares the outline's program with the reference, or else with `given`, and notes each op's
// error in its node. It does nothing without data, or with nothing to compare with.
absl::StatusOr<std::optional<ProgramComparison>> MeasureErrors(Outline& outline, const Graph& given,
                                                               const ViewOptions& options);

// Colours the card of an op, or of a group by its worst op.
void ShowError(const Outline& outline, const Group& part, Card& card);

void WriteErrors(llvm::json::OStream& json, const ProgramComparison& comparison,
                 const Outline& outline);

}  // namespace oarlock::view
