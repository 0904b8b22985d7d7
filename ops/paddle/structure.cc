// The ops that give a program its form: inputs, outputs, regions and selection.
#include "ir/graph.h"
#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

absl::Status InferSelectInput(ShapeContext& op) {
  Type type;
  for (Type candidate : op.Inputs("X")) type = Join(type, candidate);
  op.Set("Out", type);
  return absl::OkStatus();
}

}  // namespace

OARLOCK_SCHEMAS {
  Define(kUndef).Out("Out").Opaque("it is part of the graph's own form");
  Define(kYield)
      .Opaque("it is part of the graph's own form")
      .In("Outputs* State* Carried* Saved* Gradients*")
      .BindsNames("Outputs State Carried Saved Gradients")
      .HasEffect(Effect::kIo);

  Define("feed")
      .Opaque("it is an input or output of the program")
      .In("X")
      .Out("Out")
      .Attr("col", 0)
      .NamesOnly("X")
      .HasEffect(Effect::kIo);
  Define("fetch")
      .Opaque("it is an input or output of the program")
      .In("X")
      .Out("Out")
      .Attr("col", 0)
      .NamesOnly("Out")
      .BindsNames("X")
      .HasEffect(Effect::kIo);

  Define("while")
      .Opaque("it is control flow")
      .In("X* Condition")
      .Out("Out* StepScopes")
      .RequiredAttr("sub_block", AttrKind::kBlock)
      .OptionalAttr("is_test", AttrKind::kBool)
      .NamesOnly("X Out")
      .BindsNames("Condition")
      .Auxiliary("StepScopes")
      .Is(Trait::kLoop)
      .Differentiable();
  Define("while_grad")
      .In("X* Out* StepScopes Out@GRAD*")
      .Out("X@GRAD*")
      .RequiredAttr("sub_block", AttrKind::kBlock)
      .OptionalAttr("is_test", AttrKind::kBool)
      .BindsNames("X Out StepScopes Out@GRAD")
      .ShapeOnly("X Out")
      .MayBeUndefined("X Out Out@GRAD")
      .Is(Trait::kLoop)
      .Is(Trait::kGradientRegion);

  Define("conditional_block")
      .Opaque("it is control flow")
      .In("Cond* Input*")
      .Out("Out* Scope")
      .RequiredAttr("sub_block", AttrKind::kBlock)
      .Attr("is_scalar_condition", false)
      .NamesOnly("Input Out")
      .Auxiliary("Scope")
      .Is(Trait::kBranch)
      .Differentiable();
  DefineLike("conditional_block_infer", "conditional_block").differentiable = false;
  DefineWithAttrsOf("conditional_block_grad", "conditional_block")
      .In("Cond* Input* Out* Out@GRAD* Scope")
      .Out("Input@GRAD*")
      .BindsNames("Input Out Out@GRAD Scope")
      .ShapeOnly("Input Out Out@GRAD")
      .MayBeUndefined("Input Out Out@GRAD")
      .Is(Trait::kBranch)
      .Is(Trait::kGradientRegion);
  // A function with a gradient of its own. Its block always runs.
  Define("pylayer")
      .Opaque("it is control flow")
      .In("Input*")
      .Out("Out* Scope")
      .RequiredAttr("blocks", AttrKind::kBlocks)
      .NamesOnly("Input Out")
      .Auxiliary("Scope")
      .Is(Trait::kBranch)
      .Differentiable();
  Define("pylayer_grad")
      .In("Input* Out@GRAD* Scope")
      .Out("Input@GRAD*")
      .RequiredAttr("backward_block", AttrKind::kBlock)
      .BindsNames("Input Out@GRAD Scope")
      .ShapeOnly("Input Out@GRAD")
      .MayBeUndefined("Input Out@GRAD")
      .Is(Trait::kBranch)
      .Is(Trait::kGradientRegion);

  Define("select_input")
      .Opaque("it is control flow")
      .In("X* Mask")
      .Out("Out")
      .MayBeUndefined("X")
      .AnyKind()
      .Infer(InferSelectInput)
      .Is(Trait::kForwards)
      .Differentiable();
  Define("select_output")
      .Opaque("it is control flow")
      .In("X Mask")
      .Out("Out*")
      .Keeps("Out")
      .Is(Trait::kForwards)
      .MayBeUndefined("X")
      .AnyKind()
      .Differentiable()
      .Infer([](ShapeContext& op) {
        for (int i = 0; i < op.OutputCount("Out"); ++i)
          op.Set("Out", i, Join(op.Input("X"), op.Kept("Out", i)));
        return absl::OkStatus();
      });
}

}  // namespace oarlock
