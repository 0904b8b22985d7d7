#include "runtime/arrays.h"

#include <algorithm>

#include "ir/dims.h"
#include "kernels/kernel.h"

namespace oarlock {
namespace {

constexpr int64_t kMaxArrayLength = 1 << 24;

Type ArrayType() {
  static const Type type = Type::Unranked(TypeKind::kArray);
  return type;
}

std::span<const Cell> Elements(const Cell& array) {
  return array.list ? std::span<const Cell>(*array.list) : std::span<const Cell>();
}

absl::StatusOr<size_t> ReadIndex(const Cell& cell) {
  OARLOCK_ASSIGN_OR_RETURN(const int64_t index, ReadScalar(cell, "the index"));
  OARLOCK_REQUIRE(index >= 0 && index < kMaxArrayLength, "the index is ", index, ", outside 0 to ",
                  kMaxArrayLength);
  return index;
}

// How the elements of an array lie in their concatenation, or in their stack.
struct Joined {
  Type type;
  int64_t outer = 1;  // Each element gives this many runs of bytes.
  std::vector<int64_t> lengths;
};

absl::StatusOr<Joined> Join(std::span<const Cell> elements, int64_t stored_axis, bool stack) {
  OARLOCK_REQUIRE(!elements.empty(), "the array is empty");
  const Type first = elements[0].type;
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(stored_axis, first.rank() + stack));
  Joined joined{.outer = Product(first.dims(), 0, axis)};
  int64_t total = 0;
  for (const Cell& element : elements) {
    OARLOCK_REQUIRE(element.defined(), "element ", &element - elements.data(),
                    " of the array was never written");
    Dims dims = element.type.dims();
    const bool same_rank = element.type.rank() == first.rank();
    if (same_rank && !stack) dims[axis] = first.dim(axis);
    OARLOCK_REQUIRE(element.type.WithDims(dims) == first, "elements of types ", first, " and ",
                    element.type, " do not fit together");
    joined.lengths.push_back(axis < first.rank() ? element.type.dim(axis) : 1);
    total += stack ? 1 : element.type.dim(axis);
  }
  Dims dims = first.dims();
  if (stack) dims.insert(dims.begin() + axis, 0);
  dims[axis] = total;
  joined.type = first.WithDims(dims);
  OARLOCK_REQUIRE(joined.type.IsStatic(), "the result is past the limits on size");
  return joined;
}

// Calls `copy(part, whole, bytes)` for each run of each element.
template <typename Copy>
void ForEachRun(std::span<const Cell> elements, int64_t outer, std::byte* whole, Copy copy) {
  for (int64_t row = 0; row < outer; ++row) {
    for (const Cell& element : elements) {
      const int64_t bytes = element.byte_size() / outer;
      copy(element.data + row * bytes, whole, bytes);
      whole += bytes;
    }
  }
}

}  // namespace

std::function<absl::Status()> WriteToArray(const Op& op, Machine& machine) {
  const Cell& old = op.Kept("Out").empty() ? machine.absent : machine[op.Kept("Out")[0]];
  return [&op, &machine, &old, &x = machine[*op.Input("X")], &at = machine[*op.Input("I")],
          &out = machine[*op.Output("Out")]]() -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const size_t index, ReadIndex(at));
    Cell element = machine.Keep(x);
    std::shared_ptr<Cell::List> list = old.list;
    // If this was the old array's last use, its list is ours to change.
    machine.Release(op);
    if (list.use_count() != 1)
      list = list ? std::make_shared<Cell::List>(*list) : std::make_shared<Cell::List>();
    if (list->size() <= index) list->resize(index + 1);
    if (element.defined()) (*list)[index] = std::move(element);
    out = {.type = ArrayType(), .list = std::move(list)};
    return absl::OkStatus();
  };
}

std::function<absl::Status()> ReadFromArray(const Op& op, Machine& machine) {
  const Cell& like = op.Input("X_W") ? machine[*op.Input("X_W")] : machine.absent;
  return [&machine, &like, &array = machine[*op.Input("X")], &at = machine[*op.Input("I")],
          out = op.Output("Out")]() -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const size_t index, ReadIndex(at));
    const std::span<const Cell> elements = Elements(array);
    if (index < elements.size() && elements[index].defined())
      return machine.Store(elements[index], *out);
    // As a gradient, an element that nothing wrote is zero.
    OARLOCK_REQUIRE(like.defined(), "element ", index, " of an array of ", elements.size(),
                    " was never written");
    return machine.Store(machine.Zeros(like.type), *out);
  };
}

std::function<absl::Status()> ArrayLength(const Op& op, Machine& machine) {
  return [&machine, &array = machine[*op.Input("X")], out = op.Output("Out"),
          type = Type(DType::kI64, {1})] {
    int64_t length = std::ssize(Elements(array));
    return machine.Store({.data = reinterpret_cast<std::byte*>(&length), .type = type}, *out);
  };
}

std::function<absl::Status()> ArrayToTensor(const Op& op, Machine& machine) {
  return [&machine, &array = machine[*op.Input("X")], out = op.Output("Out"),
          lengths = op.Output("OutIndex"), axis = op.attrs().Int("axis"),
          stack = op.attrs().Bool("use_stack")]() -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Joined joined, Join(Elements(array), axis, stack));
    const Cell whole = machine.Allocate(joined.type);
    ForEachRun(Elements(array), joined.outer, whole.data,
               [](std::byte* part, std::byte* at, int64_t bytes) { CopyBytes(at, part, bytes); });
    OARLOCK_RETURN_IF_ERROR(machine.Store(whole, *out));
    if (!lengths) return absl::OkStatus();
    return machine.Store(
        ViewOf(Tensor::FromInts(DType::kI32, Dims{std::ssize(joined.lengths)}, joined.lengths)),
        *lengths);
  };
}

std::function<absl::Status()> ArrayToTensorGrad(const Op& op, Machine& machine) {
  return [&machine, &array = machine[*op.Input("X")], &whole = machine[*op.Input("Out@GRAD")],
          out = op.Output("X@GRAD"), axis = op.attrs().Int("axis"),
          stack = op.attrs().Bool("use_stack")]() -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Joined joined, Join(Elements(array), axis, stack));
    OARLOCK_REQUIRE(whole.type == joined.type, "Out@GRAD is ", whole.type, ", not ", joined.type);
    const Cell parts{.type = ArrayType(), .list = std::make_shared<Cell::List>()};
    for (const Cell& element : Elements(array))
      parts.list->push_back(machine.Allocate(element.type));
    ForEachRun(*parts.list, joined.outer, whole.data, CopyBytes);
    return machine.Store(parts, *out);
  };
}

}  // namespace oarlock
