#include "python/native/convert.h"

#include <nanobind/ndarray.h>

#include <cstring>

#include "desc/npz.h"
#include "driver/batches.h"
#include "ir/program.h"

namespace oarlock::python {
namespace {

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <typename Byte>
nb::object BytesOf(const Tensor& tensor) {
  alignas(kAlignment) static std::byte nowhere;
  const nb::capsule owner(new Tensor(tensor),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  std::byte* data = tensor.data() ? const_cast<std::byte*>(tensor.data()) : &nowhere;
  return nb::ndarray<nb::numpy, Byte>(reinterpret_cast<Byte*>(data),
                                      {static_cast<size_t>(tensor.byte_size())}, owner)
      .cast(nb::rv_policy::reference);
}

// _expr.attribute has made the elements of a list all of one type.
AttrValue ToAttr(nb::handle value) {
  using enum AttrKind;
  const bool list = nb::isinstance<nb::list>(value);
  AttrValue attr(kInts);
  for (nb::handle item : list ? nb::borrow(value) : nb::make_tuple(value)) {
    if (nb::isinstance<nb::str>(item)) {
      attr.kind = list ? kStrings : kString;
      attr.strings.push_back(Text(item));
    } else if (nb::isinstance<nb::float_>(item)) {
      attr.kind = list ? kFloats : kFloat;
      attr.floats.push_back(nb::cast<double>(item));
    } else if (nb::isinstance<nb::bool_>(item)) {
      attr.kind = list ? kBools : kBool;
      attr.ints.push_back(nb::cast<bool>(item));
    } else {
      const int64_t number = attr.ints.emplace_back(nb::cast<int64_t>(item));
      const bool wide = attr.kind == kLongs || number != static_cast<int32_t>(number);
      attr.kind = list ? (wide ? kLongs : kInts) : (wide ? kLong : kInt);
    }
  }
  return attr;
}

nb::object FromScalar(const Scalar& scalar) {
  if (scalar.kind == Scalar::kComplex)
    return nb::steal(PyComplex_FromDoubles(scalar.real, scalar.imaginary));
  if (scalar.kind == Scalar::kDouble) return nb::float_(scalar.real);
  return scalar.kind == Scalar::kBool ? nb::cast(scalar.integer != 0) : nb::cast(scalar.integer);
}

nb::object FromAttr(const AttrValue& attr) {
  const bool boolean = attr.kind == AttrKind::kBool || attr.kind == AttrKind::kBools;
  nb::list items = List(attr.strings, Str);
  for (int64_t number : attr.ints) boolean ? items.append(number != 0) : items.append(number);
  items.extend(List(attr.floats));
  items.extend(List(attr.scalars, FromScalar));
  if (IsList(attr.kind)) return items;
  return items.size() == 0 ? nb::none() : nb::object(items[0]);
}

}  // namespace

nb::str Str(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (!decoded) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string Text(nb::handle text) {
  if (!nb::isinstance<nb::str>(text)) {
    PyErr_Format(PyExc_TypeError, "expected a str, not %R", text.ptr());
    throw nb::python_error();
  }
  const auto bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> Texts(nb::handle texts) {
  std::vector<std::string> all;
  for (nb::handle text : texts) all.push_back(Text(text));
  return all;
}

std::vector<int64_t> Ints(nb::handle numbers) {
  std::vector<int64_t> all;
  for (nb::handle number : numbers) {
    all.push_back(PyLong_AsLongLong(number.ptr()));
    if (PyErr_Occurred()) throw nb::python_error();
  }
  return all;
}

Tensor ToTensor(nb::handle raw, bool borrow) {
  const DType dtype = ParseDType(Text(raw[0])).value_or(DType::kUnknown);
  const Dims dims = Ints(raw[1]);
  const auto bytes = nb::cast<Bytes>(raw[2]);
  if (ByteSize(dtype, dims) != static_cast<int64_t>(bytes.size()))
    Raise(Invalid("an array is past the limits on rank and size"));
  const auto* data = reinterpret_cast<const std::byte*>(bytes.data());
  Tensor tensor(dtype, dims, std::shared_ptr<const std::byte>(std::shared_ptr<void>(), data));
  // Indices are checked before they are used, so another thread must not change them in between.
  if (!borrow || !IsFloat(dtype) || bytes.size() == 0) tensor = tensor.Copy();
  for (nb::handle level : raw[3]) tensor.lod.push_back(Ints(level));
  if (const nb::object rows = raw[4]; !rows.is_none())
    tensor.rows = std::make_shared<Rows>(Ints(rows[0]), nb::cast<int64_t>(rows[1]));
  return tensor;
}

nb::object FromTensor(const Tensor& tensor, bool writable) {
  if (!tensor) return nb::none();
  return nb::make_tuple(
      Str(NameOf(tensor.dtype())), List(tensor.dims()),
      writable ? BytesOf<uint8_t>(tensor) : BytesOf<const uint8_t>(tensor),
      List(tensor.lod, [](const auto& level) { return List(level); }),
      tensor.rows ? nb::make_tuple(List(tensor.rows->ids), tensor.rows->height) : nb::none());
}

std::vector<NamedTensor> ToTensors(nb::handle arrays, bool borrow) {
  std::vector<NamedTensor> tensors;
  for (const auto [name, raw] : nb::cast<nb::dict>(arrays))
    tensors.push_back({Text(name), ToTensor(raw, borrow)});
  Check(AttachLod(tensors));
  return tensors;
}

std::vector<Batch> ToBatches(nb::handle data, const Graph& graph) {
  if (nb::isinstance<nb::str>(data)) return Unwrap(ReadBatches(std::array{Text(data)}, graph, {}));
  std::vector<Batch> batches;
  for (const nb::handle arrays : data)
    batches.push_back(Unwrap(FitInputs(ProgramInputs(graph), ToTensors(arrays))));
  return batches;
}

nb::dict FromTensors(std::span<const NamedTensor> tensors, bool writable) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[Str(name)] = FromTensor(tensor, writable);
  return arrays;
}

std::vector<NamedShape> ToShapes(nb::handle shapes) {
  std::vector<NamedShape> all;
  for (const auto [name, dims] : nb::cast<nb::dict>(shapes)) {
    all.push_back({Text(name), Ints(dims)});
    if (!ByteSize(DType::kU8, all.back().dims))
      Raise(Invalid("the shape of ", all.back().name, " is negative or too large"));
  }
  return all;
}

AttrList ToAttrs(nb::handle attrs) {
  AttrList list;
  for (const auto [name, value] : nb::cast<nb::dict>(attrs))
    list.push_back({Text(name), ToAttr(value)});
  return list;
}

nb::dict FromAttrs(const AttrList& attrs) {
  nb::dict all;
  for (const Attr& attr : attrs) all[Str(attr.name.str())] = FromAttr(attr.value);
  return all;
}

}  // namespace oarlock::python
