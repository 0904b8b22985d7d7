// x[i, j] = value, where each index is a tensor of integers, or a mask that covers some axes.
#include "kernels/cpu/tensor/picks.h"
#include "kernels/cpu/tensor/strided_loop.h"

namespace oarlock::tensor_ops {
namespace {

// How many places a mask names depends on its elements, so all this is found anew in each run.
struct Places {
  int64_t byte_size() const { return picks.count * picks.block * picks.element_bytes; }

  Picks picks;
  std::vector<int64_t> rows;
  Selection of_value;  // For each element that is named.
};

// The rows that one index names among those of its own axes, with their arrangement.
absl::StatusOr<Dims> ReadIndex(const KernelArgs& args, const Operand& index, int64_t length,
                               std::vector<int64_t>& rows) {
  const bool mask = index.type.dtype() == DType::kBool;
  for (int64_t i = 0; i < index.type.size(); ++i) {
    if (mask) {
      if (args.In<uint8_t>(index)[i]) rows.push_back(i);
      continue;
    }
    const int64_t row = Integers(args, index)[i];
    OARLOCK_REQUIRE(row >= -length && row < length, "index ", row,
                    " is out of range for an axis of length ", length);
    rows.push_back(row < 0 ? row + length : row);
  }
  return mask ? Dims{std::ssize(rows)} : index.type.dims();
}

absl::StatusOr<Places> Locate(const KernelArgs& args, const std::vector<Operand>& indices, Type x,
                              Type value) {
  Places places = {.rows = {0}};
  Dims dims;
  int axis = 0;
  for (const Operand& index : indices) {
    const int end = axis + (index.type.dtype() == DType::kBool ? index.type.rank() : 1);
    const int64_t length = Product(x.dims(), std::exchange(axis, end), end);
    std::vector<int64_t> own;
    OARLOCK_ASSIGN_OR_RETURN(const Dims own_dims, ReadIndex(args, index, length, own));
    OARLOCK_ASSIGN_OR_RETURN(const Dims wider, Broadcast(dims, own_dims));
    OARLOCK_REQUIRE(Type(DType::kI64, wider).IsStatic(), "the indices are past the limits on size");
    for (int64_t& row : places.rows) row *= length;
    std::vector<int64_t> rows(Product(wider));
    for (const auto& [terms, from] : {std::pair(&places.rows, dims), std::pair(&own, own_dims)}) {
      StridedLoop::Reading(Selection::Broadcast(from, wider), DType::kI64)
          .Add(*AdderFor(DType::kI64), reinterpret_cast<const std::byte*>(terms->data()),
               reinterpret_cast<std::byte*>(rows.data()));
    }
    places.rows = std::move(rows);
    dims = wider;
  }
  places.picks = {.count = Product(dims),
                  .block = Product(x.dims(), axis, x.rank()),
                  .element_bytes = ElementBytes(x)};
  dims.insert(dims.end(), x.dims().begin() + axis, x.dims().end());
  const absl::StatusOr<Dims> filled = Broadcast(dims, value.dims());
  OARLOCK_REQUIRE(filled.ok() && Product(*filled) == Product(dims) && x.WithDims(dims).IsStatic(),
                  "value is ", value, ", which does not fill ", ToString(dims));
  places.of_value = Selection::Broadcast(value.dims(), dims);
  return places;
}

absl::StatusOr<Kernel> PrepareIndexPut(KernelSetup& setup, const Result& out) {
  const Operand x = setup.In("x");
  const Operand value = setup.In("value");
  Adder add = nullptr;
  if (setup.Bool("accumulate")) {
    OARLOCK_ASSIGN_OR_RETURN(add, AdderFor(x.type.dtype()));
  }
  return Kernel([=, indices = setup.Ins("indices")](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Places places, Locate(args, indices, x.type, value.type));
    std::vector<std::byte> list(places.byte_size());
    StridedLoop::Reading(places.of_value, x.type.dtype()).Copy(args.In(value), list.data());
    CopyBytes(args.Out(out), args.In(x), x.type.byte_size());
    if (add) {
      places.picks.ScatterAdd(add, places.rows.data(), list.data(), args.Out(out));
    } else {
      places.picks.Scatter(places.rows.data(), list.data(), args.Out(out));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareIndexPutGrad(KernelSetup& setup) {
  const Operand out_grad = setup.In("out@GRAD");
  const Result x_grad = setup.Out("x@GRAD");
  const Result value_grad = setup.Out("value@GRAD");
  OARLOCK_ASSIGN_OR_RETURN(const Adder add, AdderFor(out_grad.type.dtype()));
  const int64_t spare = x_grad ? 0 : setup.ReserveWorkspace(out_grad.type.byte_size());
  return Kernel([=, indices = setup.Ins("indices"), value = setup.Input("value"),
                 accumulates = setup.Bool("accumulate")](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Places places, Locate(args, indices, out_grad.type, value));
    std::byte* table = x_grad ? args.Out(x_grad) : args.workspace(spare);
    CopyBytes(table, args.In(out_grad), out_grad.type.byte_size());
    std::vector<std::byte> list(places.byte_size());
    if (accumulates) {
      places.picks.Gather(places.rows.data(), table, list.data());
    } else {
      places.picks.Withdraw(places.rows.data(), table, list.data());
    }
    if (value_grad) {
      FillZeros(args.Out(value_grad), value.byte_size());
      StridedLoop::Writing(places.of_value, value.dtype())
          .Add(add, list.data(), args.Out(value_grad));
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("index_put", "out", PrepareIndexPut);
  RegisterAll("index_put_grad", PrepareIndexPutGrad);
}

}  // namespace oarlock::tensor_ops
