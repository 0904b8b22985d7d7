#include "kernels/cuda/launch.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/cuda/driver.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::cuda {
namespace {

constexpr size_t kMaxParameterBytes = 32760;

}  // namespace

bool Holds(DType dtype) {
  using enum DType;
  return llvm::is_contained({kBool, kU8, kI8, kI16, kI32, kI64, kF16, kBF16, kF32, kF64}, dtype);
}

std::string TypeName(DType dtype) { return dtype == DType::kBool ? "boolean" : NameOf(dtype); }

Launch Launch::Written(std::string_view file, std::string_view job,
                       std::initializer_list<DType> types) {
  const std::string listed = absl::StrJoin(llvm::map_range(types, TypeName), ", ");
  return {absl::StrCat("#include \"kernels/cuda/device/", file, ".cuh\"\n\n",  //
                       "using Job = Items<", job, ">;\n\n",
                       "inline void Run(const Job& items, uint32_t block) {\n",
                       "  const int64_t item = int64_t{block} * kBlock + threadIdx.x;\n",
                       "  if (item < items.count) Do", listed.empty() ? "" : "<" + listed + ">",
                       "(items.job, item);\n}\n")};
}

Launch& Launch::Add(std::initializer_list<std::span<const std::byte>> fields, int64_t block_count,
                    int64_t bytes) {
  if (block_count == 0) return *this;
  for (const std::span<const std::byte> field : fields) llvm::append_range(jobs, field);
  blocks.push_back(block_count);
  bytes_moved += bytes;
  return *this;
}

Launch::Batch Launch::BatchFrom(size_t first) const {
  const size_t size = jobs.size() / blocks.size();
  // Rounded up, so that lists of about one length share a kernel.
  const size_t capacity =
      std::clamp<size_t>((kMaxParameterBytes - 4) / (size + 4), 1, std::bit_ceil(blocks.size()));
  Batch batch{.jobs = std::min(capacity, blocks.size() - first), .blocks = 0};
  std::vector<uint32_t> ends(capacity + capacity % 2, UINT32_MAX);
  for (size_t i = 0; i < batch.jobs; ++i) ends[i] = batch.blocks += blocks[first + i];
  llvm::append_range(batch.parameter, std::as_bytes(std::span(ends)));
  llvm::append_range(batch.parameter, std::span(jobs).subspan(first * size, batch.jobs * size));
  batch.parameter.resize(sizeof(uint32_t) * ends.size() + capacity * size);
  // With no least number of blocks, ptxas would spill registers to fit more of them.
  batch.source =
      absl::StrCat("#include \"kernels/cuda/device/base.cuh\"\nusing namespace oarlock::cuda;\n",
                   code, "\nstatic_assert(sizeof(Job) == ", size, ");\n\n",
                   "extern \"C\" __global__ void __launch_bounds__(kBlock, 1)\n", kEntryName,
                   "(const __grid_constant__ Jobs<Job, ", capacity, "> jobs) {\n",
                   "  uint32_t block = blockIdx.x;\n  const Job& job = jobs.Find(block);\n  "
                   "Run(job, block);\n}\n");
  return batch;
}

}  // namespace oarlock::cuda
