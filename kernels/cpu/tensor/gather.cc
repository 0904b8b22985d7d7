// Kernels that read or write the elements that an integer tensor names.
#include <algorithm>
#include <numeric>

#include "kernels/cpu/tensor/picks.h"

namespace oarlock::tensor_ops {
namespace {

SingleFactory Gathering(PicksRule rule, std::string_view input) {
  return [rule, input](KernelSetup& setup, const Result& out) {
    const Operand table = setup.In(input);
    const Picks picks = rule(setup, table.type);
    return Kernel([=](KernelArgs& args) -> absl::Status {
      OARLOCK_ASSIGN_OR_RETURN(const int64_t* picked, picks.Locate(args));
      picks.Gather(picked, args.In(table), args.Out(out));
      return absl::OkStatus();
    });
  };
}

SingleFactory GatherGradient(PicksRule rule, std::string_view input = "Out@GRAD") {
  return [rule, input](KernelSetup& setup, const Result& table) -> absl::StatusOr<Kernel> {
    const Operand list = setup.In(input);
    const Picks picks = rule(setup, table.type);
    OARLOCK_ASSIGN_OR_RETURN(const Adder add, AdderFor(table.type.dtype()));
    return Kernel([=](KernelArgs& args) -> absl::Status {
      OARLOCK_ASSIGN_OR_RETURN(const int64_t* picked, picks.Locate(args));
      FillZeros(args.Out(table), table.type.byte_size());
      picks.ScatterAdd(add, picked, args.In(list), args.Out(table));
      return absl::OkStatus();
    });
  };
}

// What becomes of a row that is picked: it gets the last update, their sum, or itself plus that.
enum class Update : uint8_t { kAssign, kReplaceBySum, kAdd };

absl::StatusOr<Kernel> Scattering(const Picks& picks, const Operand& x, const Operand& updates,
                                  const Result& out, Update update) {
  Adder add = nullptr;
  if (update != Update::kAssign) {
    OARLOCK_ASSIGN_OR_RETURN(add, AdderFor(x.type.dtype()));
  }
  return Kernel([=](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const int64_t* picked, picks.Locate(args));
    CopyBytes(args.Out(out), args.In(x), x.type.byte_size());
    if (update == Update::kReplaceBySum) picks.Clear(picked, args.Out(out));
    if (add) {
      picks.ScatterAdd(add, picked, args.In(updates), args.Out(out));
    } else {
      picks.Scatter(picked, args.In(updates), args.Out(out));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareScatter(KernelSetup& setup, const Result& out) {
  return Scattering(ScatterPicks(setup, out.type), setup.In("X"), setup.In("Updates"), out,
                    setup.Bool("overwrite") ? Update::kAssign : Update::kReplaceBySum);
}

absl::StatusOr<Kernel> PrepareScatterNdAdd(KernelSetup& setup, const Result& out) {
  return Scattering(CoordinatePicks(setup, out.type), setup.In("X"), setup.In("Updates"), out,
                    Update::kAdd);
}

// The sparse gradient is Out@GRAD itself, with the ids as its rows, and zeros for the padding.
absl::StatusOr<Kernel> PrepareEmbeddingGrad(KernelSetup& setup) {
  const Result table = setup.Out("W@GRAD");
  if (!table) return Kernel([](KernelArgs&) { return absl::OkStatus(); });
  if (table.type.dense()) return GatherGradient(EmbeddingPicks)(setup, table);
  const Operand ids = setup.In("Ids");
  const Operand out_grad = setup.In("Out@GRAD");
  const int64_t height = setup.Input("W").dim(0);
  const int64_t row_bytes = setup.Input("W").dim(1) * ElementBytes(out_grad.type);
  const int64_t padding = setup.Int("padding_idx");
  return Kernel([=](KernelArgs& args) -> absl::Status {
    Rows rows{std::vector<int64_t>(ids.type.size()), height};
    const Integers indices(args, ids);
    for (int64_t i = 0; i < ids.type.size(); ++i) {
      OARLOCK_REQUIRE(indices[i] >= 0 && indices[i] < height, "index ", indices[i],
                      " is out of range for a table of ", height, " rows");
      rows.ids[i] = indices[i];
    }
    OARLOCK_RETURN_IF_ERROR(args.Allocate(table, table.type.dims()));
    CopyBytes(args.Out(table), args.In(out_grad), out_grad.type.byte_size());
    for (int64_t i = 0; i < ids.type.size(); ++i) {
      if (rows.ids[i] == padding) FillZeros(args.Out(table) + i * row_bytes, row_bytes);
    }
    args.SetRows(table, std::move(rows));
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareMergeRows(KernelSetup& setup) {
  const Operand x = setup.In("X");
  const Result out = setup.Out("Out");
  OARLOCK_ASSIGN_OR_RETURN(const Adder add, AdderFor(x.type.dtype()));
  return Kernel([=](KernelArgs& args) -> absl::Status {
    if (!out) return absl::OkStatus();
    const std::vector<int64_t>& ids = args.rows(x)->ids;
    Rows merged = *args.rows(x);
    std::ranges::sort(merged.ids);
    merged.ids.erase(std::unique(merged.ids.begin(), merged.ids.end()), merged.ids.end());
    Dims dims = x.type.dims();
    dims[0] = std::ssize(merged.ids);
    OARLOCK_RETURN_IF_ERROR(args.Allocate(out, dims));
    const int64_t width = Product(dims, 1, x.type.rank());
    const int64_t bytes = width * ElementBytes(x.type);
    FillZeros(args.Out(out), dims[0] * bytes);
    for (int64_t i = 0; i < std::ssize(ids); ++i) {
      const int64_t row = std::ranges::lower_bound(merged.ids, ids[i]) - merged.ids.begin();
      add(args.Out(out) + row * bytes, 1, args.In(x) + i * bytes, 1, width);
    }
    args.SetRows(out, std::move(merged));
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareWhereIndex(KernelSetup& setup) {
  const Operand x = setup.In("Condition");
  const Result out = setup.Out("Out");
  const int64_t count = x.type.size();
  const int64_t workspace = setup.ReserveWorkspace(count);
  return Kernel([=](KernelArgs& args) -> absl::Status {
    if (!out) return absl::OkStatus();
    uint8_t* flags = args.workspace<uint8_t>(workspace);
    if (!ConvertElements(x.type.dtype(), args.In(x), DType::kBool, flags, count)) {
      return Unsupported("elements of type ", x.type.dtype(), " are not supported");
    }
    const int rank = x.type.rank();
    OARLOCK_RETURN_IF_ERROR(
        args.Allocate(out, {count - std::count(flags, flags + count, 0), rank}));
    int64_t* coordinates = args.Out<int64_t>(out);
    for (int64_t i = 0; i < count; ++i) {
      if (!flags[i]) continue;
      for (int64_t axis = rank, rest = i; axis-- > 0; rest /= x.type.dims()[axis]) {
        coordinates[axis] = rest % x.type.dims()[axis];
      }
      coordinates += rank;
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("gather", "Out", Gathering(GatherPicks, "X"));
  RegisterSingle("gather_grad", "X@GRAD", GatherGradient(GatherPicks));
  RegisterSingle("index_select", "Out", Gathering(IndexSelectPicks, "X"));
  RegisterSingle("index_select_grad", "X@GRAD", GatherGradient(IndexSelectPicks));
  RegisterSingle("gather_nd", "Out", Gathering(CoordinatePicks, "X"));
  RegisterSingle("gather_nd_grad", "X@GRAD", GatherGradient(CoordinatePicks));
  RegisterSingle("index_sample", "Out", Gathering(AlongAxisPicks, "X"));
  RegisterSingle("index_sample_grad", "X@GRAD", GatherGradient(AlongAxisPicks));
  RegisterSingle("take_along_axis", "Result", Gathering(AlongAxisPicks, "Input"));
  RegisterSingle("take_along_axis_grad", "Input@GRAD",
                 GatherGradient(AlongAxisPicks, "Result@GRAD"));

  RegisterSingle("scatter", "Out", PrepareScatter);
  RegisterSingle("scatter_nd_add", "Out", PrepareScatterNdAdd);

  RegisterSingle("lookup_table lookup_table_v2", "Out", Gathering(EmbeddingPicks, "W"));
  RegisterAll("lookup_table_grad lookup_table_v2_grad", PrepareEmbeddingGrad);
  RegisterAll("merge_selected_rows", PrepareMergeRows);

  RegisterAll("where_index", PrepareWhereIndex);
}

}  // namespace oarlock::tensor_ops
