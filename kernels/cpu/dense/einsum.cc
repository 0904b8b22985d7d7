// An einsum, and each of its gradients, is one batched matrix product between rearrangements.
#include "ops/paddle/einsum.h"

#include <algorithm>

#include "kernels/cpu/dense/gemm.h"
#include "kernels/cpu/tensor/strided_loop.h"

namespace oarlock::tensor_ops {
namespace {

struct Labelled {
  bool Has(int label) const { return std::ranges::count(labels, label) > 0; }

  Labels labels;
  Dims dims;
};

// Copies elements to the places with their labels. Sums over the labels that the target lacks, and
// repeats along those that the source lacks.
class Move {
 public:
  Move(const Equation& equation, const Labelled& source, const Labelled& target, DType dtype)
      : order_(Order(source, target)),
        loop_(Along(equation, source), Along(equation, target), dtype),
        bytes_(Type(dtype, target.dims).byte_size()),
        add_(*AdderFor(dtype)) {
    const Selection places = Along(equation, target);
    empty_ = places.size() == 0;
    one_to_one_ = places.dims == target.dims && order_ == target.labels;
  }

  void Run(const std::byte* source, std::byte* target) const {
    if (one_to_one_) return loop_.Copy(source, target);
    FillZeros(target, bytes_);
    if (!empty_) loop_.Add(add_, source, target);
  }

 private:
  static Labels Order(const Labelled& source, const Labelled& target) {
    Labels order;
    for (const Labels& labels : {target.labels, source.labels}) {
      for (const int label : labels) {
        if (std::ranges::count(order, label) == 0) order.push_back(label);
      }
    }
    return order;
  }

  Selection Along(const Equation& equation, const Labelled& tensor) const {
    const Selection whole = Selection::Whole(tensor.dims);
    Selection selection;
    for (const int label : order_) {
      selection.dims.push_back(equation.lengths.at(label));
      int64_t& stride = selection.strides.emplace_back();
      for (size_t axis = 0; axis < tensor.dims.size(); ++axis) {
        if (tensor.labels[axis] == label && tensor.dims[axis] != 1) stride += whole.strides[axis];
      }
    }
    return selection;
  }

  Labels order_;
  StridedLoop loop_;
  int64_t bytes_;
  Adder add_;
  bool empty_;
  bool one_to_one_;
};

void Multiply(int64_t m, int64_t n, int64_t k, const float* a, const float* b, float* c) {
  Gemm(false, false, m, n, k, 1, a, k, b, n, 0, c, n);
}

void Multiply(int64_t m, int64_t n, int64_t k, const double* a, const double* b, double* c) {
  std::fill_n(c, m * n, 0);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t p = 0; p < k; ++p) {
      for (int64_t j = 0; j < n; ++j) c[i * n + j] += a[i * k + p] * b[p * n + j];
    }
  }
}

struct Factor {
  Operand operand;
  Labels labels;
};

// Of one factor or two.
absl::StatusOr<Kernel> Contraction(KernelSetup& setup, const Equation& equation,
                                   const std::vector<Factor>& factors, const Result& out,
                                   const Labels& labels) {
  OARLOCK_RETURN_IF_ERROR(RequireStatic(out));
  const DType dtype = out.type.dtype();
  const Operand x = factors.front().operand;
  const Operand y = factors.back().operand;
  const Labelled a = {factors.front().labels, x.type.dims()};
  const Labelled b = {factors.back().labels, y.type.dims()};
  const Labelled c = {labels, out.type.dims()};
  return ForFloats(dtype, [&]<typename T>(T) -> absl::StatusOr<Kernel> {
    if (factors.size() == 1) {
      return Kernel([=, move = Move(equation, a, c, dtype)](KernelArgs& args) {
        move.Run(args.In(x), args.Out(out));
        return absl::OkStatus();
      });
    }
    // As [batch, m, k], [batch, k, n] and [batch, m, n].
    Labelled packed[3];
    const auto group = [&](bool in_a, bool in_b, bool in_c) {
      Dims dims;
      for (const auto& [label, length] : equation.lengths) {
        if (a.Has(label) != in_a || b.Has(label) != in_b || c.Has(label) != in_c) continue;
        dims.push_back(length);
        for (int i = 0; const bool in : {in_a, in_b, in_c}) {
          Labelled& part = packed[i++];
          if (in) part.labels.push_back(label);
          if (in) part.dims.push_back(length);
        }
      }
      return Product(dims);
    };
    const int64_t batch = group(true, true, true);
    const int64_t m = group(true, false, true);
    const int64_t k = group(true, true, false);
    const int64_t n = group(false, true, true);
    Dims at;
    for (const Labelled& part : packed) {
      const Type type(dtype, {Product(part.dims)});
      OARLOCK_REQUIRE(type.IsStatic(), "a broadcast operand is past the limits on size");
      at.push_back(setup.ReserveWorkspace(type.byte_size()));
    }
    return Kernel([=, pack_a = Move(equation, a, packed[0], dtype),
                   pack_b = Move(equation, b, packed[1], dtype),
                   unpack = Move(equation, packed[2], c, dtype)](KernelArgs& args) {
      pack_a.Run(args.In(x), args.workspace(at[0]));
      pack_b.Run(args.In(y), args.workspace(at[1]));
      for (int64_t i = 0; i < batch && m * n > 0; ++i) {
        Multiply(m, n, k, args.workspace<T>(at[0]) + i * m * k,
                 args.workspace<T>(at[1]) + i * k * n, args.workspace<T>(at[2]) + i * m * n);
      }
      unpack.Run(args.workspace(at[2]), args.Out(out));
      return absl::OkStatus();
    });
  });
}

Kernel InTurn(const std::vector<Kernel>& steps) {
  return [steps](KernelArgs& args) -> absl::Status {
    for (const Kernel& step : steps) OARLOCK_RETURN_IF_ERROR(step(args));
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareEinsum(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Equation equation, ReadEquation(setup, "Operands"));
  std::vector<Factor> factors;
  std::vector<Kernel> steps;
  for (int i = 0; i < std::ssize(equation.operands); ++i) {
    const Operand x = setup.In("Operands", i);
    factors.push_back({x, equation.operands[i]});
    if (const Result cache = setup.Out("InnerCache", i); cache.read) {
      steps.emplace_back([=](KernelArgs& args) {
        CopyBytes(args.Out(cache), args.In(x), x.type.byte_size());
        return absl::OkStatus();
      });
    }
  }
  if (const Result out = setup.Out("Out")) {
    OARLOCK_ASSIGN_OR_RETURN(steps.emplace_back(),
                             Contraction(setup, equation, factors, out, equation.result));
  }
  return InTurn(steps);
}

absl::StatusOr<Kernel> PrepareEinsumGrad(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Equation equation, ReadEquation(setup, "InnerCache"));
  std::vector<Kernel> steps;
  for (int i = 0; i < std::ssize(equation.operands); ++i) {
    const Result gradient = setup.Out("Operands@GRAD", i);
    if (!gradient) continue;
    std::vector<Factor> factors = {{setup.In("Out@GRAD"), equation.result}};
    if (equation.operands.size() == 2)
      factors.push_back({setup.In("InnerCache", 1 - i), equation.operands[1 - i]});
    OARLOCK_ASSIGN_OR_RETURN(steps.emplace_back(),
                             Contraction(setup, equation, factors, gradient, equation.operands[i]));
  }
  return InTurn(steps);
}

}  // namespace

OARLOCK_KERNELS {
  RegisterAll("einsum", PrepareEinsum);
  RegisterAll("einsum_grad", PrepareEinsumGrad);
}

}  // namespace oarlock::tensor_ops
