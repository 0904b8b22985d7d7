// Strings, arrays and attributes, to and from Python.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/attribute.h"
#include "python/native/call.h"
#include "runtime/inputs/inputs.h"

namespace oarlock::python {

// Names and paths need not be UTF-8, so these escape other bytes as os.fsdecode does.
nb::str Str(std::string_view text);
std::string Text(nb::handle text);
std::vector<std::string> Texts(nb::handle texts);

std::vector<int64_t> Ints(nb::handle numbers);

template <typename Range, typename Convert>
nb::list List(const Range& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

template <typename Range>
nb::list List(const Range& numbers) {
  return List(numbers, std::identity());
}

// An array crosses as _arrays.Raw: (element type, shape, bytes, LoD, rows and height or None).
// Python's bytes are copied. Ours are shared, and kept alive by the array.
// With `borrow`, floats are not copied, so the array must outlive the tensor.
Tensor ToTensor(nb::handle raw, bool borrow = false);
nb::object FromTensor(const Tensor& tensor, bool writable = false);  // None for no tensor.

// Arrays and shapes are dicts by name.
std::vector<NamedTensor> ToTensors(nb::handle arrays,
                                   bool borrow = false);  // `x.lod0` goes into the LoD of `x`.
// A path, as --input takes it, or a list of such dicts.
std::vector<Batch> ToBatches(nb::handle data, const Graph& graph);
nb::dict FromTensors(std::span<const NamedTensor> tensors, bool writable);
std::vector<NamedShape> ToShapes(nb::handle shapes);

AttrList ToAttrs(nb::handle attrs);
nb::dict FromAttrs(const AttrList& attrs);

}  // namespace oarlock::python
