#include "runtime/kernel_step.h"

#include <algorithm>
#include <list>

#include "absl/cleanup/cleanup.h"
#include "ir/devices.h"
#include "ir/infer.h"
#include "ir/regions.h"
#include "kernels/backend.h"
#include "kernels/weight_cache.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/xxhash.h"

namespace oarlock {
namespace {

// The preparations that an op keeps when its operands' types vary. In the top block they vary only
// from step to step, and each may hold tables as large as an image.
constexpr size_t kMaxVariants = 16;
constexpr size_t kMaxTopVariants = 4;

std::string_view BytesOf(const Cell& cell) {
  return cell.data ? std::string_view(reinterpret_cast<const char*>(cell.data), cell.byte_size())
                   : std::string_view();
}

bool Overlap(const Cell& a, const Cell& b) {
  return a.data && b.data && a.data < b.data + b.byte_size() && b.data < a.data + a.byte_size();
}

class KernelStep final : public Step, public KernelArgs {
 public:
  KernelStep(const Op& op, Machine& machine, PreparedKernel prepared)
      : op_(op),
        machine_(machine),
        on_device_(OnDevice(op)),
        multiplies_(HasTrait(op, Trait::kMatrixProduct)),
        fixed_(std::move(prepared)),
        in_(op.operands().size()),
        out_(op.results().size()),
        lod_set_(op.results().size()) {
    for (const Use& use : op.operands()) {
      operands_.push_back(&machine[use]);
      constant_.push_back(!fixed_.kernel && use.get() && machine.constants.contains(use.get()));
      if (IsSetupData(use)) setup_data_.push_back(&machine[use]);
    }
    only_views_ = !op.sharing().empty() && !HasTrait(op, Trait::kSetsLod);
    std::vector<const Sharing*> sharings(op.results().size());
    for (const Sharing& sharing : llvm::reverse(op.sharing())) {
      if (sharing.kind != Sharing::kAppend) sharings[sharing.result] = &sharing;
    }
    for (const Value& result : op.results()) {
      if (!op.Writes(result)) continue;
      const Sharing* sharing = sharings[result.index()];
      const auto is_given_away = [&](const Use& use) {
        return !machine.lends && !on_device_ && machine.last_fetches.contains(&use.user());
      };
      results_.push_back({&result, &machine[result], sharing, machine.IsPooled(result),
                          std::ranges::any_of(result.uses(), is_given_away)});
      const bool needs_kernel =
          result.HasUses() && result.type().byte_size() != 0 && result.type().size() != 0;
      only_views_ &= (sharing && sharing->kind == Sharing::kView) || !needs_kernel;
    }
    only_views_ &= op.IsPure();
    if (const auto workspace = machine.plan.workspaces.find(&op);
        workspace != machine.plan.workspaces.end()) {
      workspace_ = machine.Address({workspace->second});
    }
    inputs_ = in_.data();
    outputs_ = out_.data();
    stream_ = machine.stream;
  }

  absl::Status Run() override {
    if (on_device_) stream_->Blame(&op_);
    PreparedKernel* prepared = &fixed_;
    ChunkRef workspace;
    // A value with gaps is no setup data, which is read before it is known what the kernel takes.
    for (Cell* cell : setup_data_) {
      if (cell->has_gaps()) *cell = machine_.WithoutGaps(*cell);
    }
    if (!fixed_.kernel) {
      OARLOCK_ASSIGN_OR_RETURN(prepared, FindVariant());
      if (prepared->workspace_bytes > 0)
        workspace = machine_.pools[on_device_].Take(prepared->workspace_bytes);
      workspace_ = workspace ? workspace->data() : nullptr;
    }
    const absl::Cleanup restore = [&] { RestoreOperands(); };
    if (machine_.appends) CloseGaps(prepared->layouts);
    for (size_t i = 0; i < operands_.size(); ++i) in_[i] = operands_[i]->data;
    if (multiplies_) AlignWeights(prepared->layouts);
    for (const Output& output : results_) OARLOCK_RETURN_IF_ERROR(Place(output, *prepared));
    if (!only_views_)
      OARLOCK_RETURN_IF_ERROR(machine_.sanitize ? RunSanitized(*prepared)
                                                : prepared->kernel(*this));
    if (machine_.has_lod) InheritLods();
    if (machine_.observe) Observe();
    return on_device_ ? stream_->status() : absl::OkStatus();
  }

  absl::Status Allocate(const Result& result, const Dims& dims) override {
    if (!result) return absl::OkStatus();
    OARLOCK_ASSIGN_OR_RETURN(const Type type, AllocatedType(result.type, dims));
    const Value& value = op_.results()[result.index];
    Cell& cell = machine_[value];
    if (result.type.IsStatic()) return absl::OkStatus();
    OARLOCK_REQUIRE(machine_.IsPooled(value) || cell.type == type, value.name(), " should be ",
                    cell.type, ", but is ", type);
    if (machine_.IsPooled(value)) {
      Cell fresh = machine_.Allocate(type, on_device_);
      cell.on_device = on_device_;
      cell.data = fresh.data;
      cell.type = type;
      cell.chunk = std::move(fresh.chunk);
    }
    out_[result.index] = cell.data;
    return absl::OkStatus();
  }

  int64_t Pitch(const Operand& operand) const override {
    const Cell& cell = *operands_[operand.index];
    return cell.has_gaps() ? cell.chunk->growth.pitch : 0;
  }

  const Lod& lod(const Operand& operand) const override {
    static const Lod none;
    return operand && operands_[operand.index]->lod ? *operands_[operand.index]->lod : none;
  }
  const Rows* rows(const Operand& operand) const override {
    return operand ? operands_[operand.index]->rows.get() : nullptr;
  }

  void SetLod(const Result& result, Lod lod) override {
    if (!result) return;
    machine_[op_.results()[result.index]].lod =
        lod.empty() ? nullptr : std::make_shared<Lod>(std::move(lod));
    machine_.has_lod = true;
    lod_set_[result.index] = true;
  }
  void SetRows(const Result& result, Rows rows) override {
    if (result)
      machine_[op_.results()[result.index]].rows = std::make_shared<Rows>(std::move(rows));
  }
  uint64_t NextSeed() override { return machine_.seeds.Next(); }

 private:
  struct Output {
    const Value* value;
    Cell* cell;
    const Sharing* sharing;
    bool pooled;
    bool given_away;  // It is an output, which the caller gets without a copy.
  };
  struct Variant {
    std::vector<Type> types;
    std::vector<std::string> setup_data;
    PreparedKernel prepared;
  };

  // The op gets dense copies. The values stay as they are, so that they can go on growing.
  void CloseGaps(const OperandLayouts& layouts) {
    for (const Use& use : op_.operands()) {
      Cell& cell = machine_[use];
      if (!cell.has_gaps() || !use.ReadsData() ||
          llvm::is_contained(layouts.gaps, std::pair(use.index(), cell.chunk->growth.axis)))
        continue;
      with_gaps_.emplace_back(&cell, std::exchange(cell, machine_.WithoutGaps(cell)));
    }
  }

  void RestoreOperands() {
    for (auto& [cell, original] : with_gaps_) *cell = std::move(original);
    with_gaps_.clear();
  }

  // The weights of a product stay where they are mapped, since most kernels only pack them.
  void AlignWeights(const OperandLayouts& layouts) {
    for (int i = 0; i < std::ssize(in_); ++i) {
      const Cell& cell = *operands_[i];
      if (!cell.data || i == layouts.unaligned ||
          reinterpret_cast<uintptr_t>(cell.data) % SizeOf(cell.type.dtype()) == 0)
        continue;
      aligned_.resize(in_.size());
      if (!aligned_[i]) aligned_[i] = AlignedOnce(ViewOf(cell), *machine_.target.weights).data();
      in_[i] = aligned_[i];
    }
  }

  absl::StatusOr<PreparedKernel*> FindVariant() {
    const auto type_of = [](const Cell* cell) { return cell->type; };
    const auto bytes_of = [](const Cell* cell) { return BytesOf(*cell); };
    const auto found = std::ranges::find_if(variants_, [&](const Variant& variant) {
      return std::ranges::equal(variant.types, operands_, {}, {}, type_of) &&
             std::ranges::equal(variant.setup_data, setup_data_, {}, {}, bytes_of);
    });
    if (found != variants_.end()) {
      variants_.splice(variants_.begin(), variants_, found);
      return &found->prepared;
    }
    PreparedKernel prepared;
    if (only_views_) {
      OARLOCK_ASSIGN_OR_RETURN(prepared.results, ResultTypesFor(op_, operands_));
    } else {
      const auto constant = [&](int operand) { return constant_[operand]; };
      OARLOCK_ASSIGN_OR_RETURN(
          prepared, PrepareFor(op_, operands_, constant, TargetOf(op_, machine_.target)));
    }
    // The oldest gives its memory to the newest.
    if (variants_.size() < (op_.block().owner() ? kMaxVariants : kMaxTopVariants))
      variants_.emplace_back();
    variants_.splice(variants_.begin(), variants_, std::prev(variants_.end()));
    Variant& variant = variants_.front();
    variant.prepared = std::move(prepared);
    variant.types.clear();
    variant.setup_data.clear();
    for (const Cell* cell : operands_) variant.types.push_back(cell->type);
    for (const Cell* cell : setup_data_) variant.setup_data.emplace_back(BytesOf(*cell));
    return &variant.prepared;
  }

  absl::Status Place(const Output& output, const PreparedKernel& prepared) {
    const int index = output.value->index();
    const Type type = prepared.results.empty() ? output.value->type() : prepared.results[index];
    Cell& cell = *output.cell;
    if (!output.pooled) {
      OARLOCK_REQUIRE(type == cell.type || (type && !type.IsStatic()), output.value->name(),
                      " should be ", cell.type, ", but is ", type);
    } else if (const Cell* source = output.sharing ? operands_[output.sharing->operand] : nullptr;
               source && MayShare(*source, *output.sharing, type)) {
      cell = machine_.Keep(*source);
      cell.type = type;
    } else if (output.given_away && !only_views_ && type.IsStatic()) {
      cell = {.type = type, .chunk = Chunk::Own(type.byte_size())};
      cell.data = cell.chunk->data();
    } else {
      cell = type.IsStatic() ? machine_.Allocate(type, on_device_) : Cell();
      OARLOCK_REQUIRE(!only_views_ || !source || !source->defined(), "its result, of type ", type,
                      ", is no view of ", source->type);
    }
    out_[index] = cell.data;
    return absl::OkStatus();
  }

  // The analysis cannot see who else holds a pooled operand, so its count has the last word.
  static bool MayShare(const Cell& source, const Sharing& sharing, Type type) {
    if (!type.IsStatic() || source.type.byte_size() != type.byte_size()) return false;
    return sharing.kind == Sharing::kView ||
           (source.chunk && source.chunk->unique() && source.type.size() == type.size());
  }

  void InheritLods() {
    for (const Output& output : results_) {
      auto set = lod_set_[output.value->index()];
      if (!set) output.cell->lod = InheritedLod(operands_, output.cell->type);
      set = false;
    }
  }

  void Observe() const {
    const auto view = [](const Cell& cell) {
      return cell.data && cell.type.IsStatic() ? ViewOf(cell) : Tensor();
    };
    std::vector<Tensor> operands;
    for (const Use& use : op_.operands())
      operands.push_back(use.ReadsData() ? view(*operands_[use.index()]) : Tensor());
    std::vector<Tensor> results(out_.size());
    for (const Output& output : results_) results[output.value->index()] = view(*output.cell);
    machine_.observe(op_, operands, results);
  }

  uint64_t Hash(const Cell& cell) const {
    if (!cell.on_device || !cell.data) return llvm::xxh3_64bits(BytesOf(cell));
    std::string bytes(cell.byte_size(), 0);
    stream_->Download(bytes.data(), cell.data, cell.byte_size());
    return llvm::xxh3_64bits(bytes);
  }

  absl::Status RunSanitized(PreparedKernel& prepared) {
    std::vector<std::pair<const Use*, uint64_t>> hashes;
    for (const Use& use : op_.operands()) {
      const Cell& cell = *operands_[use.index()];
      if (!use.get() || !use.ReadsData()) continue;
      const auto overwrites = [&](const Output& output) {
        return output.sharing && output.sharing->kind == Sharing::kInPlace &&
               Overlap(*output.cell, cell);
      };
      if (std::ranges::none_of(results_, overwrites)) hashes.emplace_back(&use, Hash(cell));
    }
    for (const Output& output : results_) {
      if (!output.sharing && output.cell->data)
        machine_.Poison(output.cell->data, on_device_, output.cell->byte_size());
    }
    machine_.Poison(workspace_, on_device_, prepared.workspace_bytes);
    OARLOCK_RETURN_IF_ERROR(prepared.kernel(*this));
    for (const auto& [use, hash] : hashes) {
      if (hash == Hash(*operands_[use->index()]) || !machine_.status().ok()) continue;
      return absl::AbortedError(absl::StrCat("its kernel changed the input ", op_.SlotOf(*use).name,
                                             " (", use->get()->name(),
                                             "), which it did not declare"));
    }
    return absl::OkStatus();
  }

  const Op& op_;
  Machine& machine_;
  const bool on_device_;
  const bool multiplies_;
  PreparedKernel fixed_;
  std::list<Variant> variants_;  // The latest first.
  std::vector<const Cell*> operands_;
  std::vector<Cell*> setup_data_;
  std::vector<bool> constant_;
  std::vector<const void*> aligned_;
  std::vector<std::pair<Cell*, Cell>> with_gaps_;
  std::vector<Output> results_;
  std::vector<const void*> in_;
  std::vector<void*> out_;
  std::vector<bool> lod_set_;
  bool only_views_ = false;
};

}  // namespace

std::unique_ptr<Step> MakeKernelStep(const Op& op, Machine& machine, PreparedKernel prepared) {
  return std::make_unique<KernelStep>(op, machine, std::move(prepared));
}

}  // namespace oarlock
