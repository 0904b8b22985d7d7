// Embeddings and gathers, and their gradients.
#include <bit>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/ops/recipe.h"

namespace oarlock::cuda {
namespace {

// The table is [outer, rows, block].
struct Picks {
  Picks(const KernelSetup& setup, const Dims& table) {
    const std::string_view type = setup.type();
    const bool embedding = type.starts_with("lookup_table");
    const bool coordinates = type.starts_with("gather_nd");
    const bool select = type.starts_with("index_select");
    indices.place = setup.In(embedding ? "Ids" : "Index");
    indices.from_end = coordinates || select;
    if (embedding && setup.Int("padding_idx") != -1) indices.padding = setup.Int("padding_idx");
    const Dims& dims = indices.place.dims;
    const int64_t listed = embedding || coordinates ? 0
                           : select                 ? setup.Int("dim")
                                                    : *setup.IntFrom("axis", "Axis");
    const int64_t axis = listed < 0 ? listed + std::ssize(table) : listed;
    const int64_t end = axis + (coordinates ? dims.back() : 1);
    indices.lengths.assign(table.begin() + axis, table.begin() + end);
    outer = Product(table, 0, axis);
    rows = Product(indices.lengths);
    block = Product(table, end, table.size());
    count = Product(dims, 0, dims.size() - coordinates);
  }

  Indices indices;
  int64_t outer;
  int64_t rows;
  int64_t block;
  int64_t count;
};

absl::Status Pick(Recipe& recipe, const Place& out) {
  const Operand ids = recipe.setup.In("Ids");
  const Operand table = recipe.setup.In(ids ? "W" : "X");
  const Picks picks(recipe.setup, table.type.dims());
  const Place rows = recipe.Temporary({picks.count}, DType::kI32);
  const int64_t bytes = picks.block * static_cast<int64_t>(SizeOf(out.dtype));
  recipe.Then(Locating(picks.indices, rows));
  recipe.Then([=](KernelArgs& args) {
    const int unit = UnitOf(bytes);
    Map(args.stream(),
        Gather{args.In(table), rows.Data<uint32_t>(args), out.Address(args), picks.rows,
               picks.count, bytes / unit, unit},
        picks.outer * picks.count * (bytes / unit));
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

absl::Status SumGradient(Recipe& recipe, const Place& table) {
  if (table.dtype != DType::kF32) return Unsupported("only f32 is supported");
  const Picks picks(recipe.setup, table.dims);
  if (picks.count == 0) {
    recipe.Then(Filling(table, 0));
    return absl::OkStatus();
  }
  std::vector<Place> lists(4);  // The rows and the order, then both sorted by row.
  for (Place& list : lists) list = recipe.Temporary({picks.count}, DType::kI32);
  recipe.Then(Locating(picks.indices, lists[0], lists[1]));
  recipe.Then(Calling(recipe.setup, lists, [&](Driver& driver, Routine*& routine) {
    return driver.PlanSort(static_cast<int>(picks.count),
                           std::bit_width(static_cast<uint32_t>(picks.rows)), routine);
  }));
  recipe.Then([=, gradient = recipe.setup.In("Out@GRAD")](KernelArgs& args) {
    Map(args.stream(),
        SumPicks{args.In<float>(gradient), lists[2].Data<uint32_t>(args),
                 lists[3].Data<uint32_t>(args), table.Data<float>(args), picks.rows, picks.count,
                 picks.block},
        picks.outer * picks.rows * DivideUp(picks.block, kLanes));
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("lookup_table lookup_table_v2 gather gather_nd index_select", "Out", Pick);
  RegisterSingle("lookup_table_grad lookup_table_v2_grad", "W@GRAD", SumGradient);
  RegisterSingle("gather_grad gather_nd_grad index_select_grad", "X@GRAD", SumGradient);
}

}  // namespace oarlock::cuda
