#include "kernels/cuda/generate/recompute.h"

#include <algorithm>
#include <optional>

#include "kernels/cuda/generate/overlap.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::cuda {
namespace {

using elementwise::Chain;
using elementwise::ChainStep;
using enum ChainStep::Kind;

constexpr size_t kMaxSteps = 24;

const ChainStep* WriteOver(const Place& place, const Chain& chain, const KernelSetup& setup) {
  const auto found = std::ranges::find_if(chain.steps, [&](const ChainStep& step) {
    return step.writes() && MayOverlap(step.place, place, setup);
  });
  return found == chain.steps.end() ? nullptr : &*found;
}

// The steps that give the temporary, which end with its write.
std::optional<Chain> Recipe(const Place& temporary, const Chain& reader,
                            std::span<const Chain> earlier, const KernelSetup& setup) {
  const auto writes = [&](const Chain& chain) { return WriteOver(temporary, chain, setup); };
  const auto writer = std::find_if(earlier.rbegin(), earlier.rend(), writes);
  if (writer == earlier.rend()) return std::nullopt;
  const ChainStep* write = writes(*writer);
  const int64_t size = Product(reader.dims);
  if (write->kind != kWrite || !IsSame(write->place, temporary) || writer->dtype != reader.dtype ||
      temporary.dtype != reader.dtype ||
      writer->dims != (temporary.size == size ? reader.dims : temporary.dims))
    return std::nullopt;
  Chain recipe = Part(*writer, [&](const ChainStep& step) { return &step == write; });
  int large_reads = 0;
  for (ChainStep& step : recipe.steps) {
    if (step.kind != kRead) continue;
    if (step.place.size == temporary.size) step.place = step.place.As(writer->dims);
    large_reads += step.place.size == size;
    const auto spoils = [&](const Chain& chain) { return WriteOver(step.place, chain, setup); };
    // The reader may write a result over an operand, element by element.
    const ChainStep* own = spoils(reader);
    if (std::any_of(earlier.rbegin(), std::next(writer), spoils) ||
        (own && (step.place.kind != Place::Kind::kOperand || step.place.size != size ||
                 !StartAlike(own->place, step.place))))
      return std::nullopt;
  }
  return large_reads <= 2 && recipe.steps.size() <= kMaxSteps ? std::optional(recipe)
                                                              : std::nullopt;
}

}  // namespace

Chain Recomputing(const Chain& chain, std::span<const Chain> earlier, const KernelSetup& setup) {
  Chain out{chain.dtype, chain.dims};
  std::vector<int> positions;
  for (ChainStep step : chain.steps) {
    const bool reads_temporary = step.kind == kRead && step.place.kind == Place::Kind::kWorkspace;
    const int start = static_cast<int>(out.steps.size());
    if (auto recipe = reads_temporary ? Recipe(step.place, chain, earlier, setup) : std::nullopt) {
      positions.push_back(start + recipe->steps.back().arguments[0]);
      for (ChainStep& part : llvm::drop_end(recipe->steps)) {
        for (int& argument : part.arguments) argument += start;
        out.steps.push_back(std::move(part));
      }
      continue;
    }
    for (int& argument : step.arguments) argument = positions[argument];
    positions.push_back(start);
    out.steps.push_back(std::move(step));
  }
  return out;
}

}  // namespace oarlock::cuda
