#include "kernels/codegen/generate.h"

#include <map>

#include "kernels/body_kernel.h"
#include "kernels/codegen/schedule.h"
#include "kernels/prepare.h"

namespace oarlock::codegen {
namespace {

using elementwise::Chain;
using elementwise::ChainStep;

constexpr size_t kLongestChain = 256;

// Runs the kernel of an op inside a body. It sees no LoD, and its results have static types.
class Call final : public KernelArgs {
 public:
  Call(Kernel kernel, bool has_stream) : kernel_(std::move(kernel)), has_stream_(has_stream) {}

  absl::Status operator()(KernelArgs& outer) {
    outer_ = &outer;
    if (has_stream_) stream_ = &outer.stream();
    addresses_.resize(places.size());
    for (size_t i = 0; i < places.size(); ++i) {
      addresses_[i] = places[i] || i >= known.size() ? places[i].Address(outer)
                                                     : const_cast<std::byte*>(known[i].data());
    }
    inputs_ = addresses_.data();
    outputs_ = addresses_.data() + known.size();
    workspace_ = static_cast<std::byte*>(addresses_.back());
    return kernel_(*this);
  }

  absl::Status Allocate(const Result& result, const Dims& dims) override {
    return result ? AllocatedType(result.type, dims).status() : absl::OkStatus();
  }
  const Lod& lod(const Operand&) const override { return outer_->lod({}); }
  void SetLod(const Result&, Lod) override {}
  const Rows* rows(const Operand&) const override { return nullptr; }
  void SetRows(const Result&, Rows) override {}
  uint64_t NextSeed() override { return outer_->NextSeed(); }

  std::vector<Place> places;  // The operands, the results and the workspace.
  std::vector<Tensor> known;  // By operand: setup data, which has no place.

 private:
  Kernel kernel_;
  bool has_stream_;
  KernelArgs* outer_ = nullptr;
  std::vector<void*> addresses_;
};

class Generator {
 public:
  Generator(const Loops& loops, KernelSetup& setup)
      : loops_(loops), setup_(setup), flow_(Lower(setup)), needed_(NeededNodes(flow_)) {}

  absl::StatusOr<Kernel> Run() {
    for (int i = 0; i < std::ssize(needed_); ++i) {
      if (needed_[i] && flow_.nodes[i].kind == Node::kCall) PrepareCall(i);
    }
    OARLOCK_RETURN_IF_ERROR(Emit(MakeSchedule(flow_, needed_, kLongestChain, setup_)));
    OARLOCK_RETURN_IF_ERROR(CompileChains(/*last=*/true));
    return elementwise::InOrder(std::move(kernels_));
  }

 private:
  void PrepareCall(int index) {
    Node& call = flow_.nodes[index];
    const auto constant = [&](int operand) {
      return call.inputs[operand].node >= 0 && flow_.nodes[call.inputs[operand].node].constant;
    };
    PreparedKernel prepared =
        OrRaise(PrepareFor(*call.op, RefFacts(call.inputs), constant, setup_.target()));
    call.type = Type(DType::kU8, {prepared.workspace_bytes});
    calls_[index] = std::move(prepared.kernel);
  }

  absl::Status CompileChains(bool last) {
    if (chains_.empty()) return absl::OkStatus();
    OARLOCK_ASSIGN_OR_RETURN(kernels_.emplace_back(),
                             loops_.chains(std::exchange(chains_, {}), last, setup_));
    return absl::OkStatus();
  }

  absl::Status Add(absl::StatusOr<Kernel> kernel) {
    OARLOCK_RETURN_IF_ERROR(CompileChains(/*last=*/false));
    OARLOCK_RETURN_IF_ERROR(kernel.status());
    kernels_.push_back(*std::move(kernel));
    return absl::OkStatus();
  }

  absl::Status Emit(const Schedule& schedule) {
    for (const auto& [position, node] : flow_.results) {
      const Result result = {position, setup_.facts().ResultType(setup_.op(), position)};
      if (result.type.IsStatic()) continue;
      kernels_.emplace_back([result, dims = flow_.nodes[node].type.dims()](KernelArgs& args) {
        return args.Allocate(result, dims);
      });
    }
    for (int stage = 0; stage < std::ssize(schedule.stages); ++stage)
      OARLOCK_RETURN_IF_ERROR(EmitStage(schedule, stage));
    for (const auto& [temporary, result] : schedule.held_back) {
      const Selection whole = Selection::Whole(result.dims);
      OARLOCK_RETURN_IF_ERROR(Add(loops_.copy(temporary, whole, result, whole)));
    }
    return absl::OkStatus();
  }

  static Place PlaceOf(const Schedule& schedule, const Ref& ref) {
    if (ref.node < 0) return {};
    Place place = schedule.places[ref.node];
    place.offset = ref.at.offset * static_cast<int64_t>(SizeOf(place.dtype));
    place.dims = ref.Distinct();
    place.size = Product(place.dims);
    return place;
  }

  absl::Status EmitStage(const Schedule& schedule, int stage) {
    const std::vector<int>& members = schedule.stages[stage].nodes;
    const Node& node = flow_.nodes[members[0]];
    const Place& place = schedule.places[members[0]];
    switch (node.kind) {
      case Node::kTable:
        return Add([fill = loops_.fill, place, elements = node.elements,
                    kernel = Kernel()](KernelArgs& args) mutable {
          if (!kernel) kernel = fill(place, elements());
          return kernel(args);
        });
      case Node::kCopy:
        for (const auto& [input, target] : llvm::zip(node.inputs, node.targets)) {
          if (target.size() == 0) continue;
          OARLOCK_RETURN_IF_ERROR(
              Add(loops_.copy(schedule.places[input.node], input.at, place, target)));
        }
        return absl::OkStatus();
      case Node::kNoZeros:
        return Add(loops_.refuse_zeros(PlaceOf(schedule, node.inputs[0])));
      case Node::kCall: {
        Call call(calls_[members[0]], setup_.device() != Device::kCpu);
        for (const Ref& input : node.inputs) {
          call.places.push_back(PlaceOf(schedule, input));
          call.known.push_back(input.known ? *input.known : Tensor());
        }
        call.places.resize(node.inputs.size() + node.op->results().size());
        for (int result : std::span(members).subspan(1))
          call.places[node.inputs.size() + flow_.nodes[result].position] = schedule.places[result];
        call.places.push_back(place);
        return Add(std::move(call));
      }
      default:
        chains_.push_back(ChainOf(schedule, stage));
        return absl::OkStatus();
    }
  }

  Chain ChainOf(const Schedule& schedule, int stage) const {
    const std::vector<int>& members = schedule.stages[stage].nodes;
    Chain chain{schedule.stages[stage].computes_in, flow_.nodes[members[0]].inputs[0].at.dims};
    const auto add = [&](ChainStep step) {
      chain.steps.push_back(std::move(step));
      return static_cast<int>(chain.steps.size()) - 1;
    };
    std::map<int, int> computed;                            // Steps, by node.
    std::map<std::tuple<int, int64_t, Dims>, int> fetched;  // By node, offset and shape.
    const auto step_of = [&](const Ref& input) {
      if (schedule.IsInChain(input, stage)) return computed[input.node];
      if (const std::optional<double> number = flow_.nodes[input.node].number)
        return add({.kind = ChainStep::Kind::kConstant, .number = *number});
      const auto [entry, added] =
          fetched.try_emplace({input.node, input.at.offset, input.Distinct()});
      if (added)
        entry->second = add({.kind = ChainStep::Kind::kRead, .place = PlaceOf(schedule, input)});
      return entry->second;
    };
    for (int member : members) {
      const Node& node = flow_.nodes[member];
      std::vector<int> arguments;
      for (const Ref& input : node.inputs) arguments.push_back(step_of(input));
      const int value = computed[member] = node.formula.empty()
                                               ? arguments[0]
                                               : add({.kind = ChainStep::Kind::kApply,
                                                      .arguments = std::move(arguments),
                                                      .formula = node.formula});
      if (!schedule.places[member]) continue;
      add({.kind = node.kind == Node::kReduce ? ChainStep::Kind::kReduce : ChainStep::Kind::kWrite,
           .arguments = {value},
           .place = schedule.places[member],
           .fold = node.fold});
    }
    return chain;
  }

  const Loops& loops_;
  KernelSetup& setup_;
  Dataflow flow_;
  const std::vector<bool> needed_;
  std::map<int, Kernel> calls_;  // By node.
  std::vector<Chain> chains_;    // Those since the last kernel.
  std::vector<Kernel> kernels_;
};

}  // namespace

void RegisterGeneratedKernels(Device device, const Loops& loops) {
  const KernelFactory factory = [loops](KernelSetup& setup) {
    return Generator(loops, setup).Run();
  };
  for (const std::string& type : LoweredPrimitives()) RegisterKernel(device, type, factory);
  RegisterKernel(device, kAnyBody, factory);
}

}  // namespace oarlock::codegen
