// Gives a program a label as a further input, and a loss as a further output.
#include "ir/program.h"
#include "ir/regions.h"
#include "passes/pass.h"
#include "support/raise.h"

namespace oarlock {
namespace {

// An exported classifier ends in a softmax, of whose logits the loss is both right and stable.
const Op* FinalSoftmax(const Value& output) {
  const Op* op = output.op();
  if (!op || op->Is("softmax")) return op;
  const bool copies =
      op->Is("assign") || (op->Is("scale") && !op->Input("ScaleTensor") &&
                           op->attrs().Float("scale") == 1 && op->attrs().Float("bias") == 0);
  return copies ? FinalSoftmax(*op->Input("X")) : nullptr;
}

// After a squeeze of open sizes, the label gets the rank that the value has while none of them
// is 1.
Type RankedType(const Value& value) {
  if (value.type().ranked()) return value.type();
  const std::unique_ptr<Graph> sized = Clone(value.block().graph());
  for (Value* input : ProgramInputs(*sized)) {
    Dims dims = WithoutSymbols(input->type()).dims();
    std::ranges::replace(dims, kDynamic, 128);
    const Type type = Builder(*sized).declaration(*input->home()).type =
        input->type().WithDims(dims);
    Builder(*sized).SetType(*input, type);
  }
  InferTypes(*sized).IgnoreError();
  const Type type = OrRaise(FindLastValue(*sized, value.name()))->type();
  Require(type.ranked(), "the rank of ", value.name(), " is unknown; put `set-shape` first");
  return type.WithDims(Dims(type.rank(), kDynamic));
}

class LossBuilder {
 public:
  LossBuilder(Transaction& edit, const Graph& graph, AttrReader options, Value& output)
      : edit_(edit), graph_(graph), options_(options), output_(output) {}

  Pattern SquaredError() {
    Value& label = Label(RankedType(output_));
    Require(MayBeSameType(label.type(), output_.type()), label.name(), " is ", label.type(),
            ", but ", output_.name(), " is ", output_.type());
    return m::Op("square", {m::Op("elementwise_sub", {output_, label})});
  }

  Pattern CrossEntropy() {
    Value& logits = Logits();
    Dims dims = RankedType(logits).dims();
    dims.erase(dims.begin() + axis_);
    Value& label = Label({DType::kI64, dims});
    const bool soft = IsFloat(label.type().dtype());
    const Pattern column = label.type().rank() == RankedType(logits).rank()
                               ? Pattern(label)
                               : m::Op("unsqueeze2", {label}).Attr("axes", Dims{axis_});
    return m::Op("softmax_with_cross_entropy", {logits, column})
        .Attr("axis", axis_)
        .Attr("soft_label", soft)
        .Result("Loss");
  }

  // The labels of a sequence are followed by blanks.
  Pattern Ctc() {
    Value& logits = Logits();
    Require(RankedType(logits).rank() == 3 && axis_ == 2, output_.name(), " is ", output_.type(),
            ", not [batch, time, classes]");
    const int64_t blank = options_.Int("blank");
    Value& label = Label({DType::kI32, {RankedType(logits).dim(0), kDynamic}});
    const auto cast = [](const Pattern& x, DType dtype) {
      return m::Op("cast", {x}).Attr("out_dtype", static_cast<int>(dtype));
    };
    const auto count = [&](const Pattern& x) {
      return m::Op("reduce_sum", {cast(x, DType::kI64)}).Attr("dim", Dims{1});
    };
    const Pattern labels = cast(label, DType::kI32);
    const Pattern steps = m::Op("slice", {logits})
                              .Attr("axes", Dims{2})
                              .Attr("starts", Dims{0})
                              .Attr("ends", Dims{1})
                              .Attr("decrease_axis", Dims{2});
    return m::Op("warpctc", {m::Op("transpose2", {logits}).Attr("axis", Dims{1, 0, 2}), labels})
        .In("LogitsLength", count(m::Op("fill_any_like", {steps}).Attr("value", 1.0)))
        .In("LabelLength",
            count(m::Op("not_equal", {labels, m::Const(static_cast<double>(blank))})))
        .Attr("blank", blank);
  }

 private:
  Value& Label(Type type) {
    const std::string_view name = options_.String("label");
    return graph_.top().Find(name) ? *OrRaise(FindLastValue(graph_, name))
                                   : edit_.AddInput(name, WithoutSymbols(type), {}, kNoLine);
  }

  Value& Logits() {
    const Op* softmax = FinalSoftmax(output_);
    Value& logits = softmax ? *softmax->Input("X") : output_;
    axis_ = OrRaise(NormalizeAxis((softmax ? softmax->attrs() : options_).Int("axis"),
                                  RankedType(logits).rank()));
    return logits;
  }

  static inline const SourceLine kNoLine{std::string()};
  Transaction& edit_;
  const Graph& graph_;
  AttrReader options_;
  Value& output_;
  int axis_ = 0;
};

absl::Status AddLoss(PassContext& context) {
  const Graph& graph = context.graph();
  const AttrReader options = context.options();
  const std::string_view kind = options.String("kind");
  OARLOCK_REQUIRE(kind == "mse" || kind == "cross_entropy" || kind == "ctc",
                  "kind takes mse, cross_entropy or ctc, not \"", kind, "\"");
  std::vector<Value*> outputs = ProgramOutputs(graph);
  if (const std::string_view name = options.String("output"); !name.empty())
    outputs = {OrRaise(FindLastValue(graph, name))};
  OARLOCK_REQUIRE(outputs.size() == 1, "the program has ", outputs.size(),
                  " outputs; name one with output=");
  Value& output = *outputs[0];
  OARLOCK_REQUIRE(output.type().dense() && IsFloat(output.type().dtype()), output.name(), " is ",
                  output.type(), ", not a tensor of floats");
  const SourceLine no_line{std::string()};
  const auto add = [&](Transaction& edit) {
    LossBuilder builder(edit, graph, options, output);
    const Pattern each = kind == "mse"   ? builder.SquaredError()
                         : kind == "ctc" ? builder.Ctc()
                                         : builder.CrossEntropy();
    edit.AddOutput(m::Op("reduce_mean", {each}).Attr("dim", Dims()).Attr("reduce_all", true),
                   options.String("name"), no_line);
  };
  return Transact(context.rewriter(), "loss", add, no_line);
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("add-loss", "Adds the mean loss of an output against a label")
      .Option("kind", "mse", "mse, cross_entropy or ctc")
      .Option("output", "", "The value to judge (default: the one output)")
      .Option("label", "label", "A value, or else the name of a new input")
      .Option("name", "loss", "Of the loss")
      .Option("axis", -1, "Of the classes, unless the output comes from a softmax")
      .Option("blank", 0, "For ctc: the class that stands for none, and pads the labels")
      .SharesName()
      .KeepsGradients()
      .IsEdit()
      .Run(AddLoss);
}

}  // namespace oarlock
