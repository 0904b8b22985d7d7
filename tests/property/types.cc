#include "tests/property/types.h"

#include <map>

#include "ir/dims/inputs.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "runtime/cell.h"
#include "runtime/evaluate.h"
#include "tests/property/interpret.h"
#include "verify/generator/evaluate_small.h"

namespace oarlock {
namespace {

// Names stand for the sizes of the inputs, and any other symbol for the first number that it is
// compared with.
class Symbols {
 public:
  explicit Symbols(InputSizes sizes) : sizes_(std::move(sizes)) {}

  bool Fit(const Dims& claimed, const Dims& found) {
    return std::ranges::equal(claimed, found, [&](Dim claim, Dim number) {
      if (FollowsFromNames(OfElement(claim)))
        return sizes_.Evaluate(OfElement(claim)).element() == number;
      return !MustEqual(claim, claim) || values_.try_emplace(claim, number).first->second == number;
    });
  }

 private:
  InputSizes sizes_;
  std::map<Dim, Dim> values_;
};

}  // namespace

std::vector<NamedTensor> Resized(const Graph& graph, std::span<const NamedTensor> inputs,
                                 Dice& dice) {
  // If equal sizes change alike, most of the network still runs. If not, they meet as unequal.
  const bool alike = dice.Chance(60);
  std::map<Dim, Dim> changes;
  std::vector<NamedTensor> resized(inputs.begin(), inputs.end());
  for (auto& [name, tensor] : resized) {
    const Type declared = graph.top().Find(name)->type();
    Dims dims = tensor.dims();
    for (int axis = tensor.lod.empty() ? 0 : 1; axis < declared.rank(); ++axis) {
      if (IsKnown(declared.dim(axis))) continue;
      const Dim other = dice.OneOf<Dim>({0, 1, 1, dims[axis], dims[axis], dims[axis] + 1, 4});
      dims[axis] = alike ? changes.try_emplace(dims[axis], other).first->second : other;
    }
    const std::vector<double> old = tensor.ToDoubles();
    std::vector<double> values(Product(dims));
    for (size_t i = 0; i < values.size() && !old.empty(); ++i) values[i] = old[i % old.size()];
    const Lod lod = tensor.lod;
    tensor = Tensor::FromDoubles(tensor.dtype(), dims, values);
    tensor.lod = lod;
  }
  return resized;
}

absl::Status CheckTypes(Graph& graph, std::span<const NamedTensor> inputs, bool runs) {
  std::vector<Constraint> constraints;
  OARLOCK_ASSIGN_OR_RETURN(
      const KnownValues known,
      InferTypes(graph, {.evaluate = EvaluateOp, .constraints = &constraints}));
  const std::vector<Value*> values = ProgramInputs(graph);
  std::vector<const Dims*> shapes;
  for (const Value* input : values)
    shapes.push_back(&std::ranges::find(inputs, input->name(), &NamedTensor::name)->tensor.dims());
  OARLOCK_ASSIGN_OR_RETURN(InputSizes sizes, InputSizes::Of(values, NamedTypes(values), shapes));
  if (const absl::Status broken = sizes.Check(constraints); !broken.ok())
    return runs ? InContext(broken, "it runs, but") : absl::OkStatus();

  const std::vector<Tensor> tensors = Interpret(graph, inputs, EvaluateIfSmall);
  Symbols symbols(std::move(sizes));
  for (const Op& op : graph.top().ops()) {
    for (const Value& result : op.results()) {
      const Tensor& tensor = tensors[result.id()];
      if (!tensor) continue;
      const Type claimed = result.type();
      const Type found = TypeOf(tensor);
      OARLOCK_REQUIRE(
          claimed.kind() == found.kind() && claimed.dtype() == found.dtype() &&
              (!claimed.ranked() || !claimed.dense() || symbols.Fit(claimed.dims(), found.dims())),
          Describe(op), " is said to give ", claimed, ", but gives ", found);
      const Dims* contents = result.HasUses() ? known.Contents(result) : nullptr;
      OARLOCK_REQUIRE(!contents || symbols.Fit(*contents, tensor.ToInts()), Describe(op),
                      " is said to give ", ToString(*contents), ", but gives ",
                      ToString(tensor.ToInts()));
      std::vector<Type> types;
      Dims elements;
      if (const absl::Status status = ApplyShapeRule(op, known, types, elements); !status.ok())
        return InContext(status, Describe(op) + " runs, but fails its rule");
    }
  }
  return absl::OkStatus();
}

}  // namespace oarlock
