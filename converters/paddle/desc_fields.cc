#include "converters/paddle/desc_fields.h"

#include <bit>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"

namespace oarlock {
namespace {

namespace pb = google::protobuf;
using enum AttrKind;

// A cast would set the quiet bit of a signalling NaN.
double Widen(float value) {
  if (!std::isnan(value)) return value;
  const uint64_t bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<double>((bits >> 31 << 63) | (uint64_t{0x7ff} << 52) |
                               ((bits & 0x7fffff) << 29));
}

float Narrow(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t payload = (bits >> 29) & 0x7fffff;
  if (!std::isnan(value) || payload == 0) return static_cast<float>(value);
  return std::bit_cast<float>(static_cast<uint32_t>((bits >> 63 << 31) | 0x7f800000 | payload));
}

Scalar ReadScalar(const proto::Scalar& scalar) {
  switch (const auto kind = static_cast<Scalar::Kind>(scalar.type())) {
    case Scalar::kBool:
      return {kind, scalar.b()};
    case Scalar::kLong:
      return {kind, scalar.i()};
    case Scalar::kDouble:
      return {kind, 0, scalar.r()};
    case Scalar::kComplex:
      return {kind, 0, scalar.c().r(), scalar.c().i()};
    default:
      return {};
  }
}

void WriteScalar(const Scalar& scalar, proto::Scalar& out) {
  out.set_type(static_cast<proto::Scalar::Type>(scalar.kind));
  if (scalar.kind == Scalar::kBool) out.set_b(scalar.integer != 0);
  if (scalar.kind == Scalar::kLong) out.set_i(scalar.integer);
  if (scalar.kind == Scalar::kDouble) out.set_r(scalar.real);
  if (scalar.kind == Scalar::kComplex) {
    out.mutable_c()->set_r(scalar.real);
    out.mutable_c()->set_i(scalar.imaginary);
  }
}

AttrValue ReadTypedAttr(const proto::OpDesc::Attr& attr) {
  AttrValue value(static_cast<AttrKind>(attr.type()));
  const auto one = [](bool present, auto& list, const auto& item) {
    if (present) list.emplace_back(item);
  };
  const auto all = [](auto& list, const auto& items) { list.assign(items.begin(), items.end()); };
  switch (value.kind) {
    case kInt:
      one(attr.has_i(), value.ints, attr.i());
      break;
    case kLong:
      one(attr.has_l(), value.ints, attr.l());
      break;
    case kBool:
      one(attr.has_b(), value.ints, attr.b());
      break;
    case kBlock:
      one(attr.has_block_idx(), value.ints, attr.block_idx());
      break;
    case kFloat:
      one(attr.has_f(), value.floats, Widen(attr.f()));
      break;
    case kDouble:
      one(attr.has_float64(), value.floats, attr.float64());
      break;
    case kString:
      one(attr.has_s(), value.strings, attr.s());
      break;
    case kVar:
      one(attr.has_var_name(), value.strings, attr.var_name());
      break;
    case kScalar:
      one(attr.has_scalar(), value.scalars, ReadScalar(attr.scalar()));
      break;
    case kInts:
      all(value.ints, attr.ints());
      break;
    case kLongs:
      all(value.ints, attr.longs());
      break;
    case kBools:
      all(value.ints, attr.bools());
      break;
    case kBlocks:
      all(value.ints, attr.blocks_idx());
      break;
    case kDoubles:
      all(value.floats, attr.float64s());
      break;
    case kStrings:
      all(value.strings, attr.strings());
      break;
    case kVars:
      all(value.strings, attr.vars_name());
      break;
    case kFloats:
      for (float item : attr.floats()) value.floats.push_back(Widen(item));
      break;
    case kScalars:
      for (const proto::Scalar& item : attr.scalars()) value.scalars.push_back(ReadScalar(item));
      break;
    default:
      value.kind = kOpaque;
  }
  return value;
}

bool FitsInt32(int64_t value) { return value == static_cast<int32_t>(value); }

void WriteTypedAttr(const AttrValue& value, proto::OpDesc::Attr& attr) {
  attr.set_type(static_cast<proto::AttrType>(value.kind));
  for (int64_t item : value.ints) {
    const auto narrow = static_cast<int32_t>(item);
    switch (value.kind) {
      case kInt:
        attr.set_i(narrow);
        break;
      case kLong:
        attr.set_l(item);
        break;
      case kBool:
        attr.set_b(item != 0);
        break;
      case kBlock:
        attr.set_block_idx(narrow);
        break;
      case kInts:
        attr.add_ints(narrow);
        break;
      case kBools:
        attr.add_bools(item != 0);
        break;
      case kBlocks:
        attr.add_blocks_idx(narrow);
        break;
      default:
        attr.add_longs(item);
    }
  }
  for (double item : value.floats) {
    switch (value.kind) {
      case kFloat:
        attr.set_f(Narrow(item));
        break;
      case kDouble:
        attr.set_float64(item);
        break;
      case kFloats:
        attr.add_floats(Narrow(item));
        break;
      default:
        attr.add_float64s(item);
    }
  }
  for (const std::string& item : value.strings) {
    switch (value.kind) {
      case kString:
        attr.set_s(item);
        break;
      case kVar:
        attr.set_var_name(item);
        break;
      case kVars:
        attr.add_vars_name(item);
        break;
      default:
        attr.add_strings(item);
    }
  }
  for (const Scalar& item : value.scalars)
    WriteScalar(item, value.kind == kScalar ? *attr.mutable_scalar() : *attr.add_scalars());
}

Flag ReadFlag(bool present, bool value) {
  return !present ? Flag::kAbsent : value ? Flag::kTrue : Flag::kFalse;
}

void ReadTensor(const proto::VarType::TensorDesc& tensor, Declaration& declaration) {
  const Dims dims(tensor.dims().begin(), tensor.dims().end());
  // Such a dimension would read as a symbol; it stays among the leftovers.
  if (std::ranges::any_of(dims, IsSymbol)) return;
  declaration.type = Type(declaration.type.kind(), static_cast<DType>(tensor.data_type()), dims);
}

template <typename LodDesc>
void ReadLodTensor(const LodDesc& desc, Declaration& declaration) {
  ReadTensor(desc.tensor(), declaration);
  if (desc.has_lod_level() && desc.lod_level() >= 0 &&
      desc.lod_level() <= std::numeric_limits<int16_t>::max()) {
    declaration.lod_level = static_cast<int16_t>(desc.lod_level());
  }
}

void WriteTensor(Type type, proto::VarType::TensorDesc& tensor) {
  tensor.set_data_type(static_cast<proto::VarType::Type>(type.dtype()));
  for (Dim dim : type.dims()) tensor.add_dims(IsSymbol(dim) ? kDynamic : dim);
}

template <typename LodDesc>
void WriteLodTensor(const Declaration& declaration, LodDesc& desc) {
  WriteTensor(declaration.type, *desc.mutable_tensor());
  if (declaration.lod_level >= 0) desc.set_lod_level(declaration.lod_level);
}

// What is left of `var` without the fields that a Declaration holds.
proto::VarDesc Leftovers(proto::VarDesc var, const Declaration& declaration) {
  var.clear_name();
  var.clear_persistable();
  var.clear_need_check_feed();
  var.clear_is_parameter();
  var.clear_stop_gradient();
  proto::VarType& type = *var.mutable_type();
  type.clear_type();
  if (declaration.type.dtype() == DType::kUnknown) return var;
  const auto clear_tensor = [](proto::VarType::TensorDesc& tensor) {
    tensor.clear_data_type();
    tensor.clear_dims();
  };
  const auto clear_lod_tensor = [&](auto& desc) {
    clear_tensor(*desc.mutable_tensor());
    if (declaration.lod_level >= 0) desc.clear_lod_level();
  };
  if (declaration.type.kind() == TypeKind::kDense) clear_lod_tensor(*type.mutable_lod_tensor());
  if (declaration.type.kind() == TypeKind::kArray) clear_lod_tensor(*type.mutable_tensor_array());
  if (declaration.type.kind() == TypeKind::kSelectedRows)
    clear_tensor(*type.mutable_selected_rows());
  return var;
}

bool ParseText(const std::string& text, pb::Message& message) {
  struct Quiet : pb::io::ErrorCollector {
    void RecordError(int, pb::io::ColumnNumber, absl::string_view) override {}
  } quiet;
  pb::TextFormat::Parser parser;
  parser.AllowPartialMessage(true);
  parser.RecordErrorsTo(&quiet);
  return parser.MergeFromString(text, &message);
}

}  // namespace

std::string EncodeExtra(const pb::Message& fields) {
  if (fields.ByteSizeLong() == 0) return "";
  const std::string bytes = fields.SerializePartialAsString();
  pb::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  printer.PrintToString(fields, &text);
  absl::StripTrailingAsciiWhitespace(&text);
  const std::unique_ptr<pb::Message> again(fields.New());
  if (ParseText(text, *again) && again->SerializePartialAsString() == bytes) return text;
  return absl::StrCat("#", absl::BytesToHexString(bytes));
}

absl::Status MergeExtra(const std::string& extra, pb::Message& message) {
  if (extra.empty()) return absl::OkStatus();
  std::string bytes;
  const bool merged = extra.starts_with('#') ? absl::HexStringToBytes(extra.substr(1), &bytes) &&
                                                   message.MergePartialFromString(absl::Cord(bytes))
                                             : ParseText(extra, message);
  OARLOCK_REQUIRE(merged, "\"", absl::CHexEscape(extra), "\" holds no fields of a ",
                  message.GetDescriptor()->name());
  return absl::OkStatus();
}

AttrValue ReadAttr(const proto::OpDesc::Attr& attr) {
  AttrValue value = ReadTypedAttr(attr);
  thread_local proto::OpDesc::Attr again;
  again.Clear();
  again.set_name(attr.name());
  WriteTypedAttr(value, again);
  if (value.kind != kOpaque && again.ByteSizeLong() == attr.ByteSizeLong()) return value;
  again = attr;
  again.clear_name();
  value = kOpaque;
  value.strings = {EncodeExtra(again)};
  return value;
}

absl::Status WriteAttr(Symbol name, const AttrValue& value, proto::OpDesc::Attr& attr) {
  attr.set_name(name.str());
  if (value.kind == kOpaque) return MergeExtra(value.strings.empty() ? "" : value.strings[0], attr);
  OARLOCK_REQUIRE(
      (value.kind != kInt && value.kind != kInts) || std::ranges::all_of(value.ints, FitsInt32),
      "the attribute ", name, " does not fit in 32 bits");
  WriteTypedAttr(value, attr);
  return absl::OkStatus();
}

void WriteDeclaration(std::string_view name, const Declaration& declaration, const AttrList& attrs,
                      proto::VarDesc& var) {
  var.set_name(name);
  const Type type = declaration.type;
  const TypeKind kind = type ? type.kind() : TypeKind::kDense;
  var.mutable_type()->set_type(static_cast<proto::VarType::Type>(kind));
  if (type.dtype() != DType::kUnknown) {
    if (kind == TypeKind::kDense)
      WriteLodTensor(declaration, *var.mutable_type()->mutable_lod_tensor());
    if (kind == TypeKind::kArray)
      WriteLodTensor(declaration, *var.mutable_type()->mutable_tensor_array());
    if (kind == TypeKind::kSelectedRows)
      WriteTensor(type, *var.mutable_type()->mutable_selected_rows());
  }
  const Flags flags = declaration.flags;
  if (flags.persistable != Flag::kAbsent) var.set_persistable(flags.persistable == Flag::kTrue);
  if (flags.need_check_feed != Flag::kAbsent)
    var.set_need_check_feed(flags.need_check_feed == Flag::kTrue);
  if (flags.is_parameter != Flag::kAbsent) var.set_is_parameter(flags.is_parameter == Flag::kTrue);
  if (flags.stop_gradient != Flag::kAbsent)
    var.set_stop_gradient(flags.stop_gradient == Flag::kTrue);
  for (const auto& [attr_name, value] : attrs) {
    proto::VarDesc::Attr& attr = *var.add_attrs();
    attr.set_name(attr_name.str());
    attr.set_type(static_cast<proto::AttrType>(value.kind));
    for (int64_t item : value.ints) {
      value.kind == kInt ? attr.set_i(static_cast<int32_t>(item))
                         : attr.add_ints(static_cast<int32_t>(item));
    }
    for (const std::string& item : value.strings) attr.set_s(item);
  }
}

Declaration ReadVariable(const proto::VarDesc& var, VariableDetails& details) {
  const proto::VarType& type = var.type();
  const auto kind = static_cast<TypeKind>(type.type());
  Declaration declaration{Type::Unranked(kind)};
  if (kind == TypeKind::kDense && type.has_lod_tensor())
    ReadLodTensor(type.lod_tensor(), declaration);
  if (kind == TypeKind::kArray && type.has_tensor_array())
    ReadLodTensor(type.tensor_array(), declaration);
  if (kind == TypeKind::kSelectedRows && type.has_selected_rows())
    ReadTensor(type.selected_rows(), declaration);
  declaration.flags = {
      .persistable = ReadFlag(var.has_persistable(), var.persistable()),
      .is_parameter = ReadFlag(var.has_is_parameter(), var.is_parameter()),
      .stop_gradient = ReadFlag(var.has_stop_gradient(), var.stop_gradient()),
      .need_check_feed = ReadFlag(var.has_need_check_feed(), var.need_check_feed())};
  for (const proto::VarDesc::Attr& attr : var.attrs()) {
    AttrValue value(static_cast<AttrKind>(attr.type()));
    if (value.kind == kInt && attr.has_i()) value.ints = {attr.i()};
    if (value.kind == kString && attr.has_s()) value.strings = {std::string(attr.s())};
    if (value.kind == kInts) value.ints.assign(attr.ints().begin(), attr.ints().end());
    details.attrs.push_back({attr.name(), std::move(value)});
  }

  thread_local proto::VarDesc again;
  again.Clear();
  WriteDeclaration(var.name(), declaration, details.attrs, again);
  if (again.ByteSizeLong() != var.ByteSizeLong()) {
    details.attrs.clear();
    details.extra = EncodeExtra(Leftovers(var, declaration));
  }
  return declaration;
}

absl::Status WriteVariable(const Variable& variable, proto::VarDesc& var) {
  WriteDeclaration(variable.name(), variable.declaration(), variable.details().attrs, var);
  return MergeExtra(variable.details().extra, var);
}

}  // namespace oarlock
