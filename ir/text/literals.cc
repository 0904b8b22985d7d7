#include "ir/text/literals.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "ir/text/syntax.h"
#include "llvm/ADT/SmallVector.h"

namespace oarlock::text {
namespace {

using enum AttrKind;

// How an element is spelled. A list has the form of its widest element.
enum class Form { kNothing, kBoolean, kInteger, kWideInteger, kReal, kComplex, kText };

struct Element {
  Form form = Form::kNothing;
  const char* at = nullptr;
  std::string_view text;
  int64_t integer = 0;
  double real = 0;
  double imaginary = 0;
};

struct Literal {
  bool list = false;
  Form form = Form::kNothing;
  llvm::SmallVector<Element, 4> elements;
};

// Kinds that have no value here, since the op holds it as a region or as operands.
constexpr std::pair<std::string_view, AttrKind> kMarkers[] = {
    {"region", kBlock}, {"var", kVar}, {"vars", kVars}};

Form FormOfInteger(int64_t value) {
  return std::in_range<int32_t>(value) ? Form::kInteger : Form::kWideInteger;
}

bool Holds(AttrKind kind, Form form) {
  if (form == Form::kNothing) return true;
  switch (kind) {
    case kBool:
    case kBools:
    case kInt:
    case kInts:
    case kBlock:
    case kBlocks:
      return form <= Form::kInteger;
    case kLong:
    case kLongs:
      return form <= Form::kWideInteger;
    case kFloat:
    case kFloats:
    case kDouble:
    case kDoubles:
      return form <= Form::kReal;
    case kScalar:
    case kScalars:
      return form <= Form::kComplex;
    default:
      return form == Form::kText;
  }
}

const AttrValue* Declared(const Schema* schema, std::string_view name) {
  if (!schema) return nullptr;
  const AttrValue* declared = FindAttr(schema->defaults, name);
  return declared ? declared : FindAttr(schema->required_attrs, name);
}

// The kind of a literal that names none; nothing if it does not suit the declared one.
std::optional<AttrKind> ImpliedKind(Form form, bool list, const AttrValue* declared) {
  if (declared) {
    const bool suits = Holds(declared->kind, form) && (!list || IsList(declared->kind));
    return suits ? std::optional(declared->kind) : std::nullopt;
  }
  constexpr AttrKind kSingle[] = {kInt, kBool, kInt, kLong, kFloat, kScalar, kString};
  constexpr AttrKind kList[] = {kInts, kBools, kInts, kLongs, kFloats, kScalars, kStrings};
  return (list ? kList : kSingle)[static_cast<int>(form)];
}

void AppendReal(std::string& out, double value, bool single) {
  if (std::isnan(value)) {
    absl::StrAppend(&out, "nan(0x", absl::Hex(std::bit_cast<uint64_t>(value)), ")");
    return;
  }
  char buffer[32];
  const auto result = single ? std::to_chars(buffer, std::end(buffer), static_cast<float>(value))
                             : std::to_chars(buffer, std::end(buffer), value);
  const std::string_view text(buffer, result.ptr);
  absl::StrAppend(&out, text, text.find_first_of(".ei") == text.npos ? ".0" : "");
}

Form AppendInteger(std::string& out, int64_t value, bool boolean) {
  if (boolean) {
    out += value ? "true" : "false";
    return Form::kBoolean;
  }
  absl::StrAppend(&out, value);
  return FormOfInteger(value);
}

Form AppendScalar(std::string& out, const Scalar& scalar) {
  if (scalar.kind <= Scalar::kLong)
    return AppendInteger(out, scalar.integer, scalar.kind == Scalar::kBool);
  if (scalar.kind == Scalar::kDouble) {
    AppendReal(out, scalar.real, false);
    return Form::kReal;
  }
  out += "complex(";
  AppendReal(out, scalar.real, false);
  out += ", ";
  AppendReal(out, scalar.imaginary, false);
  out += ')';
  return Form::kComplex;
}

Form AppendLiteral(std::string& out, const AttrValue& value, bool list) {
  Form form = Form::kNothing;
  const auto separate = [&]() -> std::string& {
    return form == Form::kNothing ? out : out += ", ";
  };
  if (list) out += '[';
  for (int64_t integer : value.ints) {
    const Form added =
        AppendInteger(separate(), integer, value.kind == kBool || value.kind == kBools);
    form = std::max(form, added);
  }
  for (double real : value.floats) {
    AppendReal(separate(), real, value.kind == kFloat || value.kind == kFloats);
    form = Form::kReal;
  }
  for (const Scalar& scalar : value.scalars) {
    const Form added = AppendScalar(separate(), scalar);
    form = std::max(form, added);
  }
  for (const std::string& text : value.strings) {
    AppendString(separate(), text);
    form = Form::kText;
  }
  if (list) out += ']';
  return form;
}

Element ReadNumber(Scanner& scanner) {
  Element element{.form = Form::kReal, .at = scanner.Position(), .text = scanner.Number()};
  if (element.text == "true" || element.text == "false") {
    element.form = Form::kBoolean;
    element.real = static_cast<double>(element.integer = element.text == "true");
  } else if (absl::SimpleAtoi(element.text, &element.integer)) {
    element.form = FormOfInteger(element.integer);
    element.real = static_cast<double>(element.integer);
  } else if (element.text == "nan" && scanner.Eat('(')) {
    uint64_t bits = 0;
    if (!absl::SimpleHexAtoi(scanner.Number(), &bits) || !std::isnan(std::bit_cast<double>(bits)))
      scanner.Fail(element.at, "these are not the 64 bits of a NaN");
    element.real = std::bit_cast<double>(bits);
    scanner.Expect(')');
  } else if (!absl::SimpleAtod(element.text, &element.real)) {
    scanner.Rewind(element.at);
    scanner.FailExpecting("a number, true, false or a quoted string");
  }
  return element;
}

Element ReadElement(Scanner& scanner) {
  Element element{.form = Form::kText, .at = scanner.Position()};
  if (scanner.Peek() == '"') {
    element.text = scanner.String();
    return element;
  }
  if (!scanner.EatWord("complex")) return ReadNumber(scanner);
  element.form = Form::kComplex;
  scanner.Expect('(');
  element.real = ReadNumber(scanner).real;
  scanner.Expect(',');
  element.imaginary = ReadNumber(scanner).real;
  scanner.Expect(')');
  return element;
}

Literal ReadLiteral(Scanner& scanner) {
  Literal literal{.list = scanner.Peek() == '['};
  const auto read = [&] {
    const Element element = ReadElement(scanner);
    if (!literal.elements.empty() && (element.form == Form::kText) != (literal.form == Form::kText))
      scanner.Fail(element.at, "a list cannot mix strings and numbers");
    literal.form = std::max(literal.form, element.form);
    literal.elements.push_back(element);
  };
  if (literal.list) {
    scanner.List('[', ']', read);
  } else {
    read();
  }
  return literal;
}

// From the digits, since rounding twice can miss the nearest f32.
double AsSingle(const Element& element) {
  float single = 0;
  const bool parsed = !std::isnan(element.real) && absl::SimpleAtof(element.text, &single);
  return parsed ? single : element.real;
}

Scalar AsScalar(const Element& element) {
  if (element.form == Form::kBoolean) return {Scalar::kBool, element.integer};
  if (element.form <= Form::kWideInteger) return {Scalar::kLong, element.integer};
  return {element.form == Form::kReal ? Scalar::kDouble : Scalar::kComplex, 0, element.real,
          element.imaginary};
}

AttrValue Convert(const Literal& literal, AttrKind kind) {
  AttrValue value(kind);
  for (const Element& element : literal.elements) {
    if (element.form == Form::kText) {
      value.strings.emplace_back(element.text);
    } else if (kind == kScalar || kind == kScalars) {
      value.scalars.push_back(AsScalar(element));
    } else if (kind == kFloat || kind == kFloats) {
      value.floats.push_back(AsSingle(element));
    } else if (kind == kDouble || kind == kDoubles) {
      value.floats.push_back(element.real);
    } else {
      value.ints.push_back(kind == kBool || kind == kBools ? element.integer != 0
                                                           : element.integer);
    }
  }
  return value;
}

std::string KindWord(AttrKind kind) {
  const std::string_view name = NameOf(kind);
  return name.empty() ? absl::StrCat("kind", static_cast<int32_t>(kind)) : std::string(name);
}

AttrKind ReadKind(Scanner& scanner) {
  const char* at = scanner.Position();
  std::string_view word = scanner.Number();
  if (word == NameOf(kOpaque)) return kOpaque;
  int32_t number = 0;
  for (; number <= static_cast<int32_t>(kScalars); ++number) {
    if (word == NameOf(AttrKind{number})) return AttrKind{number};
  }
  if (!absl::ConsumePrefix(&word, "kind") || !absl::SimpleAtoi(word, &number)) {
    scanner.Rewind(at);
    scanner.FailExpecting("an attribute kind such as long or floats");
  }
  return AttrKind{number};
}

AttrValue ReadValue(Scanner& scanner, std::string_view name, const Schema* schema) {
  for (const auto& [word, kind] : kMarkers) {
    if (scanner.EatWord(word)) return kind;
  }
  const char* at = scanner.Position();
  const Literal literal = ReadLiteral(scanner);
  if (scanner.Eat(':')) {
    const AttrKind kind = ReadKind(scanner);
    if (!Holds(kind, literal.form) || (literal.elements.size() > 1 && !IsList(kind)))
      scanner.Fail(at, "this value is not of kind ", KindWord(kind));
    return Convert(literal, kind);
  }
  const AttrValue* declared = Declared(schema, name);
  const std::optional<AttrKind> kind = ImpliedKind(literal.form, literal.list, declared);
  if (!kind) {
    scanner.Fail(at, schema->type, ".", name, " is of kind ", NameOf(declared->kind),
                 ", and this value is not");
  }
  return Convert(literal, kind.value_or(kInt));
}

}  // namespace

void AppendAttr(std::string& out, const Attr& attr, const Schema* schema, bool with_kind) {
  AppendWord(out, attr.name.str());
  out += " = ";
  const AttrValue& value = attr.value;
  const size_t size =
      value.ints.size() + value.floats.size() + value.strings.size() + value.scalars.size();
  for (const auto& [word, kind] : kMarkers) {
    if (value.kind == kind && size == 0) {
      out += word;
      return;
    }
  }
  const bool list = IsList(value.kind) || size != 1;
  const Form form = AppendLiteral(out, value, list);
  if (with_kind && ImpliedKind(form, list, Declared(schema, attr.name.str())) != value.kind)
    absl::StrAppend(&out, " : ", KindWord(value.kind));
}

AttrList ReadAttrs(Scanner& scanner, const Schema* schema) {
  AttrList attrs;
  scanner.List('{', '}', [&] {
    const std::string_view name = scanner.Word("an attribute's name");
    scanner.Expect('=');
    attrs.push_back({name, ReadValue(scanner, name, schema)});
  });
  return attrs;
}

void AppendElements(std::string& out, const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (IsFloat(dtype)) {
    AppendLiteral(out, AttrValue(tensor.ToDoubles()).As(dtype == DType::kF64 ? kDoubles : kFloats),
                  true);
  } else {
    AppendLiteral(out, AttrValue(tensor.ToInts()).As(dtype == DType::kBool ? kBools : kLongs),
                  true);
  }
}

Tensor ReadElements(Scanner& scanner, Type type, int64_t earlier) {
  // `= 0` is short for any number of them.
  constexpr int64_t kMaxElements = 1 << 25;
  const char* at = scanner.Position();
  const Literal literal = ReadLiteral(scanner);
  const DType dtype = type.dtype();
  const bool real =
      dtype == DType::kF64 || dtype == DType::kF32 || dtype == DType::kF16 || dtype == DType::kBF16;
  const AttrKind kind = dtype == DType::kF32 ? kFloats : real ? kDoubles : kLongs;
  if (!type.IsStatic() || !(real || IsInteger(dtype) || dtype == DType::kBool)) {
    scanner.Fail(at, "elements need a static type of real numbers, not ", type);
  } else if (type.size() > kMaxElements - earlier) {
    scanner.Fail(at, "the text holds more than ", kMaxElements,
                 " elements of weights; put them in a .pdiparams file");
  } else if (!Holds(kind, literal.form)) {
    scanner.Fail(at, "these elements are not of type ", dtype);
  } else if (literal.list && std::cmp_not_equal(literal.elements.size(), type.size())) {
    scanner.Fail(at, type, " has ", type.size(), " elements, not ", literal.elements.size());
  }
  if (!scanner.ok()) return {};
  const AttrValue value = Convert(literal, kind);
  return real ? Tensor::FromDoubles(dtype, type.dims(), value.floats)
              : Tensor::FromInts(dtype, type.dims(), value.ints);
}

}  // namespace oarlock::text
