#include <map>
#include <set>

#include "ir/builder.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/text/definitions.h"
#include "ir/text/literals.h"
#include "ir/text/op_printer.h"
#include "ir/text/syntax.h"
#include "ir/user_ops.h"

namespace oarlock::text {
namespace {

void AppendSlots(std::string& out, const std::vector<SlotSchema>& slots) {
  out += '(';
  for (const SlotSchema& slot : slots) {
    AppendWord(out += &slot == slots.data() ? "" : ", ", slot.name.str());
    out += slot.list ? "*" : slot.optional ? "?" : "";
  }
  out += ')';
}

void AppendAttrs(std::string& out, std::string_view word, const AttrList& attrs,
                 const Schema* schema) {
  if (attrs.empty()) return;
  absl::StrAppend(&out, " ", word, " {");
  for (const Attr& attr : attrs)
    AppendAttr(out += &attr == attrs.data() ? "" : ", ", attr, schema, true);
  out += '}';
}

// The types under which the text knows the definitions. Those in bodies come from other graphs, in
// which a name may stand for something else.
class TypeNames {
 public:
  explicit TypeNames(const Graph& graph) {
    for (const Schema* schema : graph.user_ops()) Of(*schema);
  }

  Symbol Of(const Schema& schema) {
    const auto [entry, added] = types_.try_emplace(schema.user.get(), schema.type);
    for (int number = 2; added && !taken_.insert(entry->second.str()).second; ++number)
      entry->second = absl::StrCat(schema.type, "_", number);
    return entry->second;
  }

 private:
  std::map<const UserParts*, Symbol> types_;
  std::set<std::string_view> taken_;
};

absl::Status AppendBody(std::string& out, const Op& op, bool brief, TypeNames& types) {
  const Schema& schema = *op.schema();
  OARLOCK_ASSIGN_OR_RETURN(const Expansion body, GeneralBody(op));
  Builder builder(*body.graph);
  OpPrinter printer(out, {}, brief);
  printer.with_types = false;
  AppendWord(out += "body ", types.Of(schema).str());
  const char* separator = "";
  out += '(';
  for (const SlotSchema& slot : schema.inputs) {
    size_t index = 0;
    for (const Use& use : op.Inputs(slot.name.str())) {
      const Value* argument = body.operands[use.index()];
      if (!argument) continue;
      builder.Rename(*argument->home(), ArgumentName(slot, index++));
      out += std::exchange(separator, ", ");
      printer.AppendValue(argument);
      if (argument->type() != Type::Unranked(TypeKind::kDense))
        absl::StrAppend(&out, " : ", WithoutSymbols(argument->type()));
    }
  }
  out += ')';
  AttrList attrs;
  for (const AttrList* declared : {&schema.required_attrs, &schema.defaults}) {
    for (const auto& [name, fallback] : *declared) {
      const AttrValue* value = op.attrs().Find(name.str());
      if (value && (declared != &schema.defaults || value->As(fallback.kind) != fallback))
        attrs.push_back({name, value->As(fallback.kind)});
    }
  }
  AppendAttrs(out, "for", attrs, &schema);
  out += " {\n";
  int number = 0;
  for (const Op& inner : body.graph->top().ops()) {
    if (inner.Is(kYield)) break;
    for (const Value& result : inner.results())
      builder.Rename(*result.home(), absl::StrCat(++number));
    out += "  ";
    printer.AppendOp(inner, IsUserOp(inner) ? types.Of(*inner.schema()) : inner.type());
    out += '\n';
  }
  separator = "  yield ";
  for (const SlotSchema& slot : schema.outputs) {
    const Value* result = op.Output(slot.name.str());
    out += std::exchange(separator, ", ");
    printer.AppendValue(result ? body.results[result->index()] : nullptr);
  }
  out += "\n}\n";
  return absl::OkStatus();
}

}  // namespace

absl::Status AppendBody(std::string& out, const Op& op, bool brief) {
  TypeNames types(op.block().graph());
  return AppendBody(out, op, brief, types);
}

absl::Status AppendDefinitions(std::string& out, const Graph& graph, bool brief) {
  TypeNames types(graph);
  std::set<std::string> written;
  const auto write = [&](const std::string& text) {
    if (written.insert(text).second) out += text;
  };
  absl::Status failure;
  OARLOCK_RETURN_IF_ERROR(VisitUserOps(graph, [&](const Op& op) {
    const Schema& schema = *op.schema();
    std::string text = "define ";
    AppendWord(text, types.Of(schema).str());
    AppendSlots(text, schema.inputs);
    AppendSlots(text += " -> ", schema.outputs);
    AppendAttrs(text, "with", schema.defaults, nullptr);
    AttrList required = schema.required_attrs;  // A literal needs a value to show its kind.
    for (Attr& attr : required) {
      const AttrKind kind = attr.value.kind;
      if (!IsList(kind)) attr.value = kind == AttrKind::kString ? "" : AttrValue(0).As(kind);
    }
    AppendAttrs(text, "requires", required, nullptr);
    write(text + "\n");
    if (!schema.body) return absl::OkStatus();
    text.clear();
    const absl::Status status = AppendBody(text, op, brief, types);
    if (status.ok()) write(text);
    failure.Update(
        InContext(status, absl::StrCat("the body of ", op.type(), " cannot be written")));
    return absl::OkStatus();
  }));
  if (!written.empty()) out += '\n';
  return failure;
}

}  // namespace oarlock::text
