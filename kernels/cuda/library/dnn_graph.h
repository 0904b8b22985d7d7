// Builds a graph of cuDNN's operations, and chooses an engine for it.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "kernels/cuda/library/calls.h"

namespace oarlock::cuda {

class DnnGraph : public Routine {
 public:
  Error Run(void* const* arrays, void* workspace) override;

  bool declined = false;

 protected:
  using Descriptor = cudnnBackendDescriptor_t;
  using Numbers = std::span<const int64_t>;

  // It refers to the value, and so is for the arguments of Make only.
  struct Attribute {
    template <typename T>
    Attribute(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value)
        : name(name), type(type), count(1), values(&value) {}
    Attribute(cudnnBackendAttributeName_t name, const Descriptor& value)
        : Attribute(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, value) {}
    Attribute(cudnnBackendAttributeName_t name, Numbers numbers)
        : name(name), type(CUDNN_TYPE_INT64), count(std::ssize(numbers)), values(numbers.data()) {}

    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void* values;
  };

  // After a failure or a refusal these do nothing, and Choose tells of it.
  Descriptor Make(cudnnBackendDescriptorType_t type, std::initializer_list<Attribute> attributes);
  // Array `position` of Run.
  Descriptor Array(int position, DType dtype, Numbers lengths, Numbers strides);
  // A packed tensor that stays inside the engine.
  Descriptor Inner(DType dtype, Numbers lengths);
  Descriptor Constant(float value, int rank);
  void Add(cudnnBackendDescriptorType_t operation, std::initializer_list<Attribute> attributes);

  // Takes the best engine that is repeatable, rounds no more than a plain sum, and needs at most so
  // much workspace. `tensor_cores` is whether it may use those, which for f32 means TF32.
  Error Choose(cudnnHandle_t dnn, bool tensor_cores, size_t max_workspace);

 private:
  using OwnedDescriptor = Owned<Descriptor, cudnnBackendDestroyDescriptor>;
  enum class Storage : uint8_t { kArray, kInner, kConstant };

  bool Holds(cudnnStatus_t status, std::string_view call);
  Descriptor Create(cudnnBackendDescriptorType_t type);
  Descriptor Tensor(Storage storage, DType dtype, Numbers lengths, Numbers strides);
  template <typename T>
  std::span<T> Get(Descriptor from, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, std::span<T> values);
  bool IsExact(Descriptor configuration, bool tensor_cores);
  bool TryEngines(Descriptor graph, cudnnBackendHeurMode_t mode, bool tensor_cores,
                  size_t max_workspace);

  cudnnHandle_t dnn_ = nullptr;
  std::string error_;
  std::deque<OwnedDescriptor> descriptors_;
  std::vector<Descriptor> operations_;
  Descriptor plan_ = nullptr;
  int64_t last_id_ = 0;
  // The tensors that Run binds. The constant, of which there is at most one, has no position.
  std::vector<int64_t> ids_;
  std::vector<int> positions_;
  float constant_ = 0;
};

}  // namespace oarlock::cuda
