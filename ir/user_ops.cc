#include "ir/user_ops.h"

#include <algorithm>
#include <set>

#include "ir/builder.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock {
namespace {

thread_local std::vector<const Schema*> guests;

std::vector<const Schema*>& GuestsOfAllThreads() {
  static auto& ops = *new std::vector<const Schema*>;
  return ops;
}

// An op's operands with other types, and without symbols, which would mean nothing in a file.
class OtherTypes : public OpFacts {
 public:
  explicit OtherTypes(const Op& op) {
    for (const Use& use : op.operands())
      types.push_back(use.get() ? WithoutSymbols(use.get()->type()) : Type());
  }
  Type OperandType(const Op&, int operand) const override { return types[operand]; }

  std::vector<Type> types;
};

// Tells apart the ops of one graph that may have different bodies.
std::vector<const void*> FormOf(const Op& op) {
  std::vector<const void*> key = {&op.signature(), &op.stored_attrs()};
  for (const Type type : OtherTypes(op).types) key.push_back(type.key());
  return key;
}

std::vector<const Op*> DistinctOps(const Graph& graph, llvm::function_ref<bool(const Op&)> wanted) {
  std::vector<const Op*> ops;
  std::set<std::vector<const void*>> seen;
  for (const Block* block : graph.blocks()) {
    for (const Op& op : block->ops()) {
      if (wanted(op) && seen.insert(FormOf(op)).second) ops.push_back(&op);
    }
  }
  return ops;
}

bool SameInterface(const Schema& a, const Schema& b) {
  const auto same = [](const SlotSchema& x, const SlotSchema& y) {
    return x.name == y.name && x.optional == y.optional && x.list == y.list;
  };
  return std::ranges::equal(a.inputs, b.inputs, same) &&
         std::ranges::equal(a.outputs, b.outputs, same) && a.defaults == b.defaults &&
         a.required_attrs == b.required_attrs;
}

bool FitsUnknownOp(const Op& op, const Schema& schema) {
  const auto is_input = [&](const Slot& slot) { return schema.FindInput(slot.name.str()); };
  const auto is_output = [&](const Slot& slot) { return schema.FindOutput(slot.name.str()); };
  return std::ranges::all_of(op.signature().inputs, is_input) &&
         std::ranges::all_of(op.signature().outputs, is_output);
}

// With `deep`, also the bodies of the users' ops in them.
bool SameOps(const Expansion& a, const Expansion& b, bool deep) {
  std::vector<const Value*> twins(a.graph->value_id_bound());
  for (const auto [x, y] : llvm::zip_equal(a.operands, b.operands)) {
    if (x && (!y || WithoutSymbols(x->type()) != WithoutSymbols(y->type()))) return false;
    if (x) twins[x->id()] = y;
  }
  const auto same_slots = [](const std::vector<Slot>& x, const std::vector<Slot>& y) {
    return std::ranges::equal(
        x, y, [](const Slot& s, const Slot& t) { return s.name == t.name && s.size == t.size; });
  };
  const auto same_operand = [&](const Use& x, const Use& y) {
    return (x.get() ? twins[x.get()->id()] : nullptr) == y.get();
  };
  return std::ranges::equal(a.graph->top().ops(), b.graph->top().ops(),
                            [&](const Op& x, const Op& y) {
                              if (x.type() != y.type() || x.stored_attrs() != y.stored_attrs() ||
                                  !same_slots(x.signature().inputs, y.signature().inputs) ||
                                  !same_slots(x.signature().outputs, y.signature().outputs) ||
                                  !std::ranges::equal(x.operands(), y.operands(), same_operand))
                                return false;
                              for (const Value& result : x.results())
                                twins[result.id()] = &y.results()[result.index()];
                              return !deep || !IsUserOp(x) || MeansTheSame(x, *y.schema());
                            });
}

// Whether all the graph's ops of this type would keep their meaning.
bool MayBind(const Graph& graph, Symbol type, const Schema& schema) {
  return !FindSchema(type.str()) &&
         std::ranges::all_of(DistinctOps(graph, [&](const Op& op) { return op.type() == type; }),
                             [&](const Op* op) {
                               return op->schema() ? MeansTheSame(*op, schema)
                                                   : FitsUnknownOp(*op, schema);
                             });
}

}  // namespace

std::shared_ptr<Schema> NewUserSchema(std::string_view name, SourceLine line) {
  // Its meaning is just that of the ops in its body, however wide the reference computes.
  Schema schema;
  schema.Is(Trait::kOarlockOnly).Is(Trait::kRoundsAsStored);
  schema.type = FindSchema(name) ? absl::StrCat("user.", name) : std::string(name);
  schema.user = std::make_shared<UserParts>(name, std::move(line));
  return CopyOfUserSchema(schema);
}

std::shared_ptr<Schema> CopyOfUserSchema(const Schema& schema) {
  auto copy = std::make_shared<Schema>(schema);
  copy->self = copy;
  return copy;
}

GuestOps::GuestOps(std::vector<const Schema*> ops)
    : outer_(std::exchange(guests, std::move(ops))) {}

GuestOps::~GuestOps() { guests = std::move(outer_); }

void GuestOps::AddForAllThreads(const Schema& op) { GuestsOfAllThreads().push_back(&op); }

std::vector<const Schema*> GuestOps::Named(std::string_view name) {
  std::vector<const Schema*> named;
  for (const Schema* guest : llvm::concat<const Schema*>(guests, GuestsOfAllThreads())) {
    if (guest->user->name == name) named.push_back(guest);
  }
  return named;
}

const Schema* FindUserOp(const Graph& graph, std::string_view type) {
  for (const Schema* schema : graph.user_ops()) {
    if (schema->type == type) return schema;
  }
  return nullptr;
}

const Schema* FindUserOpOrGuest(const Graph& graph, std::string_view name) {
  const std::vector<const Schema*> named = GuestOps::Named(name);
  if (named.size() > 1) {
    Raise(Mistake("two different ops are named ", name, " (", named[0]->user->line.text(), " and ",
                  named[1]->user->line.text(), ")"));
  }
  return named.empty() ? FindUserOp(graph, name) : named[0];
}

const Schema* ResolveType(OpSpec& spec, const Graph& graph) {
  if (const Schema* schema = spec.schema()) return schema;
  spec.user_op = FindUserOpOrGuest(graph, spec.type.str());
  // Now that their kinds are known.
  for (const Attr& attr : spec.user_op ? std::exchange(spec.attrs, {}) : AttrList())
    spec.Attr(attr.name, attr.value);
  return spec.user_op;
}

const Schema& Adopt(Graph& graph, const Schema& user_op) {
  for (const Schema* own : graph.user_ops()) {
    if (own->user == user_op.user) return *own;
  }
  // An op of C++ may have been defined before the built-in op of its name.
  const std::string stem =
      absl::StrCat(FindSchema(user_op.type.str()) ? "user." : "", user_op.type);
  Symbol type = stem;
  for (int number = 2; !MayBind(graph, type, user_op); ++number)
    type = absl::StrCat(stem, "_", number);
  std::shared_ptr<const Schema> adopted(user_op.self);
  if (type != user_op.type) {
    const std::shared_ptr<Schema> renamed = CopyOfUserSchema(user_op);
    renamed->type = type;
    adopted = renamed;
  }
  Builder(graph).Bind(*adopted);
  return *adopted;
}

bool AdoptGuests(Graph& graph) {
  if (guests.empty() && GuestsOfAllThreads().empty()) return false;
  std::set<std::string_view> types;
  for (const Op* op : DistinctOps(graph, [](const Op& op) { return !op.schema() || IsUserOp(op); }))
    types.insert(op->type().str());
  bool adopted = false;
  for (const std::string_view type : types) {
    const Schema* own = FindUserOp(graph, type);
    std::vector<const Schema*> named = GuestOps::Named(own ? own->user->name.str() : type);
    std::erase_if(named, [&](const Schema* guest) {
      return (own && own->user == guest->user) || !MayBind(graph, type, *guest);
    });
    if (named.size() != 1) continue;
    const std::shared_ptr<Schema> copy = CopyOfUserSchema(*named[0]);
    copy->type = type;
    Builder(graph).Bind(*copy);
    adopted = true;
  }
  return adopted;
}

absl::StatusOr<Expansion> GeneralBody(const Op& op, const BodyRule& body) {
  OtherTypes facts(op);
  OARLOCK_ASSIGN_OR_RETURN(Expansion general, Expand(op, facts, body));
  // A user's body raises Undecided as soon as it asks for what is unknown.
  const auto try_type = [&](Type& type, Type wider) {
    const Type before = std::exchange(type, wider);
    absl::StatusOr<Expansion> expansion = Expand(op, facts, body);
    if (!expansion.ok()) {
      type = before;
      return false;
    }
    general = *std::move(expansion);
    return true;
  };
  for (Type& type : facts.types) {
    if (!type || try_type(type, Type::Unranked(TypeKind::kDense))) continue;
    if (try_type(type, Type::Unranked(TypeKind::kDense, type.dtype()))) continue;
    for (int axis = 0; axis < type.rank(); ++axis) {
      Dims dims = type.dims();
      if (std::exchange(dims[axis], kDynamic) != kDynamic) try_type(type, type.WithDims(dims));
    }
    try_type(type, type.WithDType(DType::kUnknown));
  }
  return general;
}

absl::Status VisitUserOps(const Graph& graph, llvm::function_ref<absl::Status(const Op&)> visit) {
  if (graph.user_ops().empty()) return absl::OkStatus();
  for (const Op* op : DistinctOps(graph, IsUserOp)) {
    // A failure to expand shows again where the body is needed.
    if (const absl::StatusOr<Expansion> body = Expand(*op, OtherTypes(*op)); body.ok())
      OARLOCK_RETURN_IF_ERROR(VisitUserOps(*body->graph, visit));
    OARLOCK_RETURN_IF_ERROR(visit(*op));
  }
  return absl::OkStatus();
}

bool MeansTheSame(const Op& op, const Schema& other) {
  const Schema& own = *op.schema();
  if (own.user == other.user) return true;
  if (!other.user || !SameInterface(own, other) || bool{own.body} != bool{other.body}) return false;
  // Code cannot be compared, but a file that has no body has no meaning to lose.
  if (!own.body) return !IsImplemented(&own) || !IsImplemented(&other);
  const auto agree = [](const absl::StatusOr<Expansion>& a, const absl::StatusOr<Expansion>& b,
                        bool deep) { return a.ok() && b.ok() && SameOps(*a, *b, deep); };
  const OtherTypes facts(op);
  return agree(Expand(op, facts), Expand(op, facts, other.body), true) &&
         agree(GeneralBody(op), GeneralBody(op, other.body), false);
}

}  // namespace oarlock
