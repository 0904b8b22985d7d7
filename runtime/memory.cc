#include "runtime/memory.h"

#include <algorithm>

#include "kernels/backend.h"

namespace oarlock {

Tensor Over(const Tensor& tensor, std::shared_ptr<const std::byte> elements) {
  Tensor moved(tensor.dtype(), tensor.dims(), std::move(elements));
  moved.lod = tensor.lod;
  moved.rows = tensor.rows;
  return moved;
}

std::shared_ptr<std::byte> Memory::Reserve(int64_t bytes, bool on_device) const {
  return on_device ? stream->Allocate(bytes) : AllocateBytes(bytes);
}

void Memory::Copy(void* target, bool target_on_device, const void* source, bool source_on_device,
                  int64_t bytes) const {
  if (target_on_device) {
    source_on_device ? stream->Copy(target, source, bytes) : stream->Upload(target, source, bytes);
  } else {
    source_on_device ? stream->Download(target, source, bytes) : CopyBytes(target, source, bytes);
  }
}

Tensor Memory::Bring(const Tensor& tensor, bool from_device, bool to_device) const {
  if (from_device == to_device || !tensor) return tensor;
  Tensor brought(tensor.dtype(), tensor.dims(), Reserve(tensor.byte_size(), to_device));
  Copy(brought.mutable_data(), to_device, tensor.data(), from_device, tensor.byte_size());
  brought.lod = tensor.lod;
  return brought;
}

void Memory::Poison(void* data, bool on_device, int64_t bytes) const {
  constexpr std::byte kPoison{0xff};
  if (on_device) return stream->Fill(data, bytes, {&kPoison, 1});
  std::fill_n(static_cast<std::byte*>(data), bytes, kPoison);
}

absl::Status Memory::status() const { return stream ? stream->status() : absl::OkStatus(); }

}  // namespace oarlock
