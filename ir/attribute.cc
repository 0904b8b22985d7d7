#include "ir/attribute.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "ir/schema.h"
#include "llvm/ADT/Hashing.h"
#include "support/dtype.h"
#include "support/raise.h"
#include "support/text.h"

namespace oarlock {
namespace {

using enum AttrKind;

enum class Family { kIntegers, kFloats, kScalars, kStrings, kOther };

Family FamilyOf(AttrKind kind) {
  switch (kind) {
    case kInt:
    case kInts:
    case kLong:
    case kLongs:
    case kBool:
    case kBools:
      return Family::kIntegers;
    case kFloat:
    case kFloats:
    case kDouble:
    case kDoubles:
      return Family::kFloats;
    case kScalar:
    case kScalars:
      return Family::kScalars;
    case kString:
    case kStrings:
      return Family::kStrings;
    default:
      return Family::kOther;
  }
}

bool IsNumeric(AttrKind kind) { return FamilyOf(kind) <= Family::kScalars; }

int64_t Truncate(double value) {
  int64_t integer = 0;
  ConvertElements(DType::kF64, &value, DType::kI64, &integer, 1);
  return integer;
}

uint64_t Bits(double value) { return std::bit_cast<uint64_t>(value); }

// The pass manager declares a pass's options in a schema that no op has.
[[noreturn, gnu::cold]] void Undeclared(const Schema& schema, std::string_view name) {
  std::vector<std::string_view> names;
  for (const AttrList* attrs : {&schema.defaults, &schema.required_attrs, &schema.optional_attrs}) {
    for (const Attr& attr : *attrs) names.push_back(attr.name.str());
  }
  const bool of_op = schema.user || FindSchema(schema.type.str()) == &schema;
  Raise(Invalid(schema.type, " has no ", of_op ? "attribute " : "option ", name, " to read",
                SuggestNearest(name, names)));
}

}  // namespace

std::string_view NameOf(AttrKind kind) {
  constexpr std::string_view kNames[] = {
      "int",  "float",  "string", "ints",    "floats", "strings", "bool",   "bools",  "block",
      "long", "blocks", "longs",  "doubles", "var",    "vars",    "double", "scalar", "scalars"};
  const auto index = static_cast<size_t>(kind);
  return index < std::size(kNames) ? kNames[index] : kind == kOpaque ? "opaque" : "";
}

bool IsList(AttrKind kind) { return NameOf(kind).ends_with('s'); }

AttrValue::AttrValue(AttrKind kind) : kind(kind) {}
AttrValue::AttrValue(bool value) : kind(kBool), ints{value} {}
AttrValue::AttrValue(int value) : kind(kInt), ints{value} {}
AttrValue::AttrValue(int64_t value) : kind(kLong), ints{value} {}
AttrValue::AttrValue(double value) : kind(kFloat), floats{value} {}
AttrValue::AttrValue(const char* value) : AttrValue(std::string(value)) {}
AttrValue::AttrValue(std::string_view value) : AttrValue(std::string(value)) {}
AttrValue::AttrValue(const std::string& value) : kind(kString), strings{value} {}
AttrValue::AttrValue(std::vector<int64_t> values) : kind(kInts), ints(std::move(values)) {}
AttrValue::AttrValue(std::vector<double> values) : kind(kFloats), floats(std::move(values)) {}
AttrValue::AttrValue(std::vector<std::string> values)
    : kind(kStrings), strings(std::move(values)) {}
AttrValue::AttrValue(const AttrValue&) = default;
AttrValue::AttrValue(AttrValue&&) noexcept = default;
AttrValue& AttrValue::operator=(const AttrValue&) = default;
AttrValue& AttrValue::operator=(AttrValue&&) noexcept = default;
AttrValue::~AttrValue() = default;

AttrValue AttrValue::As(AttrKind other) const {
  AttrValue result(other);
  switch (FamilyOf(other)) {
    case Family::kIntegers:
      result.ints = ToInts();
      if (other == kBool || other == kBools) {
        for (int64_t& value : result.ints) value = value != 0;
      }
      break;
    case Family::kFloats:
      result.floats = ToFloats();
      if (other == kFloat || other == kFloats) {
        for (double& value : result.floats)
          value = std::isnan(value) ? value : static_cast<float>(value);
      }
      break;
    case Family::kScalars:
      result.scalars = scalars;
      for (int64_t value : ints) {
        result.scalars.push_back(
            {kind == kBool || kind == kBools ? Scalar::kBool : Scalar::kLong, value});
      }
      for (double value : floats) result.scalars.push_back({Scalar::kDouble, 0, value});
      break;
    default:
      result = *this;
      result.kind = other;
  }
  return result;
}

bool AttrValue::ConvertsTo(AttrKind other) const {
  if (kind == other) return true;
  if (kind == kVar || kind == kVars) return IsNumeric(other);
  const size_t size = ints.size() + floats.size() + strings.size() + scalars.size();
  // Python gives an empty list whichever kind it likes.
  if (IsList(kind) && IsList(other) && size == 0) return true;
  if (!IsList(other) && size != 1) return false;
  return IsNumeric(kind)
             ? IsNumeric(other)
             : FamilyOf(kind) == Family::kStrings && FamilyOf(other) == Family::kStrings;
}

std::vector<int64_t> AttrValue::ToInts() const {
  std::vector<int64_t> values = ints;
  for (double value : floats) values.push_back(Truncate(value));
  for (const Scalar& scalar : scalars) {
    values.push_back(scalar.kind <= Scalar::kLong ? scalar.integer : Truncate(scalar.real));
  }
  return values;
}

std::vector<double> AttrValue::ToFloats() const {
  std::vector<double> values = floats;
  for (int64_t value : ints) values.push_back(static_cast<double>(value));
  for (const Scalar& scalar : scalars) {
    values.push_back(scalar.kind <= Scalar::kLong ? static_cast<double>(scalar.integer)
                                                  : scalar.real);
  }
  return values;
}

bool operator==(const AttrValue& a, const AttrValue& b) {
  const auto parts = [](const Scalar& s) {
    return std::tuple(s.kind, s.integer, Bits(s.real), Bits(s.imaginary));
  };
  return a.kind == b.kind && a.ints == b.ints && a.strings == b.strings &&
         std::ranges::equal(a.floats, b.floats, {}, Bits, Bits) &&
         std::ranges::equal(a.scalars, b.scalars, {}, parts, parts);
}

uint64_t AttrValue::Hash() const {
  llvm::hash_code hash = llvm::hash_value(static_cast<int32_t>(kind));
  for (int64_t value : ints) hash = llvm::hash_combine(hash, value);
  for (double value : floats) hash = llvm::hash_combine(hash, Bits(value));
  for (const std::string& value : strings) hash = llvm::hash_combine(hash, value);
  for (const Scalar& value : scalars)
    hash = llvm::hash_combine(hash, value.integer, Bits(value.real));
  return hash;
}

const AttrValue* FindAttr(const AttrList& attrs, std::string_view name) {
  for (const Attr& attr : std::views::reverse(attrs)) {
    if (attr.name == name) return &attr.value;
  }
  return nullptr;
}

bool IsBookkeeping(std::string_view name) {
  return name == "op_role" || name == "op_role_var" || name == "op_namescope" ||
         name == "op_callstack" || name == "op_device" || name == "with_quant_attr" ||
         name == "@extra";
}

AttrReader::AttrReader(const AttrList& stored, const Schema& schema)
    : stored_(&stored), defaults_(&schema.defaults), schema_(&schema) {}

const AttrValue* AttrReader::Read(std::string_view name) const {
  if (schema_ && !schema_->FindDeclared(name) && !IsBookkeeping(name)) Undeclared(*schema_, name);
  return Find(name);
}

bool AttrReader::HasAttr(std::string_view name) const {
  return FindAttr(*stored_, name) != nullptr;
}

const AttrValue* AttrReader::Find(std::string_view name) const {
  const AttrValue* value = FindAttr(*stored_, name);
  return value || !defaults_ ? value : FindAttr(*defaults_, name);
}

int64_t AttrReader::Int(std::string_view name) const {
  const AttrValue* value = Read(name);
  if (!value) return 0;
  if (!value->ints.empty()) return value->ints[0];
  const std::vector<int64_t> values = value->ToInts();
  return values.empty() ? 0 : values[0];
}

double AttrReader::Float(std::string_view name) const {
  const std::vector<double> values = Floats(name);
  return values.empty() ? 0 : values[0];
}

std::string_view AttrReader::String(std::string_view name) const {
  const AttrValue* value = Read(name);
  return value && !value->strings.empty() ? std::string_view(value->strings[0]) : "";
}

std::vector<int64_t> AttrReader::Ints(std::string_view name) const {
  const AttrValue* value = Read(name);
  return value ? value->ToInts() : std::vector<int64_t>();
}

std::vector<double> AttrReader::Floats(std::string_view name) const {
  const AttrValue* value = Read(name);
  return value ? value->ToFloats() : std::vector<double>();
}

std::vector<std::string> AttrReader::Strings(std::string_view name) const {
  const AttrValue* value = Read(name);
  return value ? value->strings : std::vector<std::string>();
}

}  // namespace oarlock
