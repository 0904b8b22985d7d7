// Small ops of linear algebra, each of which is only its body.
#include "ops/prim/prim.h"

namespace oarlock {
namespace {

void AddMm(BodyContext& op) {
  const Term x = op.In("X");
  const Term y = op.In("Y");
  Require(x.rank() == 2 && y.rank() == 2, "X and Y must be matrices");
  const Term product = Dot(x, y) * op.Float("Alpha");
  op.Set("Out", product + BroadcastTo(op.In("Input"), ShapeOf(product)) * op.Float("Beta"));
}

}  // namespace

OARLOCK_SCHEMAS {
  DefineDerivedGradient(
      Define("addmm").In("Input X Y").Out("Out").Attr("Alpha", 1.0).Attr("Beta", 1.0).Body(AddMm),
      "Input X Y");
}

}  // namespace oarlock
