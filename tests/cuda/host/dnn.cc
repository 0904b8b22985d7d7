// cuDNN's handle, descriptors and engines. The real library checks every tensor and operation.
#include "tests/cuda/host/dnn.h"

#include <dlfcn.h>

#include <algorithm>
#include <optional>

namespace {

namespace host = oarlock::host_cuda;
using host::Demand;
using host::Descriptor;

struct Engine {
  std::optional<cudnnBackendNumericalNote_t> note;
  int64_t workspace = 3000;
  bool plans = true;
};
// In the order of the heuristic. Only the last two may run, and the first of those only where
// tensor cores are wanted.
constexpr Engine kEngines[] = {{CUDNN_NUMERICAL_NOTE_WINOGRAD},
                               {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC},
                               {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS},
                               {.plans = false},
                               {.workspace = int64_t{1} << 40},
                               {CUDNN_NUMERICAL_NOTE_TENSOR_CORE},
                               {}};
constexpr int kTensorCoreEngine = 5;

bool NeedsGpu(cudnnBackendDescriptorType_t type) {
  return type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR ||
         type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR || type == CUDNN_BACKEND_ENGINE_DESCRIPTOR ||
         type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR ||
         type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
}

size_t SizeOf(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE ||
                    type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  return wide ? 8 : 4;
}

Descriptor& Own(cudnnBackendDescriptor_t descriptor) {
  return *static_cast<Descriptor*>(descriptor);
}

const Descriptor& ConfigurationOf(const Descriptor& plan) {
  return *plan.One(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
}

}  // namespace

#define CALL() \
  if (host::Fails(__func__)) return CUDNN_STATUS_EXECUTION_FAILED
#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  CALL();
  *handle = reinterpret_cast<cudnnHandle_t>(new cudaStream_t());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete reinterpret_cast<cudaStream_t*>(handle);
  CALL();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  CALL();
  *reinterpret_cast<cudaStream_t*>(handle) = streamId;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t* descriptor) {
  *descriptor = new Descriptor{descriptorType};
  if (NeedsGpu(descriptorType)) return CUDNN_STATUS_SUCCESS;
  return REAL(cudnnBackendCreateDescriptor)(descriptorType, &Own(*descriptor).real);
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  const std::unique_ptr<Descriptor> own(&Own(descriptor));
  return own->real ? REAL(cudnnBackendDestroyDescriptor)(own->real) : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void* arrayOfElements) {
  Descriptor& own = Own(descriptor);
  const auto* bytes = static_cast<const std::byte*>(arrayOfElements);
  own.attributes[attributeName].assign(bytes, bytes + elementCount * SizeOf(attributeType));
  if (!own.real) return CUDNN_STATUS_SUCCESS;
  if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR)
    arrayOfElements = static_cast<const void*>(&own.One(attributeName)->real);
  Demand(REAL(cudnnBackendSetAttribute)(own.real, attributeName, attributeType, elementCount,
                                        arrayOfElements) == CUDNN_STATUS_SUCCESS,
         "cuDNN takes an attribute");
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  const Descriptor& own = Own(descriptor);
  if (own.real) {
    Demand(REAL(cudnnBackendFinalize)(own.real) == CUDNN_STATUS_SUCCESS,
           "cuDNN takes a descriptor");
    return CUDNN_STATUS_SUCCESS;
  }
  CALL();
  return own.type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ||
                 kEngines[ConfigurationOf(own).engine].plans
             ? CUDNN_STATUS_SUCCESS
             : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t, int64_t requestedElementCount,
                                       int64_t* elementCount, void* arrayOfElements) {
  const Descriptor& own = Own(descriptor);
  auto* const given = static_cast<Descriptor**>(arrayOfElements);
  *elementCount = 1;
  if (attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    CALL();
    *elementCount =
        host::Mode() == "decline" ? 0 : std::min(requestedElementCount, std::ssize(kEngines));
    for (int i = 0; i < *elementCount; ++i)
      *given[i] = {given[i]->type, nullptr, own.attributes, i};
  } else if (attributeName == CUDNN_ATTR_ENGINECFG_ENGINE) {
    given[0]->engine = own.engine;
  } else if (attributeName == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    const auto note = kEngines[own.engine].note;
    *elementCount = note.has_value();
    if (note) *static_cast<cudnnBackendNumericalNote_t*>(arrayOfElements) = *note;
  } else {
    Demand(attributeName == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "the attribute is known");
    *static_cast<int64_t*>(arrayOfElements) = kEngines[ConfigurationOf(own).engine].workspace;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  CALL();
  Demand(*reinterpret_cast<cudaStream_t*>(handle), "all work is on our stream");
  const Descriptor& configuration = ConfigurationOf(Own(executionPlan));
  Demand(configuration.engine >= kTensorCoreEngine, "the engine is exact and repeatable");
  const Descriptor& pack = Own(variantPack);
  const auto ids = pack.All<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto addresses = pack.All<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  std::map<int64_t, void*> arrays;
  for (size_t i = 0; i < ids.size(); ++i) arrays[ids[i]] = addresses.at(i);
  void* workspace = pack.One<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const auto bytes = static_cast<size_t>(kEngines[configuration.engine].workspace);
  host::Scribble(workspace, bytes);
  const bool f32 = host::EnqueueOperations(
      *configuration.One(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), arrays, {workspace, bytes, 256});
  host::Count("tf32", f32 && configuration.engine == kTensorCoreEngine);
  return CUDNN_STATUS_SUCCESS;
}
