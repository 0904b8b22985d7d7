#include "python/native/store.h"

#include "converters/pir/pir.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"
#include "passes/training/rederive.h"
#include "python/native/convert.h"
#include "runtime/evaluate.h"

namespace oarlock::python {
namespace {

thread_local Store* transacting = nullptr;

// Each record numbers its rewrites from 1, and would take the ops of an earlier one for its own.
void ForgetOrigins(Graph& graph) {
  Walk(graph.top(), [&](Op& op) { Builder(graph).SetOrigin(op, 0); });
}

// What the pass manager sees to before a pass.
absl::Status CheckEditable(const Graph& graph) {
  for (const Block* block : graph.blocks()) {
    for (const Op& op : block->ops()) {
      OARLOCK_REQUIRE(!op.HidesAlias(), Describe(op),
                      " hides an alias; apply(\"explicit-aliases\") before editing ops");
      for (const Attr& attr : op.stored_attrs()) {
        const AttrKind kind = attr.value.kind;
        OARLOCK_REQUIRE(
            attr.value.ints.empty() || (kind != AttrKind::kBlock && kind != AttrKind::kBlocks),
            "no op can be edited, since ", Describe(op), " refers to a block that is not its own");
      }
    }
  }
  return absl::OkStatus();
}

bool IsErased(const Block& block) { return block.owner() && block.owner()->erased(); }

}  // namespace

struct Store::Edits {
  explicit Edits(Graph& graph)
      : keeper(graph, EvaluateOp, /*hide=*/false),
        record(graph, {.keep_remarks = true}),
        rewriter(graph, record,
                 {.pass = "edit",
                  .evaluate = EvaluateOp,
                  .is_rebuilt = std::bind_front(&GradientKeeper::Rebuilds, &keeper)}) {}

  GradientKeeper keeper;
  Handles handles_then;
  Record record;
  Rewriter rewriter;
};

Store::Store(Model model) : model_(std::move(model)), graph_(model_.graph.get()) {}

Store::Store() = default;

Store::~Store() = default;

Graph& Store::Read() const {
  if (!graph_) Raise(Invalid("this model was lent to a rule or a pass, which has returned"));
  if (mode_ == kBusy || (mode_ != kFree && thread_ != std::this_thread::get_id()))
    Raise(Invalid(mode_ == kInEdit
                      ? "another thread is editing this model"
                      : "passes are changing this model; wait for them, or work on a copy"));
  return *graph_;
}

Graph& Store::Write() const {
  Graph& graph = Read();
  if (mode_ == kInRule)
    Raise(Invalid("a rule may only look at ops and values; it returns what should replace them"));
  return graph;
}

Rewriter& Store::Editor() {
  Graph& graph = Write();
  if (in_pass()) return *rewriter_;
  if (!edits_) {
    if (IsPir(graph))
      Raise(Invalid("this is a PIR program; apply(\"lower-pir\") before editing it"));
    Check(CheckEditable(graph));
    ForgetOrigins(graph);
    edits_ = std::make_unique<Edits>(graph);
    if (!edits_->keeper.idle()) edits_->handles_then = handles_;
  }
  return edits_->rewriter;
}

Tensor Store::Constant(const Value& value) const {
  if (rewriter_) return rewriter_->Constant(value);
  if (const Tensor* weight = ConstantWeight(value)) return *weight;
  const Use* outer = value.kind() == ValueKind::kCaptured ? OperandOf(value) : nullptr;
  if (outer && outer->get()) return Constant(*outer->get());
  const Op* op = value.op();
  if (!op || !op->operands().empty() || !op->IsPure() || !value.type().IsStatic()) return {};
  const absl::StatusOr<std::vector<Tensor>> results = EvaluateOp(*op, {});
  return results.ok() ? (*results)[value.index()] : Tensor();
}

Graph& Store::Settle() {
  Graph& graph = Write();
  if (edit_) {
    edit_->transaction.RefreshTypes();
    Builder(graph).DropErasedBlocks();
    return graph;
  }
  if (in_pass()) rewriter_->Finish();
  if (edits_) std::exchange(edits_, nullptr)->rewriter.Finish();
  return graph;
}

void Store::KeepGradients() {
  if (!edits_ || edits_->keeper.idle()) return;
  const std::unique_ptr<Edits> edits = std::move(edits_);
  edits->rewriter.Finish();
  std::vector<std::string> notes;
  const absl::Status status = edits->keeper.Finish(edits->record.rewrites(), notes);
  if (!status.ok()) {
    edits->handles_then.objects.resize(handles_.objects.size());
    handles_ = std::move(edits->handles_then);
    Raise(Invalid(status.message()));
  }
  nb::module_::import_("oarlock._errors").attr("warn")(List(notes, Str));
}

bool Store::BeginEdit(Symbol name, SourceLine line) {
  Rewriter& rewriter = Editor();
  if (edit_) Raise(Invalid("a transaction is open already"));
  if (rewriter.record().AtLimit()) return false;
  edit_ = std::make_unique<OpenEdit>(rewriter, name, std::move(line));
  edit_->handles_then = handles_;
  if (!in_pass()) mode_ = kInEdit;
  thread_ = std::this_thread::get_id();
  return true;
}

void Store::EndEdit(bool commit) {
  Read();
  if (!edit_) return;
  bool kept = false;
  const llvm::scope_exit close([&] {
    if (!kept) {
      // A number is never used twice.
      edit_->handles_then.objects.resize(handles_.objects.size());
      handles_ = std::move(edit_->handles_then);
    }
    edit_ = nullptr;
    if (mode_ == kInEdit) mode_ = kFree;
  });
  if (commit) edit_->transaction.Commit([&] { FollowHeirs(); });
  kept = commit;
}

std::optional<Pattern>& Store::PatternOf(nb::handle expr) const {
  return edit_->patterns.try_emplace(expr.ptr(), nb::borrow(expr), std::nullopt)
      .first->second.second;
}

void Store::FollowHeirs() const {
  if (!edit_) return;
  const auto heirs = edit_->transaction.heirs();
  for (const auto& [old_object, heir] :
       heirs.subspan(std::exchange(edit_->heirs_seen, heirs.size()))) {
    const auto found = handles_.numbers.find(old_object);
    if (found == handles_.numbers.end()) continue;
    const Handle handle = found->second;
    handles_.objects[handle] = heir;
    handles_.numbers[heir] = handle;
  }
}

Model Store::Snapshot() {
  Read();
  if (edit_) Raise(Invalid("a transaction is open; the model is whole only once it ends"));
  Model copy = {Clone(Settle()), model_.program_path, model_.weights_path, model_.real_path,
                model_.inputs};
  ForgetOrigins(*copy.graph);
  return copy;
}

Store::Handles Store::HandlesIn(const Graph& copy) const {
  Handles moved(handles_.objects.size());
  if (handles_.objects.empty()) return moved;
  const auto pair = [&](const void* object, void* twin) {
    const auto found = handles_.numbers.find(object);
    if (found == handles_.numbers.end()) return;
    moved.objects[found->second] = twin;
    moved.numbers[twin] = found->second;
  };
  for (const auto [block, twin] : llvm::zip(graph_->blocks(), copy.blocks())) {
    for (const auto [a, b] : llvm::zip(block->variables(), twin->variables())) pair(a, b);
    for (const auto [a, b] : llvm::zip(block->arguments(), twin->arguments())) pair(a, b);
    for (const auto [op, other] : llvm::zip(block->ops(), twin->ops())) {
      pair(&op, &other);
      for (const Value& result : op.results()) pair(&result, &other.results()[result.index()]);
    }
  }
  return moved;
}

void Store::Transact(absl::FunctionRef<absl::Status(Graph&)> change) {
  const bool pir = IsPir(Write());
  if (in_pass())
    Raise(Invalid("a pass cannot apply passes to its own model; put both in one pipeline"));
  std::unique_ptr<Graph> other = pir ? Unwrap(LowerPir(Settle())) : Snapshot().graph;
  Handles handles = pir ? Handles(handles_.objects.size()) : HandlesIn(*other);
  const auto swap = [&] {
    std::swap(model_.graph, other);
    std::swap(handles_, handles);
    graph_ = model_.graph.get();
    // A number is never used twice.
    handles_.objects.resize(handles.objects.size());
  };
  swap();
  llvm::scope_exit undo(swap);
  const llvm::SaveAndRestore busy(mode_, kBusy);
  const llvm::SaveAndRestore own(transacting, this);
  thread_ = std::this_thread::get_id();
  WithoutGil([&] { return model_.inputs->CheckUnchanged(change(*graph_)); });
  undo.release();
}

void Store::Lend(Rewriter& rewriter, Mode mode, absl::FunctionRef<void(nb::handle)> call) {
  const bool own = transacting && transacting->graph_ == &rewriter.graph();
  const nb::object object =
      own ? nb::find(transacting) : nb::cast(new Store, nb::rv_policy::take_ownership);
  Store& store = nb::cast<Store&>(object);
  const llvm::SaveAndRestore graph(store.graph_, &rewriter.graph());
  const llvm::SaveAndRestore lent(store.mode_, mode);
  const llvm::SaveAndRestore editor(store.rewriter_, &rewriter);
  store.thread_ = std::this_thread::get_id();
  const llvm::scope_exit close([&] { store.EndEdit(/*commit=*/false); });
  call(object);
}

Handle Store::HandleOf(const void* object) {
  FollowHeirs();
  const auto [entry, added] = handles_.numbers.try_emplace(object, handles_.objects.size());
  if (added) handles_.objects.push_back(const_cast<void*>(object));
  return entry->second;
}

nb::object Store::HandleOrNone(const Value* value) {
  return value && value->home() ? nb::cast(HandleOf(value)) : nb::none();
}

void Store::Forward(const Op& old_op, Op& new_op) {
  const auto move = [&](const void* from, void* to) {
    const Handle handle = HandleOf(from);
    handles_.objects[handle] = to;
    handles_.numbers[to] = handle;
  };
  move(&old_op, &new_op);
  for (const Value& result : old_op.results()) move(&result, &new_op.results()[result.index()]);
}

void* Store::Find(Handle handle) const {
  Read();
  FollowHeirs();
  return handles_.objects.at(handle);
}

Op* Store::FindOp(Handle handle) const {
  auto* op = static_cast<Op*>(Find(handle));
  return op && !op->erased() ? op : nullptr;
}

Op& Store::GetOp(Handle handle) const {
  Op* op = FindOp(handle);
  if (!op) Raise(Invalid("this op has been erased"));
  return *op;
}

Value& Store::GetValue(Handle handle) const {
  auto* value = static_cast<Value*>(Find(handle));
  const auto is_argument = [&](const Block& block) {
    const std::span<Value* const> arguments = block.arguments();
    return !IsErased(block) && value->index() < arguments.size() &&
           arguments[value->index()] == value;
  };
  if (!value || (value->op() ? value->op()->erased() : !is_argument(value->block())))
    Raise(Invalid("this value has been erased or replaced"));
  return *value;
}

Type Store::TypeOf(Handle value) const {
  const Value& found = GetValue(value);
  if (edit_) edit_->transaction.RefreshTypes();
  return found.type();
}

Variable& Store::GetVariable(Handle handle) const {
  auto* variable = static_cast<Variable*>(Find(handle));
  if (!variable || variable->block().FindLocal(variable->name()) != variable)
    Raise(Invalid("this variable has been removed"));
  return *variable;
}

}  // namespace oarlock::python
