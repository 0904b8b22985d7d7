#include "python/native/passes.h"

#include "converters/pir/pir.h"
#include "driver/apply.h"
#include "driver/load.h"
#include "ir/match/result.h"
#include "python/native/convert.h"

namespace oarlock::python {
namespace {

// A rule has no way to fail, so the function of its pass does that for it.
thread_local absl::Status rule_failure;

// Of a _user_ops.UserOp.
std::shared_ptr<const Schema> SchemaOf(nb::handle user_op) {
  const nb::object native = user_op.attr("_native");
  return nb::cast<const UserOp&>(native).schema().self.lock();
}

Pattern ToPattern(nb::handle part, std::span<const Pattern> earlier, const Store* store) {
  using Node = Pattern::Node;
  constexpr std::string_view kKinds[] = {"any",    "op",     "either", "constant",
                                         "scalar", "weight", "result", "all"};
  const auto node = std::make_shared<Node>();
  const auto field = [&](const char* name) { return nb::object(part.attr(name)); };
  node->kind = static_cast<Node::Kind>(std::ranges::find(kKinds, Text(field("kind"))) - kKinds);
  for (nb::handle type : field("types")) node->types.emplace_back(Text(type));
  for (int64_t index : Ints(field("operands"))) node->operands.push_back(earlier[index]);
  for (nb::handle named : field("slots"))
    node->named_operands.emplace_back(Text(named[0]), earlier[nb::cast<size_t>(named[1])]);
  if (!field("user_op").is_none()) node->user_op = SchemaOf(field("user_op"));
  for (nb::handle result : field("results"))
    node->wanted_results.emplace_back(Text(result[0]), nb::cast<int>(result[1]));
  if (node->kind == Node::kResult) std::tie(node->slot, node->index) = node->wanted_results.at(0);
  node->name = Text(field("name"));
  node->line = SourceLine(Text(field("line")));
  node->attrs = ToAttrs(field("attrs"));
  node->own_attrs = nb::cast<bool>(field("own_attrs"));
  node->any_inputs = nb::cast<bool>(field("any_inputs"));
  node->shared = nb::cast<bool>(field("shared"));
  node->tolerance = nb::cast<double>(field("tolerance"));
  if (!field("number").is_none()) node->value = nb::cast<double>(field("number"));
  if (!field("array").is_none()) node->tensor = ToTensor(field("array"));
  if (!field("value").is_none()) node->given = &store->GetValue(nb::cast<Handle>(field("value")));
  const Pattern pattern = Pattern(node).AnyAttrs(Text(field("free_attrs")));
  if (!field("shape").is_none()) pattern.Shape(Ints(field("shape")));
  if (!field("dtype").is_none())
    pattern.Element(ParseDType(Text(field("dtype"))).value_or(DType::kUnknown));
  return pattern;
}

// The function gives the parts of the result, or a reason to decline.
Rule::Function CallRule(nb::object given, const std::vector<Pattern>& parts) {
  return [function = Share(std::move(given)), parts](const Match& match, Rewriter& rewriter) {
    if (!rule_failure.ok()) return false;
    std::optional<Pattern> result;
    rule_failure = WithGil([&] {
      Store::Lend(rewriter, Store::kInRule, [&](nb::handle object) {
        Store& store = nb::cast<Store&>(object);
        const nb::object answer = (*function)(
            object, store.HandleOf(&match.root()),
            List(parts, [&](const Pattern& part) { return store.HandleOrNone(match.Find(part)); }));
        if (nb::isinstance<nb::str>(answer)) {
          rewriter.Decline(Text(answer));
        } else {
          result = ToPatterns(answer, &store, parts).back();
        }
      });
    });
    if (!rule_failure.ok()) AnnounceFailure(rewriter);
    return result && ReplaceByResult(*result, rewriter, match.root(), &match);
  };
}

void AddRule(nb::handle definition, Pass& pass) {
  const std::vector<Pattern> parts = ToPatterns(definition.attr("pattern"));
  if (nb::object function = definition.attr("function"); !function.is_none()) {
    pass.Add({pass.name, parts.back(), CallRule(std::move(function), parts)});
    pass.Run([](PassContext&) { return std::exchange(rule_failure, absl::OkStatus()); });
    return;
  }
  pass.Add({pass.name, parts.back(), ToPatterns(definition.attr("result"), nullptr, parts).back()});
}

void AddFunction(nb::handle definition, Pass& pass) {
  for (const Attr& option : ToAttrs(definition.attr("options")))
    pass.Option(option.name.str(), option.value, "");
  pass.Run([function = Share(definition.attr("function"))](PassContext& context) {
    const absl::Status status = WithGil([&] {
      Store::Lend(context.rewriter(), Store::kInPass, [&](nb::handle store) {
        (*function)(store, FromAttrs(context.options().stored()));
      });
    });
    if (!status.ok()) AnnounceFailure(context.rewriter());
    return status;
  });
}

nb::list Types(std::span<const Op* const> ops) {
  return List(ops, [](const Op* op) { return Str(op->type().str()); });
}

// Returns the JSON of `oarlock opt`, the fields of each _reports.Rewrite, the caveat on a
// conversion, why no pass ran, and the passes' notes.
nb::tuple ApplyPasses(Store& store, nb::handle text, nb::handle definitions, bool check, bool prove,
                      bool allow_unchecked, uint64_t seed, nb::handle data) {
  const std::vector<Pass> passes = ToPasses(definitions);
  const GuestPasses guests(passes);
  const Pipeline pipeline = Unwrap(ParsePipeline(Text(text)));
  ApplyOptions options{.check = check,
                       .prove = prove,
                       .allow_unchecked = allow_unchecked,
                       .why_not = true,
                       .seed = seed,
                       .program_path = store.program_path()};
  if ((check || nb::len(data) > 0) && IsPir(store.Read())) {
    Model copy = store.Snapshot();
    Check(Lower(copy.graph, check ? &options.conversion : nullptr));
    options.batches = ToBatches(data, *copy.graph);
  } else {
    options.batches = ToBatches(data, store.Read());
  }
  ApplyReport report;
  store.Transact([&](Graph& graph) {
    OARLOCK_ASSIGN_OR_RETURN(report, Apply(graph, pipeline, options));
    return absl::OkStatus();
  });
  const nb::list log = List(report.manager->record().rewrites(), [](const Rewrite& made) {
    return nb::make_tuple(made.number, Str(made.pass.str()), Str(made.pattern.str()),
                          made.site.block, made.site.position, Types(made.removed),
                          Types(made.added));
  });
  return nb::make_tuple(Str(report.Json()), log, Str(report.ConversionCaveat()),
                        Str(report.manager->obstacle()), List(report.manager->Notes(), Str));
}

}  // namespace

std::vector<Pattern> ToPatterns(nb::handle parts, const Store* store,
                                std::span<const Pattern> source) {
  std::vector<Pattern> patterns;
  for (nb::handle part : parts) {
    const nb::object matched = part.attr("matched");
    const nb::object expr = part.attr("expr");
    std::optional<Pattern> own;
    std::optional<Pattern>& pattern =
        store && store->transaction() && !expr.is_none() ? store->PatternOf(expr) : own;
    if (!pattern) {
      pattern =
          matched.is_none() ? ToPattern(part, patterns, store) : source[nb::cast<size_t>(matched)];
    }
    patterns.push_back(*pattern);
  }
  return patterns;
}

std::vector<Pass> ToPasses(nb::handle definitions) {
  rule_failure = absl::OkStatus();
  std::vector<Pass> passes;
  for (nb::handle definition : definitions) {
    if (const nb::object user_op = definition.attr("user_op"); !user_op.is_none()) {
      passes.push_back({.user_op = SchemaOf(user_op)});
      continue;
    }
    Pass& pass =
        passes.emplace_back(Text(definition.attr("name")), Text(definition.attr("summary")));
    pass.goal = static_cast<Goal>(nb::cast<int>(definition.attr("goal")));
    pass.is_edit = nb::cast<bool>(definition.attr("changes_results"));
    pass.changes_flags = nb::cast<bool>(definition.attr("changes_flags"));
    if (const nb::object most = definition.attr("max_error"); !most.is_none())
      nb::isinstance<nb::str>(most) ? pass.Lossy(Text(most)) : pass.Lossy(nb::cast<double>(most));
    nb::len(nb::object(definition.attr("pattern"))) > 0 ? AddRule(definition, pass)
                                                        : AddFunction(definition, pass);
  }
  return passes;
}

void BindPasses(nb::class_<Store>& store) { store.def("apply", ApplyPasses); }

}  // namespace oarlock::python
