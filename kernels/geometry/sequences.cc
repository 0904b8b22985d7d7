#include "kernels/geometry/sequences.h"

namespace oarlock {
namespace {

// The sequences of the parts, one after the other; none unless all have as many levels.
Lod JoinedLod(const KernelArgs& args, const std::vector<Operand>& parts) {
  Lod joined(args.lod(parts[0]).size(), {0});
  for (const Operand& part : parts) {
    const Lod& lod = args.lod(part);
    if (lod.size() != joined.size()) return {};
    for (size_t level = 0; level < lod.size(); ++level) {
      const int64_t base = joined[level].back();
      for (size_t i = 1; i < lod[level].size(); ++i) joined[level].push_back(base + lod[level][i]);
    }
  }
  return joined;
}

}  // namespace

Kernel JoiningLod(const KernelSetup& setup, Kernel join) {
  const Result out = setup.Out("Out");
  if (*NormalizeAxis(*setup.IntFrom("axis", "AxisTensor"), out.type.rank()) != 0) return join;
  return [join = std::move(join), out, parts = setup.Ins("X")](KernelArgs& args) {
    if (!args.lod(parts[0]).empty()) args.SetLod(out, JoinedLod(args, parts));
    return join(args);
  };
}

// The batch of a sequence is its number of sequences, not of rows.
Kernel RefusingSequenceBatch(const KernelSetup& setup, Kernel fill) {
  if (setup.Int("input_dim_idx") != 0) return fill;
  return [fill = std::move(fill), x = setup.In("Input")](KernelArgs& args) {
    const Lod& lod = args.lod(x);
    if (!lod.empty() && std::ssize(lod.back()) - 1 != x.type.dim(0)) {
      return Unsupported("an Input with sequence offsets is not supported");
    }
    return fill(args);
  };
}

}  // namespace oarlock
