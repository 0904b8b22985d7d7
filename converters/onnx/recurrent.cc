// The op `rnn`, as one LSTM, GRU or RNN node for each layer.
#include "ops/paddle/recurrent.h"

#include "converters/onnx/writer.h"

namespace oarlock::to_onnx {

bool WriteRecurrent(const Node& op) {
  using tensor_ops::CellKind;
  if (op.type() != "rnn") return false;
  Writer& w = op.w;
  const tensor_ops::RnnLayout layout = OrRaise(tensor_ops::RnnLayoutOf(op));
  Require(op.Input("Input").dtype() == DType::kF32, "ONNX Runtime has it only for f32");
  Require(op.Bool("is_test") || op.Float("dropout_prob") == 0,
          "ONNX has no dropout between layers");
  Require(!op.IsRead("Reserve"), "ONNX has no gradient for it");
  const bool lstm = layout.kind == CellKind::kLstm;
  const bool gru = layout.kind == CellKind::kGru;
  Dims rows;  // ONNX has the gates in another order.
  for (const int64_t gate : lstm ? Dims{0, 3, 1, 2} : gru ? Dims{1, 0, 2} : Dims{0}) {
    for (int64_t i = 0; i < layout.hidden; ++i) rows.push_back(gate * layout.hidden + i);
  }
  AttrList attrs = {{"hidden_size", layout.hidden},
                    {"direction", layout.directions == 2 ? "bidirectional" : "forward"}};
  if (gru) attrs.push_back({"linear_before_reset", 1});
  if (layout.kind == CellKind::kRelu)
    attrs.push_back({"activations", std::vector<std::string>(layout.directions, "Relu")});
  const Name lengths = op.Has("SequenceLength") ? op.InAs(DType::kI32, "SequenceLength") : "";

  Name x = op.In("Input");
  std::vector<Names> states(lstm ? 2 : 1);
  for (int64_t first = 0; first < layout.cells(); first += layout.directions) {
    const auto stacked = [&](int position) {
      Names parts;
      for (int i = 0; i < layout.directions; ++i)
        parts.push_back(
            w.Unsqueeze(w("Gather", {op.In("WeightList", position + 2 * i), w.List(rows)}), {0}));
      return w("Concat", parts, {{"axis", 0}});
    };
    const int weight = layout.InputWeight(first);
    const int bias = layout.InputBias(first);
    Names operands = {x, stacked(weight), stacked(weight + 1),
                      w("Concat", {stacked(bias), stacked(bias + 1)}, {{"axis", 1}}), lengths};
    for (int i = 0; i < std::ssize(states); ++i)
      operands.push_back(
          w("Slice", {op.In("PreState", i), w.List({first}), w.List({first + layout.directions})}));
    const onnx::NodeProto& layer = w.Add(lstm  ? "LSTM"
                                         : gru ? "GRU"
                                               : "RNN",
                                         operands, attrs, 1 + static_cast<int>(states.size()));
    for (int i = 0; i < std::ssize(states); ++i) states[i].push_back(layer.output(1 + i));
    x = w("Reshape", {w("Transpose", {layer.output(0)}, {{"perm", Dims{0, 2, 1, 3}}}),
                      w.List({0, 0, layout.directions * layout.hidden})});
  }
  op.Set("Out", x);
  for (int i = 0; i < std::ssize(states); ++i) {
    Name state = w("Concat", states[i], {{"axis", 0}});
    // A sequence without steps keeps its state.
    if (!lengths.empty())
      state = w("Where", {w.Unsqueeze(w.Cast(lengths, DType::kI32, DType::kBool), {1}), state,
                          op.In("PreState", i)});
    op.Set("State", state, i);
  }
  return true;
}

}  // namespace oarlock::to_onnx
