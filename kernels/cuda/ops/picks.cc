// Embeddings and gathers, and their gradients.
#include <bit>
#include <numeric>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/ops/staged_kernel.h"
#include "support/raise.h"

namespace oarlock::cuda {
namespace {

// The indices of a primitive side by side, after those that count along its batch axes.
Place Coordinates(StagedKernel& staged) {
  const std::vector<Operand> indices = staged.setup.Ins("Indices");
  const int64_t batch = staged.setup.Int("batch");
  if (batch > 0 && batch < staged.setup.Int("axis"))
    Raise(Unsupported("axes between the batch and the picked ones are not supported"));
  const Dims& dims = indices[0].type.dims();
  const int64_t count = Product(dims);
  const int64_t depth = batch + std::ssize(indices);
  const Place all = staged.Temporary({count, depth}, indices[0].type.dtype());
  for (int64_t k = 0; k < depth; ++k) {
    Place source = k < batch ? staged.Temporary({dims[k]}, all.dtype) : indices[k - batch];
    if (source.dtype != all.dtype) Raise(Unsupported("its indices differ in their types"));
    Selection from = Selection::Whole(dims);
    Selection to = from;
    for (int64_t& stride : to.strides) stride *= depth;
    to.offset = k;
    if (k < batch) {
      Dims positions(dims[k]);
      std::iota(positions.begin(), positions.end(), 0);
      staged.Then(Filling(source, Tensor::FromInts(all.dtype, source.dims, positions)));
      std::ranges::fill(from.strides, 0);
      from.strides[k] = 1;
    }
    staged.Then(Copying(source, from, all, to));
  }
  return all;
}

// The table is [outer, rows, block].
struct Picks {
  Picks(StagedKernel& staged, const Dims& table) {
    const KernelSetup& setup = staged.setup;
    const std::string_view type = setup.type();
    const bool primitive = type.starts_with("prim.");
    const bool embedding = type.starts_with("lookup_table");
    const bool coordinates = type.starts_with("gather_nd");
    const bool select = type.starts_with("index_select");
    indices.place = primitive ? Coordinates(staged) : setup.In(embedding ? "Ids" : "Index");
    indices.from_end = coordinates || select;
    if (embedding && setup.Int("padding_idx") != -1) indices.padding = setup.Int("padding_idx");
    const Dims& dims = indices.place.dims;
    const int64_t listed = embedding || coordinates ? 0
                           : primitive              ? setup.Int("axis") - setup.Int("batch")
                           : select                 ? setup.Int("dim")
                                                    : *setup.IntFrom("axis", "Axis");
    const int64_t axis = listed < 0 ? listed + std::ssize(table) : listed;
    const int64_t end = axis + (coordinates || primitive ? dims.back() : 1);
    indices.lengths.assign(table.begin() + axis, table.begin() + end);
    outer = Product(table, 0, axis);
    rows = Product(indices.lengths);
    block = Product(table, end, table.size());
    count = Product(dims, 0, dims.size() - (coordinates || primitive));
  }

  Indices indices;
  int64_t outer;
  int64_t rows;
  int64_t block;
  int64_t count;
};

absl::Status Pick(StagedKernel& staged, const Place& out) {
  const Operand ids = staged.setup.In("Ids");
  const Operand table = staged.setup.In(ids ? "W" : "X");
  const Picks picks(staged, table.type.dims());
  const Place rows = staged.Temporary({picks.count}, DType::kI32);
  const int64_t bytes = picks.block * static_cast<int64_t>(SizeOf(out.dtype));
  staged.Then(Locating(picks.indices, rows));
  staged.Then([=](KernelArgs& args) {
    const int unit = UnitOf(bytes);
    Map(args.stream(),
        Gather{args.In(table), rows.Data<uint32_t>(args), out.Address(args), picks.rows,
               picks.count, bytes / unit, unit},
        picks.outer * picks.count * (bytes / unit));
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

absl::Status SumPicked(StagedKernel& staged, const Place& table, const Operand& gradient) {
  if (table.dtype != DType::kF32) return Unsupported("only f32 is supported");
  const Picks picks(staged, table.dims);
  if (picks.count == 0) {
    staged.Then(Filling(table, 0));
    return absl::OkStatus();
  }
  std::vector<Place> lists(4);  // The rows and the order, then both sorted by row.
  for (Place& list : lists) list = staged.Temporary({picks.count}, DType::kI32);
  staged.Then(Locating(picks.indices, lists[0], lists[1]));
  staged.Then(Calling(staged.setup, lists, [&](Driver& driver, Routine*& routine) {
    return driver.PlanSort(static_cast<int>(picks.count),
                           std::bit_width(static_cast<uint32_t>(picks.rows)), routine);
  }));
  staged.Then([=](KernelArgs& args) {
    Map(args.stream(),
        SumPicks{args.In<float>(gradient), lists[2].Data<uint32_t>(args),
                 lists[3].Data<uint32_t>(args), table.Data<float>(args), picks.rows, picks.count,
                 picks.block},
        picks.outer * picks.rows * DivideUp(picks.block, kLanes));
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

absl::Status SumGradient(StagedKernel& staged, const Place& table) {
  return SumPicked(staged, table, staged.setup.In("Out@GRAD"));
}

absl::Status AddUpdates(StagedKernel& staged, const Place& out) {
  if (staged.setup.String("combine") != "add") return Unsupported("it can only add");
  const Place sums = staged.Temporary(out.dims, out.dtype);
  OARLOCK_RETURN_IF_ERROR(SumPicked(staged, sums, staged.setup.In("Updates")));
  staged.Out(out, staged.In("X") + staged.In(sums));
  return absl::OkStatus();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("prim.gather", "Out", Pick);
  RegisterSingle("prim.scatter", "Out", AddUpdates);
  RegisterSingle("lookup_table lookup_table_v2 gather gather_nd index_select", "Out", Pick);
  RegisterSingle("lookup_table_grad lookup_table_v2_grad", "W@GRAD", SumGradient);
  RegisterSingle("gather_grad gather_nd_grad index_select_grad", "X@GRAD", SumGradient);
}

}  // namespace oarlock::cuda
