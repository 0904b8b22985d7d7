// Element-wise chains and their reductions. One kernel interprets them all, four elements to a
// thread. All threads take the same branches, and a formula costs less than the memory it saves.
#pragma once

#include <utility>

#include "kernels/cuda/functors/formulas.h"
#include "kernels/formulas/fold.h"
#include "support/dtype.h"

namespace oarlock::cuda {

using elementwise::Fold;

// As ConvertElements, which for a float that no integer holds gives what x86 does.
template <typename To, typename From>
OARLOCK_HD To Convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Wide = std::conditional_t<(sizeof(To) > 4), int64_t, int32_t>;
    constexpr Wide kLowest = std::numeric_limits<Wide>::min();
    constexpr auto kLimit = -static_cast<From>(kLowest);
    return static_cast<To>(-kLimit < x && x < kLimit ? static_cast<Wide>(x) : kLowest);
  } else {
    return static_cast<To>(x);
  }
}

template <typename To, typename From>
OARLOCK_HD Quad<To> ConvertQuad(const Quad<From>& x) {
  return {{Convert<To>(x[0]), Convert<To>(x[1]), Convert<To>(x[2]), Convert<To>(x[3])}};
}

template <typename To, typename From>
OARLOCK_HD Quad<To> NonZero(const Quad<From>& x) {
  return {{To(x[0] != 0), To(x[1] != 0), To(x[2] != 0), To(x[3] != 0)}};
}

// A tensor of any element type that lies on the device.
struct Elements {
  static bool Holds(DType dtype) {
    return dtype == DType::kF32 || dtype == DType::kI64 || dtype == DType::kI32 ||
           dtype == DType::kU8 || dtype == DType::kBool;
  }

  template <typename T>
  OARLOCK_HD Quad<T> Read(int64_t at, int64_t stride, int count) const {
    if (dtype == DType::kF32) return ConvertQuad<T>(Load(As<float>() + at, stride, count));
    if (dtype == DType::kI64) return ConvertQuad<T>(Load(As<int64_t>() + at, stride, count));
    if (dtype == DType::kI32) return ConvertQuad<T>(Load(As<int32_t>() + at, stride, count));
    const Quad<uint8_t> bytes = Load(As<uint8_t>() + at, stride, count);
    return dtype == DType::kBool ? NonZero<T>(bytes) : ConvertQuad<T>(bytes);
  }

  template <typename T>
  OARLOCK_HD void Write(const Quad<T>& x, int64_t at, int count) const {
    if (dtype == DType::kF32) return Store(ConvertQuad<float>(x), As<float>() + at, 1, count);
    if (dtype == DType::kI64) return Store(ConvertQuad<int64_t>(x), As<int64_t>() + at, 1, count);
    if (dtype == DType::kI32) return Store(ConvertQuad<int32_t>(x), As<int32_t>() + at, 1, count);
    Store(dtype == DType::kBool ? NonZero<uint8_t>(x) : ConvertQuad<uint8_t>(x), As<uint8_t>() + at,
          1, count);
  }

  template <typename T>
  OARLOCK_HD T* As() const {
    return static_cast<T*>(data);
  }

  void* data;
  DType dtype;
};

// Axes count from the innermost.
inline constexpr int kMaxChainAxes = 6;
using Position = int64_t[kMaxChainAxes];

struct Access {
  Elements elements;
  int64_t strides[kMaxChainAxes];
};

struct Instruction {
  enum Kind : uint8_t { kRead, kApply, kWrite };

  Kind kind;
  uint8_t arity;
  uint8_t target;                // A register.
  uint8_t arguments[kMaxArity];  // Registers, then constants.
  uint16_t number;               // Of the access or the formula.
};

// It travels as a kernel's parameter, which has room for 4 KiB.
template <typename T>
struct Program {
  static constexpr int kRegisters = 16;
  static constexpr int kConstants = 48;
  static constexpr int kAccesses = 16;
  static constexpr int kInstructions = 64;

  // Along the first axis, an item has four elements.
  OARLOCK_HD int64_t Items(int axis) const { return axis == 0 ? quads : axes[axis]; }

  // Sets the axes in `mask` from the number of an item among them.
  OARLOCK_HD void Locate(int64_t item, uint32_t mask, Position& at) const {
    OARLOCK_UNROLL
    for (int axis = 0; axis < kMaxChainAxes; ++axis) {
      if ((mask >> axis & 1) == 0) continue;
      at[axis] = (mask >> axis == 1 ? item : TakeDigit(item, Items(axis))) * (axis ? 1 : kLanes);
    }
  }

  // Returns the value of `result`.
  OARLOCK_HD Quad<T> Run(const Position& at) const {
    const int count = LanesAt(at[0], axes[0]);
    Quad<T> registers[kRegisters];
    for (int next = 0; next < length; ++next) {
      const Instruction& step = instructions[next];
      Quad<T> in[kMaxArity];
      OARLOCK_UNROLL
      for (int i = 0; i < kMaxArity; ++i) {
        if (i < step.arity) in[i] = Fetch(registers, step.arguments[i]);
      }
      if (step.kind == Instruction::kApply) {
        Quad<T> out;
        Formulas<T>::With(step.number, Applier{in, out});
        registers[step.target] = out;
        continue;
      }
      const Access& access = accesses[step.number];
      int64_t offset = 0;
      OARLOCK_UNROLL
      for (int axis = 0; axis < kMaxChainAxes; ++axis) {
        if (axis < rank) offset += at[axis] * access.strides[axis];
      }
      if (step.kind == Instruction::kRead) {
        registers[step.target] = access.elements.template Read<T>(offset, access.strides[0], count);
      } else {
        access.elements.Write(in[0], offset, count);
      }
    }
    return Fetch(registers, result);
  }

  int rank;
  int length;
  int result;
  int64_t quads;
  int64_t axes[kMaxChainAxes];
  Instruction instructions[kInstructions];
  Access accesses[kAccesses];
  T constants[kConstants];

 private:
  struct Applier {
    using V = typename Formulas<T>::V;

    template <typename Formula>
    OARLOCK_HD void operator()(const char*, Formula formula) const {
      Each(formula, std::make_integer_sequence<int, kArity<Formula, V>>());
    }
    template <typename Formula, int... kIndex>
    OARLOCK_HD void Each(Formula formula, std::integer_sequence<int, kIndex...>) const {
      OARLOCK_UNROLL
      for (int i = 0; i < kLanes; ++i) out[i] = static_cast<T>(V(formula(V(in[kIndex][i])...)));
    }

    const Quad<T> (&in)[kMaxArity];
    Quad<T>& out;
  };

  OARLOCK_HD Quad<T> Fetch(const Quad<T>* registers, int argument) const {
    return argument < kRegisters ? registers[argument] : Splat(constants[argument - kRegisters]);
  }
};

template <typename T>
struct MapChain {
  OARLOCK_HD void operator()(int64_t item) const {
    Position at = {};
    program.Locate(item, (1U << program.rank) - 1, at);
    program.Run(at);
  }

  Program<T> program;
};

// As on the CPU, floats are added up in f64.
template <typename T>
using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

template <typename T>
struct Folder {
  OARLOCK_HD T identity() const {
    using Limits = std::numeric_limits<T>;
    if (fold == Fold::kMax) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
    if (fold == Fold::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    return fold == Fold::kProduct ? 1 : 0;
  }
  OARLOCK_HD T operator()(T a, T b) const {
    if (fold == Fold::kSum) return a + b;
    if (fold == Fold::kProduct) return a * b;
    return Comparisons<T>::IsNan(b) || (fold == Fold::kMax ? b > a : b < a) ? b : a;
  }

  Fold fold;
};

// Each result is first computed as `parts` partial ones, in a fixed order and with no atomics, so
// that a run is repeatable. They lie side by side if the innermost axis is reduced.
template <typename T>
struct Partials {
  OARLOCK_HD T& At(int64_t result, int64_t part) const {
    return data[across ? result * parts + part : part * results + result];
  }

  T* data;
  int64_t results;
  int64_t parts;
  bool across;
  Folder<T> folder;
};

template <typename T>
struct ReduceChain {
  OARLOCK_HD void operator()(int64_t item) const {
    const int64_t fast = TakeDigit(item, partials.across ? partials.parts : kept_items);
    const int64_t part = partials.across ? fast : item;
    Position at = {};
    program.Locate(partials.across ? item : fast, kept, at);
    int64_t result = 0;
    OARLOCK_UNROLL
    for (int axis = kMaxChainAxes - 1; axis >= 0; --axis) {
      if (kept >> axis & 1) result = result * program.axes[axis] + at[axis];
    }
    const Folder<Total<T>> folder = partials.folder;
    Quad<Total<T>> totals = Splat(folder.identity());
    for (int64_t next = part; next < reduced_items; next += partials.parts) {
      program.Locate(next, ((1U << program.rank) - 1) & ~kept, at);
      const Quad<T> x = program.Run(at);
      const int count = LanesAt(at[0], program.axes[0]);
      OARLOCK_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (i < count) totals[i] = folder(totals[i], x[i]);
      }
    }
    if (partials.across) {
      partials.At(result, part) =
          folder(folder(totals[0], totals[1]), folder(totals[2], totals[3]));
    } else {
      Store(totals, &partials.At(result, part), 1, LanesAt(at[0], program.axes[0]));
    }
  }

  Program<T> program;
  uint32_t kept;  // A bit for each axis.
  int64_t kept_items;
  int64_t reduced_items;
  Partials<Total<T>> partials;
};

// A row functor, with a row for each result.
template <typename T>
struct FinishReduction {
  template <typename Team>
  OARLOCK_HD void operator()(int64_t row, const Team& team) const {
    T total = team.Reduce(partials.parts, partials.folder.identity(), partials.folder,
                          [&](int64_t part) { return partials.At(row, part); });
    if (divisor != 1 && (divisor != 0 || !std::is_integral_v<T>)) total /= divisor;
    if (team.leads()) target.Write(Splat(total), row, 1);
  }

  Partials<T> partials;
  T divisor;
  Elements target;
};

}  // namespace oarlock::cuda
