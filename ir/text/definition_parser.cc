#include <algorithm>

#include "ir/text/definitions.h"
#include "ir/text/literals.h"
#include "ir/text/parser_state.h"
#include "ir/user_ops.h"

namespace oarlock::text {

struct Definition::Bodies {
  struct Body {
    AttrList attrs;       // Those that are not at their defaults.
    Expansion expansion;  // Its operands and results are in the order of the schema.
  };
  std::vector<Body> all;
};

namespace {

// Bodies that use each other twice over would take for ever to open.
constexpr int64_t kMostOpenedOps = 1 << 16;
constexpr int kDeepestBodies = 16;

// Whether every tensor of the type `given` is also one of `wide`.
bool Covers(Type wide, Type given) {
  const auto covers = [](Dim a, Dim b) { return !IsKnown(a) || a == b; };
  return (wide.dtype() == DType::kUnknown || wide.dtype() == given.dtype()) &&
         (!wide.ranked() ||
          (given.ranked() && std::ranges::equal(wide.dims(), given.dims(), covers)));
}

bool HasAttrs(const OpView& op, const AttrList& attrs) {
  const Schema& schema = *op.op().schema();
  const AttrReader wanted(attrs, &schema.defaults);
  const auto is_same = [&](const Attr& declared) {
    const AttrValue* a = op.Find(declared.name.str());
    const AttrValue* b = wanted.Find(declared.name.str());
    return a && b && a->As(declared.value.kind) == b->As(declared.value.kind);
  };
  return std::ranges::all_of(schema.defaults, is_same) &&
         std::ranges::all_of(schema.required_attrs, is_same);
}

void BuildStoredBody(const Definition::Bodies& bodies, BodyContext& op) {
  const Schema& schema = *op.op().schema();
  std::vector<Value*> operands;
  std::vector<std::string> names;
  for (const SlotSchema& slot : schema.inputs) {
    size_t index = 0;
    for (const Term operand : op.Ins(slot.name.str())) {
      if (!operand) continue;
      operands.push_back(operand.get());
      names.push_back(ArgumentName(slot, index++));
    }
  }
  for (const auto& [attrs, body] : bodies.all) {
    const auto gives = [&](const SlotSchema& slot, const Value* result) {
      return result || !op.HasOutput(slot.name.str());
    };
    if (!HasAttrs(op, attrs) || !std::ranges::equal(body.operands, names, {}, &Value::name) ||
        !std::ranges::equal(body.operands, operands, Covers, &Value::type, &Value::type) ||
        !std::ranges::equal(schema.outputs, body.results, gives))
      continue;
    const Terms results = Inline(body, op, operands);
    for (size_t i = 0; i < results.size(); ++i) op.Set(schema.outputs[i].name.str(), results[i]);
    return;
  }
  const auto is_static = [](const Value* operand) { return operand->type().IsStatic(); };
  const std::string reason =
      "the file has its body only for other attributes or types; load the "
      "plugin that defines it";
  Raise(std::ranges::all_of(operands, is_static) ? Invalid(reason) : Undecided(reason));
}

}  // namespace

void Parser::ParseDefinition() {
  const char* at = in_.Position();
  const std::string_view type = in_.Word("the type of an op");
  const std::shared_ptr<Schema> schema = NewUserSchema(type, SourceLine(std::string(file_)));
  if (type.starts_with("user.")) schema->user->name = type.substr(type.find('.') + 1);
  const auto parse_slots = [&](std::vector<SlotSchema>& slots) {
    in_.List('(', ')', [&] {
      const Symbol name = in_.Word("a slot");
      if (std::ranges::count(slots, name, &SlotSchema::name) > 0)
        in_.Fail(at, "the slot ", name, " is given twice");
      const bool list = &slots == &schema->inputs && in_.Eat('*');
      const bool optional = list || (&slots == &schema->inputs && in_.Eat('?'));
      slots.push_back({.name = name, .optional = optional, .list = list});
    });
  };
  parse_slots(schema->inputs);
  if (!in_.Eat("->")) in_.FailExpecting("\"->\"");
  parse_slots(schema->outputs);
  if (in_.EatWord("with")) schema->defaults = ReadAttrs(in_, nullptr);
  if (in_.EatWord("requires")) schema->required_attrs = ReadAttrs(in_, nullptr);
  for (Attr& required : schema->required_attrs) required.value = required.value.kind;
  const Definition definition{schema, std::make_shared<Definition::Bodies>(), definitions_.size()};
  if (op_types_.contains(type) || !definitions_.try_emplace(type, definition).second)
    in_.Fail(at, type, " must be defined once, and before it is used");
}

void Parser::ParseBody() {
  const char* at = in_.Position();
  const std::string_view type = in_.Word("the type of an op");
  const auto found = definitions_.find(type);
  if (found == definitions_.end() || op_types_.contains(type))
    return in_.Fail(at, "a body of ", type, " must follow its definition, and precede its uses");
  Definition& definition = found->second;
  Definition::Bodies::Body body{.expansion = {.graph = std::make_unique<Graph>()}};
  Parser inner(in_, file_, *body.expansion.graph, definitions_);
  in_.List('(', ')', [&] {
    inner.ParseTopArgument(ValueKind::kInput);
    if (!in_.ok()) return;
    Value& argument = *body.expansion.operands.emplace_back(inner.graph_.top().arguments().back());
    if (!argument.type()) inner.builder_.SetType(argument, Type::Unranked(TypeKind::kDense));
  });
  if (in_.EatWord("for")) body.attrs = ReadAttrs(in_, definition.schema.get());
  in_.Expect('{');
  inner.ParseBodyOps(definition, body.expansion.results);
  in_.Expect('}');
  if (!in_.ok()) return;
  definition.bodies->all.push_back(std::move(body));
  definition.schema->Differentiable().Body(
      [bodies = definition.bodies](BodyContext& op) { BuildStoredBody(*bodies, op); });
}

void Parser::ParseBodyOps(Definition& definition, std::vector<Value*>& results) {
  Block& top = graph_.top();
  int64_t ops = 0;
  while (in_.ok()) {
    if (in_.Eat('\n')) continue;
    const char* at = in_.Position();
    if (in_.EatWord(kYield)) break;
    ParseOp(top);
    if (!in_.ok()) return;
    const Op& op = top.ops().back();
    if (!op.schema() || !op.IsPure() || !op.regions().empty())
      return in_.Fail(at, "a body cannot hold ", op.type());
    ++ops;
    for (const auto& [name, used] : definitions_) {
      if (used.schema->user != op.schema()->user) continue;
      if (used.order >= definition.order)
        return in_.Fail(at, "a body may use only the ops that are defined before its own");
      ops += used.ops;
      definition.depth = std::max(definition.depth, used.depth + 1);
    }
    if (ops > kMostOpenedOps || definition.depth > kDeepestBodies) {
      return in_.Fail(at, "opened, a body may have at most ", kMostOpenedOps, " ops, and be ",
                      kDeepestBodies, " bodies deep");
    }
  }
  definition.ops = std::max(definition.ops, ops);
  const char* at = in_.Position();
  do {
    results.push_back(Read(top, ParseReference()));
  } while (in_.Eat(','));
  if (results.size() != definition.schema->outputs.size())
    in_.Fail(at, "the body must yield a value for each output");
  builder_.Insert(top, nullptr, OpSpec(kYield));
  while (in_.ok() && in_.Eat('\n')) continue;
}

const Schema* Parser::SchemaNamed(std::string_view type, const char* at) {
  if (const auto own = definitions_.find(type); own != definitions_.end())
    return own->second.schema.get();
  if (const Schema* schema = FindSchema(type)) return schema;
  const absl::StatusOr<const Schema*> guest =
      Catching([&]() -> absl::StatusOr<const Schema*> { return FindUserOpOrGuest(graph_, type); });
  if (!guest.ok()) in_.Fail(at, guest.status().message());
  return guest.value_or(nullptr);
}

}  // namespace oarlock::text
