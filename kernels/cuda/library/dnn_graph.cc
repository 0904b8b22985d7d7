#include "kernels/cuda/library/dnn_graph.h"

#include <algorithm>
#include <array>

namespace oarlock::cuda {
namespace {

constexpr int kCandidates = 32;
constexpr int64_t kArrayAlignment = 16;

cudnnDataType_t TypeOf(DType dtype) {
  return dtype == DType::kF16    ? CUDNN_DATA_HALF
         : dtype == DType::kBF16 ? CUDNN_DATA_BFLOAT16
                                 : CUDNN_DATA_FLOAT;
}

}  // namespace

// cuDNN calls some shapes that it cannot take bad parameters.
bool DnnGraph::Holds(cudnnStatus_t status, std::string_view call) {
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) {
    declined = true;
  } else if (const Error error = Check(status, call); error && error_.empty()) {
    error_ = error;
  }
  return !declined && error_.empty();
}

DnnGraph::Descriptor DnnGraph::Create(cudnnBackendDescriptorType_t type) {
  if (declined || !error_.empty()) return nullptr;
  OwnedDescriptor& made = descriptors_.emplace_back();
  return Holds(cudnnBackendCreateDescriptor(type, made.out()), "cudnnBackendCreateDescriptor")
             ? Descriptor{made}
             : nullptr;
}

DnnGraph::Descriptor DnnGraph::Make(cudnnBackendDescriptorType_t type,
                                    std::initializer_list<Attribute> attributes) {
  const Descriptor made = Create(type);
  const auto set = [&](const Attribute& each) {
    return Holds(cudnnBackendSetAttribute(made, each.name, each.type, each.count, each.values),
                 "cudnnBackendSetAttribute");
  };
  return made && std::ranges::all_of(attributes, set) &&
                 Holds(cudnnBackendFinalize(made), "cudnnBackendFinalize")
             ? made
             : nullptr;
}

DnnGraph::Descriptor DnnGraph::Tensor(Storage storage, DType dtype, Numbers lengths,
                                      Numbers strides) {
  return Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
              {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, ++last_id_},
               {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, TypeOf(dtype)},
               {CUDNN_ATTR_TENSOR_DIMENSIONS, lengths},
               {CUDNN_ATTR_TENSOR_STRIDES, strides},
               {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, kArrayAlignment},
               {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, storage == Storage::kInner},
               {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, storage == Storage::kConstant}});
}

DnnGraph::Descriptor DnnGraph::Array(int position, DType dtype, Numbers lengths, Numbers strides) {
  ids_.push_back(last_id_ + 1);
  positions_.push_back(position);
  return Tensor(Storage::kArray, dtype, lengths, strides);
}

DnnGraph::Descriptor DnnGraph::Inner(DType dtype, Numbers lengths) {
  std::vector<int64_t> strides(lengths.size(), 1);
  for (size_t i = lengths.size() - 1; i-- > 0;) strides[i] = strides[i + 1] * lengths[i + 1];
  return Tensor(Storage::kInner, dtype, lengths, strides);
}

DnnGraph::Descriptor DnnGraph::Constant(float value, int rank) {
  constant_ = value;
  ids_.push_back(last_id_ + 1);
  positions_.push_back(-1);
  const std::vector<int64_t> ones(rank, 1);
  return Tensor(Storage::kConstant, DType::kF32, ones, ones);
}

void DnnGraph::Add(cudnnBackendDescriptorType_t operation,
                   std::initializer_list<Attribute> attributes) {
  operations_.push_back(Make(operation, attributes));
}

template <typename T>
std::span<T> DnnGraph::Get(Descriptor from, cudnnBackendAttributeName_t name,
                           cudnnBackendAttributeType_t type, std::span<T> values) {
  int64_t count = 0;
  if (!from || declined || !error_.empty() ||
      !Holds(cudnnBackendGetAttribute(from, name, type, std::ssize(values), &count, values.data()),
             "cudnnBackendGetAttribute"))
    return {};
  return values.first(std::min<size_t>(count, values.size()));
}

bool DnnGraph::IsExact(Descriptor configuration, bool tensor_cores) {
  Descriptor engine = Create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  Get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
      std::span<Descriptor>(&engine, 1));
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const auto spoils = [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return !tensor_cores;
    return note != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
  };
  return std::ranges::none_of(
      Get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
          std::span<cudnnBackendNumericalNote_t>(notes)),
      spoils);
}

bool DnnGraph::TryEngines(Descriptor graph, cudnnBackendHeurMode_t mode, bool tensor_cores,
                          size_t max_workspace) {
  const Descriptor heuristic = Make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                                    {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph},
                                     {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode}});
  std::array<Descriptor, kCandidates> ranked{};
  for (Descriptor& each : ranked) each = Create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  for (const Descriptor configuration :
       Get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
           std::span<Descriptor>(ranked))) {
    declined = false;
    if (!IsExact(configuration, tensor_cores)) continue;
    plan_ = Make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                 {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, dnn_},
                  {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration}});
    int64_t bytes = 0;
    const bool planned = !Get(plan_, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                              std::span<int64_t>(&bytes, 1))
                              .empty();
    workspace_bytes = bytes;
    if (planned && workspace_bytes <= max_workspace) return true;
  }
  declined = false;
  return false;
}

Error DnnGraph::Choose(cudnnHandle_t dnn, bool tensor_cores, size_t max_workspace) {
  dnn_ = dnn;
  Attribute operations(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_.front());
  operations.count = std::ssize(operations_);
  const Descriptor graph =
      Make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
           {{CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, dnn}, operations});
  declined = !graph || (!TryEngines(graph, CUDNN_HEUR_MODE_A, tensor_cores, max_workspace) &&
                        !TryEngines(graph, CUDNN_HEUR_MODE_FALLBACK, tensor_cores, max_workspace));
  return error_.empty() ? nullptr : Fail(error_);
}

Error DnnGraph::Run(void* const* arrays, void* workspace) {
  std::vector<void*> addresses(ids_.size());
  std::ranges::transform(positions_, addresses.begin(), [&](int position) {
    return position < 0 ? &constant_ : arrays[position];
  });
  OwnedDescriptor pack;
  OARLOCK_TRY(cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, pack.out()));
  OARLOCK_TRY(cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                                       std::ssize(ids_), ids_.data()));
  OARLOCK_TRY(cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                                       CUDNN_TYPE_VOID_PTR, std::ssize(ids_),
                                       static_cast<const void*>(addresses.data())));
  OARLOCK_TRY(cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                                       1, static_cast<const void*>(&workspace)));
  OARLOCK_TRY(cudnnBackendFinalize(pack));
  OARLOCK_TRY(cudnnBackendExecute(dnn_, plan_, pack));
  return nullptr;
}

}  // namespace oarlock::cuda
