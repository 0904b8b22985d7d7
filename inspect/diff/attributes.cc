#include "inspect/diff/attributes.h"

#include <cmath>

#include "ir/schema.h"
#include "ir/text/literals.h"
#include "ir/text/op_printer.h"
#include "llvm/ADT/Hashing.h"

namespace oarlock::diff {
namespace {

// Besides bookkeeping: where PIR ops came from, and lists of names that edges stand for.
bool IsIgnored(std::string_view name) {
  return IsBookkeeping(name) || name == "struct_name" || name == "json.order" ||
         name == "skip_eager_deletion_vars" || name == "original_output_grad";
}

// One form for a value, whichever kind holds it: 1, true and 1.0 are the same.
AttrValue Plain(const AttrValue& value) {
  AttrValue plain = value.As(AttrKind::kScalars);
  plain.strings = value.strings;
  for (Scalar& number : plain.scalars) {
    const bool whole = number.kind == Scalar::kDouble && std::abs(number.real) < 0x1p62 &&
                       number.real == std::trunc(number.real) &&
                       (number.real != 0 || !std::signbit(number.real));
    if (whole) number = {Scalar::kLong, static_cast<int64_t>(number.real)};
    if (number.kind == Scalar::kBool) number.kind = Scalar::kLong;
  }
  return plain;
}

// The last of each name counts.
std::map<std::string_view, const Attr*> ByName(const AttrList& attrs) {
  std::map<std::string_view, const Attr*> named;
  for (const Attr& attr : attrs) {
    if (!IsIgnored(attr.name.str())) named[attr.name.str()] = &attr;
  }
  return named;
}

std::string Literal(const AttrValue* value) {
  if (!value) return "absent";
  std::string text;
  text::AppendAttr(text, {"a", *value}, nullptr, /*with_kind=*/false);
  return text.substr(std::string_view("a = ").size());
}

// The ops are null for the attributes of variables.
void Compare(const AttrList& a, const Op* op_a, const AttrList& b, const Op* op_b,
             std::vector<Difference::Change>& changes) {
  if (a == b) return;
  std::map<std::string_view, std::pair<const Attr*, const Attr*>> pairs;
  for (const auto& [name, attr] : ByName(a)) pairs[name].first = attr;
  for (const auto& [name, attr] : ByName(b)) pairs[name].second = attr;
  for (const auto& [name, pair] : pairs) {
    const auto [left, right] = pair;
    const bool same = left && right ? Plain(left->value) == Plain(right->value)
                      : left        ? op_a && text::IsNoise(*op_a, *left)
                                    : op_b && text::IsNoise(*op_b, *right);
    if (same) continue;
    const auto literal = [&](const Attr* attr, const Op* op) {
      return Literal(attr ? &attr->value : op ? op->attrs().Find(name) : nullptr);
    };
    changes.push_back({"attribute", std::string(name), literal(left, op_a), literal(right, op_b)});
  }
}

}  // namespace

uint64_t HashAttrs(const Op& op) {
  llvm::hash_code hash = 0;
  for (const auto& [name, attr] : ByName(op.stored_attrs())) {
    if (!text::IsNoise(op, *attr))
      hash = llvm::hash_combine(hash, attr->name.key(), Plain(attr->value).Hash());
  }
  return hash;
}

void CompareAttrs(const Op& a, const Op& b, std::vector<Difference::Change>& changes) {
  Compare(a.stored_attrs(), &a, b.stored_attrs(), &b, changes);
}

void CompareAttrs(const Variable& a, const Variable& b, std::vector<Difference::Change>& changes) {
  Compare(a.details().attrs, nullptr, b.details().attrs, nullptr, changes);
}

}  // namespace oarlock::diff
