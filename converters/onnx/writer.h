// Writes the nodes of one ONNX graph. Values are known by name, and no two have the same.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "converters/onnx/onnx.pb.h"
#include "ir/graph.h"
#include "ir/op_view.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringMap.h"
#include "support/raise.h"

namespace oarlock::to_onnx {

using Name = std::string;  // Empty for an operand that is absent or undefined.
using Names = std::vector<Name>;
using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// What the graphs of one model, or of one function, share.
struct Scope {
  explicit Scope(int opset, bool trial = false) : opset(opset), trial(trial) {}

  Name Fresh(std::string_view wish);

  int opset;
  bool trial;  // It only tells whether an op can be written, and makes up the operands.
  llvm::StringMap<int> taken;
  llvm::DenseMap<const Value*, Name> names;
  llvm::DenseMap<const Value*, Name> promised;   // To outputs.
  llvm::DenseMap<const Value*, Name> imaginary;  // Of complex values; `names` has the real part.
  std::vector<NamedTensor> weights;
  // For the ops that can take a value in a smaller form: before it was broadcast, or as int8.
  llvm::DenseMap<const Value*, Name> unexpanded;
  llvm::DenseMap<const Value*, Name> quantized;
  // Gives the name of the function that stands for a user's op.
  std::function<Name(const Op&)> define;
};

inline constexpr const char* kFunctionDomain = "oarlock";

int ElementType(DType dtype);  // Raises for one that runtimes cannot compute with.
// ONNX Runtime has few kernels for types of less than 32 bits.
DType Widened(DType dtype);
void DescribeTensor(const Tensor& tensor, onnx::TensorProto& proto);  // All but its elements.
void DescribeValue(const Name& name, Type type, bool with_shape, onnx::ValueInfoProto& proto);

// Drops the nodes that `needed` does not depend on, and adds what the others read.
void Prune(Nodes& nodes, std::set<Name>& needed);

class Writer {
 public:
  Writer(Scope& scope, Nodes& nodes) : scope(scope), nodes_(nodes) {}

  onnx::NodeProto& Add(std::string_view type, const Names& inputs, const AttrList& attrs,
                       int outputs);
  Name operator()(std::string_view type, const Names& inputs, const AttrList& attrs = {}) {
    return Add(type, inputs, attrs, 1).output(0);
  }

  Name Constant(const Tensor& tensor);
  Name Number(double number, DType dtype = DType::kF32);
  Name List(const Dims& numbers);
  Name Cast(const Name& x, DType from, DType to);
  Name Unsqueeze(const Name& x, const Dims& axes);
  Name Scalar(const Name& x) { return (*this)("Reshape", {x, List({})}); }
  Name Length(const Name& x, int64_t axis);  // As a list of one.
  Name Reduce(std::string_view type, const Name& x, const Dims& axes, bool keep = false);
  // The elements in order, and their positions.
  std::pair<Name, Name> Top(const Name& x, const Name& count, int64_t axis, bool largest);

  // The two sides write their own nodes, and give results of `types`.
  using Side = std::function<Names(Writer&)>;
  Names If(const Name& test, std::span<const Type> types, const Side& then, const Side& otherwise);
  // Makes `results` the outputs of a subgraph that this writer has filled.
  void Yield(onnx::GraphProto& graph, const Names& results, std::span<const Type> types);
  onnx::GraphProto& AddSubgraph(onnx::NodeProto& node, const char* attribute);

  // Bind renames a node's result after its value, but only that of a node of the same op.
  void BeginOp() { last_is_free_ = false; }
  Name Of(const Value* value);
  void Bind(const Value& value, const Name& name);
  void RequireOpset(int least) const { Require(scope.opset >= least, "it needs opset ", least); }

  Scope& scope;

 private:
  Nodes& nodes_;
  std::map<std::string, Name> constants_;  // By type and bytes.
  bool last_is_free_ = false;              // Nothing knows the name of the last node's result yet.
};

// An op that is being written.
class Node : public OpView {
 public:
  Node(const Op& op, Writer& writer) : OpView(op), w(writer) {}

  Name In(std::string_view slot, int index = 0) const { return w.Of(op().Input(slot, index)); }
  Name InAs(DType dtype, std::string_view slot, int index = 0) const;
  Name Wide(std::string_view slot) const { return InAs(Widened(Input(slot).dtype()), slot); }
  // These give true, for a rule to return. SetWide takes the result in its Widened type.
  bool Set(std::string_view slot, const Name& name, int index = 0) const;
  bool SetWide(const Name& name) const;
  bool IsRead(std::string_view slot) const;

  Writer& w;
};

// Each gives false, perhaps after some idle nodes, if it has no form for the op, and may raise.
bool WritePrimitive(const Node& op);
bool WriteComplex(const Node& op, std::string_view name, bool (*write_real)(const Node&));
bool WriteNative(const Node& op);
bool WriteRecurrent(const Node& op);
bool WriteNms(const Node& op);
bool WriteStructure(const Node& op);
bool WriteOp(const Op& op, Writer& writer);
void WriteBlock(const Block& block, Writer& writer);

}  // namespace oarlock::to_onnx
