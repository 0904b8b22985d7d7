#include "ops/user/user_op.h"

#include <algorithm>

#include "ir/match/result.h"
#include "ir/user_ops.h"
#include "llvm/ADT/ScopeExit.h"
#include "ops/prim/prim.h"
#include "ops/user/constant_like.h"

namespace oarlock {
namespace {

// It asks nothing of the operands' types, so that one body serves them all.
class BodyMaker final : public ResultMaker {
 public:
  explicit BodyMaker(Emitter& emitter) : ResultMaker(emitter.graph()), emitter_(emitter) {}

 private:
  Value* Given(const Pattern& pattern) override {
    Value* value = pattern.node().given;
    if (value && &value->block().graph() != &emitter_.graph())
      Raise(Mistake("a body may read only its operands, and not ", value->name()));
    return value;
  }

  Value& Number(const Tensor& number, Value* like, DType dtype) override {
    if (!like) return ResultMaker::Number(number, like, dtype);
    const AttrValue value =
        IsFloat(number.dtype()) ? AttrValue(number.ToDoubles()[0]) : AttrValue(number.ToInts()[0]);
    return *emitter_.Call(kConstantLike, {emitter_(like)}, {{"value", value}}).get();
  }

  Value& Constant(const Tensor& tensor) override {
    std::optional<OpSpec> spec = ConstantSpec(tensor, Goal::kUnstated);
    return *(spec ? emitter_.Emit(*std::move(spec)).main() : Literal(emitter_, tensor)).get();
  }

  Value& Weight(const Pattern::Node&, std::span<const Value* const>) override {
    Raise(Mistake("a body cannot have weights of its own; make them operands"));
  }

  Op& Emit(OpSpec spec, const AttrList& hints) override {
    const Schema* schema = spec.schema();
    const auto has_home = [](const OpSpec::Output& slot) {
      return std::ranges::any_of(slot.results, &OpSpec::Result::home);
    };
    if (!schema || std::ranges::any_of(spec.outputs, has_home))
      Raise(Mistake("a body cannot hold ", spec.type, ", which has state or no schema"));
    Op& op = emitter_.Emit(std::move(spec), hints).op();
    if (!op.IsPure()) Raise(Mistake("a body cannot hold ", op.type(), ", which has an effect"));
    return op;
  }

  Emitter& emitter_;
};

// A body may compute in f64.
AttrKind Widened(AttrKind kind) {
  using enum AttrKind;
  return kind == kFloat ? kDouble : kind == kFloats ? kDoubles : kind;
}

void BuildBody(BodyContext& op, const std::function<Pattern(const OpUse&)>& body) {
  const Schema& schema = *op.op().schema();
  const Pattern result = body(OpUse(op, &op));
  const bool several = result.node().kind == Pattern::Node::kAll;
  const auto parts = several ? std::span(result.node().operands) : std::span(&result, 1);
  if (parts.size() != schema.outputs.size()) {
    Raise(Mistake("its body gives ", parts.size(), " values for ", schema.outputs.size(),
                  " outputs"));
  }
  Value* first = nullptr;
  for (const SlotSchema& slot : schema.inputs) first = first ? first : op.In(slot.name.str()).get();
  BodyMaker maker(op);
  for (size_t i = 0; i < parts.size(); ++i)
    op.Set(schema.outputs[i].name.str(), op.emitter()(&maker.Make(parts[i], first)));
}

}  // namespace

AttrReader OpUse::attrs() const { return view_; }

int OpUse::Count(std::string_view slot) const { return view_.InputCount(slot); }

Type OpUse::Operand(std::string_view slot, int index) const {
  if (!view_.op().schema()->FindInput(slot)) Raise(Mistake("it has no input ", slot));
  Require(view_.Has(slot, index), "the input ", slot, " is missing");
  return view_.Input(slot, index);
}

DType OpUse::dtype(std::string_view slot, int index) const {
  const DType dtype = Operand(slot, index).dtype();
  if (dtype == DType::kUnknown) Raise(Undecided("the element type of ", slot, " is unknown"));
  return dtype;
}

int OpUse::rank(std::string_view slot, int index) const {
  if (!Operand(slot, index).ranked()) Raise(Undecided("the rank of ", slot, " is unknown"));
  return Operand(slot, index).rank();
}

int64_t OpUse::size(std::string_view slot, int64_t axis, int index) const {
  const Dim dim = Operand(slot, index).dim(OrRaise(NormalizeAxis(axis, rank(slot, index))));
  if (!IsKnown(dim))
    Raise(Undecided("it reads the size of axis ", axis, " of ", slot, ", which is open"));
  return dim;
}

Pattern OpUse::In(std::string_view slot, int index) const {
  if (!body_) Raise(Mistake("a shape function cannot build ops"));
  Operand(slot, index);
  return *body_->In(slot, index).get();
}

std::vector<Pattern> OpUse::Ins(std::string_view slot) const {
  std::vector<Pattern> operands;
  for (int index = 0; index < Count(slot); ++index) operands.push_back(In(slot, index));
  return operands;
}

Type OpUse::type(std::string_view slot, int index) const {
  if (body_) Raise(Mistake("a body asks for dtype, rank or size, and not for a whole type"));
  return Operand(slot, index);
}

const Tensor& OpCall::In(std::string_view slot, int index) const {
  if (!op_.schema()->FindInput(slot)) Raise(Mistake("it has no input ", slot));
  return index >= 0 && index < Count(slot) ? operands_[op_.Inputs(slot)[index].index()] : absent_;
}

Tensor& OpCall::Out(std::string_view slot) {
  if (!op_.schema()->FindOutput(slot)) Raise(Mistake("it has no output ", slot));
  Require(op_.Output(slot), "the output ", slot, " is missing");
  return results_[op_.Output(slot)->index()];
}

UserOp::UserOp(std::string_view name, SourceLine line)
    : schema_(NewUserSchema(name, std::move(line))) {
  schema_->Out("Out");
}

UserOp::UserOp(const Schema& schema)
    : schema_(std::const_pointer_cast<Schema>(schema.self.lock())) {}

UserOp UserOp::In(std::string_view slots) const {
  schema_->In(slots);
  return *this;
}

UserOp UserOp::Out(std::string_view slots) const {
  schema_->outputs.clear();
  schema_->Out(slots);
  for (SlotSchema& slot : schema_->outputs) slot.optional = slot.list = false;
  return *this;
}

UserOp UserOp::Attr(std::string_view name, const AttrValue& fallback) const {
  schema_->Attr(name, fallback.As(Widened(fallback.kind)));
  return *this;
}

UserOp UserOp::RequiredAttr(std::string_view name, AttrKind kind) const {
  schema_->RequiredAttr(name, Widened(kind));
  return *this;
}

UserOp UserOp::Body(std::function<Pattern(const OpUse&)> body) const {
  schema_->Differentiable().Body([body = std::move(body),
                                  user = schema_->user.get()](BodyContext& op) {
    thread_local std::vector<const UserParts*> open;
    if (llvm::is_contained(open, user))
      Raise(user->line.Mark(Mistake("the body of ", user->name, " uses ", user->name, " itself")));
    open.push_back(user);
    const llvm::scope_exit close([] { open.pop_back(); });
    const absl::Status status = Catching([&] { BuildBody(op, body); });
    OrRaise(user->line.Mark(IsMisfit(status) ? Invalid(status.message()) : status));
  });
  return *this;
}

UserOp UserOp::Shapes(std::function<std::vector<Type>(const OpUse&)> shapes) const {
  schema_->Infer([shapes = std::move(shapes), line = schema_->user->line](ShapeContext& op) {
    const std::vector<SlotSchema>& outputs = op.op().schema()->outputs;
    const absl::Status status = Catching([&] {
      const std::vector<Type> types = shapes(OpUse(op, nullptr));
      if (types.size() != outputs.size() || !std::ranges::all_of(types, &Type::dense))
        Raise(Mistake("its shape function must give the types of ", outputs.size(), " tensors"));
      for (size_t i = 0; i < types.size(); ++i) op.Set(outputs[i].name.str(), types[i]);
    });
    return IsUndecided(status) ? absl::OkStatus() : line.Mark(status);
  });
  return *this;
}

UserOp UserOp::Implementation(std::function<absl::Status(OpCall&)> code, SourceLine line) const {
  const auto run = [code = std::move(code)](const Op& op, std::span<const Tensor> operands,
                                            std::span<Tensor> results) {
    OpCall call(op, operands, results);
    OrRaise(code(call));
  };
  schema_->user->implementation = std::make_shared<oarlock::Implementation>(run, std::move(line));
  return *this;
}

UserOp UserOp::Register() const {
  static auto& kept = *new std::vector<UserOp>;
  GuestOps::AddForAllThreads(kept.emplace_back(*this).schema());
  return *this;
}

Pattern UserOp::operator()(std::vector<Pattern> operands) const {
  return Pattern(std::make_shared<Pattern::Node>(Pattern::Node{.kind = Pattern::Node::kOp,
                                                               .types = {schema_->type},
                                                               .user_op = schema_,
                                                               .operands = std::move(operands)}));
}

}  // namespace oarlock
