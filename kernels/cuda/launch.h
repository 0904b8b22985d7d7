// The jobs that one kernel does side by side.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "kernels/cuda/device/jobs.h"
#include "support/dtype.h"

namespace oarlock::cuda {

// Whether the device has kernels for elements of this type.
bool Holds(DType dtype);
// Its name in device code.
std::string TypeName(DType dtype);

struct Launch {
  // For written jobs (device/jobs.h), whose `Do` takes these element types.
  template <typename Job>
  static Launch Of(std::initializer_list<DType> types = {}) {
    return Written(Job::kFile, Job::kName, types);
  }
  template <typename Job>
  Launch& Add(const Job& job, int64_t items, int64_t bytes) {
    const Items<Job> all{job, items};
    return Add({std::as_bytes(std::span(&all, 1))}, DivideUp(items, kBlock), bytes);
  }

  // `bytes` is what the job reads and writes, each tensor counted once.
  Launch& Add(std::initializer_list<std::span<const std::byte>> fields, int64_t block_count,
              int64_t bytes);

  // The whole source and the parameter of a kernel that does as many jobs as fit, from `first` on.
  struct Batch {
    std::string source;
    std::vector<std::byte> parameter;
    size_t jobs;
    uint32_t blocks;
  };
  Batch BatchFrom(size_t first) const;

  std::string code;  // Defines the type `Job`, and `Run(job, block)`.
  std::vector<std::byte> jobs;
  std::vector<int64_t> blocks;  // By job.
  int64_t bytes_moved = 0;

 private:
  static Launch Written(std::string_view file, std::string_view job,
                        std::initializer_list<DType> types);
};

}  // namespace oarlock::cuda
