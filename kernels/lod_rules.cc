#include "kernels/lod_rules.h"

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

Kernel JoiningLod(const KernelSetup& setup, Kernel join) {
  const Result out = setup.Out("Out");
  if (!out || *NormalizeAxis(*setup.IntFrom("axis", "AxisTensor"), out.type.rank()) != 0)
    return join;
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

// The default could take the offsets of a table that happens to have as many rows.
Kernel KeepingLodOfIds(const KernelSetup& setup, Kernel look_up) {
  return [look_up = std::move(look_up), out = setup.Out("Out"),
          ids = setup.In("Ids")](KernelArgs& args) {
    if (!args.lod(ids).empty()) args.SetLod(out, args.lod(ids));
    return look_up(args);
  };
}

// The patches of each image are one sequence.
Kernel SeparatingImages(const KernelSetup& setup, Kernel cut) {
  const Result out = setup.Out("Out");
  const Dim images = setup.Input("X").dim(0);
  if (!out || out.type.size() == 0) return cut;
  return [=, cut = std::move(cut)](KernelArgs& args) {
    Lod lod(1);
    for (int64_t i = 0; i <= images; ++i) lod[0].push_back(out.type.dim(0) / images * i);
    args.SetLod(out, std::move(lod));
    return cut(args);
  };
}

}  // namespace

Kernel WithLodRule(const KernelSetup& setup, Kernel kernel) {
  static constexpr std::pair<std::string_view, Kernel (*)(const KernelSetup&, Kernel)> kRules[] = {
      {"concat", JoiningLod},
      {"fill_constant_batch_size_like", RefusingSequenceBatch},
      {"lookup_table", KeepingLodOfIds},
      {"lookup_table_v2", KeepingLodOfIds},
      {"im2sequence", SeparatingImages}};
  for (const auto& [type, rule] : kRules) {
    if (setup.type() == type) return rule(setup, std::move(kernel));
  }
  return kernel;
}

}  // namespace oarlock
