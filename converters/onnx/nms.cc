// The op `multiclass_nms3`, around a NonMaxSuppression node.
#include <climits>

#include "converters/onnx/writer.h"
#include "ops/prim/prim.h"

namespace oarlock::to_onnx {
namespace {

using enum DType;

Name Filled(Writer& w, double number, const Name& like) {
  return w("Expand", {w.Number(number), w("Shape", {like})});
}

// With all but the `count` largest along the last axis set to -infinity.
Name OnlyTheBest(Writer& w, const Name& scores, int64_t count) {
  if (count < 0) return scores;
  const auto [best, places] =
      w.Top(scores, w("Min", {w.List({count}), w.Length(scores, -1)}), -1, true);
  return w("ScatterElements", {Filled(w, -kInf, scores), places, best}, {{"axis", -1}});
}

}  // namespace

bool WriteNms(const Node& op) {
  if (op.type() != "multiclass_nms3") return false;
  Writer& w = op.w;
  Require(
      op.Input("Scores").rank() == 3 && !op.Has("RoisNum") && op.Input("Scores").dtype() == kF32,
      "ONNX takes only f32 boxes that all classes share");
  Require(op.Input("BBoxes").dim(2) == 4, "ONNX takes only rectangles");
  Require(op.Float("nms_eta") >= 1, "ONNX has no threshold that adapts");
  Require(op.Float("nms_threshold") >= 0, "ONNX takes no negative threshold");
  Require(!llvm::is_contained(op.Input("Scores").dims(), 0), "there are no scores");
  const auto columns = [&](const Name& x, const Dims& which) {
    return w("Gather", {x, w.List(which)}, {{"axis", -1}});
  };
  const auto count_up = [&](const Name& x, int axis) {
    return w("Range", {w.Number(0, kI64), w.Scalar(w.Length(x, axis)), w.Number(1, kI64)});
  };
  const Name boxes = op.In("BBoxes");
  const Name scores = op.In("Scores");
  // In pixels a box includes its far edge. One that is inside out has no area.
  const Name near = columns(boxes, {0, 1});
  const Name far = w("Add", {columns(boxes, {2, 3}), w.Number(op.Bool("normalized") ? 0 : 1)});
  const Name corners = w("Concat", {near, w("Max", {near, far})}, {{"axis", -1}});
  const Name background =
      w("Equal",
        {count_up(scores, 1), w.Number(static_cast<double>(op.Int("background_label")), kI64)});
  const Name candidates = OnlyTheBest(
      w, w("Where", {w.Unsqueeze(background, {1}), w.Number(-kInf), scores}), op.Int("nms_top_k"));
  // Each row has an image, a class and a box, in the order of the result.
  Name chosen = w("NonMaxSuppression", {corners, candidates, w.List({INT_MAX}),
                                        w.Number(std::min(op.Float("nms_threshold"), 1.0)),
                                        w.Number(op.Float("score_threshold"))});
  if (op.Int("keep_top_k") >= 0) {
    const Name left =
        w("ScatterND", {Filled(w, -kInf, scores), chosen, w("GatherND", {scores, chosen})});
    const Name best = w("Reshape", {OnlyTheBest(w, w("Flatten", {left}), op.Int("keep_top_k")),
                                    w("Shape", {scores})});
    chosen = w("Compress", {chosen, w("Greater", {w("GatherND", {best, chosen}), w.Number(-kInf)})},
               {{"axis", 0}});
  }
  const Name image = columns(chosen, {0});
  const Name index = w("Add", {w("Mul", {image, w.Length(boxes, 1)}), columns(chosen, {2})});
  op.Set("Index", w.Cast(index, kI64, kI32));
  const Name belongs = w.Cast(w("Equal", {image, count_up(scores, 0)}), kBool, kI32);
  op.Set("NmsRoisNum", w.Reduce("ReduceSum", belongs, {0}));
  return op.Set("Out", w("Concat",
                         {w.Cast(columns(chosen, {1}), kI64, kF32),
                          w.Unsqueeze(w("GatherND", {scores, chosen}), {1}),
                          w("GatherND", {boxes, columns(chosen, {0, 2})})},
                         {{"axis", 1}}));
}

}  // namespace oarlock::to_onnx
