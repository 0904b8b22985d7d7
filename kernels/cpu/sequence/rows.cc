// Kernels that move the rows of sequences, or only change their offsets.
#include <algorithm>

#include "kernels/cpu/tensor/offsets.h"
#include "kernels/cpu/tensor/picks.h"

namespace oarlock::tensor_ops {
namespace {

// The result of such an op: for each of its rows, the operand's row that it copies.
struct RowPlan {
  void Append(int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) rows.push_back(row);
  }

  Dims leading;  // The dimensions that count rows, if there is more than one.
  std::vector<int64_t> rows;
  Lod lod;
};

using RowPlanner = std::function<absl::Status(const KernelArgs&, RowPlan&)>;
using RowRule = RowPlanner (*)(KernelSetup&);

RowPlanner PlanExpand(KernelSetup& setup) {
  return [x = setup.In("X"), y = setup.In("Y"), listed = setup.Int("ref_level")](
             const KernelArgs& args, RowPlan& plan) -> absl::Status {
    const Lod& levels = args.lod(y);
    OARLOCK_REQUIRE(listed >= -1 && listed < std::ssize(levels) && !levels.empty(),
                    "Y has no sequence offsets at level ", listed);
    const Offsets repeats = listed < 0 ? levels.back() : levels[listed];
    plan.lod = args.lod(x);
    if (repeats.size() <= 1) {
      plan.Append(0, x.type.dim(0));
      return absl::OkStatus();
    }
    Offsets own;
    if (!plan.lod.empty()) {
      OARLOCK_ASSIGN_OR_RETURN(own, RowOffsets(args, x));
      plan.lod = {{0}};
    }
    const int64_t count = own.empty() ? x.type.dim(0) : SequenceCount(own);
    OARLOCK_REQUIRE(count == SequenceCount(repeats), "X has ", count, " sequences, but Y has ",
                    SequenceCount(repeats));
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t copy = repeats[i]; copy < repeats[i + 1]; ++copy) {
        plan.Append(own.empty() ? i : own[i], own.empty() ? i + 1 : own[i + 1]);
        if (!own.empty()) plan.lod[0].push_back(std::ssize(plan.rows));
      }
    }
    return absl::OkStatus();
  };
}

RowPlanner PlanExpandAs(KernelSetup& setup) {
  return [x = setup.In("X"), y = setup.In("Y")](const KernelArgs& args,
                                                RowPlan& plan) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, y));
    OARLOCK_REQUIRE(SequenceCount(offsets) == x.type.dim(0), "X is ", x.type, ", but Y has ",
                    SequenceCount(offsets), " sequences");
    for (int64_t i = 0; i < SequenceCount(offsets); ++i) plan.rows.resize(offsets[i + 1], i);
    plan.lod = args.lod(y);
    return absl::OkStatus();
  };
}

RowPlanner PlanReverse(KernelSetup& setup) {
  return [x = setup.In("X")](const KernelArgs& args, RowPlan& plan) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, x));
    for (int64_t i = 0; i < SequenceCount(offsets); ++i) {
      plan.Append(offsets[i], offsets[i + 1]);
      std::reverse(plan.rows.begin() + offsets[i], plan.rows.end());
    }
    plan.lod = args.lod(x);
    return absl::OkStatus();
  };
}

RowPlanner PlanPad(KernelSetup& setup) {
  return [x = setup.In("X"), given = setup.Int("padded_length")](const KernelArgs& args,
                                                                 RowPlan& plan) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, x));
    const int64_t count = SequenceCount(offsets);
    int64_t length = std::max<int64_t>(given, 0);
    for (int64_t i = 0; i < count; ++i) length = std::max(length, offsets[i + 1] - offsets[i]);
    OARLOCK_REQUIRE(given < 0 || length == given, "a sequence of length ", length,
                    " is longer than padded_length ", given);
    for (int64_t i = 0; i < count; ++i) {
      plan.Append(offsets[i], offsets[i + 1]);
      plan.rows.resize((i + 1) * length, Picks::kNoRow);
    }
    plan.leading = {count, length};
    return absl::OkStatus();
  };
}

RowPlanner PlanUnpad(KernelSetup& setup) {
  return [x = setup.Input("X"), lengths = setup.In("Length")](const KernelArgs& args,
                                                              RowPlan& plan) -> absl::Status {
    plan.lod = {{0}};
    for (int64_t i = 0; i < x.dim(0); ++i) {
      const int64_t length = args.In<int64_t>(lengths)[i];
      OARLOCK_REQUIRE(length >= 0 && length <= x.dim(1), "length ", length, " does not fit ", x);
      plan.Append(i * x.dim(1), i * x.dim(1) + length);
      plan.lod[0].push_back(std::ssize(plan.rows));
    }
    return absl::OkStatus();
  };
}

Picks PicksOf(const RowPlan& plan, int64_t row_size, Type type) {
  return {.count = std::ssize(plan.rows), .block = row_size, .element_bytes = ElementBytes(type)};
}

KernelFactory MovingRows(RowRule rule, std::string_view slot = "Out") {
  return [rule, slot](KernelSetup& setup) {
    const Operand x = setup.In("X");
    const Operand padding = setup.In("PadValue");
    const Result out = setup.Out(slot);
    const Result lengths = setup.Out("Length");
    return Kernel([=, planner = rule(setup)](KernelArgs& args) -> absl::Status {
      RowPlan plan;
      OARLOCK_RETURN_IF_ERROR(planner(args, plan));
      if (lengths) OARLOCK_RETURN_IF_ERROR(WriteLengths(args, lengths, args.lod(x).back()));
      if (!out) return absl::OkStatus();
      if (plan.leading.empty()) plan.leading = {std::ssize(plan.rows)};
      Dims dims = out.type.dims();
      std::ranges::copy(plan.leading, dims.begin());
      OARLOCK_RETURN_IF_ERROR(args.Allocate(out, dims));
      const int64_t row_size = Product(dims, plan.leading.size(), dims.size());
      PicksOf(plan, row_size, x.type).Gather(plan.rows.data(), args.In(x), args.Out(out));
      const int64_t size = ElementBytes(x.type);
      for (int64_t i = 0; padding && i < std::ssize(plan.rows); ++i) {
        if (plan.rows[i] != Picks::kNoRow) continue;
        for (int64_t j = 0; j < row_size; j += padding.type.size()) {
          CopyBytes(args.Out(out) + (i * row_size + j) * size, args.In(padding),
                    padding.type.byte_size());
        }
      }
      args.SetLod(out, std::move(plan.lod));
      return absl::OkStatus();
    });
  };
}

SingleFactory ReturningRows(RowRule rule) {
  return [rule](KernelSetup& setup, const Result& x_grad) -> absl::StatusOr<Kernel> {
    const Operand x = setup.In("X");
    const Operand out_grad = setup.In("Out@GRAD");
    OARLOCK_ASSIGN_OR_RETURN(const Adder add, AdderFor(x_grad.type.dtype()));
    return Kernel([=, planner = rule(setup)](KernelArgs& args) -> absl::Status {
      RowPlan plan;
      OARLOCK_RETURN_IF_ERROR(planner(args, plan));
      const int64_t row_size = x.type.size() / x.type.dim(0);
      OARLOCK_REQUIRE(out_grad.type.size() == std::ssize(plan.rows) * row_size, "Out@GRAD is ",
                      out_grad.type, ", but Out has ", plan.rows.size(), " rows");
      FillZeros(args.Out(x_grad), x_grad.type.byte_size());
      PicksOf(plan, row_size, x_grad.type)
          .ScatterAdd(add, plan.rows.data(), args.In(out_grad), args.Out(x_grad));
      args.SetLod(x_grad, args.lod(x));
      return absl::OkStatus();
    });
  };
}

// Calls `copy(part, its row, row of the whole, count)` for each sequence. Returns the whole's
// offsets.
template <typename Copy>
absl::StatusOr<std::vector<int64_t>> Interleave(const KernelArgs& args,
                                                const std::vector<Operand>& parts, Copy copy) {
  OARLOCK_ASSIGN_OR_RETURN(const Offsets first, RowOffsets(args, parts[0]));
  for (const Operand& part : parts) {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, part));
    OARLOCK_REQUIRE(offsets.size() == first.size(),
                    "the operands differ in their number of sequences");
  }
  std::vector<int64_t> joined = {0};
  for (int64_t i = 0; i < SequenceCount(first); ++i) {
    joined.push_back(joined.back());
    for (size_t part = 0; part < parts.size(); ++part) {
      const Offsets offsets = args.lod(parts[part]).back();
      const int64_t length = offsets[i + 1] - offsets[i];
      copy(part, offsets[i], joined.back(), length);
      joined.back() += length;
    }
  }
  return joined;
}

absl::StatusOr<Kernel> PrepareConcat(KernelSetup& setup, const Result& out) {
  return Kernel([out, parts = setup.Ins("X")](KernelArgs& args) -> absl::Status {
    const int64_t bytes = out.type.byte_size() / out.type.dim(0);
    const auto copy = [&](size_t part, int64_t own, int64_t row, int64_t count) {
      CopyBytes(args.Out(out) + row * bytes, args.In(parts[part]) + own * bytes, count * bytes);
    };
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<int64_t> joined, Interleave(args, parts, copy));
    args.SetLod(out, {joined});
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareConcatGrad(KernelSetup& setup) {
  const Operand whole = setup.In("Out@GRAD");
  const int64_t bytes = Product(whole.type.dims(), 1, whole.type.rank()) * ElementBytes(whole.type);
  return Kernel([=, parts = setup.Ins("X"), gradients = setup.Outs("X@GRAD")](KernelArgs& args) {
    const auto copy = [&](size_t part, int64_t own, int64_t row, int64_t count) {
      if (part >= gradients.size() || !gradients[part]) return;
      CopyBytes(args.Out(gradients[part]) + own * bytes, args.In(whole) + row * bytes,
                count * bytes);
    };
    for (size_t i = 0; i < std::min(parts.size(), gradients.size()); ++i) {
      if (gradients[i]) args.SetLod(gradients[i], args.lod(parts[i]));
    }
    return Interleave(args, parts, copy).status();
  });
}

// The lengths are those of the gradient's sequences.
absl::StatusOr<Kernel> PrepareUnpadGrad(KernelSetup& setup, const Result& x_grad) {
  return Kernel([x_grad, out_grad = setup.In("Out@GRAD")](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, out_grad));
    const Type x = x_grad.type;
    const int64_t bytes = x.byte_size() / (x.dim(0) * x.dim(1));
    OARLOCK_REQUIRE(
        SequenceCount(offsets) == x.dim(0) && out_grad.type.byte_size() == offsets.back() * bytes,
        "the sequences of Out@GRAD are not those of ", x);
    FillZeros(args.Out(x_grad), x.byte_size());
    for (int64_t i = 0; i < x.dim(0); ++i) {
      const int64_t length = offsets[i + 1] - offsets[i];
      OARLOCK_REQUIRE(length <= x.dim(1), "length ", length, " does not fit ", x);
      CopyBytes(args.Out(x_grad) + i * x.dim(1) * bytes, args.In(out_grad) + offsets[i] * bytes,
                length * bytes);
    }
    args.SetLod(x_grad, {});
    return absl::OkStatus();
  });
}

using LodRule = std::function<absl::StatusOr<Lod>(const KernelArgs&)>;

Kernel Relabelling(const Operand& x, const Result& out, const LodRule& rule) {
  return [=](KernelArgs& args) -> absl::Status {
    if (!out) return absl::OkStatus();
    OARLOCK_ASSIGN_OR_RETURN(Lod lod, rule(args));
    CopyBytes(args.Out(out), args.In(x), x.type.byte_size());
    args.SetLod(out, std::move(lod));
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareLodReset(KernelSetup& setup) {
  const Operand x = setup.In("X");
  const Operand y = setup.In("Y");
  return Relabelling(
      x, setup.Out("Out"),
      [=, listed = setup.Ints("target_lod"),
       append = setup.Bool("append")](const KernelArgs& args) -> absl::StatusOr<Lod> {
        Lod lod = append ? args.lod(x) : Lod();
        if (!y) {
          lod.push_back(listed);
        } else if (!args.lod(y).empty()) {
          lod = args.lod(y);
        } else {
          OARLOCK_REQUIRE(y.type.dtype() == DType::kI32, "Y must have sequence offsets, or be i32");
          lod.emplace_back(args.In<int32_t>(y), args.In<int32_t>(y) + y.type.size());
        }
        OARLOCK_RETURN_IF_ERROR(CheckOffsets(lod.back(), x.type.dim(0)));
        return lod;
      });
}

absl::StatusOr<Kernel> PrepareReshape(KernelSetup& setup) {
  const Operand x = setup.In("X");
  const int64_t width = setup.Int("new_dim");
  return Relabelling(x, setup.Out("Out"), [=](const KernelArgs& args) -> absl::StatusOr<Lod> {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, x));
    Lod lod(1);
    for (int64_t offset : offsets) {
      OARLOCK_REQUIRE(offset * x.type.dim(1) % width == 0, "a sequence has no rows of length ",
                      width);
      lod[0].push_back(offset * x.type.dim(1) / width);
    }
    return lod;
  });
}

absl::StatusOr<Kernel> PrepareRestoreLod(KernelSetup& setup) {
  return Relabelling(setup.In("Out@GRAD"), setup.Out("X@GRAD"),
                     [x = setup.In("X")](const KernelArgs& args) { return args.lod(x); });
}

// Mask has an element for each sequence at `level`, or for each row if X has no offsets.
RowPlanner PlanSplit(KernelSetup& setup, bool wanted) {
  return [=, x = setup.In("X"), mask = setup.In("Mask"), level = setup.Int("level")](
             const KernelArgs& args, RowPlan& plan) -> absl::Status {
    const Lod& lod = args.lod(x);
    OARLOCK_REQUIRE(level >= 0 && (level == 0 || level < std::ssize(lod)),
                    "X has no sequence offsets at level ", level);
    int64_t count = x.type.dim(0);
    for (int64_t i = std::ssize(lod); i-- > level; count = SequenceCount(lod[i]))
      OARLOCK_RETURN_IF_ERROR(CheckOffsets(lod[i], count));
    OARLOCK_REQUIRE(mask.type.size() == count, "Mask is ", mask.type, ", but X has ", count,
                    " sequences");
    plan.lod.assign(lod.size() - level, {0});
    for (int64_t i = 0; i < count; ++i) {
      if ((args.In<uint8_t>(mask)[i] != 0) != wanted) continue;
      int64_t begin = i;
      int64_t end = i + 1;
      for (size_t depth = 0; depth < plan.lod.size(); ++depth) {
        const Offsets offsets = lod[level + depth];
        for (int64_t j = begin; j < end; ++j)
          plan.lod[depth].push_back(plan.lod[depth].back() + offsets[j + 1] - offsets[j]);
        begin = offsets[begin];
        end = offsets[end];
      }
      plan.Append(begin, end);
    }
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareSplit(KernelSetup& setup) {
  const auto chosen = MovingRows([](KernelSetup& op) { return PlanSplit(op, true); }, "OutTrue");
  const auto others = MovingRows([](KernelSetup& op) { return PlanSplit(op, false); }, "OutFalse");
  return Kernel([first = *chosen(setup), second = *others(setup)](KernelArgs& args) {
    OARLOCK_RETURN_IF_ERROR(first(args));
    return second(args);
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterAll("sequence_expand", MovingRows(PlanExpand));
  RegisterSingle("sequence_expand_grad", "X@GRAD", ReturningRows(PlanExpand));
  RegisterAll("sequence_expand_as", MovingRows(PlanExpandAs));
  RegisterSingle("sequence_expand_as_grad", "X@GRAD", ReturningRows(PlanExpandAs));
  RegisterAll("sequence_pad", MovingRows(PlanPad));
  RegisterSingle("sequence_pad_grad", "X@GRAD", ReturningRows(PlanPad));
  RegisterAll("sequence_unpad", MovingRows(PlanUnpad));
  RegisterSingle("sequence_unpad_grad", "X@GRAD", PrepareUnpadGrad);
  RegisterAll("sequence_reverse", MovingRows(PlanReverse, "Y"));
  RegisterSingle("sequence_concat", "Out", PrepareConcat);
  RegisterAll("sequence_concat_grad", PrepareConcatGrad);
  RegisterAll("lod_reset", PrepareLodReset);
  RegisterAll("sequence_reshape", PrepareReshape);
  RegisterAll("lod_reset_grad sequence_reshape_grad", PrepareRestoreLod);
  RegisterAll("split_lod_tensor", PrepareSplit);
}

}  // namespace oarlock::tensor_ops
