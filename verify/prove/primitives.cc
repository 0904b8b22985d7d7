// What each primitive means, as docs/ops.md says it. A formula is total: past the end of a tensor
// it gives something, which a guard then discards.
#include <algorithm>

#include "llvm/ADT/STLExtras.h"
#include "ops/prim/prim.h"
#include "verify/prove/meaning.h"

namespace oarlock::prove {
namespace {

using Element = std::function<Scalar(const Positions&)>;

class Primitive {
 public:
  Primitive(Meanings& meanings, const OpView& op, std::vector<FormulaRef> operands)
      : m_(meanings), op_(op), operands_(std::move(operands)), dtype_(op.Output("Out").dtype()) {}

  Formula Run() {
    using Rule = Formula (Primitive::*)();
    static const std::map<std::string_view, Rule> kRules = {{"broadcast", &Primitive::Broadcast},
                                                            {"concat", &Primitive::Concat},
                                                            {"constant", &Primitive::Constant},
                                                            {"conv", &Primitive::Conv},
                                                            {"dim", &Primitive::Dim},
                                                            {"dot", &Primitive::Dot},
                                                            {"gather", &Primitive::Gather},
                                                            {"iota", &Primitive::Iota},
                                                            {"pad", &Primitive::Pad},
                                                            {"reduce", &Primitive::Reduce},
                                                            {"reshape", &Primitive::Reshape},
                                                            {"reverse", &Primitive::Reverse},
                                                            {"scan", &Primitive::Scan},
                                                            {"slice", &Primitive::Slice},
                                                            {"transpose", &Primitive::Transpose},
                                                            {"window", &Primitive::Window}};
    const std::string name(op_.type().substr(op_.type().find('.') + 1));
    if (!(ElementsOf(dtype_) & kOrdered)) GiveUp("it has elements of type ", dtype_);
    if (const auto rule = kRules.find(name); rule != kRules.end()) return (this->*rule->second)();
    if (name == "stop_gradient") return *In("X");
    if (llvm::is_contained({"scatter", "nonzero", "sort", "fft", "random"}, name))
      GiveUp("there is no formula for ", op_.type());
    return Elementwise(name == "compare" ? std::string(op_.String("relation")) : name);
  }

 private:
  FormulaRef In(std::string_view slot, int index = 0) const {
    return operands_[op_.op().Inputs(slot)[index].index()];
  }
  void Require(const Index& statement) const { m_.Require(statement, op_.type()); }
  void RequireEqual(const Index& a, const Index& b) const {
    if (!z3::eq(a, b)) Require(a == b);
  }

  Indices Listed(std::string_view attr, std::string_view slot) const {
    Indices sizes;
    int next = 0;
    for (int64_t number : op_.Ints(attr)) {
      const Scalar size = number == -1 ? m_.At(In(slot, next++), {}) : Scalar{m_.sizes(number)};
      sizes.push_back(IndexOf(m_.algebra, size, DType::kI64));
      if (m_.assumes || size.faults.terms.empty()) {
        Require(sizes.back() >= 0);
      } else {
        Require(sizes.back() >= 0 && m_.algebra.ToReal(size.faults) == 0);
      }
    }
    return sizes;
  }

  static Index Exact(const Position& at, const Index& length) {
    if (const auto known = NumberIn(length))
      return *known == 1 ? length.ctx().int_val(0) : at.index;
    return at.loose ? z3::ite(length == 1, length.ctx().int_val(0), at.index) : at.index;
  }

  // Folds `term` over one counter for each length.
  static Scalar Folded(Meanings& m, Combine combine, DType dtype, std::span<const Index> lengths,
                       const Element& term, const Positions& counters = {}) {
    if (lengths.empty()) return term(counters);
    const auto inner = [&](const Index& index) {
      Positions more = counters;
      more.push_back({index});
      return Folded(m, combine, dtype, lengths.subspan(1), term, more);
    };
    if (NumberIn(lengths[0]) == 1) return inner(m.sizes(0));
    Algebra& algebra = m.algebra;
    // A fold of bools counts those that decide it.
    const bool counts = dtype == DType::kBool;
    const bool all = combine == Combine::kMul || combine == Combine::kMin;
    const FoldKind kind = counts || combine == Combine::kAdd ? FoldKind::kSum
                          : combine == Combine::kMul         ? FoldKind::kProduct
                                                             : FoldKind::kMax;
    const double sign = !counts && combine == Combine::kMin ? -1 : 1;
    Scalar out;
    {
      const Assuming range(m.sizes);
      const Counter counter = algebra.Count(lengths[0]);
      const Scalar x = inner(counter.index);
      const Polynomial own =
          kind == FoldKind::kMax ? ValueOf(algebra, x, dtype) : RingValueOf(algebra, x);
      out.value = sign * algebra.Fold(kind, counter, counts && all ? 1 - own : sign * own);
      out.faults = algebra.Fold(FoldKind::kSum, counter, x.faults);
    }
    if (counts)
      out.value = all ? 1 - algebra.IsNegative(-1 * out.value) : algebra.IsNegative(-1 * out.value);
    return out;
  }

  Formula Elementwise(const std::string& name) {
    std::vector<FormulaRef> operands;
    for (const SlotSchema& slot : op_.op().schema()->inputs)
      operands.push_back(In(slot.name.str()));
    const FormulaRef x = operands.back();
    for (const FormulaRef& other : operands) {
      for (const auto& [a, b] : llvm::zip_equal(x->dims, other->dims)) RequireEqual(a, b);
    }
    return {dtype_, operands[0]->dims, [=, &m = m_, to = dtype_](const Positions& at) {
              const auto operand = [&](int i) { return [&, i] { return m.At(operands[i], at); }; };
              if (name == "convert") return Converted(m.algebra, operand(0)(), x->dtype, to);
              if (name == "select") {
                const Scalar test = operand(0)();
                Scalar out = test.index ? Choose(m.algebra, *test.index, operand(1), operand(2))
                                        : Choose(m.algebra, test.value, 1 - test.value,
                                                 operand(1)(), operand(2)());
                out.faults = out.faults + test.faults;
                return out;
              }
              std::vector<Scalar> elements;
              for (const FormulaRef& each : operands) elements.push_back(m.At(each, at));
              return Applied(m.algebra, name, x->dtype, elements);
            }};
  }

  Formula Constant() {
    const Dims dims = op_.Ints("shape");
    const std::vector<double> reals = op_.Floats("elements");
    const Dims own = reals.size() == 1 ? Dims(dims.size(), 1) : dims;
    const Tensor wide = IsInteger(dtype_) ? Tensor::FromInts(DType::kI64, own, op_.Ints("elements"))
                                          : Tensor::FromDoubles(DType::kF64, own, reals);
    // A body's own constants, such as the root of 2, count as the real numbers that they stand for.
    Formula formula = *m_.Known(IsFloat(dtype_) && SizeOf(dtype_) >= 4 ? wide : wide.Cast(dtype_));
    formula.dtype = dtype_;
    formula.dims = Listed("shape", "");
    return formula;
  }

  Formula Dim() {
    return {dtype_, {}, [length = In("X")->dims[op_.Int("axis")]](const Positions&) {
              return Scalar{length};
            }};
  }

  Formula Iota() {
    const Indices dims = Listed("shape", "Sizes");
    return {dtype_, dims, [=, &m = m_, axis = op_.Int("axis"), to = dtype_](const Positions& at) {
              return Converted(m.algebra, {Exact(at[axis], dims[axis])}, DType::kI64, to);
            }};
  }

  Formula Broadcast() {
    const FormulaRef x = In("X");
    const Indices dims = Listed("shape", "Sizes");
    const Dims axes = op_.Ints("axes");
    for (const auto& [own, axis] : llvm::zip(x->dims, axes)) {
      if (!z3::eq(own, dims[axis])) Require(own == 1 || own == dims[axis]);
    }
    return {dtype_, dims, [=, &m = m_](const Positions& at) {
              Positions inner;
              for (const auto& [own, axis] : llvm::zip(x->dims, axes)) {
                inner.push_back(
                    NumberIn(own) == 1
                        ? Position{m.sizes(0)}
                        : Position{at[axis].index, at[axis].loose || !z3::eq(own, dims[axis])});
              }
              return m.At(x, inner);
            }};
  }

  Formula Transpose() {
    const FormulaRef x = In("X");
    const Dims order = op_.Ints("order");
    Indices dims;
    for (int64_t axis : order) dims.push_back(x->dims[axis]);
    return {dtype_, dims, [=, &m = m_](const Positions& at) {
              Positions inner = at;
              for (size_t i = 0; i < at.size(); ++i) inner[order[i]] = at[i];
              return m.At(x, inner);
            }};
  }

  Formula Reverse() {
    const FormulaRef x = In("X");
    m_.algebra.reverses = true;
    return {dtype_, x->dims, [=, &m = m_, axes = op_.Ints("axes")](Positions at) {
              for (int64_t axis : axes) at[axis].index = Tidy(x->dims[axis] - 1 - at[axis].index);
              return m.At(x, at);
            }};
  }

  static std::vector<unsigned> KeyOf(const Indices& dims, const Indices& indices) {
    std::vector<unsigned> key;
    for (const Index& each : llvm::concat<const Index>(dims, indices)) key.push_back(each.id());
    return key;
  }

  // Positions in `to` for the same element as `at` in `from`. It divides only if it has to.
  static Indices Renumbered(Meanings& m, const Indices& from, const Indices& at,
                            const Indices& to) {
    Index flat = m.sizes(0);
    for (const auto& [length, index] : llvm::zip(from, at)) flat = flat * length + index;
    const auto known = m.flats.find(KeyOf(from, at));
    flat = known != m.flats.end() ? known->second[0] : Tidy(flat);
    m.digits.try_emplace(KeyOf(from, {flat}), at);
    Indices digits(to.size(), flat);
    Index rest = flat;
    for (size_t axis = to.size(); axis-- > 0; rest = rest / to[axis])
      digits[axis] = Tidy(axis == 0 ? rest : z3::mod(rest, to[axis]));
    digits = m.digits.try_emplace(KeyOf(to, {flat}), digits).first->second;
    Indices kept = {flat};  // So that the ids in the keys stay theirs.
    llvm::append_range(kept, at);
    m.flats.try_emplace(KeyOf(to, digits), kept);
    m.flats.try_emplace(KeyOf(from, at), kept);
    return digits;
  }

  Formula Reshape() {
    const FormulaRef x = In("X")->reshaped ? In("X")->reshaped : In("X");
    const Indices dims = Listed("shape", "Sizes");
    // The axes that do not have length 1, less those that are alike at the two ends.
    std::deque<size_t> axes[2];
    for (const auto& [own, all] : {std::pair(&axes[0], &dims), {&axes[1], &x->dims}}) {
      for (size_t axis = 0; axis < all->size(); ++axis) {
        if (NumberIn((*all)[axis]) != 1) own->push_back(axis);
      }
    }
    std::vector<std::pair<size_t, size_t>> alike;
    Index count = m_.sizes(1);
    for (const bool front : {true, false}) {
      while (!axes[0].empty() && !axes[1].empty()) {
        const size_t a = front ? axes[0].front() : axes[0].back();
        const size_t b = front ? axes[1].front() : axes[1].back();
        if (!m_.sizes.AreEqual(dims[a], x->dims[b])) break;
        alike.emplace_back(a, b);
        count = count * dims[a];
        for (auto& each : axes) front ? each.pop_front() : each.pop_back();
      }
    }
    Indices middle[2];
    Indices counts(2, count);
    for (int side = 0; side < 2; ++side) {
      for (size_t axis : axes[side])
        counts[side] = counts[side] * middle[side].emplace_back((side ? x->dims : dims)[axis]);
    }
    RequireEqual(Tidy(counts[0]), Tidy(counts[1]));
    return {dtype_, dims,
            [=, &m = m_](const Positions& at) {
              Positions inner(x->dims.size(), {m.sizes(0)});
              for (const auto [a, b] : alike) inner[b] = at[a];
              Indices own;
              for (size_t axis : axes[0]) own.push_back(Exact(at[axis], dims[axis]));
              for (const auto& [axis, index] :
                   llvm::zip(axes[1], Renumbered(m, middle[0], own, middle[1])))
                inner[axis].index = index;
              return m.At(x, inner);
            },
            x};
  }

  Formula Slice() {
    const FormulaRef x = In("X");
    const Indices starts = Listed("starts", "Starts");
    const Indices dims = Listed("shape", "Sizes");
    Dims steps = op_.Ints("steps");
    steps.resize(dims.size(), 1);
    for (size_t i = 0; i < dims.size(); ++i)
      Require(dims[i] == 0 || starts[i] + (dims[i] - 1) * m_.sizes(steps[i]) < x->dims[i]);
    return {dtype_, dims, [=, &m = m_](Positions at) {
              for (size_t i = 0; i < at.size(); ++i) {
                if (!z3::eq(dims[i], x->dims[i]) || NumberIn(starts[i]) != 0 || steps[i] != 1)
                  at[i] = {Tidy(starts[i] + Exact(at[i], dims[i]) * m.sizes(steps[i]))};
              }
              return m.At(x, at);
            }};
  }

  Formula Pad() {
    const FormulaRef x = In("X");
    const Indices before = Listed("before", "Before");
    const Indices after = Listed("after", "After");
    Dims gaps = op_.Ints("between");
    gaps.resize(before.size());
    Indices spans;
    Indices dims;
    for (size_t i = 0; i < before.size(); ++i) {
      const Index& own = x->dims[i];
      spans.push_back(gaps[i] == 0 ? own : own + z3::max(own - 1, m_.sizes(0)) * m_.sizes(gaps[i]));
      dims.push_back(Tidy(before[i] + spans[i] + after[i]));
    }
    return {dtype_, dims, [=, &m = m_, value = In("Value")](Positions at) {
              Indices inside;
              for (size_t i = 0; i < at.size(); ++i) {
                if (z3::eq(dims[i], x->dims[i])) continue;
                const Index index = Exact(at[i], dims[i]) - before[i];
                const Index step = m.sizes(gaps[i] + 1);
                inside.insert(inside.end(), {index >= 0, index < spans[i]});
                if (gaps[i] > 0) inside.push_back(z3::mod(index, step) == 0);
                at[i] = {Tidy(index / step)};
              }
              const std::function<Scalar(size_t)> from = [&](size_t next) {
                if (next == inside.size()) return m.At(x, at);
                return Choose(
                    m.algebra, inside[next], [&] { return from(next + 1); },
                    [&] { return m.At(value, {}); });
              };
              return from(0);
            }};
  }

  Formula Concat() {
    const int64_t axis = op_.Int("axis");
    Indices dims = operands_[0]->dims;
    for (const FormulaRef& part : std::span(operands_).subspan(1)) {
      for (int64_t i = 0; i < std::ssize(dims); ++i) {
        if (i != axis) RequireEqual(dims[i], part->dims[i]);
      }
      dims[axis] = Tidy(dims[axis] + part->dims[axis]);
    }
    return {dtype_, dims, [=, &m = m_, parts = operands_](const Positions& at) {
              const std::function<Scalar(size_t, const Index&)> from = [&](size_t next,
                                                                           const Index& index) {
                const auto own = [&] {
                  Positions inner = at;
                  inner[axis] = {index};
                  return m.At(parts[next], inner);
                };
                if (next + 1 == parts.size()) return own();
                const Index& length = parts[next]->dims[axis];
                return Choose(m.algebra, index < length, own,
                              [&] { return from(next + 1, Tidy(index - length)); });
              };
              return from(0, Exact(at[axis], dims[axis]));
            }};
  }

  Formula Gather() {
    const FormulaRef x = In("X");
    const int64_t axis = op_.Int("axis");
    const int64_t batch = op_.Int("batch");
    std::vector<FormulaRef> indices;
    for (int i = 0; i < op_.InputCount("Indices"); ++i) indices.push_back(In("Indices", i));
    const Indices& shape = indices[0]->dims;
    for (int64_t i = 0; i < batch; ++i) RequireEqual(x->dims[i], shape[i]);
    Indices dims(x->dims.begin(), x->dims.begin() + axis);
    dims.insert(dims.end(), shape.begin() + batch, shape.end());
    const int64_t end = std::ssize(dims);
    dims.insert(dims.end(), x->dims.begin() + axis + std::ssize(indices), x->dims.end());
    return {dtype_, dims, [=, &m = m_](const Positions& at) {
              Positions where(at.begin(), at.begin() + batch);
              where.insert(where.end(), at.begin() + axis, at.begin() + end);
              Positions inner(at.begin(), at.begin() + axis);
              Polynomial faults;
              for (const FormulaRef& each : indices) {
                const Scalar picked = m.At(each, where);
                const Index index = IndexOf(m.algebra, picked, each->dtype);
                faults = faults + picked.faults +
                         m.algebra.Guard(index < 0 || index >= x->dims[inner.size()]);
                inner.push_back({index});
              }
              inner.insert(inner.end(), at.begin() + end, at.end());
              Scalar out = m.At(x, inner);
              out.faults = out.faults + faults;
              return out;
            }};
  }

  Formula Reduce() {
    const FormulaRef x = In("X");
    const Dims axes = op_.Ints("axes");
    Indices parts[2];
    for (int64_t i = 0; i < std::ssize(x->dims); ++i)
      parts[llvm::is_contained(axes, i)].push_back(x->dims[i]);
    return {dtype_, parts[0], [=, &m = m_, combine = CombineOf(op_)](const Positions& at) {
              return Folded(m, combine, x->dtype, parts[1], [&](const Positions& counters) {
                Positions inner = at;
                for (const auto& [axis, counter] : llvm::zip(axes, counters))
                  inner.insert(inner.begin() + axis, counter);
                return m.At(x, inner);
              });
            }};
  }

  Formula Scan() {
    const FormulaRef x = In("X");
    if (CombineOf(op_) != Combine::kAdd) GiveUp("there is no formula for this ", op_.type());
    return {dtype_, x->dims, [=, &m = m_, axis = op_.Int("axis")](const Positions& at) {
              return Folded(m, Combine::kAdd, x->dtype, {&x->dims[axis], 1},
                            [&](const Positions& counter) {
                              Positions inner = at;
                              inner[axis] = counter[0];
                              return Choose(
                                  m.algebra, counter[0].index <= Exact(at[axis], x->dims[axis]),
                                  [&] { return m.At(x, inner); }, [] { return Scalar(); });
                            });
            }};
  }

  // Replaces the last dimensions by how many windows fit, and gives where a tap of one lies.
  std::function<void(Positions&, const Positions&)> Slide(Indices& dims,
                                                          const Indices& sizes) const {
    const Dims strides = op_.Ints("strides");
    const Dims dilations = op_.Ints("dilations");
    const size_t first = dims.size() - sizes.size();
    for (size_t i = 0; i < sizes.size(); ++i) {
      const Index room = dims[first + i] - (sizes[i] - 1) * m_.sizes(dilations[i]) - 1;
      const Index count = Tidy(room / m_.sizes(strides[i]) + 1);
      Require(sizes[i] > 0);
      dims[first + i] = m_.sizes.Holds(count >= 0) ? count : Tidy(z3::max(count, m_.sizes(0)));
    }
    return [=, &m = m_](Positions& at, const Positions& taps) {
      for (size_t i = 0; i < sizes.size(); ++i) {
        const Index tap = taps[taps.size() - sizes.size() + i].index;
        at[first + i] = {Tidy(Exact(at[first + i], dims[first + i]) * m.sizes(strides[i]) +
                              tap * m.sizes(dilations[i]))};
      }
    };
  }

  Formula Window() {
    const FormulaRef x = In("X");
    const Indices sizes = Listed("sizes", "");
    Indices dims = x->dims;
    const auto slide = Slide(dims, sizes);
    return {dtype_, dims, [=, &m = m_, combine = CombineOf(op_)](const Positions& at) {
              return Folded(m, combine, x->dtype, sizes, [&](const Positions& taps) {
                Positions inner = at;
                slide(inner, taps);
                return m.At(x, inner);
              });
            }};
  }

  Formula Dot() {
    const FormulaRef x = In("X");
    const FormulaRef y = In("Y");
    Indices dims = x->dims;
    const size_t rank = dims.size();
    for (size_t i = 0; i + 2 < rank; ++i) RequireEqual(dims[i], y->dims[i]);
    RequireEqual(dims.back(), y->dims[rank - 2]);
    dims.back() = y->dims.back();
    return {dtype_, dims, [=, &m = m_](const Positions& at) {
              return Folded(
                  m, Combine::kAdd, x->dtype, {&x->dims.back(), 1}, [&](const Positions& counter) {
                    Positions left = at;
                    Positions right = at;
                    left.back() = right[rank - 2] = counter[0];
                    return Applied(m.algebra, "mul", x->dtype, {m.At(x, left), m.At(y, right)});
                  });
            }};
  }

  Formula Conv() {
    const FormulaRef x = In("X");
    const FormulaRef filter = In("Filter");
    const int64_t groups = op_.Int("groups");
    const Indices summed(filter->dims.begin() + 1, filter->dims.end());
    Indices dims = x->dims;
    RequireEqual(dims[1], Tidy(summed[0] * m_.sizes(groups)));
    dims[1] = filter->dims[0];
    Require(z3::mod(dims[1], m_.sizes(groups)) == 0);
    const auto slide = Slide(dims, {summed.begin() + 1, summed.end()});
    return {dtype_, dims, [=, &m = m_](const Positions& at) {
              const Index group =
                  groups == 1 ? m.sizes(0) : Exact(at[1], dims[1]) / (dims[1] / m.sizes(groups));
              return Folded(m, Combine::kAdd, x->dtype, summed, [&](const Positions& counters) {
                Positions pixel = at;
                pixel[1] = {Tidy(group * summed[0] + counters[0].index)};
                slide(pixel, counters);
                Positions weight = counters;
                weight.insert(weight.begin(), at[1]);
                return Applied(m.algebra, "mul", x->dtype, {m.At(x, pixel), m.At(filter, weight)});
              });
            }};
  }

  Meanings& m_;
  const OpView& op_;
  const std::vector<FormulaRef> operands_;
  const DType dtype_;
};

}  // namespace

Formula PrimitiveFormula(Meanings& meanings, const OpView& op, std::vector<FormulaRef> operands) {
  return Primitive(meanings, op, std::move(operands)).Run();
}

}  // namespace oarlock::prove
