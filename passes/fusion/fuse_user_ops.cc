// Finds the body of a user's op in the program, and puts the op in its place. A body is code, which
// may look at attributes and types, so this takes two steps. An outline of the body finds a site
// and suggests the attributes. The body is then built for just those, and must match exactly.
#include <algorithm>
#include <charconv>
#include <set>

#include "ir/match/matcher.h"
#include "ir/match/result.h"
#include "ir/user_ops.h"
#include "passes/fusion/body_pattern.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

// Where a body shows one of the op's attributes unchanged.
struct Showing {
  Symbol attr;
  Pattern part;
  Symbol as;  // An attribute of that op; empty for a number.
};

// A use of the op for which the body is built, and what that looks like.
struct Outline {
  OpForm form;
  BodyPattern pattern;
  std::vector<Showing> showings;
};

// Values that the attribute does not have, one of which a body is likely to take.
std::vector<AttrValue> OtherValues(const AttrValue& value) {
  std::vector<AttrValue> others;
  for (const int step : {1, -1, 2}) {
    AttrValue& other = others.emplace_back(value);
    for (double& number : other.floats) number = static_cast<float>(number + 0.37109375 * step);
    for (int64_t& number : other.ints) number += step;
  }
  return value.kind == AttrKind::kBool || !value.strings.empty() ? std::vector<AttrValue>()
                                                                 : others;
}

void FindShowings(Outline& outline, const Expansion& body, const Attr& attr) {
  for (const AttrValue& other : OtherValues(attr.value)) {
    OpForm form = outline.form;
    std::ranges::find(form.attrs, attr.name, &Attr::name)->value = other;
    const absl::StatusOr<Expansion> changed = BodyFor(form);
    if (!changed.ok() || !std::ranges::equal(body.graph->top().ops(), changed->graph->top().ops(),
                                             {}, &Op::type, &Op::type))
      continue;
    for (const auto [op, twin] : llvm::zip(body.graph->top().ops(), changed->graph->top().ops())) {
      const auto part = outline.pattern.parts.find(op.id());
      for (const auto& [name, value] : twin.stored_attrs()) {
        if (part == outline.pattern.parts.end() || value.ToFloats() != other.ToFloats() ||
            (op.attrs().Find(name.str()) && *op.attrs().Find(name.str()) == value))
          continue;
        const bool number = part->second.node().kind != Pattern::Node::kOp;
        return outline.showings.push_back({attr.name, part->second, number ? Symbol() : name});
      }
    }
  }
}

// With each operand that may be absent and without, lists of several lengths, and each switch.
std::vector<OpForm> FormsOf(const Schema& schema) {
  AttrList attrs = schema.defaults;
  for (const auto& [name, kind] : schema.required_attrs) {
    const bool text = kind.kind == AttrKind::kString || kind.kind == AttrKind::kStrings;
    attrs.push_back({name, text ? AttrValue("").As(kind.kind) : AttrValue(1).As(kind.kind)});
  }
  std::vector<OpForm> forms = {{&schema, attrs}};
  constexpr size_t kMostForms = 64;
  for (const SlotSchema& slot : schema.inputs) {
    std::vector<OpForm> longer;
    for (const int count : slot.list ? Dims{4, 3, 2, 1} : slot.optional ? Dims{1, 0} : Dims{1}) {
      for (OpForm form : forms) {
        form.operands.insert(form.operands.end(), count, {slot.name, Type()});
        if (longer.size() < kMostForms) longer.push_back(std::move(form));
      }
    }
    forms = std::move(longer);
  }
  for (size_t attr = 0; attr < attrs.size(); ++attr) {
    const size_t count = attrs[attr].value.kind == AttrKind::kBool ? forms.size() : 0;
    for (size_t i = 0; i < count && forms.size() < kMostForms; ++i) {
      OpForm flipped = forms[i];
      flipped.attrs[attr].value = attrs[attr].value.ints[0] == 0;
      forms.push_back(std::move(flipped));
    }
  }
  for (size_t i = 0, count = forms.size(); i < count; ++i) {
    forms.push_back(forms[i]);
    forms.back().opened = true;
  }
  return forms;
}

absl::StatusOr<std::vector<Outline>> OutlinesOf(const Schema& schema) {
  std::vector<Outline> outlines;
  std::set<std::string> seen;
  absl::Status failure = Invalid("its body is nothing that a program could show");
  for (OpForm& form : FormsOf(schema)) {
    // Most bodies need no types. Cubes suit nearly all others.
    for (int rank = -1; rank <= 5; ++rank) {
      for (auto& [slot, type] : form.operands)
        type = rank < 0 ? Type::Unranked(TypeKind::kDense) : Type(DType::kF32, Dims(rank, 8));
      const absl::StatusOr<Expansion> body = BodyFor(form);
      if (absl::IsUnknown(body.status())) return body.status();
      if (!body.ok() && !IsUndecided(body.status())) failure = body.status();
      std::optional<BodyPattern> pattern = body.ok() ? PatternOf(*body, nullptr) : std::nullopt;
      if (!pattern) continue;
      if (seen.insert(OutlineText(form, *body)).second) {
        Outline& outline = outlines.emplace_back(form, *std::move(pattern));
        for (const Attr& attr : form.attrs) FindShowings(outline, *body, attr);
      }
      if (rank < 0) break;
    }
  }
  if (outlines.empty()) return failure;
  return outlines;
}

// A program stores 1e-5 as the nearest f32, and that is what the user would write.
double Shortest(double number) {
  if (static_cast<float>(number) != number) return number;
  char text[32];
  std::from_chars(text, std::to_chars(text, std::end(text), static_cast<float>(number)).ptr,
                  number);
  return number;
}

OpForm FormAt(const Outline& outline, const Match& match) {
  OpForm form = outline.form;
  for (const auto [operand, part] : llvm::zip(form.operands, outline.pattern.operands))
    operand.second = match[part].type();
  for (const auto& [attr, part, as] : outline.showings) {
    const std::vector<double> numbers = as.empty() ? match.tensor(part).size() == 1
                                                         ? match.tensor(part).ToDoubles()
                                                         : std::vector<double>()
                                                   : match.attrs(part).Floats(as.str());
    AttrValue& value = std::ranges::find(form.attrs, attr, &Attr::name)->value;
    if (!IsList(value.kind) && numbers.size() != 1) continue;
    AttrValue shown(numbers);
    for (double& number : shown.floats) number = Shortest(number);
    value = shown.As(value.kind);
  }
  return form;
}

bool Fuse(const Outline& outline, const Match& site, Rewriter& rewriter) {
  const OpForm form = FormAt(outline, site);
  const absl::StatusOr<Expansion> body = BodyFor(form);
  if (absl::IsUnknown(body.status())) Raise(body.status());
  if (!body.ok()) return rewriter.Decline(body.status().message());
  const std::optional<BodyPattern> exact = PatternOf(*body, &rewriter.evaluator());
  if (!exact) return rewriter.Decline("its body has another form for these operands");
  for (const auto [part, found] : llvm::zip(exact->operands, outline.pattern.operands)) {
    part.Where(std::string(site[found].name()),
               [wanted = &site[found]](const Value& value) { return &value == wanted; });
  }
  const auto same_roots = [&](const Match& match) {
    return std::ranges::equal(match.results(), site.results()) &&
           std::ranges::all_of(exact->constants, [&](const auto& constant) {
             const Tensor& found = match.tensor(constant.first);
             return found.TypeName() == constant.second.TypeName() &&
                    found.ToDoubles() == constant.second.ToDoubles();
           });
  };
  if (!MatchAt(exact->roots, site.root(), rewriter, same_roots)) {
    const std::string miss = ExplainNearMiss(exact->roots, site.root(), rewriter);
    return !miss.empty() && rewriter.Decline(miss);
  }
  const Pattern fused = UserOp(*form.schema)({});
  for (const auto [operand, part] : llvm::zip(form.operands, outline.pattern.operands))
    fused.In(operand.first.str(), part);
  for (const auto& [name, value] : form.attrs) fused.Attr(name.str(), value);
  std::vector<Pattern> results;
  for (const SlotSchema& slot : form.schema->outputs)
    results.push_back(fused.Result(slot.name.str()));
  return ReplaceByResult(results.size() == 1 ? fused : m::All(results), rewriter, site.root(),
                         &site);
}

absl::Status FuseUserOps(PassContext& context) {
  const std::vector<std::string> types = context.options().Strings("ops");
  OARLOCK_REQUIRE(!types.empty(), "name the ops to find, as in fuse{ops=gated}");
  for (const std::string& type : types) {
    const Schema* schema = FindUserOpOrGuest(context.graph(), type);
    OARLOCK_REQUIRE(schema, "no op named ", type, " has been defined");
    OARLOCK_REQUIRE(schema->body, type, " has no body to find");
    const absl::StatusOr<std::vector<Outline>> outlines = OutlinesOf(*schema);
    OARLOCK_RETURN_IF_ERROR(InContext(outlines.status(), type));
    std::vector<Rule> rules;
    for (const Outline& outline : *outlines)
      rules.emplace_back(type, outline.pattern.roots, std::bind_front(Fuse, std::cref(outline)));
    OARLOCK_RETURN_IF_ERROR(ApplyRules(context.rewriter(), rules));
  }
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse", "Finds the bodies of ops that a user has defined, and puts the ops there")
      .SeesForwardOnly()
      .Option("ops", AttrKind::kStrings, "Their names, in the order in which they are looked for")
      .SharesName()
      .Run(FuseUserOps);
}

}  // namespace oarlock
