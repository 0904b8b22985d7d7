#include "ops/prim/size.h"

#include <algorithm>

#include "ops/prim/prim.h"

namespace oarlock {
namespace {

bool Is(const Size& size, int64_t number) { return size.known() && size.number() == number; }

bool AtLeast(const Size& a, const Size& b) {
  return a.known() && b.known() ? a.number() >= b.number() : MustBeAtLeast(a.expr(), b.expr());
}

Term TermLike(const Size& size, const Size& other) {
  return size.known() ? Full(other.term().emitter(), size, DType::kI64) : size.term();
}

Size Computed(std::string_view type, const Size& a, const Size& b) {
  const Term x = TermLike(a, b);
  return Size(x.emitter().Call(type, {x, TermLike(b, a)}));
}

Size Checked(bool overflows, const int64_t& number) {
  Require(!overflows && !IsSymbol(number), "a size is past the limits");
  return number;
}

Size Chosen(Term test, const Size& then, const Size& otherwise) {
  return Size(Select(test, Full(test.emitter(), then, DType::kI64), otherwise));
}

}  // namespace

Size::Size(Term term) {
  const Tensor* data = term.emitter().known().Data(*term.get());
  if (data && data->size() == 1) {
    number_ = data->ToInts()[0];
    return;
  }
  term_ = Convert(Reshape(term, {}), DType::kI64);
}

int64_t Size::number() const {
  if (term_) Raise(Undecided("it depends on a size that is open"));
  return number_;
}

Dim Size::dim() const {
  if (!term_) return number_;
  const Dims* contents = term_.emitter().known().Contents(*term_.get());
  return contents ? contents->front() : SymbolDim(0);
}

Size operator+(const Size& a, const Size& b) {
  int64_t sum = 0;
  if (a.known() && b.known())
    return Checked(__builtin_add_overflow(a.number(), b.number(), &sum), sum);
  return Is(a, 0) ? b : Is(b, 0) ? a : Computed("prim.add", a, b);
}

Size operator-(const Size& a, const Size& b) {
  int64_t difference = 0;
  if (a.known() && b.known())
    return Checked(__builtin_sub_overflow(a.number(), b.number(), &difference), difference);
  return Is(b, 0) ? a : MustEqual(a, b) ? 0 : Computed("prim.sub", a, b);
}

Size operator*(const Size& a, const Size& b) {
  int64_t product = 0;
  if (a.known() && b.known())
    return Checked(__builtin_mul_overflow(a.number(), b.number(), &product), product);
  return Is(a, 1) || Is(b, 0) ? b : Is(b, 1) || Is(a, 0) ? a : Computed("prim.mul", a, b);
}

Size operator/(const Size& a, const Size& b) {
  Require(!Is(b, 0), "a size is divided by zero");
  if (Is(b, -1)) return 0 - a;
  if (a.known() && b.known()) return a.number() / b.number();
  return Is(b, 1) ? a : Computed("prim.div", a, b);
}

Size Max(const Size& a, const Size& b) {
  return AtLeast(a, b) ? a : AtLeast(b, a) ? b : Computed("prim.max", a, b);
}

Size Min(const Size& a, const Size& b) {
  return AtLeast(b, a) ? a : AtLeast(a, b) ? b : Computed("prim.min", a, b);
}

Size IfEqual(const Size& a, const Size& b, const Size& then, const Size& otherwise) {
  if (MustEqual(a, b) || MustEqual(then, otherwise)) return then;
  const bool differ = (a.known() && b.known()) || MustBeAtLeast(a.expr() - b.expr(), 1) ||
                      MustBeAtLeast(b.expr() - a.expr(), 1);
  return differ ? otherwise : Chosen(TermLike(a, b) == b, then, otherwise);
}

Size IfLess(const Size& a, const Size& b, const Size& then, const Size& otherwise) {
  if (AtLeast(a, b) || MustEqual(then, otherwise)) return otherwise;
  const bool less = (a.known() && b.known()) || MustBeAtLeast(b.expr() - a.expr(), 1);
  return less ? then : Chosen(TermLike(a, b) < b, then, otherwise);
}

bool MustEqual(const Size& a, const Size& b) {
  return a.known() == b.known() && a.dim() == b.dim() && (a.known() || a.dim() != SymbolDim(0));
}

Size Length(Term x, int64_t axis) {
  const Dim dim = x.dim(axis);
  if (IsKnown(dim)) return dim;
  // Taken from where it first appears, so that nothing is computed only for its shape.
  Emitter& emitter = x.emitter();
  int64_t position = x.Axis(axis);
  constexpr int kFarthest = 256;
  for (int step = 0; step < kFarthest && x.get()->op() && MustEqual(dim, dim); ++step) {
    const Value* last = x.get();
    for (const Use& use : llvm::reverse(last->op()->operands())) {
      if (!use.get()) continue;
      const Dims* contents = emitter.known().Contents(*use.get());
      if (contents && *contents == Dims{dim}) return Size(emitter(use.get()));
      const Dims& dims = use.get()->type().dims();
      const auto found = std::ranges::find(dims, dim);
      if (found == dims.end() || !use.get()->type().dense()) continue;
      x = emitter(use.get());
      position = found - dims.begin();
    }
    if (x.get() == last) break;
  }
  return Size(emitter.Call("prim.dim", {x}, {{"axis", position}}));
}

Shape ShapeOf(Term x) { return ShapeOf(x, 0, x.rank()); }

Shape ShapeOf(Term x, int begin, int end) {
  Require(begin >= 0 && begin <= end && end <= x.rank(), x.type(), " has too few axes");
  Shape shape;
  for (int axis = begin; axis < end; ++axis) shape.push_back(Length(x, axis));
  return shape;
}

Shape AsShape(const Dims& numbers) { return {numbers.begin(), numbers.end()}; }

Shape Joined(const std::vector<Shape>& parts) {
  Shape shape;
  for (const Shape& part : parts) shape.insert(shape.end(), part.begin(), part.end());
  return shape;
}

Size Count(const Shape& shape) {
  Size count = 1;
  for (const Size& size : shape) count = count * size;
  return count;
}

Dims DimsOf(const Shape& shape) {
  Dims dims;
  for (const Size& size : shape) dims.push_back(size.dim());
  return dims;
}

Shape SizesIn(Term x) {
  const int64_t count = Count(ShapeOf(x)).number();
  Require(count <= 4 * kMaxRank, x.type(), " has too many elements for a list of sizes");
  if (const Tensor* data = x.emitter().known().Data(*x.get())) return AsShape(data->ToInts());
  Shape sizes;
  for (int64_t i = 0; i < count; ++i) sizes.emplace_back(Pick(Reshape(x, {count}), 0, i));
  return sizes;
}

Shape SizesFrom(const OpTerms& op, std::string_view attr, std::string_view tensor,
                std::string_view list) {
  if (op.Has(tensor)) return SizesIn(op.In(tensor));
  const std::string_view slot = op.InputCount(list) > 0 ? list : attr;
  if (op.InputCount(slot) == 0) return AsShape(op.Ints(attr));
  std::vector<Shape> parts;
  for (Term part : op.Ins(slot)) parts.push_back(SizesIn(part));
  return Joined(parts);
}

Dims KnownInts(const OpView& op, std::string_view attr, std::string_view tensor,
               std::string_view list) {
  const std::optional<Dims> values = op.IntsFrom(attr, tensor, list);
  if (!values || std::ranges::any_of(*values, IsSymbol))
    Raise(Undecided("its ", attr, " is computed as the program runs"));
  return *values;
}

void SetSizes(OpSpec& spec, std::string_view attr, std::string_view slot, const Shape& sizes) {
  Dims listed;
  std::vector<Value*> open;
  for (const Size& size : sizes) {
    Require(!size.known() || size.number() >= 0,
            "a size or position is negative: ", ToString(DimsOf(sizes)));
    listed.push_back(size.known() ? size.number() : -1);
    if (!size.known()) open.push_back(size.term().get());
  }
  spec.Attr(attr, listed);
  if (!open.empty()) spec.In(slot, open);
}

Dims ListedDims(const OpView& op, std::string_view attr, std::string_view slot) {
  Dims dims = op.Ints(attr);
  Require(std::ranges::count(dims, -1) == op.InputCount(slot), slot,
          " must have an operand for each -1 in ", attr);
  int next = 0;
  for (Dim& dim : dims) {
    const bool open = dim == -1;
    if (open) {
      Require(op.Input(slot, next) == Type(DType::kI64, {}), slot, " must be of type i64[]");
      dim = op.Contents(slot, next++)->front();
    }
    Require(dim >= 0 || (open && IsSymbol(dim)), attr, " has the negative element ", dim);
    Require(dim <= kMaxTensorBytes, attr, " is past the limits on size");
  }
  return dims;
}

Shape ListedSizes(const OpTerms& op, std::string_view attr, std::string_view slot) {
  Shape sizes;
  int next = 0;
  for (Dim dim : op.Ints(attr)) sizes.push_back(dim == -1 ? Size(op.In(slot, next++)) : Size(dim));
  return sizes;
}

}  // namespace oarlock
