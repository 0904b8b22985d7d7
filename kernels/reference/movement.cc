// The primitives that make and move elements. They copy bytes, and so take any element type.
#include <algorithm>
#include <random>

#include "kernels/formulas/random_bits.h"
#include "kernels/reference/elements.h"

namespace oarlock::reference {
namespace {

// Where the elements of some shape lie in a tensor.
struct Strided {
  Dims strides;
  int64_t first = 0;
};

template <int64_t kBytes>
void CopyRow(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
             int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_step * kBytes, from + i * from_step * kBytes, kBytes);
}

void CopyElements(DType dtype, Dims dims, const std::byte* from, Strided source, std::byte* to,
                  Strided target) {
  const auto take_last = [](Dims& list) {
    const int64_t last = list.empty() ? 1 : list.back();
    if (!list.empty()) list.pop_back();
    return last;
  };
  const int64_t length = take_last(dims);
  const int64_t from_step = take_last(source.strides);
  const int64_t to_step = take_last(target.strides);
  if (length == 0) return;
  const auto bytes = static_cast<int64_t>(SizeOf(dtype));
  const auto copy = bytes == 1   ? CopyRow<1>
                    : bytes == 2 ? CopyRow<2>
                    : bytes == 4 ? CopyRow<4>
                    : bytes == 8 ? CopyRow<8>
                                 : CopyRow<16>;
  const std::vector<int64_t> sources = Offsets(dims, source.strides, source.first);
  const std::vector<int64_t> targets = Offsets(dims, target.strides, target.first);
  for (size_t i = 0; i < sources.size(); ++i)
    copy(from + sources[i] * bytes, from_step, to + targets[i] * bytes, to_step, length);
}

void Fill(Type type, const std::byte* element, std::byte* to) {
  CopyElements(type.dtype(), {type.size()}, element, {{0}}, to, {{1}});
}

// `edit` turns the operand's own strides into those by which the result reads it.
void RegisterReading(std::string_view name, void (*edit)(const OpView&, const Dims&, Strided&)) {
  RegisterPrimitive(name, [edit](KernelSetup& setup, Result out) {
    const Operand x = setup.In("X");
    Strided source = {StridesOf(x.type.dims())};
    edit(setup, x.type.dims(), source);
    return Kernel([=](KernelArgs& args) {
      const Dims& dims = out.type.dims();
      CopyElements(out.type.dtype(), dims, args.In(x), source, args.Out(out), {StridesOf(dims)});
      return absl::OkStatus();
    });
  });
}

void Broadcasting(const OpView& op, const Dims& dims, Strided& source) {
  const Dims axes = op.Ints("axes");
  Dims strides(op.Output("Out").rank());
  for (size_t i = 0; i < dims.size(); ++i) strides[axes[i]] = dims[i] == 1 ? 0 : source.strides[i];
  source.strides = strides;
}

void Transposing(const OpView& op, const Dims&, Strided& source) {
  Dims strides = op.Ints("order");
  for (int64_t& stride : strides) stride = source.strides[stride];
  source.strides = strides;
}

void Reversing(const OpView& op, const Dims& dims, Strided& source) {
  for (int64_t axis : op.Ints("axes")) {
    source.first += (dims[axis] - 1) * source.strides[axis];
    source.strides[axis] *= -1;
  }
}

// From `starts` on, with `gaps[i] + more` from each element to the next.
void Narrow(Strided& place, const Dims& starts, const Dims& gaps, int64_t more) {
  for (size_t i = 0; i < starts.size(); ++i) {
    place.first += starts[i] * place.strides[i];
    if (!gaps.empty()) place.strides[i] *= gaps[i] + more;
  }
}

void Slicing(const OpView& op, const Dims&, Strided& source) {
  Narrow(source, ListedDims(op, "starts", "Starts"), op.Ints("steps"), 0);
}

Kernel Writing(const Operand& x, const Result& out, const Strided& target) {
  return [=](KernelArgs& args) {
    const Dims& dims = x.type.dims();
    CopyElements(x.type.dtype(), dims, args.In(x), {StridesOf(dims)}, args.Out(out), target);
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PreparePad(KernelSetup& setup, Result out) {
  Strided target = {StridesOf(out.type.dims())};
  Narrow(target, ListedDims(setup, "before", "Before"), setup.Ints("between"), 1);
  return Kernel([=, value = setup.In("Value"),
                 write = Writing(setup.In("X"), out, target)](KernelArgs& args) {
    Fill(out.type, args.In(value), args.Out(out));
    return write(args);
  });
}

absl::StatusOr<Kernel> PrepareConcat(KernelSetup& setup, Result out) {
  const int64_t axis = setup.Int("axis");
  Strided target = {StridesOf(out.type.dims())};
  std::vector<Kernel> writes;
  for (const Operand& part : setup.Ins("X")) {
    writes.push_back(Writing(part, out, target));
    target.first += part.type.dim(axis) * target.strides[axis];
  }
  return Kernel([=](KernelArgs& args) {
    for (const Kernel& write : writes) OARLOCK_RETURN_IF_ERROR(write(args));
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareCopy(KernelSetup& setup, Result out) {
  return Kernel([=, x = setup.In("X")](KernelArgs& args) {
    CopyBytes(args.Out(out), args.In(x), out.type.byte_size());
    return absl::OkStatus();
  });
}

// Repeats `elements`, which `strides` lay out over the result.
absl::StatusOr<Kernel> Repeating(const Tensor& elements, const Result& out, const Dims& dims,
                                 const Dims& strides) {
  const Tensor stored = elements.Cast(out.type.dtype());
  if (!stored) return Unsupported("elements of type ", out.type.dtype(), " are not supported");
  return Kernel([=](KernelArgs& args) {
    CopyElements(stored.dtype(), dims, stored.data(), {strides}, args.Out(out), {StridesOf(dims)});
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareConstant(KernelSetup& setup, Result out) {
  const std::vector<double> reals = setup.Floats("elements");
  const Dims count = {std::ssize(reals)};
  return Repeating(IsInteger(out.type.dtype())
                       ? Tensor::FromInts(DType::kI64, count, setup.Ints("elements"))
                       : Tensor::FromDoubles(DType::kF64, count, reals),
                   out, {out.type.size()}, {count[0] > 1});
}

absl::StatusOr<Kernel> PrepareIota(KernelSetup& setup, Result out) {
  const int64_t axis = setup.Int("axis");
  const Dims length = {out.type.dim(axis)};
  Dims strides(out.type.rank());
  strides[axis] = 1;
  return Repeating(Tensor::FromInts(DType::kI64, length, Offsets(length, {1})), out,
                   out.type.dims(), strides);
}

absl::StatusOr<Kernel> PrepareDim(KernelSetup& setup, Result out) {
  return Kernel([=, length = setup.Input("X").dim(setup.Int("axis"))](KernelArgs& args) {
    *args.Out<int64_t>(out) = length;
    return absl::OkStatus();
  });
}

// With a seed of its own, it draws what Paddle does.
absl::StatusOr<Kernel> PrepareRandom(KernelSetup& setup, Result out) {
  // No more bits than the type holds, so that nothing is rounded up to 1.
  const DType dtype = out.type.dtype();
  const int bits = dtype == DType::kF64 ? 53 : dtype == DType::kF32 ? 24 : 8;
  return Kernel([=, seed = setup.Int("seed")](KernelArgs& args) {
    std::mt19937_64 engine(seed);
    const uint64_t key = seed != 0 ? 0 : args.NextSeed();
    return Store<double>(args, out, [&](double* result) {
      for (int64_t i = 0; i < out.type.size(); ++i) {
        const uint64_t drawn = seed != 0 ? engine()
                                         : uint64_t{elementwise::RandomWord(key, i)} << 32 |
                                               elementwise::RandomWord(~key, i);
        result[i] = std::ldexp(drawn >> (64 - bits), -bits);
      }
    });
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterReading("broadcast", Broadcasting);
  RegisterReading("transpose", Transposing);
  RegisterReading("reverse", Reversing);
  RegisterReading("slice", Slicing);
  RegisterPrimitive("pad", PreparePad);
  RegisterPrimitive("concat", PrepareConcat);
  RegisterPrimitive("reshape", PrepareCopy);
  RegisterPrimitive("stop_gradient", PrepareCopy);
  RegisterPrimitive("constant", PrepareConstant);
  RegisterPrimitive("iota", PrepareIota);
  RegisterPrimitive("dim", PrepareDim);
  RegisterPrimitive("random", PrepareRandom);
}

}  // namespace oarlock::reference
