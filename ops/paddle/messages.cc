// Ops that pass messages along the edges of a graph, whose nodes are rows.
#include "absl/strings/ascii.h"
#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

// Rows broadcast against each other, whatever their ranks.
Term Message(const OpTerms& op, Term a, Term b) {
  const int rank = std::max(a.rank(), b.rank());
  for (Term* each : {&a, &b}) *each = ReshapeAxes(*each, 1, 1, Shape(rank - each->rank(), 1));
  const std::string_view how = op.String("message_op");
  Require(how == "ADD" || how == "MUL", "message_op is '", how, "', not ADD or MUL");
  return how == "ADD" ? a + b : a * b;
}

// A node that gets no message holds zeros.
Term Received(const OpTerms& op, Term x, Term y, const Size& nodes) {
  Term messages = Gather(x, {Flatten(op.In("Src_index"))});
  if (y) messages = Message(op, messages, y);
  const std::string how = absl::AsciiStrToLower(op.String("reduce_op"));
  const Term zeros =
      Full(op, 0, x.dtype(), Joined({{nodes}, ShapeOf(messages, 1, messages.rank())}));
  return Reduced(zeros, {Flatten(op.In("Dst_index"))}, messages,
                 how == "sum"    ? "add"
                 : how == "mean" ? how
                                 : "a" + how,
                 false);
}

void SendAndReceive(BodyContext& op) {
  const Term x = op.In("X");
  const Size given = SizeFrom(op, "out_size", "Out_size");
  const Size nodes = IfLess(0, given, given, Length(x, 0));
  op.Set("Out", Received(op, x, op.Has("Y") ? op.In("Y") : Term(), nodes));
  op.Set("Dst_count", Scatter(Full(op, 0, DType::kI32, {nodes}), {Flatten(op.In("Dst_index"))}, 1,
                              Combine::kAdd));
}

// It lacks Out_size, so the gradient tells how many nodes there are.
void SendAndReceiveGradient(BodyContext& op) {
  const Term dy = op.In("Out@GRAD");
  const Terms operands = {op.In("X"), op.Has("Y") ? op.In("Y") : Term()};
  const Terms gradients =
      Pullback({Received(op, operands[0], operands[1], Length(dy, 0))}, {dy}, operands);
  op.Set("X@GRAD", gradients[0]);
  if (operands[1]) op.Set("Y@GRAD", gradients[1]);
}

void DefineSend(Schema& schema, std::string_view operands, std::string_view gradients) {
  schema.In(operands)
      .In("Src_index Dst_index Out_size?")
      .Out("Out Dst_count")
      .Auxiliary("Dst_count")
      .Attr("reduce_op", "SUM")
      .Attr("out_size", AttrValue(Dims{0}).As(AttrKind::kLongs))
      .SetupData("Out_size")
      .Differentiable()
      .Body(SendAndReceive);
  DefineWithAttrsOf(absl::StrCat(schema.type, "_grad"), schema.type.str())
      .In(operands)
      .In("Src_index Dst_index Out? Dst_count? Out@GRAD")
      .Out(gradients)
      .ShapeOnly("Out Dst_count")
      .Body(SendAndReceiveGradient);
}

void SendBetween(BodyContext& op) {
  op.Set("out", Message(op, Gather(op.In("x"), {Flatten(op.In("src_index"))}),
                        Gather(op.In("y"), {Flatten(op.In("dst_index"))})));
}

}  // namespace

OARLOCK_SCHEMAS {
  DefineSend(Define("graph_send_recv"), "X", "X@GRAD");
  DefineSend(Define("graph_send_ue_recv").Attr("message_op", "ADD"), "X Y", "X@GRAD Y@GRAD");
  DefineDerivedGradient(Define("graph_send_uv")
                            .In("x y src_index dst_index")
                            .Out("out")
                            .Attr("message_op", "ADD")
                            .Body(SendBetween),
                        "x y", "out");
}

}  // namespace oarlock::tensor_ops
