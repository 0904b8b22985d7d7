// A large allocation fails here as it would on a small machine. That keeps mutants with huge
// tensors quick, and AddressSanitizer's own `new` would end the process where it should throw.
#include <algorithm>
#include <cstdlib>
#include <new>

namespace {

constexpr size_t kMaxTensorBytes = size_t{4} << 20;  // Tensors are what is aligned.
constexpr size_t kMaxOtherBytes = size_t{64} << 20;

}  // namespace

void* operator new(size_t bytes) {
  void* memory = bytes <= kMaxOtherBytes ? std::malloc(bytes) : nullptr;
  if (!memory) throw std::bad_alloc();
  return memory;
}

void* operator new(size_t bytes, std::align_val_t alignment) {
  const size_t limit = static_cast<size_t>(alignment) >= 64 ? kMaxTensorBytes : kMaxOtherBytes;
  void* memory = nullptr;
  if (bytes > limit ||
      posix_memalign(&memory, std::max(static_cast<size_t>(alignment), sizeof(void*)), bytes) != 0)
    throw std::bad_alloc();
  return memory;
}

// `delete` is still AddressSanitizer's.
extern "C" const char* __asan_default_options() {
  return "alloc_dealloc_mismatch=0:new_delete_type_mismatch=0";
}
