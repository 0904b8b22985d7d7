#include "runtime/append.h"

#include "ir/dims.h"

namespace oarlock {
namespace {

class AppendStep final : public Step {
 public:
  AppendStep(const Op& op, Machine& machine, std::unique_ptr<Step> otherwise)
      : machine_(machine),
        result_(machine[op.results()[0]]),
        listed_axis_(op.attrs().Int("axis")),
        otherwise_(std::move(otherwise)) {
    for (const Use& use : op.operands()) parts_.push_back(&machine[use]);
  }

  absl::Status Run() override {
    const Cell& first = *parts_[0];
    const int axis = NormalizeAxis(listed_axis_, first.type.rank()).value_or(-1);
    const Type type = axis < 0 || machine_.has_lod ? Type() : Joined(axis);
    if (type.byte_size() <= 0) return otherwise_->Run();

    const int64_t runs = Product(type.dims(), 0, axis);
    const int64_t wanted = type.byte_size() / runs;
    // Of two values that continue one tensor, only the first finds it ending where it does.
    const Growth own = first.chunk ? first.chunk->growth : Growth();
    const bool in_place = own.runs == runs && own.axis == axis && own.pitch >= wanted &&
                          own.filled * runs == first.byte_size();
    ChunkRef chunk = first.chunk;
    if (!in_place) {
      const auto pitch = static_cast<int64_t>(llvm::alignTo(wanted + wanted / 2, kAlignment));
      chunk = Chunk::Own(runs * pitch);
      chunk->growth = {axis, runs, pitch};
    }
    for (const Cell* part : std::span(parts_).subspan(in_place ? 1 : 0)) Append(*part, *chunk);
    result_ = {.data = chunk->data(), .type = type, .chunk = chunk};
    return absl::OkStatus();
  }

 private:
  // False if the parts do not fit.
  Type Joined(int axis) const {
    const Type first = parts_[0]->type;
    Dims dims = first.dims();
    Dim length = 0;
    for (const Cell* part : parts_) {
      if (!part->type.IsStatic() || part->type.rank() != first.rank()) return {};
      length += dims[axis] = part->type.dim(axis);
      if (part->type.dims() != dims || part->type.dtype() != first.dtype()) return {};
    }
    dims[axis] = length;
    return first.WithDims(dims);
  }

  void Append(const Cell& part, Chunk& chunk) {
    Growth& growth = chunk.growth;
    const bool alike = part.has_gaps() && part.chunk->growth.axis == growth.axis;
    const Cell source = alike ? part : machine_.WithoutGaps(part);
    const int64_t bytes = part.byte_size() / growth.runs;
    CopyRuns(chunk.data() + growth.filled, growth.pitch, source.data,
             alike ? part.chunk->growth.pitch : bytes, growth.runs, bytes);
    growth.filled += bytes;
  }

  Machine& machine_;
  Cell& result_;
  const int64_t listed_axis_;
  const std::unique_ptr<Step> otherwise_;
  std::vector<const Cell*> parts_;
};

}  // namespace

std::unique_ptr<Step> MakeAppendStep(const Op& op, Machine& machine,
                                     std::unique_ptr<Step> otherwise) {
  return std::make_unique<AppendStep>(op, machine, std::move(otherwise));
}

}  // namespace oarlock
