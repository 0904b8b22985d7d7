#include "kernels/codegen/dataflow.h"

#include <algorithm>
#include <cmath>

namespace oarlock::codegen {

Dims Ref::Distinct() const {
  Dims dims = at.dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = at.strides[axis] ? dims[axis] : 1;
  return dims;
}

Ref Selected(const Ref& x, Selection at) {
  return {x.node, at.dims == x.at.dims ? x.type : x.type.WithDims(at.dims), std::move(at)};
}

Ref Broadcast(const Ref& x, const Dims& dims) {
  Selection at = {dims, Dims(dims.size()), x.at.offset};
  for (size_t i = 0; i < x.at.dims.size(); ++i) {
    if (x.at.dims.rbegin()[i] != 1) at.strides.rbegin()[i] = x.at.strides.rbegin()[i];
  }
  return Selected(x, std::move(at));
}

std::optional<DType> ChainTypeOf(DType dtype) {
  if (dtype == DType::kBool) return DType::kUnknown;
  if (IsFloat(dtype)) return dtype == DType::kF64 ? DType::kF64 : DType::kF32;
  return IsInteger(dtype) && dtype != DType::kU64 ? std::optional(DType::kI64) : std::nullopt;
}

Ref Dataflow::Add(Node node) {
  const Type type = nodes.emplace_back(std::move(node)).type;
  return {static_cast<int>(nodes.size()) - 1, type, Selection::Whole(type.dims())};
}

Ref Dataflow::Table(const Tensor& elements) {
  if (!elements) Raise(Unsupported("a constant of its element type is not supported"));
  Node table{Node::kTable, Type(elements.dtype(), elements.dims())};
  table.elements = [elements] { return elements; };
  if (elements.size() == 1 && ChainTypeOf(elements.dtype())) {
    const double number = elements.ToDoubles()[0];
    if (IsFloat(elements.dtype()) || std::abs(number) < 0x1p53) table.number = number;
  }
  return Add(std::move(table));
}

Ref Dataflow::Filled(Type type, double number) {
  return Broadcast(Table(Tensor::FromDoubles(DType::kF64, {}, {&number, 1}).Cast(type.dtype())),
                   type.dims());
}

// A chain can repeat a run of elements, but not skip or reorder them.
Ref Dataflow::ForChain(const Ref& x) {
  const Ref distinct = {x.node, x.type, {x.Distinct(), x.at.strides, x.at.offset}};
  return distinct.IsRun() ? x : Broadcast(Copy(Selected(x, distinct.at)), x.at.dims);
}

Ref Dataflow::Formula(std::string name, Type type, DType computes_in, std::vector<Ref> inputs) {
  for (Ref& input : inputs) input = ForChain(input);
  return Add({.kind = Node::kFormula,
              .type = type,
              .inputs = std::move(inputs),
              .formula = std::move(name),
              .computes_in = computes_in});
}

Ref Dataflow::Reduce(const Ref& x, const Dims& kept, elementwise::Fold fold) {
  if (kept == x.at.dims) return x;
  return Add({.kind = Node::kReduce,
              .type = x.type.WithDims(kept),
              .inputs = {ForChain(x)},
              .computes_in = *ChainTypeOf(x.type.dtype()),
              .fold = fold});
}

// A chain converts what it reads to its own type, and what it writes to that of the tensor.
Ref Dataflow::Convert(const Ref& x, DType dtype) {
  if (x.type.dtype() == dtype) return x;
  const Type type = x.type.WithDType(dtype);
  if (type.size() == 0) return Filled(type, 0);
  const std::optional<DType> from = ChainTypeOf(x.type.dtype());
  const std::optional<DType> to = ChainTypeOf(dtype);
  if (!from || !to)
    Raise(Unsupported("a cast from ", x.type.dtype(), " to ", dtype, " is not supported"));
  if (dtype == DType::kBool) return Formula("not_equal", type, *from, {x, Filled(x.type, 0)});
  return Formula("", type, *to == dtype ? dtype : *from, {x});
}

Ref Dataflow::Reshape(const Ref& x, const Dims& dims) {
  if (x.at.dims == dims) return x;
  Selection at = Selection::Whole(dims);
  at.offset = x.at.offset;
  if (x.IsRun()) return Selected(x, at);
  // It keeps its strides if only axes of length 1 come and go, or if it repeats one element.
  const bool uniform = Product(x.Distinct()) == 1;
  for (size_t axis = 0, own = 0; axis < dims.size(); ++axis) {
    at.strides[axis] = 0;
    if (dims[axis] == 1 || uniform) continue;
    while (x.at.dims[own] == 1) ++own;
    if (x.at.dims[own] != dims[axis]) return Reshape(Copy(x), dims);
    at.strides[axis] = x.at.strides[own++];
  }
  return Selected(x, at);
}

Ref Dataflow::Copy(const Ref& x) {
  return Add({.kind = Node::kCopy,
              .type = x.type,
              .inputs = {x},
              .targets = {Selection::Whole(x.at.dims)}});
}

}  // namespace oarlock::codegen
