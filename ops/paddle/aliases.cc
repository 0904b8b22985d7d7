// The ops that make two names share memory. They have no kernels: explicit-aliases replaces them.
#include "ops/paddle/aliases.h"

#include <algorithm>

#include "ir/schema.h"

namespace oarlock {
namespace {

constexpr int64_t kCpuAlignment = 4096;

absl::Status InferShareBuffer(ShapeContext& op) {
  OARLOCK_REQUIRE(op.InputCount("X") == op.OutputCount("Out"), "X and Out differ in length");
  for (int i = 0; i < op.InputCount("X"); ++i) op.Set("Out", i, op.Input("X", i));
  return absl::OkStatus();
}

absl::Status InferCoalesce(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const CoalescedLayout layout, LayOutCoalesced(op));
  for (int i = 0; i < std::ssize(layout.members); ++i) op.Set("Output", i, layout.members[i]);
  op.Set("FusedOutput", Type(layout.dtype, {layout.size}));
  return absl::OkStatus();
}

// An input that was never written takes its shape from the attributes.
absl::StatusOr<std::vector<Type>> MemberTypes(const OpView& op, DType dtype) {
  const std::vector<int64_t> ranks = op.Ints("concated_ranks");
  const std::vector<int64_t> shapes = op.Ints("concated_shapes");
  std::vector<Type> members = op.Inputs("Input");
  int64_t begin = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    const int64_t rank = i < ranks.size() ? ranks[i] : -1;
    const bool given = rank >= 0 && rank <= std::ssize(shapes) - begin;
    OARLOCK_REQUIRE(members[i] || given, "input ", i, " has no shape");
    members[i] =
        Type(dtype, members[i] ? members[i].dims()
                               : Dims(shapes.begin() + begin, shapes.begin() + begin + rank));
    begin += given ? rank : 0;
  }
  return members;
}

}  // namespace

absl::StatusOr<CoalescedLayout> LayOutCoalesced(const OpView& op) {
  OARLOCK_REQUIRE(op.InputCount("Input") == op.OutputCount("Output"),
                  "Input and Output differ in length");
  CoalescedLayout layout{static_cast<DType>(op.Int("dtype"))};
  OARLOCK_REQUIRE(SizeOf(layout.dtype) > 0, "dtype ", op.Int("dtype"), " is no element type");
  OARLOCK_ASSIGN_OR_RETURN(layout.members, MemberTypes(op, layout.dtype));
  if (!std::ranges::all_of(layout.members, &Type::IsStatic)) return layout;

  const int64_t custom_size = op.Int("user_defined_size_of_dtype");
  const int64_t element =
      custom_size > 0 ? custom_size : static_cast<int64_t>(SizeOf(layout.dtype));
  const int64_t alignment = !op.Bool("use_align")      ? 1
                            : op.Int("align_size") > 0 ? op.Int("align_size")
                                                       : kCpuAlignment;
  OARLOCK_REQUIRE(element <= kCpuAlignment && alignment <= kMaxTensorBytes,
                  "its alignment is out of range");
  layout.size = 0;
  for (Type member : layout.members) {
    layout.offsets.push_back(layout.size);
    layout.size += (member.size() * element + alignment - 1) / alignment * alignment / element;
    OARLOCK_REQUIRE(layout.size <= kMaxTensorBytes, "the fused buffer is past the limit on size");
  }
  return layout;
}

OARLOCK_SCHEMAS {
  Define("share_data")
      .Opaque("it makes names share memory")
      .In("X")
      .Out("Out")
      .Infer(SameType("X", "Out"))
      .HasEffect(Effect::kHiddenAlias);
  Define("share_buffer")
      .Opaque("it makes names share memory")
      .In("X*")
      .Out("Out* XOut*")
      .Attr("share_dims_and_dtype", AttrKind::kBools)
      .Unwritten("XOut", [](const OpView&) { return true; })
      .Infer(InferShareBuffer)
      .HasEffect(Effect::kHiddenAlias);
  Define("coalesce_tensor")
      .Opaque("it makes names share memory")
      .In("Input*")
      .Out("Output* FusedOutput")
      .RequiredAttr("dtype", AttrKind::kInt)
      .Attr("copy_data", false)
      .Attr("set_constant", false)
      .Attr("persist_output", false)
      .Attr("constant", 0.0)
      .Attr("use_align", true)
      .Attr("align_size", -1)
      .Attr("user_defined_size_of_dtype", -1)
      .Attr("concated_shapes", AttrKind::kLongs)
      .Attr("concated_ranks", AttrKind::kLongs)
      .MayBeUndefined("Input")
      .Infer(InferCoalesce)
      .HasEffect(Effect::kHiddenAlias);
}

}  // namespace oarlock
