// A kernel prepares once for its operands' types, then runs on read-only inputs and writable
// outputs. It cannot keep, share or rebind storage, so it cannot make a hidden alias.
//
//   absl::StatusOr<Kernel> PrepareNegate(KernelSetup& setup) {
//     const Operand x = setup.In("X");
//     const Result out = setup.Out("Out");
//     return Kernel([=](KernelArgs& args) {
//       for (int64_t i = 0; i < x.type.size(); ++i) args.Out<float>(out)[i] =
//       -args.In<float>(x)[i]; return absl::OkStatus();
//     });
//   }
//   OARLOCK_KERNELS { RegisterKernel(Device::kCpu, "negate", PrepareNegate); }
//
// What a kernel may assume:
//  - Its op passed its shape rule with these types, and every operand's dimensions are numbers.
//  - Memory is aligned to the element size only (workspace to kAlignment); outputs hold garbage.
//  - An output overlaps an input only as its schema's InPlace, View or Parts allows. If all its
//    results are views it is not called, unless it has Trait::kSetsLod; otherwise it copies
//    with CopyBytes, which skips what is already in place. Its bits must not depend on any of this.
//  - It may be prepared and never run, as by `plan`: do costly work, such as packing a constant
//    weight, on the first run. After that it should not allocate.
//  - A result takes the LoD of the first operand that has as many rows, unless SetLod is called.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "ir/op_view.h"

namespace oarlock {

class Stream;
class WeightCache;

// Stands for a back end (kernels/backend.h). The default is that of the first.
enum class Device : uint8_t { kCpu, kCuda, kReference };

// What a kernel is prepared for. On a GPU its operands, but for setup data, its results and its
// workspace lie on the device, and it only puts work on the stream.
struct DeviceContext {
  Device device = Device::kCpu;
  Stream* stream = nullptr;        // Null if the kernel will not run.
  WeightCache* weights = nullptr;  // Null if no other kernel shares the constant operands.
};

struct Operand {
  int index = -1;
  Type type;              // For SelectedRows, the dimensions are those of the rows that it holds.
  bool constant = false;  // It has the same elements on every run.

  explicit operator bool() const { return index >= 0; }
};

struct Result {
  int index = -1;
  Type type;          // If it is not static, the kernel calls Allocate.
  bool read = false;  // If not, it has memory but need not be computed.

  explicit operator bool() const { return index >= 0; }
};

// The operands that a kernel reads as they lie, though they are not aligned or not dense.
struct OperandLayouts {
  int unaligned = -1;
  std::vector<std::pair<int, int>> gaps;  // An operand and an axis.
};

class KernelSetup : public OpView {
 public:
  // `constant` tells by position which operands are.
  KernelSetup(const Op& op, const OpFacts& facts, std::function<bool(int)> constant,
              DeviceContext target)
      : OpView(op, facts), constant_(std::move(constant)), target_(target) {}

  Device device() const { return target_.device; }
  Stream* stream() const { return target_.stream; }
  const DeviceContext& target() const { return target_; }

  // False if absent, and for a result also if the schema says that it is Unwritten.
  Operand In(std::string_view slot, int index = 0) const;
  Result Out(std::string_view slot, int index = 0) const;
  std::vector<Operand> Ins(std::string_view slot) const;
  std::vector<Result> Outs(std::string_view slot) const;

  // Reserves scratch memory in the plan, and returns its aligned offset in KernelArgs::workspace().
  int64_t ReserveWorkspace(int64_t bytes);
  int64_t workspace_bytes() const { return workspace_bytes_; }

  // The executor spares the operand a copy.
  void TakeUnaligned(const Operand& operand) { layouts_.unaligned = operand.index; }
  // The same if it grows along this axis, and so has gaps (KernelArgs::Pitch).
  void TakeGaps(const Operand& operand, int axis) {
    layouts_.gaps.emplace_back(operand.index, axis);
  }
  const OperandLayouts& layouts() const { return layouts_; }

 private:
  std::function<bool(int)> constant_;
  DeviceContext target_;
  int64_t workspace_bytes_ = 0;
  OperandLayouts layouts_;
};

class KernelArgs {
 public:
  // Null if absent.
  template <typename T = std::byte>
  const T* In(const Operand& operand) const {
    return operand ? static_cast<const T*>(inputs_[operand.index]) : nullptr;
  }
  template <typename T = std::byte>
  T* Out(const Result& result) const {
    return result ? static_cast<T*>(outputs_[result.index]) : nullptr;
  }
  template <typename T = std::byte>
  T* workspace(int64_t offset = 0) const {
    return reinterpret_cast<T*>(workspace_ + offset);
  }

  // Sizes a result that depends on data or LoD; Out then gives its memory. Does nothing for an
  // absent result, and only checks the dimensions of a static one.
  virtual absl::Status Allocate(const Result& result, const Dims& dims) = 0;

  // The bytes from one index of the axes before that of TakeGaps to the next; 0 if it is dense.
  virtual int64_t Pitch(const Operand&) const { return 0; }

  virtual const Lod& lod(const Operand& operand) const = 0;
  virtual void SetLod(const Result& result, Lod lod) = 0;
  virtual const Rows* rows(const Operand& operand) const = 0;  // Null unless SelectedRows.
  virtual void SetRows(const Result& result, Rows rows) = 0;

  // A new seed on each call, decided by the run's seed and the calls before it.
  virtual uint64_t NextSeed() = 0;

  Stream& stream() const { return *stream_; }  // Only on a GPU.

 protected:
  ~KernelArgs() = default;

  const void* const* inputs_ = nullptr;
  void* const* outputs_ = nullptr;
  std::byte* workspace_ = nullptr;
  Stream* stream_ = nullptr;
};

// May be `mutable`; it is never copied once it has run, nor called from two threads at once.
// Its errors, such as an index out of range, need not name the op: the executor does.
using Kernel = std::function<absl::Status(KernelArgs&)>;
// Returns Unsupported(...), naming the element type or attribute, for what it leaves out.
using KernelFactory = std::function<absl::StatusOr<Kernel>(KernelSetup&)>;

void RegisterKernel(Device device, std::string_view type, KernelFactory factory);
const KernelFactory* FindKernel(Device device, std::string_view type);

inline void CopyBytes(void* target, const void* source, int64_t bytes) {
  if (target != source && bytes > 0) std::memcpy(target, source, bytes);
}

// Its body runs when the program starts. Once per file.
#define OARLOCK_KERNELS                                                              \
  [[gnu::cold]] static void RegisterKernels();                                       \
  [[maybe_unused]] static const bool kKernelsRegistered = (RegisterKernels(), true); \
  static void RegisterKernels()

}  // namespace oarlock
