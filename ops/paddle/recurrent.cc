// Recurrent layers, and the decoders of conditional random fields that follow them.
#include "ops/paddle/recurrent.h"

#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

// Input holds the gates' share of the input already. Gives the type of the hidden states.
absl::StatusOr<Type> CheckSequenceCell(const OpView& op) {
  const int64_t gates = op.type().starts_with("lstm") ? 4 : 3;
  const int64_t biases = gates == 4 && op.Bool("use_peepholes") ? 7 : gates;
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "Weight", 2));
  const DType dtype = op.Input("Input").dtype();
  const Dim hidden = op.Input("Weight").dim(0);
  const Dim width = Product(Dims{gates, hidden});
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Weight", dtype, {hidden, width}));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Input", dtype, {kDynamic, width}));
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Bias", dtype, Product(Dims{biases, hidden})));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "H0", dtype, {kDynamic, hidden}));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "C0", dtype, {kDynamic, hidden}));
  return Type(dtype, {op.Input("Input").dim(0), hidden});
}

absl::Status InferSequenceCell(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type states, CheckSequenceCell(op));
  for (std::string_view slot :
       {"Hidden", "Cell", "BatchCellPreAct", "BatchHidden", "BatchResetHiddenPrev"}) {
    op.Set(slot, states);
  }
  op.Set("BatchGate", op.Input("Input"));
  return absl::OkStatus();
}

absl::Status InferSequenceCellGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type states, CheckSequenceCell(op));
  for (std::string_view slot : {"Hidden", "Cell", "Hidden@GRAD"})
    OARLOCK_RETURN_IF_ERROR(RequireType(op, slot, states.dtype(), states.dims()));
  for (std::string_view slot : {"Input", "H0", "C0", "Weight", "Bias"}) {
    const std::string gradient = absl::StrCat(slot, "@GRAD");
    OARLOCK_REQUIRE(op.Has(slot) || !op.HasOutput(gradient), gradient, " needs ", slot);
    op.Set(gradient, op.Input(slot));
  }
  return absl::OkStatus();
}

absl::Status CheckListed(const OpView& op, std::string_view slot, int index, Type expected) {
  const Type type = op.Input(slot, index);
  OARLOCK_REQUIRE(type.dtype() == expected.dtype() && Equate(type.dims(), expected.dims()), slot,
                  "[", index, "] is ", type, ", but must be ", expected);
  return absl::OkStatus();
}

// Gives the types of Out and of each state.
absl::StatusOr<std::pair<Type, Type>> CheckRnn(const OpView& op) {
  OARLOCK_ASSIGN_OR_RETURN(const RnnLayout layout, RnnLayoutOf(op));
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "Input", 3));
  const Type x = op.Input("Input");
  const Type out = x.WithDims({x.dim(0), x.dim(1), layout.directions * layout.hidden});
  const Type state = x.WithDims({layout.cells(), x.dim(1), layout.hidden});
  const int states = layout.kind == CellKind::kLstm ? 2 : 1;
  OARLOCK_REQUIRE(op.InputCount("PreState") == states && op.OutputCount("State") <= states, "mode ",
                  op.String("mode"), " has ", states, " states");
  for (int i = 0; i < states; ++i) OARLOCK_RETURN_IF_ERROR(CheckListed(op, "PreState", i, state));
  for (int64_t cell = 0; cell < layout.cells(); ++cell) {
    const Dim widths[] = {cell < layout.directions ? x.dim(2) : out.dim(2), layout.hidden};
    for (int i = 0; i < 2; ++i) {
      OARLOCK_RETURN_IF_ERROR(CheckListed(op, "WeightList", layout.InputWeight(cell) + i,
                                          x.WithDims({layout.gate_width, widths[i]})));
      OARLOCK_RETURN_IF_ERROR(CheckListed(op, "WeightList", layout.InputBias(cell) + i,
                                          x.WithDims({layout.gate_width})));
    }
  }
  if (op.Has("SequenceLength")) {
    OARLOCK_RETURN_IF_ERROR(RequireIndex(op, "SequenceLength"));
    OARLOCK_RETURN_IF_ERROR(
        RequireSize(op, "SequenceLength", op.Input("SequenceLength").dtype(), x.dim(1)));
  }
  return std::pair(out, state);
}

absl::Status InferRnn(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const auto types, CheckRnn(op));
  op.Set("Out", types.first);
  for (int i = 0; i < op.OutputCount("State"); ++i) op.Set("State", i, types.second);
  // The gradient runs the layers again, and so needs neither.
  op.Set("Reserve", Type(DType::kU8, {0}));
  op.Set("DropoutState", Type(DType::kU8, {0}));
  return absl::OkStatus();
}

absl::Status InferRnnGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const auto types, CheckRnn(op));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Out@GRAD", types.first.dtype(), types.first.dims()));
  for (int i = 0; i < op.InputCount("State@GRAD"); ++i) {
    if (op.Has("State@GRAD", i))
      OARLOCK_RETURN_IF_ERROR(CheckListed(op, "State@GRAD", i, types.second));
  }
  for (std::string_view slot : {"Input", "PreState", "WeightList"}) {
    const std::string gradient = absl::StrCat(slot, "@GRAD");
    for (int i = 0; i < op.InputCount(slot); ++i) op.Set(gradient, i, op.Input(slot, i));
  }
  return absl::OkStatus();
}

absl::Status InferCrfDecoding(ShapeContext& op) {
  const bool padded = op.Has("Length");
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "Emission", padded ? 3 : 2));
  const Type x = op.Input("Emission");
  const Dim tags = x.dim(-1);
  OARLOCK_REQUIRE(tags != 0, "Emission has no tags");
  OARLOCK_RETURN_IF_ERROR(
      RequireType(op, "Transition", x.dtype(), {(OfDim(tags) + 2).dim(), tags}));
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Length", DType::kI64, x.dim(0)));
  const Type path(DType::kI64, {x.dim(0), padded ? x.dim(1) : 1});
  op.Set("ViterbiPath", path);
  return RequireSize(op, "Label", DType::kI64, path.size());
}

absl::Status InferViterbiDecode(ShapeContext& op) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "Input", 3));
  const Type x = op.Input("Input");
  const Dim tags = x.dim(2);
  OARLOCK_REQUIRE(!IsKnown(tags) || tags > op.Bool("include_bos_eos_tag"),
                  "Input has too few tags");
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Transition", x.dtype(), {tags, tags}));
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Length", DType::kI64, x.dim(0)));
  op.Set("Scores", x.WithDims({x.dim(0)}));
  op.Set("Path", Type(DType::kI64, {x.dim(0), kDynamic}));
  return absl::OkStatus();
}

absl::StatusOr<Type> Backtraced(const OpView& op, Type ids) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "Ids", 3));
  OARLOCK_RETURN_IF_ERROR(RequireIndex(op, "Ids"));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Parents", ids.dtype(), ids.dims()));
  return ids;
}

}  // namespace

absl::StatusOr<RnnLayout> RnnLayoutOf(const OpView& op) {
  RnnLayout layout{.layers = op.Int("num_layers"),
                   .directions = op.Bool("is_bidirec") ? 2 : 1,
                   .hidden = op.Int("hidden_size")};
  OARLOCK_REQUIRE(layout.hidden > 0 && layout.hidden < INT32_MAX, "hidden_size is ", layout.hidden);
  OARLOCK_REQUIRE(layout.layers > 0 && layout.layers < INT32_MAX &&
                      op.InputCount("WeightList") == 4 * layout.cells(),
                  "WeightList must have four tensors for each layer and direction");
  const std::string_view mode = op.String("mode");
  OARLOCK_REQUIRE(mode == "LSTM" || mode == "GRU" || mode == "RNN_TANH" || mode == "RNN_RELU",
                  "mode '", mode, "' is unknown");
  if (mode == "LSTM") layout.kind = CellKind::kLstm;
  if (mode == "GRU") layout.kind = CellKind::kGru;
  if (mode == "RNN_RELU") layout.kind = CellKind::kRelu;
  layout.gate_width = layout.hidden * (mode == "LSTM" ? 4 : mode == "GRU" ? 3 : 1);
  return layout;
}

OARLOCK_SCHEMAS {
  Define("lstm")
      .Opaque("it loops over the steps of sequences")
      .In("Input H0? C0? Weight Bias")
      .Out("Hidden Cell BatchGate BatchCellPreAct")
      .Auxiliary("BatchGate BatchCellPreAct")
      .Attr("use_peepholes", true)
      .Attr("is_reverse", false)
      .Attr("is_test", false)
      .Attr("gate_activation", "sigmoid")
      .Attr("cell_activation", "tanh")
      .Attr("candidate_activation", "tanh")
      .Infer(InferSequenceCell)
      .Differentiable();
  Define("gru")
      .Opaque("it loops over the steps of sequences")
      .In("Input H0? Weight Bias?")
      .Out("BatchGate BatchResetHiddenPrev BatchHidden Hidden")
      .Auxiliary("BatchGate BatchResetHiddenPrev BatchHidden")
      .Attr("activation", "tanh")
      .Attr("gate_activation", "sigmoid")
      .Attr("is_reverse", false)
      .Attr("origin_mode", false)
      .Infer(InferSequenceCell)
      .Differentiable();
  DefineWithAttrsOf("lstm_grad", "lstm")
      .In("Input H0? C0? Weight Bias Hidden Cell BatchGate? BatchCellPreAct? Hidden@GRAD")
      .Out("Input@GRAD H0@GRAD C0@GRAD Weight@GRAD Bias@GRAD")
      .ShapeOnly("BatchGate BatchCellPreAct")
      .Infer(InferSequenceCellGrad);
  DefineWithAttrsOf("gru_grad", "gru")
      .In("Input H0? Weight Bias? BatchGate? BatchResetHiddenPrev? BatchHidden? Hidden Hidden@GRAD")
      .Out("Input@GRAD H0@GRAD Weight@GRAD Bias@GRAD")
      .ShapeOnly("BatchGate BatchResetHiddenPrev BatchHidden")
      .Infer(InferSequenceCellGrad);
  Define("rnn")
      .Opaque("it loops over the steps of sequences")
      .In("Input PreState* WeightList* SequenceLength?")
      .Out("Out DropoutState State* Reserve")
      .Auxiliary("DropoutState Reserve")
      .Attr("dropout_prob", 0.0)
      .Attr("is_bidirec", false)
      .Attr("input_size", 10)
      .Attr("hidden_size", 100)
      .Attr("num_layers", 1)
      .Attr("mode", "RNN_TANH")
      .Attr("seed", 0)
      .Attr("is_test", false)
      .Infer(InferRnn)
      .Differentiable()
      .HasEffect(Effect::kRandom, [](const OpView& op) {
        return !op.Bool("is_test") && op.Float("dropout_prob") != 0 && op.Int("num_layers") > 1;
      });
  DefineWithAttrsOf("rnn_grad", "rnn")
      .In("Input PreState* WeightList* SequenceLength? Out? DropoutState? Reserve? Out@GRAD "
          "State@GRAD*")
      .Out("Input@GRAD PreState@GRAD* WeightList@GRAD*")
      .ShapeOnly("Out DropoutState Reserve")
      .Infer(InferRnnGrad);

  Define("crf_decoding")
      .Opaque("it loops over the steps of sequences")
      .In("Emission Transition Label? Length?")
      .Out("ViterbiPath")
      .Infer(InferCrfDecoding);
  Define("viterbi_decode")
      .Opaque("it loops over the steps of sequences")
      .In("Input Transition Length")
      .Out("Scores Path")
      .Attr("include_bos_eos_tag", true)
      .Infer(InferViterbiDecode);
  Define("gather_tree")
      .Opaque("it loops over the steps of sequences")
      .In("Ids Parents")
      .Out("Out")
      .Infer(Forward(Backtraced, "Ids"));
}

}  // namespace oarlock::tensor_ops
