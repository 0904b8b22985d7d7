// Attributes keep the kind that they were stored with; reading converts.
//
// Public, but for what is marked as internal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/symbol.h"

namespace oarlock {

struct Schema;

// The numbers up to kScalars are Paddle's.
enum class AttrKind : int32_t {
  kInt = 0,
  kFloat = 1,
  kString = 2,
  kInts = 3,
  kFloats = 4,
  kStrings = 5,
  kBool = 6,
  kBools = 7,
  kBlock = 8,  // Empty if the op owns the block as a region; otherwise its index in the file.
  kLong = 9,
  kBlocks = 10,
  kLongs = 11,
  kDoubles = 12,
  kVar = 13,  // Empty: the variables are operands, in a slot of the attribute's name.
  kVars = 14,
  kDouble = 15,
  kScalar = 16,
  kScalars = 17,
  kOpaque = 100,  // One string, in the notation of the file that it came from.
};

// "int", "floats", "long", "double", "scalar", "opaque"; empty for a number without a name.
std::string_view NameOf(AttrKind kind);
bool IsList(AttrKind kind);

struct Scalar {
  enum Kind : int32_t { kBool = 1, kLong = 2, kDouble = 3, kComplex = 4 };
  Kind kind = kLong;
  int64_t integer = 0;
  double real = 0;
  double imaginary = 0;
};

// One of the lists is in use; a single value is a list of one. Booleans are in `ints`.
struct AttrValue {
  // NOLINTBEGIN(google-explicit-constructor): `Attr("axis", 1)` should read as it does.
  AttrValue(AttrKind kind = AttrKind::kInt);
  AttrValue(bool value);
  AttrValue(int value);
  AttrValue(int64_t value);  // kLong
  AttrValue(double value);   // kFloat
  AttrValue(const char* value);
  AttrValue(std::string_view value);
  AttrValue(const std::string& value);
  AttrValue(std::vector<int64_t> values);  // kInts
  AttrValue(std::vector<double> values);   // kFloats
  AttrValue(std::vector<std::string> values);
  // NOLINTEND(google-explicit-constructor)
  // Out of line, since code for four vectors at every use slows the build.
  AttrValue(const AttrValue&);
  AttrValue(AttrValue&&) noexcept;
  AttrValue& operator=(const AttrValue&);
  AttrValue& operator=(AttrValue&&) noexcept;
  ~AttrValue();

  // The same numbers or strings as another kind; kFloat and kFloats round to f32. The constructors
  // do not round, so `AttrValue(0.1).As(AttrKind::kDouble)` is exact.
  AttrValue As(AttrKind other) const;
  // Whether As and the readers below make sense: a number is no string, and a list no single value.
  bool ConvertsTo(AttrKind other) const;

  std::vector<int64_t> ToInts() const;
  std::vector<double> ToFloats() const;

  // Floats compare by their bits, so NaN equals itself and 0 differs from -0.
  friend bool operator==(const AttrValue& a, const AttrValue& b);

  // Internal.
  uint64_t Hash() const;

  AttrKind kind;
  std::vector<int64_t> ints;
  std::vector<double> floats;
  std::vector<std::string> strings;
  std::vector<Scalar> scalars;
};

struct Attr {
  Symbol name;
  AttrValue value;

  friend bool operator==(const Attr& a, const Attr& b) {
    return a.name == b.name && a.value == b.value;
  }
};

// In file order. A name may repeat, and then the last counts, as in Paddle.
using AttrList = std::vector<Attr>;

const AttrValue* FindAttr(const AttrList& attrs, std::string_view name);

// Attributes that say where an op came from, not what it computes, such as op_role.
bool IsBookkeeping(std::string_view name);

// Reads an op's attributes, with its schema's defaults for absent ones. Reading a name that the
// schema does not declare is an error, which fails the pass; Find and HasAttr take any name. One
// that is absent and has no default, or does not convert, reads as zero or empty.
class AttrReader {
 public:
  AttrReader(const AttrList& stored, const AttrList* defaults)
      : stored_(&stored), defaults_(defaults) {}

  // Internal.
  AttrReader(const AttrList& stored, const Schema& schema);

  const AttrList& stored() const { return *stored_; }
  bool HasAttr(std::string_view name) const;  // Stored, not by default.
  const AttrValue* Find(std::string_view name) const;

  bool Bool(std::string_view name) const { return Int(name) != 0; }
  int64_t Int(std::string_view name) const;
  double Float(std::string_view name) const;
  std::string_view String(std::string_view name) const;
  std::vector<int64_t> Ints(std::string_view name) const;
  std::vector<double> Floats(std::string_view name) const;
  std::vector<std::string> Strings(std::string_view name) const;

 private:
  const AttrValue* Read(std::string_view name) const;

  const AttrList* stored_;
  const AttrList* defaults_;
  const Schema* schema_ = nullptr;
};

}  // namespace oarlock
