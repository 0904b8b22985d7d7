#include "ir/text/printer.h"

#include <algorithm>

#include "ir/devices.h"
#include "ir/dims/inputs.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/text/definitions.h"
#include "ir/text/literals.h"
#include "ir/text/op_printer.h"
#include "ir/text/syntax.h"
#include "llvm/ADT/DenseSet.h"

namespace oarlock {
namespace text {
namespace {

constexpr size_t kPieceBytes = 1 << 16;

// The parser makes it at its first use.
bool IsImplicitArgument(const Value& value) {
  return value.kind() == ValueKind::kState && value.block().index() == 0 &&
         value.home()->persistable();
}

// Without the yield, the parser would derive these outputs.
bool OutputsGoWithoutSaying(const Block& top) {
  return top.yield().operands().empty() &&
         std::ranges::any_of(top.ops(), [](const Op& op) { return op.Is("fetch"); }) &&
         std::ranges::none_of(top.ops(), [](const Op& op) { return RoleBits(op) == kLossRole; });
}

class Printer {
 public:
  Printer(const Graph& graph, const PrintOptions& options,
          llvm::function_ref<void(std::string_view)> write)
      : graph_(graph),
        brief_(options.brief),
        weights_(options.weight_elements > 0 && CanPrintWeights(graph, options.weight_elements)),
        write_(write),
        versions_(graph.value_id_bound()),
        first_values_(graph.variable_id_bound()),
        surveyed_(graph.blocks().size()),
        ops_(out_, versions_, options.brief) {}

  void Run() {
    NumberVersions();
    for (const Value* input : ProgramInputs(graph_)) {
      const AttrList& attrs = input->home()->details().attrs;
      if (!attrs.empty() && attrs.back() == DimNamesAttr(input->type().dims()))
        named_by_type_.insert(input->home());
    }
    Survey(graph_.top());
    for (const Block* block : graph_.blocks().subspan(1)) {
      if (!block->owner()) Survey(*block);
    }
    std::string definitions;
    AppendDefinitions(definitions, graph_, brief_).IgnoreError();  // CheckPrintable tells of it.
    needs_version_2_ |= !definitions.empty();
    if (!brief_) PrintHeader();
    out_ += definitions;
    PrintTop();
    for (const Block* block : graph_.blocks().subspan(1)) {
      if (block->owner()) continue;
      out_ += "\nblock";
      PrintBlock(*block, nullptr, {});
      EndLine();
    }
    write_(out_);
  }

 private:
  void NumberVersions() {
    struct Count {
      int block = -1;
      uint32_t writes = 0;
    };
    std::vector<Count> counts(graph_.variable_id_bound());
    for (const Block* block : graph_.blocks()) {
      const auto number = [&](const Value& value) {
        if (!value.home()) return;
        Count& count = counts[value.home()->id()];
        if (count.block != block->index()) count = {block->index(), 0};
        versions_[value.id()] = ++count.writes;
        needs_version_2_ |= value.type().ranked() && value.type().size() < 0;
      };
      for (const Value* argument : block->arguments()) {
        if (argument->HasUses() || !IsImplicitArgument(*argument)) number(*argument);
      }
      for (const Op& op : block->ops()) std::ranges::for_each(op.results(), number);
    }
  }

  // In the order of the text, notes what the parser will know by the time it gets there.
  void Survey(const Block& block) {
    const auto note = [&](const Value& value) {
      if (value.home() && !first_values_[value.home()->id()])
        first_values_[value.home()->id()] = &value;
    };
    for (const Block* link : {block.parent(), block.forward()})
      declare_first_ |= link && !surveyed_[link->index()];
    surveyed_[block.index()] = true;
    if (block.index() > 0) {
      declare_first_ |= std::ranges::any_of(block.variables(), [&](const Variable* variable) {
        return variable->persistable() && block.Find(variable->name())->block().index() > 0;
      });
    }
    for (const Value* argument : block.arguments()) note(*argument);
    for (const Op& op : block.ops()) {
      for (const Block* region : op.regions()) Survey(*region);
      std::ranges::for_each(op.results(), note);
      if (HasShortForm(op)) (op.Is("feed") ? short_feed_ : short_fetch_) = true;
    }
  }

  void EndLine() {
    out_ += '\n';
    if (out_.size() < kPieceBytes) return;
    write_(out_);
    out_.clear();
  }

  void Indent() { out_.append(2 * depth_, ' '); }

  void PrintExtra(const std::string& extra) {
    if (extra.empty() || brief_) return;
    out_ += " extra ";
    AppendString(out_, extra);
  }

  void PrintHeader() {
    const ProgramInfo& info = graph_.info();
    absl::StrAppend(&out_, "oir ", needs_version_2_ ? kFormatVersion : 1, "\n");
    if (info.dialect == ProgramInfo::kPir) out_ += "dialect pir\n";
    if (info.version) absl::StrAppend(&out_, "version ", *info.version, "\n");
    if (info.op_versions) {
      out_ += "op_versions {";
      const char* separator = "";
      for (const auto& [type, version] : *info.op_versions) {
        AppendWord(out_ += std::exchange(separator, ", "), type);
        absl::StrAppend(&out_, " = ", version);
      }
      out_ += "}\n";
    }
    if (!info.extra.empty()) {
      AppendString(out_ += "extra ", info.extra);
      EndLine();
    }
    EndLine();
  }

  // But for the names of its dimensions, if the parser finds those in the type of its input.
  std::span<const Attr> AttrsOf(const Variable& variable) const {
    const std::span<const Attr> attrs = variable.details().attrs;
    return attrs.first(attrs.size() - named_by_type_.contains(&variable));
  }

  bool NeedsLine(const Variable& variable) const {
    const Declaration& declaration = variable.declaration();
    if (brief_) return variable.IsState() || variable.is_parameter() || variable.stop_gradient();
    const VariableDetails& details = variable.details();
    if (declaration.source != Declaration::kImplied || declaration.lod_level != -1 ||
        !AttrsOf(variable).empty() || !details.extra.empty()) {
      return true;
    }
    const Block& block = variable.block();
    const std::string_view name = variable.name();
    if (block.index() == 0 &&
        ((name == "feed" && short_feed_) || (name == "fetch" && short_fetch_))) {
      const Declaration holder = HolderDeclaration(name);
      return declaration.type != holder.type || declaration.flags != holder.flags;
    }
    const Value* first = first_values_[variable.id()];
    if (declaration.flags != Flags() || !first || &first->block() != &block) return true;
    for (const Block* link : {block.parent(), block.forward()}) {
      if (link && link->Find(name)) return true;
    }
    return WithoutSymbols(first->type()) != declaration.type;
  }

  void PrintVariable(const Variable& variable) {
    const Declaration& declaration = variable.declaration();
    const bool undeclared = declaration.source == Declaration::kUndeclared;
    Indent();
    out_ += "var ";
    ops_.AppendName(variable.name());
    if (declaration.type || !undeclared) absl::StrAppend(&out_, " : ", declaration.type.ToString());
    if (undeclared) out_ += " undeclared";
    for (const auto& [word, field] : kFlagWords) {
      const Flag flag = declaration.flags.*field;
      if (flag == Flag::kTrue) absl::StrAppend(&out_, " ", word);
      if (flag == Flag::kFalse && !brief_) absl::StrAppend(&out_, " !", word);
    }
    if (declaration.lod_level != -1 && (declaration.lod_level != 0 || !brief_))
      absl::StrAppend(&out_, " lod_level ", declaration.lod_level);
    const VariableDetails& details = variable.details();
    if (!AttrsOf(variable).empty() && (!brief_ || OnDevice(variable))) {
      const char* separator = " {";
      for (const Attr& attr : AttrsOf(variable))
        AppendAttr(out_ += std::exchange(separator, ", "), attr, nullptr, true);
      out_ += '}';
    }
    PrintExtra(details.extra);
    if (weights_ && details.weight) AppendElements(out_ += " = ", details.weight);
    EndLine();
  }

  bool PrintVariables(const Block& block) {
    bool any = false;
    for (const Variable* variable : block.variables()) {
      if (!NeedsLine(*variable)) continue;
      PrintVariable(*variable);
      any = true;
    }
    return any;
  }

  void PrintLabel(const Block& block, const Block* usual_parent) {
    absl::StrAppend(&out_, " ^", block.index());
    if (block.parent() != usual_parent && !brief_) {
      out_ += block.parent() ? absl::StrCat(" parent ^", block.parent()->index()) : " parent none";
    }
    if (block.forward()) absl::StrAppend(&out_, " forward ^", block.forward()->index());
    PrintExtra(block.extra());
  }

  void PrintTop() {
    const Block& top = graph_.top();
    if (PrintVariables(top)) EndLine();
    for (const Block* block : graph_.blocks()) {
      const bool plain_top = !top.parent() && !top.forward() && top.extra().empty();
      if (block == &top ? plain_top : !declare_first_) continue;
      out_ += "declare";
      PrintLabel(*block, nullptr);
      out_ += " {\n";
      ++depth_;
      if (block != &top) PrintVariables(*block);
      --depth_;
      out_ += "}\n";
    }
    for (const Value* argument : top.arguments()) {
      if (IsImplicitArgument(*argument)) continue;
      out_ += argument->kind() == ValueKind::kState ? "state " : "input ";
      ops_.AppendValue(argument);
      absl::StrAppend(&out_, " : ", argument->type().ToString());
      EndLine();
    }
    for (const Op& op : top.ops()) {
      if (!op.Is(kYield) || !OutputsGoWithoutSaying(top)) PrintStatement(op);
    }
  }

  void PrintArguments(const Block& block, std::span<Use> operands) {
    for (const auto& [word, kind] : kArgumentWords) {
      bool any = false;
      for (const Value* argument : block.arguments()) {
        if (argument->kind() != kind) continue;
        out_ += std::exchange(any, true) ? ", " : absl::StrCat(" ", word, "(");
        if ((kind == ValueKind::kCarried || kind == ValueKind::kCaptured) && !operands.empty()) {
          const Value* operand = operands.front().get();
          operands = operands.subspan(1);
          if (!operand || operand->name() != argument->name() || versions_[argument->id()] > 1) {
            ops_.AppendValue(argument);
            out_ += " = ";
          }
          ops_.AppendValue(operand);
          continue;
        }
        ops_.AppendValue(argument);
        if (argument->home()->declaration().source != Declaration::kFile)
          absl::StrAppend(&out_, " : ", argument->type().ToString());
      }
      if (any) out_ += ')';
    }
  }

  void PrintBlock(const Block& block, const Block* usual_parent, std::span<Use> operands) {
    PrintLabel(block, usual_parent);
    PrintArguments(block, operands);
    out_ += " {\n";
    ++depth_;
    if (!declare_first_) PrintVariables(block);
    for (const Op& op : block.ops()) PrintStatement(op);
    --depth_;
    Indent();
    out_ += '}';
  }

  void PrintStatement(const Op& op) {
    Indent();
    ops_.AppendOp(op);
    size_t index = 0;
    for (const Slot& slot : op.signature().inputs) {
      if (slot.kind != SlotKind::kRegion) continue;
      if (!HasDefaultRegion(op)) AppendWord(out_ += " region ", slot.name.str());
      PrintBlock(*op.regions()[index], &op.block(), op.operands(slot));
      const char* separator = " -> ";
      for (const Value& result : op.RegionResults(index++)) {
        out_ += std::exchange(separator, ", ");
        ops_.AppendValue(&result);
      }
    }
    ops_.AppendSharing(op);
    EndLine();
  }

  const Graph& graph_;
  const bool brief_;
  const bool weights_;
  llvm::function_ref<void(std::string_view)> write_;
  std::string out_;
  size_t depth_ = 0;
  std::vector<uint32_t> versions_;          // By value; each block counts its own.
  std::vector<const Value*> first_values_;  // By variable.
  std::vector<bool> surveyed_;              // By block.
  // Some block's variables are needed before the text comes to that block.
  bool declare_first_ = false;
  bool needs_version_2_ = false;
  llvm::DenseSet<const Variable*> named_by_type_;
  bool short_feed_ = false;
  bool short_fetch_ = false;
  OpPrinter ops_;
};

}  // namespace
}  // namespace text

absl::Status CheckPrintable(const Graph& graph) {
  std::string definitions;
  return text::AppendDefinitions(definitions, graph, false);
}

std::string PrintDefinition(const Op& op) {
  std::string text;
  text::AppendBody(text, op, true).IgnoreError();
  return text;
}

bool CanPrintWeights(const Graph& graph, int64_t most) {
  int64_t elements = 0;
  for (const Block* block : graph.blocks()) {
    for (const Variable* variable : block->variables()) {
      const Tensor& weight = variable->weight();
      if (!weight) continue;
      elements += weight.size();
      const DType dtype = weight.dtype();
      const bool plain =
          IsInteger(dtype) || dtype == DType::kBool || dtype == DType::kF32 || dtype == DType::kF64;
      if (elements > most || !plain || !weight.lod.empty() || weight.rows ||
          Type(dtype, weight.dims()) != variable->type()) {
        return false;
      }
    }
  }
  return true;
}

void PrintGraph(const Graph& graph, const PrintOptions& options,
                llvm::function_ref<void(std::string_view)> write) {
  text::Printer(graph, options, write).Run();
}

std::string PrintGraph(const Graph& graph, const PrintOptions& options) {
  std::string text;
  PrintGraph(graph, options, [&](std::string_view piece) { text += piece; });
  return text;
}

std::string PrintOp(const Op& op) {
  std::string line;
  text::OpPrinter(line, {}, true).AppendOp(op);
  return line;
}

}  // namespace oarlock
