#include "python/native/passes.h"

#include "converters/pir/check.h"
#include "converters/pir/pir.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/manager.h"
#include "python/native/convert.h"
#include "python/native/recipe.h"
#include "runtime/evaluate.h"
#include "verify/case.h"
#include "verify/check/check.h"

namespace oarlock::python {
namespace {

// A rule has no way to fail, so the function of its pass does that for it.
thread_local absl::Status rule_failure;

// The kinds are those of _expr.Part.
Pattern StartPart(nb::handle part, std::span<const Pattern> earlier) {
  const std::string kind = Text(part.attr("kind"));
  std::vector<Pattern> operands;
  for (int64_t index : Ints(part.attr("operands"))) operands.push_back(earlier[index]);
  if (kind == "op") return m::Op(Text(part.attr("types")), std::move(operands));
  if (kind == "either") return m::Either(std::move(operands));
  if (kind == "constant") return m::Constant();
  if (kind == "scalar") return m::Scalar();
  if (kind == "any") return m::Any();
  return m::Const(nb::cast<double>(part.attr("number")), nb::cast<double>(part.attr("tolerance")));
}

Pattern ToPart(nb::handle part, std::span<const Pattern> earlier) {
  const Pattern pattern = StartPart(part, earlier);
  for (const auto [slot, index] : nb::cast<nb::dict>(part.attr("slots")))
    pattern.In(Text(slot), earlier[nb::cast<size_t>(index)]);
  for (const Attr& attr : ToAttrs(part.attr("attrs"))) pattern.Attr(attr.name.str(), attr.value);
  pattern.AnyAttrs(Text(part.attr("free_attrs")));
  if (nb::cast<bool>(part.attr("any_inputs"))) pattern.AnyInputs();
  if (nb::cast<bool>(part.attr("shared"))) pattern.Shared();
  if (const nb::object shape = part.attr("shape"); !shape.is_none()) pattern.Shape(Ints(shape));
  if (const nb::object dtype = part.attr("dtype"); !dtype.is_none())
    pattern.Element(ParseDType(Text(dtype)).value_or(DType::kUnknown));
  return pattern;
}

// The function gives the steps of a recipe, or a reason to decline.
Rule::Function CallRule(nb::object given, const std::vector<Pattern>& parts) {
  return [function = Share(std::move(given)), parts](const Match& match, Rewriter& rewriter) {
    if (!rule_failure.ok()) return false;
    std::optional<Recipe> recipe;
    rule_failure = WithGil([&] {
      Store::Lend(rewriter, Store::kInRule, [&](nb::handle object) {
        Store& store = nb::cast<Store&>(object);
        const nb::object answer = (*function)(
            object, store.HandleOf(&match.root()),
            List(parts, [&](const Pattern& part) { return store.HandleOrNone(match.Find(part)); }));
        if (nb::isinstance<nb::str>(answer)) {
          rewriter.Decline(Text(answer));
        } else {
          recipe.emplace(answer, &store, parts);
        }
      });
    });
    if (!rule_failure.ok()) AnnounceFailure(rewriter);
    return recipe && recipe->Replace(rewriter, match.root(), &match);
  };
}

void AddRule(nb::handle definition, Pass& pass) {
  std::vector<Pattern> parts;
  for (nb::handle part : definition.attr("pattern")) parts.push_back(ToPart(part, parts));
  if (nb::object function = definition.attr("function"); !function.is_none()) {
    pass.Add({pass.name, parts.back(), CallRule(std::move(function), parts)});
    pass.Run([](PassContext&) { return std::exchange(rule_failure, absl::OkStatus()); });
    return;
  }
  const Recipe recipe(definition.attr("result"), nullptr, parts);
  pass.Add({pass.name, parts.back(), [recipe](const Match& match, Rewriter& rewriter) {
              return recipe.Replace(rewriter, match.root(), &match);
            }});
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

// The fields of _reports.Report.
nb::tuple Report(const PassManager& manager, const Checker* checker,
                 std::vector<std::string> notes) {
  const Record& record = manager.record();
  nb::dict unchecked;
  if (checker) {
    for (const auto& [rewrite, reason, replaces] : checker->UncheckedRewrites(record))
      unchecked[nb::int_(rewrite->number)] = Str(reason);
    llvm::append_range(notes, checker->notes());
  }
  const auto rewrite = [](const Rewrite& made) {
    return nb::make_tuple(made.number, Str(made.pass.str()), Str(made.pattern.str()),
                          made.site.block, made.site.position, Types(made.removed),
                          Types(made.added));
  };
  const auto remark = [](const Remark& missed) {
    return nb::make_tuple(Str(missed.pass.str()), Str(missed.pattern.str()), missed.site.block,
                          missed.site.position, Str(missed.reason));
  };
  const auto run = [](const PassRun& ran) {
    return nb::make_tuple(Str(ran.pass.str()), ran.rewrites, ran.ops_before, ran.ops_after,
                          ran.seconds);
  };
  return nb::make_tuple(List(record.rewrites(), rewrite), List(record.Remarks(), remark),
                        List(manager.runs(), run), unchecked, List(notes, Str),
                        Str(manager.obstacle()));
}

nb::tuple Apply(Store& store, nb::handle text, nb::handle definitions, bool check,
                bool allow_unchecked, uint64_t seed) {
  const std::vector<Pass> passes = ToPasses(definitions);
  const GuestPasses guests(passes);
  const Pipeline pipeline = Unwrap(ParsePipeline(Text(text)));
  std::vector<std::string> notes;
  if (check && IsPir(store.Read())) {
    const Graph& original = store.Settle();
    Check(CheckConversion(original, *Unwrap(LowerPir(original))).status());
    notes.emplace_back(
        "not checked: the values of the conversion; it compares no values, since PIR ops do not "
        "run");
  }
  const std::string path = store.program_path();
  std::optional<Checker> checker;
  std::optional<PassManager> manager;
  store.Transact([&](Graph& graph) {
    ManagerOptions options{.evaluate = EvaluateOp, .record = {.keep_remarks = true}};
    if (!check) return manager.emplace(graph, options).Run(pipeline);
    checker.emplace(graph, CheckOptions{seed, allow_unchecked, CaseInputs(path, graph)});
    const absl::Status status = manager.emplace(graph, checker->Watch(options)).Run(pipeline);
    return checker->Finish(status, manager->record());
  });
  return Report(*manager, checker ? &*checker : nullptr, std::move(notes));
}

}  // namespace

std::vector<Pass> ToPasses(nb::handle definitions) {
  rule_failure = absl::OkStatus();
  std::vector<Pass> passes;
  for (nb::handle definition : definitions) {
    Pass& pass =
        passes.emplace_back(Text(definition.attr("name")), Text(definition.attr("summary")));
    pass.goal = static_cast<Goal>(nb::cast<int>(definition.attr("goal")));
    pass.changes_flags = nb::cast<bool>(definition.attr("changes_flags"));
    nb::len(nb::object(definition.attr("pattern"))) > 0 ? AddRule(definition, pass)
                                                        : AddFunction(definition, pass);
  }
  return passes;
}

void BindPasses(nb::class_<Store>& store) { store.def("apply", Apply); }

}  // namespace oarlock::python
