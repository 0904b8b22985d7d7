// Embeddings and gathers, and their gradients.
#include <numeric>

#include "kernels/codegen/generate.h"
#include "kernels/cuda/ops/lines.h"
#include "support/raise.h"

namespace oarlock::cuda {
namespace {

// The indices of a primitive side by side, after those that count along its batch axes.
Place Coordinates(StagedKernel& staged) {
  const std::vector<Operand> indices = staged.setup.Ins("Indices");
  const Dims& table = staged.setup.Input("X").dims();
  const int64_t batch = staged.setup.Int("batch");
  // With a batch, the axes up to the picked ones count too.
  const int64_t counted = batch > 0 ? staged.setup.Int("axis") : 0;
  Dims dims = indices[0].type.dims();
  dims.insert(dims.begin() + batch, table.begin() + batch, table.begin() + counted);
  const int64_t depth = counted + std::ssize(indices);
  if (depth == 1) return Place(indices[0]).As({Product(dims), 1});
  const Place all = staged.Temporary({Product(dims), depth}, indices[0].type.dtype());
  std::vector<Move> moves;
  for (int64_t k = 0; k < depth; ++k) {
    Dims own(dims.size(), 1);
    Place source;
    if (k < counted) {
      Dims positions(own[k] = dims[k]);
      std::iota(positions.begin(), positions.end(), 0);
      source = staged.Temporary({dims[k]}, all.dtype);
      staged.Then(Filling(source, Tensor::FromInts(all.dtype, source.dims, positions)));
    } else {
      source = indices[k - counted];
      own = dims;
      std::fill(own.begin() + batch, own.begin() + counted, 1);
    }
    if (source.dtype != all.dtype) Raise(Unsupported("its indices differ in their types"));
    Selection to = Selection::Whole(dims);
    for (int64_t& stride : to.strides) stride *= depth;
    to.offset = k;
    moves.push_back({source, Selection::Broadcast(own, dims), all, to});
  }
  staged.Then(Copying(moves));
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
                           : primitive ? (setup.Int("batch") > 0 ? 0 : setup.Int("axis"))
                           : select    ? setup.Int("dim")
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
  const int unit = UnitOf(bytes);
  staged.Then(Doing({}, out.bytes() / unit, {rows, out, out}, [=](KernelArgs& args) {
    return Gather{args.In(table),
                  rows.Data<int32_t>(args),
                  out.Address(args),
                  picks.rows,
                  picks.count,
                  bytes / unit,
                  unit};
  }));
  return absl::OkStatus();
}

// Combines each of `given` with its row of `start`, or of zeros.
absl::Status Scatter(StagedKernel& staged, const Place& table, const Place& start,
                     const Place& given, Combine combine) {
  if (given.dtype != table.dtype) return Unsupported("its operands differ in their types");
  const Picks picks(staged, table.dims);
  const Place rows = staged.Temporary({picks.count}, DType::kI32);
  const Place order = staged.Temporary({picks.count}, DType::kI64);
  staged.Then(Locating(picks.indices, rows));
  SortLines(staged, rows, order, {1, picks.count, 1});
  const bool replaces = combine == Combine::kSet;
  const int64_t chunks = replaces ? 0 : picks.outer * (picks.count / SortedPicks::kChunk);
  const Place totals = staged.Temporary({chunks, picks.block});
  const auto sorted = [=](KernelArgs& args) {
    return SortedPicks{given.Address(args),
                       rows.Data<int32_t>(args),
                       order.Data<int64_t>(args),
                       totals.Address(args),
                       picks.count,
                       picks.block,
                       replaces ? Fold::kSum : codegen::FoldOf(combine)};
  };
  const int64_t items = DivideUp(picks.block, kLanes);
  staged.Then(Doing({table.dtype}, chunks * items, {rows, order},
                    [=](KernelArgs& args) { return FoldChunks{sorted(args)}; }));
  staged.Then(Doing({table.dtype}, picks.outer * picks.rows * items,
                    {given, rows, order, start, table}, [=](KernelArgs& args) {
                      return FoldPicks{sorted(args), start.Address(args), table.Address(args),
                                       picks.rows, replaces};
                    }));
  return absl::OkStatus();
}

absl::Status SumGradient(StagedKernel& staged, const Place& table) {
  return Scatter(staged, table, {}, staged.setup.In("Out@GRAD"), Combine::kAdd);
}

absl::Status Update(StagedKernel& staged, const Place& out) {
  const KernelSetup& setup = staged.setup;
  return Scatter(staged, out, setup.In("X"), setup.In("Updates"), CombineOf(setup));
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("prim.gather", "Out", Pick);
  RegisterSingle("prim.scatter", "Out", Update);
  RegisterSingle("lookup_table lookup_table_v2 gather gather_nd index_select", "Out", Pick);
  RegisterSingle("lookup_table_grad lookup_table_v2_grad", "W@GRAD", SumGradient);
  RegisterSingle("gather_grad gather_nd_grad index_select_grad", "X@GRAD", SumGradient);
}

}  // namespace oarlock::cuda
