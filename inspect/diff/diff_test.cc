// Properties of the diff, on generated programs with loops, branches, aliases and repeated ops.
#include "inspect/diff/diff.h"

#include <catch2/catch_test_macros.hpp>
#include <random>

#include "absl/strings/str_join.h"
#include "converters/paddle/program_desc.h"
#include "desc/framework.pb.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "ir/text/printer.h"
#include "passes/manager.h"
#include "runtime/session.h"
#include "verify/generator/generator.h"

namespace oarlock {
namespace {

constexpr uint64_t kSeeds = 300;

using Random = std::mt19937_64;

// Without hidden aliases, so that any order which keeps the edges means the same. Null if that
// cannot be had.
std::unique_ptr<Graph> Generate(uint64_t seed) {
  std::unique_ptr<Graph> graph = GenerateProgram(seed).value().graph;
  return PassManager(*graph, {}).Run("explicit-aliases").ok() ? std::move(graph) : nullptr;
}

// Temporaries trade names, which is more misleading than fresh ones.
void ShuffleNames(Graph& graph, Random& random) {
  std::vector<std::string> names;
  for (const Block* block : graph.blocks()) {
    for (const Variable* variable : block->variables()) {
      if (!variable->persistable()) names.emplace_back(variable->name());
    }
  }
  for (const auto& values : {ProgramInputs(graph), ProgramOutputs(graph)}) {
    for (const Value* value : values) std::erase(names, value->name());
  }
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  std::ranges::shuffle(names, random);
  if (names.size() < 2) return;
  std::vector<std::string> pairs;
  for (size_t i = 0; i < names.size(); ++i)
    pairs.push_back(names[i] + "=" + names[(i + 1) % names.size()]);
  REQUIRE(PassManager(graph, {}).Run("rename{" + absl::StrJoin(pairs, ";") + "}").ok());
}

void ShuffleOps(Graph& graph, Random& random) {
  for (const Block* block : graph.blocks()) {
    std::vector<Op*> ops;
    for (Op& op : block->ops()) ops.push_back(&op);
    for (size_t i = 0; i < 20 * ops.size(); ++i) {
      Op& op = *ops[random() % ops.size()];
      Op* before = op.previous();
      const auto from_before = [&](const Use& use) {
        return use.get() && use.get()->op() == before;
      };
      if (before && !op.Is(kYield) && (op.IsPure() || before->IsPure()) &&
          std::ranges::none_of(op.operands(), from_before))
        Builder(graph).Move(op, *before);
    }
  }
}

std::unique_ptr<Graph> Scrambled(const Graph& graph, Random& random) {
  std::unique_ptr<Graph> copy = Clone(graph);
  ShuffleNames(*copy, random);
  ShuffleOps(*copy, random);
  return copy;
}

Op* Pick(const Graph& graph, Random& random, llvm::function_ref<bool(const Op&)> fits) {
  std::vector<Op*> ops;
  Walk(graph.top(), [&](Op& op) {
    if (!op.Is(kUndef) && !op.Is(kYield) && fits(op)) ops.push_back(&op);
  });
  return ops.empty() ? nullptr : ops[random() % ops.size()];
}

// Changes one op of a renamed and reordered copy, and expects to hear of that op alone.
void CheckEdit(Difference::Kind kind, std::string_view what,
               llvm::function_ref<bool(const Op&)> fits,
               llvm::function_ref<Op&(Builder, Op&)> edit) {
  uint64_t edits = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Random random(seed);
    const std::unique_ptr<Graph> a = Generate(seed);
    if (!a) continue;
    const std::unique_ptr<Graph> b = Scrambled(*a, random);
    Op* chosen = Pick(*b, random, fits);
    if (!chosen) continue;
    ++edits;
    const Op& op = edit(Builder(*b), *chosen);
    const ProgramDiff diff = Diff(*a, *b).value();
    INFO("seed " << seed << ", " << Describe(op) << ": " << PrintOp(op) << "\n" << DiffText(diff));
    CHECK(diff.differences.size() == 1);
    if (diff.differences.size() != 1) continue;
    const Difference& found = diff.differences[0];
    CHECK(found.kind == kind);
    CHECK(found.b.value().block == op.block().index());
    CHECK(found.b.value().position == OpNamer(*b).Position(op));
    CHECK(found.changes.at(0).what == what);
    CHECK(Diff(*b, *a)->differences.size() == 1);
  }
  CHECK(edits > kSeeds / 2);
}

bool IsPlain(const Op& op) {
  return op.regions().empty() && op.IsPure() && !op.operands().empty() &&
         op.results().size() == 1 && op.results()[0].home() &&
         !op.results()[0].home()->persistable();
}

TEST_CASE("renaming and reordering make no difference") {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Random random(seed);
    const std::unique_ptr<Graph> a = Generate(seed);
    if (!a) continue;
    const std::unique_ptr<Graph> b = Scrambled(*a, random);
    const ProgramDiff diff = Diff(*a, *b).value();
    INFO("seed " << seed << "\n" << DiffText(diff));
    CHECK(PrintGraph(*a) != PrintGraph(*b));
    CHECK(diff.equal());
  }
}

TEST_CASE("a changed attribute is one difference") {
  CheckEdit(
      Difference::kChanged, "attribute", [](const Op& op) { return op.Is("scale"); },
      [](Builder builder, Op& op) -> Op& {
        builder.SetAttrs(op, OpSpec(op).Attr("bias", 0.375).attrs);
        return op;
      });
}

TEST_CASE("swapped operands are one difference") {
  // Operands of two types, since a swap of twins could give the same program.
  const auto fits = [](const Op& op) {
    const Value* x = op.Input("X");
    const Value* y = op.Input("Y");
    return x && y && x->op() && y->op() && x->op()->type() != y->op()->type();
  };
  CheckEdit(Difference::kChanged, "operand", fits, [](Builder builder, Op& op) -> Op& {
    Value* x = op.Input("X");
    builder.SetOperand(op.Inputs("X")[0], op.Input("Y"));
    builder.SetOperand(op.Inputs("Y")[0], x);
    return op;
  });
}

TEST_CASE("another op type is one difference") {
  CheckEdit(Difference::kChanged, "op_type", IsPlain, [](Builder builder, Op& op) -> Op& {
    OpSpec spec(op);
    spec.type = "tanh";
    Op& made = builder.Insert(op.block(), &op, spec);
    builder.ReplaceAllUses(op.results()[0], made.results()[0]);
    builder.Erase(op);
    return made;
  });
}

TEST_CASE("an op put in between is one difference") {
  const auto fits = [](const Op& op) { return IsPlain(op) && op.Input("X"); };
  CheckEdit(Difference::kAdded, "reader", fits, [](Builder builder, Op& op) -> Op& {
    Value* x = op.Input("X");
    Variable& home = builder.AddFreshVariable(op.block(), "new", {.source = Declaration::kImplied});
    Op& made =
        builder.Insert(op.block(), &op, OpSpec("tanh").In("X", x).Out("Out", &home, x->type()));
    builder.SetOperand(op.Inputs("X")[0], made.results().data());
    return made;
  });
}

std::string Results(std::unique_ptr<Graph> graph, const GeneratedProgram& program) {
  const auto session = Session::Create(std::move(graph), {.threads = 1});
  if (!session.ok()) return "refused";
  std::string bytes;
  for (int step = 0; step < program.steps; ++step) {
    const auto outputs = (*session)->Run(program.inputs);
    if (!outputs.ok()) return "failed";
    for (const auto& tensors : {*outputs, *(*session)->State()}) {
      for (const auto& [name, tensor] : tensors)
        bytes.append(name).append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
    }
  }
  return bytes;
}

TEST_CASE("ops that change places in the file are a difference if the results change") {
  int harmless = 0;
  int harmful = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Random random(seed);
    const GeneratedProgram program = GenerateProgram(seed).value();
    const std::string wanted = Results(Clone(*program.graph), program);
    for (int trial = 0; trial < 4; ++trial) {
      proto::ProgramDesc desc;
      REQUIRE(ExportProgramDesc(*program.graph, desc).ok());
      auto& ops =
          *desc.mutable_blocks(static_cast<int>(random() % desc.blocks_size()))->mutable_ops();
      if (ops.size() < 2) continue;
      const auto at = static_cast<int>(random() % (ops.size() - 1));
      ops.SwapElements(at, at + 1);
      absl::StatusOr<std::unique_ptr<Graph>> swapped = ImportProgramDesc(desc);
      if (!swapped.ok()) continue;
      for (Variable* variable : StateVariables(**swapped)) {
        Builder(**swapped).details(*variable).weight =
            program.graph->top().Find(variable->name())->weight();
      }
      const bool equal = Diff(*program.graph, **swapped)->equal();
      const bool same_results = Results(*std::move(swapped), program) == wanted;
      INFO("seed " << seed << ", trial " << trial);
      CHECK((!equal || same_results));
      harmless += equal;
      harmful += !same_results;
    }
  }
  CHECK(harmless > 300);
  CHECK(harmful > 100);
}

}  // namespace
}  // namespace oarlock
