// The model around the nodes: inputs, outputs, state, weights and functions.
#include <filesystem>

#include "converters/onnx/onnx.h"
#include "converters/onnx/simpler.h"
#include "converters/onnx/writer.h"
#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "ops/retype.h"
#include "support/utf8.h"

namespace oarlock {
namespace to_onnx {
namespace {

// A message of protobuf holds at most 2 GiB.
constexpr int64_t kMostInOneFile = (int64_t{2} << 30) - (int64_t{64} << 20);
constexpr int64_t kSmallWeight = 1024;  // It stays in the model, where shape inference can read it.
constexpr int64_t kPage = 4096;         // Runtimes map external weights that are aligned so.

bool CanWrite(const Op& op, int opset) {
  Scope scope(opset, /*trial=*/true);
  Nodes nodes;
  Writer writer(scope, nodes);
  return WriteOp(op, writer);
}

// An op on a half type rounds once, as it does here. Few of ONNX's take bf16 at all.
bool Widen(Conversion& conversion) {
  Op& op = conversion.op();
  const Value* main = MainResult(op);
  const DType half = main ? main->type().dtype() : DType::kUnknown;
  if (!IsHalf(half) || HasTrait(op, Trait::kPrimitive) || !CanRetype(op, half, DType::kF32))
    return false;
  Terms results;
  for (Value* result : Retyped(conversion.rewriter(), op, half, DType::kF32))
    results.push_back(conversion.emitter()(result));
  conversion.Replace(results);
  return true;
}

void LegalizeFor(int opset, Graph& graph, KnownValues known) {
  const auto takes = [=](const Op& op) {
    bool can = false;
    Catching([&] { can = CanWrite(op, opset); }).IgnoreError();
    return can;
  };
  const auto rule = [=](Conversion& conversion) {
    const Op& op = conversion.op();
    if (Widen(conversion)) return true;
    if (!op.schema() || !op.schema()->body) CanWrite(op, opset);  // It may raise a better reason.
    if (!HasTrait(op, Trait::kPrimitive)) {
      Require(bool{op.schema()->body}, "ONNX has nothing like it, and it has no body");
      return false;
    }
    Simplify(conversion);
    return true;
  };
  Record record(graph);
  Rewriter rewriter(graph, record, {.pass = "export", .goal = Goal::kRun});
  const std::vector<Leftover> leftovers =
      OrRaise(Legalize(rewriter, {"export", takes, rule}, std::move(known)));
  OrRaise(RefuseLeftovers(leftovers,
                          absl::StrCat("ONNX cannot express these ops in opset ", opset, ":")));
  rewriter.Finish();
}

class Exporter {
 public:
  Exporter(const Graph& graph, int opset) : graph_(graph), scope_{opset} {
    scope_.define = std::bind_front(&Exporter::Define, this);
  }

  OnnxExport Run(const std::string& path, FileGroup& files) {
    // The oldest version of the format that has the opset, and functions.
    model_.set_ir_version(scope_.opset < 19   ? 8
                          : scope_.opset < 21 ? 9
                          : scope_.opset < 23 ? 10
                                              : std::min(scope_.opset - 12, 13));
    model_.set_producer_name("Oarlock");
    top_.set_name(Utf8(std::filesystem::path(path).stem().string()));
    NameTheEnds();
    WriteBlock(graph_.top(), writer_);
    AddOutputs();
    Require(!top_.output().empty(), "the program has no output");
    for (const onnx::ValueInfoProto& output : top_.output()) needed_.insert(output.name());
    Prune(*top_.mutable_node(), needed_);
    AddInputs();
    AddFlags();
    ImportOpsets(model_, !model_.functions().empty());
    AddFiles(path, files);
    return std::move(report_);
  }

 private:
  template <typename Proto>
  void ImportOpsets(Proto& proto, bool with_functions) const {
    proto.add_opset_import()->set_version(scope_.opset);
    if (!with_functions) return;
    onnx::OperatorSetIdProto& own = *proto.add_opset_import();
    own.set_domain(kFunctionDomain);
    own.set_version(1);
  }

  // Before any other value can take their names.
  void NameTheEnds() {
    for (const Value* input : ProgramInputs(graph_))
      scope_.names[input] = scope_.Fresh(input->name());
    for (const Value* argument : graph_.top().arguments()) {
      if (scope_.names.contains(argument)) continue;
      persistables_.push_back(argument);
      scope_.names[argument] = scope_.Fresh(argument->name());
    }
    for (const Value* output : ProgramOutputs(graph_)) {
      Name& name = scope_.promised[output];
      if (name.empty())
        name = scope_.names.contains(output) ? scope_.names[output] : scope_.Fresh(output->name());
      if (name != output->name())
        report_.notes.push_back(absl::StrCat("the output ", output->name(), " is named ", name,
                                             ", since ONNX gives a name to one value only"));
      report_.outputs.push_back(name);
    }
  }

  void AddOutput(const Name& name, const Value& value) {
    if (llvm::any_of(top_.output(), [&](const auto& output) { return output.name() == name; }))
      return;
    const Name own = writer_.Of(&value);
    Require(!own.empty(), "the output ", name, " has no value");
    if (own != name) writer_.Add("Identity", {own}, {}, 0).add_output(name);
    DescribeValue(name, value.type(), true, *top_.add_output());
  }

  void AddOutputs() {
    for (const auto& [name, value] : llvm::zip(report_.outputs, ProgramOutputs(graph_)))
      AddOutput(name, *value);
    for (const Use& use : graph_.top().yield().Inputs(kStateSlot)) {
      const Value& last = *use.get();
      const auto first = std::ranges::find(persistables_, last.home(), &Value::home);
      if (first != persistables_.end() && writer_.Of(*first) == writer_.Of(&last)) continue;
      AddOutput(scope_.Fresh(absl::StrCat(last.name(), ".next")), last);
      state_.insert(last.home());
    }
  }

  // State is an input whose default is its weight.
  void AddInputs() {
    for (const Value* input : ProgramInputs(graph_))
      DescribeValue(writer_.Of(input), input->type(), true, *top_.add_input());
    int64_t absent = 0;
    for (const Value* value : persistables_) {
      const Name name = writer_.Of(value);
      const Tensor& weight = value->home()->weight();
      if (!needed_.contains(name)) continue;
      if (weight) scope_.weights.push_back({name, weight});
      if (!weight || state_.contains(value->home()))
        DescribeValue(name, value->type(), true, *top_.add_input());
      absent += !weight;
    }
    if (absent > 0)
      report_.notes.push_back(
          absl::StrCat("persistables without a weight have become inputs: ", absent));
    std::erase_if(scope_.weights,
                  [&](const NamedTensor& weight) { return !needed_.contains(weight.name); });
  }

  void AddFlags() {
    for (const auto& [key, has] : {std::pair("is_parameter", &Variable::is_parameter),
                                   {"stop_gradient", &Variable::stop_gradient}}) {
      llvm::json::Array names;
      for (const Variable* variable : graph_.top().variables()) {
        if ((variable->*has)() && needed_.contains(Name(variable->name())))
          names.push_back(Utf8(variable->name()));
      }
      onnx::StringStringEntryProto& entry = *model_.add_metadata_props();
      entry.set_key(key);
      entry.set_value(llvm::formatv("{0}", llvm::json::Value(std::move(names))).str());
    }
  }

  // A body is for the types and attributes of one op, so an op may have several functions.
  Name Define(const Op& op) {
    Expansion body = OrRaise(ExpandForProgram(op, OpFacts::FromGraph()));
    LegalizeFor(scope_.opset, *body.graph, std::move(body.known));
    Scope scope(scope_.opset);
    scope.define = scope_.define;
    onnx::FunctionProto function;
    Writer writer(scope, *function.mutable_node());
    for (const Value* operand : body.operands) {
      if (operand) function.add_input(scope.names[operand] = scope.Fresh("operand"));
    }
    WriteBlock(body.graph->top(), writer);
    for (const Use& result : body.graph->top().yield().operands())
      function.add_output(writer("Identity", {writer.Of(result.get())}));
    Require(function.output_size() == std::ssize(op.results()), "the body of ", op.type(),
            " lacks a result");
    std::set<Name> needed(function.output().begin(), function.output().end());
    Prune(*function.mutable_node(), needed);
    Name& name = functions_[absl::StrCat(op.type(), function.SerializeAsString())];
    if (!name.empty()) return name;
    function.set_name(name = function_names_.Fresh(op.type().str()));
    function.set_domain(kFunctionDomain);
    ImportOpsets(function, true);
    *model_.add_functions() = std::move(function);
    return name;
  }

  void AddFiles(const std::string& path, FileGroup& files) {
    auto total = static_cast<int64_t>(model_.ByteSizeLong());
    for (const auto& [name, tensor] : scope_.weights) total += tensor.byte_size();
    const std::string data_path = path + ".data";
    std::map<int64_t, std::string_view> outside;  // By offset.
    int64_t end = 0;
    for (const auto& [name, tensor] : scope_.weights) {
      onnx::TensorProto& proto = *top_.add_initializer();
      proto.set_name(name);
      DescribeTensor(tensor, proto);
      const std::string_view bytes(reinterpret_cast<const char*>(tensor.data()),
                                   tensor.byte_size());
      if (total <= kMostInOneFile || tensor.byte_size() < kSmallWeight) {
        proto.set_raw_data(bytes);
        continue;
      }
      proto.set_data_location(onnx::TensorProto::EXTERNAL);
      for (const auto& [key, value] :
           {std::pair("location", std::filesystem::path(data_path).filename().string()),
            {"offset", absl::StrCat(end)},
            {"length", absl::StrCat(bytes.size())}}) {
        onnx::StringStringEntryProto& entry = *proto.add_external_data();
        entry.set_key(key);
        entry.set_value(value);
      }
      outside[end] = bytes;
      end += (tensor.byte_size() + kPage - 1) / kPage * kPage;
    }
    Require(model_.ByteSizeLong() < size_t{2} << 30,
            "its nodes alone take more than the 2 GiB of an ONNX file");
    OrRaise(files.Add(path, model_.SerializeAsString(), FileGroup::Role::kProgram));
    if (outside.empty()) return;
    const auto stream = [&](llvm::raw_ostream& out) {
      for (const auto& [offset, bytes] : outside) out.write_zeros(offset - out.tell()) << bytes;
      return absl::OkStatus();
    };
    OrRaise(files.Add(data_path, stream, FileGroup::Role::kCompanion));
  }

  const Graph& graph_;
  Scope scope_;
  onnx::ModelProto model_;
  onnx::GraphProto& top_ = *model_.mutable_graph();
  Writer writer_{scope_, *top_.mutable_node()};
  std::vector<const Value*> persistables_;  // As a step finds them.
  std::set<const Variable*> state_;         // Those that it changes.
  std::set<Name> needed_;
  std::map<std::string, Name> functions_;  // By op type and nodes.
  Scope function_names_{0};
  OnnxExport report_;
};

}  // namespace
}  // namespace to_onnx

absl::StatusOr<OnnxExport> AddOnnx(Graph& graph, KnownValues known, int64_t opset,
                                   const std::string& path, FileGroup& files) {
  OARLOCK_REQUIRE(opset >= kOldestOpset && opset <= kNewestOpset, "the opset must be from ",
                  kOldestOpset, " to ", kNewestOpset);
  OnnxExport report;
  OARLOCK_RETURN_IF_ERROR(Catching([&] {
    to_onnx::LegalizeFor(static_cast<int>(opset), graph, std::move(known));
    report = to_onnx::Exporter(graph, static_cast<int>(opset)).Run(path, files);
  }));
  return report;
}

}  // namespace oarlock
