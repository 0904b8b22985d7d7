#include "kernels/cuda/generate/source.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "kernels/cuda/stream.h"

namespace oarlock::cuda {
namespace {

using Node = Group::Node;
using Formulas = std::map<std::string_view, std::string_view>;  // The text of each lambda.

#define Define(name, ...) formulas[name] = #__VA_ARGS__

Formulas* IntegerFormulas() {
  Formulas& formulas = *new Formulas;
#include "kernels/formulas/arithmetic.inc"
#include "kernels/formulas/integer.inc"
  return &formulas;
}

Formulas* FloatFormulas() {
  Formulas& formulas = *new Formulas;
#include "kernels/formulas/activation.inc"
#include "kernels/formulas/arithmetic.inc"  // NOLINT(readability-duplicate-include)
#include "kernels/formulas/real.inc"
#include "kernels/formulas/training.inc"
  return &formulas;
}

#undef Define

void Append(std::vector<std::byte>& bytes, DType from, const void* number, DType to) {
  bytes.resize(bytes.size() + SizeOf(to));
  ConvertElements(from, number, to, bytes.data() + bytes.size() - SizeOf(to), 1);
}

class Writer {
 public:
  Writer(const Group& group, const Tiles& tiles)
      : group_(group), nodes_(group.nodes), tiles_(tiles), needed_(group.NeededNodes()) {}

  absl::StatusOr<Source> Run() && {
    OARLOCK_RETURN_IF_ERROR(DefineFormulas());
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      if (!needed_[i]) continue;
      if (nodes_[i].kind == Node::kLoad) slots_[i] = AddPlace(nodes_[i].place);
      if (nodes_[i].kind == Node::kConstant) slots_[i] = Push(constants_, nodes_[i].number);
      if (nodes_[i].kind == Node::kReduce) slots_[i] = Push(divisors_, nodes_[i].number);
    }
    const int passes = group_.Passes();
    const bool has_team = group_.kept.has_value();
    Line("const Team<Index, ", tiles_.along_rows ? "true" : "false", "> team(job.tiling, block);");
    if (!has_team) Line("if (!team.leads) return;");
    Locate("team.row", /*kept=*/true);
    for (int depth = 0; depth <= passes; ++depth) {
      for (int i = 0; i < std::ssize(nodes_); ++i) {
        if (needed_[i] && nodes_[i].depth == depth && group_.IsPerRow(nodes_[i].varies)) Compute(i);
      }
      if (depth < passes) Pass(depth, passes);
    }
    if (has_team &&
        std::ranges::any_of(group_.stores, [&](auto& each) { return IsPerRow(each); })) {
      if (passes == 0) Line("if (!team.IsLast()) return;");
      Line("__syncthreads();  // A result may lie on what the other members have read.");
      Line("if (!team.leads) return;");
    }
    for (const Group::Store& store : group_.stores) {
      if (IsPerRow(store)) Store(store);
    }
    Finish();
    return std::move(source_);
  }

 private:
  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&body_, std::string(indent_, ' '), parts..., "\n");
  }

  template <typename T>
  static int Push(std::vector<T>& list, const T& item) {
    list.push_back(item);
    return static_cast<int>(list.size()) - 1;
  }
  int AddPlace(const Place& place) { return Push(source_.places, place); }

  bool IsPerRow(const Group::Store& store) const { return group_.IsPerRow(store.varies); }
  int LanesOf(Axes varies) const {
    return tiles_.lanes > 1 && (varies & tiles_.axes.back().bits) ? tiles_.lanes : 1;
  }

  absl::Status DefineFormulas() {
    static const Formulas* const kTables[] = {FloatFormulas(), IntegerFormulas()};
    const bool integers = group_.dtype == DType::kI64;
    std::set<std::string_view> defined;
    for (const auto& [node, needed] : llvm::zip(nodes_, needed_)) {
      if (!needed || node.kind != Node::kApply || !defined.insert(node.formula).second) continue;
      const auto found = kTables[integers]->find(node.formula);
      if (found == kTables[integers]->end())
        return Unsupported(node.formula, " is not supported for ",
                           integers ? "integers" : "floats");
      Line("const auto ", found->first, "_of = ", found->second, ";");
    }
    return absl::OkStatus();
  }

  // Names the position along each axis of the rows, or of the columns: i0, i1 and so on.
  void Locate(std::string_view number, bool kept) {
    std::vector<int> axes;
    for (int axis = std::ssize(tiles_.axes) - 1; axis >= 0; --axis) {
      if (group_.IsPerRow(tiles_.axes[axis].bits) == kept) axes.push_back(axis);
    }
    if (axes.empty()) return;
    const std::string rest = absl::StrCat("i", axes.back());
    Line("Index ", rest, " = ", number, " * ", LanesOf(tiles_.axes[axes[0]].bits), ";");
    for (int axis : std::span(axes).first(axes.size() - 1))
      Line("const Index i", axis, " = TakeDigit(", rest, ", Index(job.lengths[", axis, "]));");
  }

  std::string Offset(Axes varies) const {
    std::string offset;
    for (int axis = 0; axis < std::ssize(tiles_.axes); ++axis) {
      if (!(varies & tiles_.axes[axis].bits)) continue;
      if (!offset.empty())
        offset = absl::StrCat("(", offset, ") * Index(job.lengths[", axis, "]) + ");
      absl::StrAppend(&offset, "i", axis);
    }
    return offset.empty() ? "0" : offset;
  }

  std::string Access(const Place& place, int slot, Axes varies) const {
    return absl::StrCat("<", TypeName(place.dtype), ", ", LanesOf(varies), ">(job.at[", slot, "], ",
                        Offset(varies));
  }

  std::string Expression(int index) {
    const Node& node = nodes_[index];
    const std::string arguments = absl::StrJoin(node.arguments, ", v");
    switch (node.kind) {
      case Node::kLoad:
        return absl::StrCat("Load", Access(node.place, slots_[index], node.varies), ")");
      case Node::kConstant:
        return absl::StrCat("Lanes<Number, 1>{job.constants[", slots_[index], "]}");
      case Node::kApply:
        return absl::StrCat("Apply(", node.formula, "_of, v", arguments, ")");
      case Node::kRound:
        return absl::StrCat("AsStored<", TypeName(node.place.dtype), ">(v", arguments, ")");
      default:
        return absl::StrCat("total", index, ".Over(job.divisors[", slots_[index], "])");
    }
  }

  void Compute(int index) { Line("const auto v", index, " = ", Expression(index), ";"); }

  void Store(const Group::Store& store) {
    const int slot = AddPlace(store.place);
    const Node& node = nodes_[store.node];
    std::string test;
    if (node.kind == Node::kLoad && node.varies == store.varies &&
        node.place.dtype == store.place.dtype) {
      source_.copies.emplace_back(slots_[store.node], slot);
      test = absl::StrCat("if (job.at[", slots_[store.node], "] != job.at[", slot, "]) ");
    }
    Line(test, "Store", Access(store.place, slot, store.varies), ", v", store.node, ");");
  }

  // Goes through the columns, for the reductions that come after `depth` others.
  void Pass(int depth, int passes) {
    constexpr const char* kFolds[] = {"kSum", "kProduct", "kMax", "kMin"};
    std::vector<int> totals;
    std::vector<bool> wanted(nodes_.size());
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      const Node& node = nodes_[i];
      if (!needed_[i] || node.kind != Node::kReduce || node.depth != depth + 1) continue;
      totals.push_back(i);
      wanted[node.arguments[0]] = true;
      source_.partials += LanesOf(node.varies);
      Line("Total<Fold::", kFolds[static_cast<int>(node.fold)], ", ", LanesOf(node.varies),
           "> total", i, ";");
    }
    std::vector<Group::Store> stores = group_.stores;
    std::erase_if(stores, [&](auto& store) { return depth + 1 < passes || IsPerRow(store); });
    for (const Group::Store& store : stores) wanted[store.node] = true;
    for (size_t i = nodes_.size(); i-- > 0;) {
      wanted[i] = wanted[i] && !group_.IsPerRow(nodes_[i].varies);
      for (int argument : nodes_[i].arguments) wanted[argument] = wanted[argument] || wanted[i];
    }

    // Loads that are under way together hide each other's delay, but stores keep them in order.
    Line("#pragma unroll ", stores.empty() && std::ranges::count(wanted, true) <= 8 ? 2 : 1);
    Line("for (Index column = team.first; column < team.end; column += team.step) {");
    indent_ += 2;
    Locate("column", /*kept=*/false);
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      if (wanted[i]) Compute(i);
    }
    for (int i : totals)
      Line("total", i, ".Add<", tiles_.lanes, ">(v", nodes_[i].arguments[0], ");");
    for (const Group::Store& store : stores) Store(store);
    indent_ -= 2;
    Line("}");
    for (int i : totals) Line("team.Share(total", i, ");");
    if (passes == 1)
      Line("if (!team.IsLast(", totals.empty() ? "" : "total", absl::StrJoin(totals, ", total"),
           ")) return;");
  }

  void Finish() {
    for (const Tiles::Axis& axis : tiles_.axes)
      Append(source_.numbers, DType::kI64, &axis.length, DType::kI64);
    for (double divisor : divisors_) Append(source_.numbers, DType::kF64, &divisor, DType::kF64);
    for (double constant : constants_)
      Append(source_.numbers, DType::kF64, &constant, group_.dtype);
    source_.numbers.resize(DivideUp(std::ssize(source_.numbers), 8) * 8);
    const auto field = [](std::string_view declaration, size_t count) {
      return count == 0 ? "" : absl::StrCat("  ", declaration, "[", count, "];\n");
    };
    source_.code = absl::StrCat(
        "using Number = ", TypeName(group_.dtype), ";\n",
        "using Index = ", Product(group_.dims) <= INT32_MAX ? "uint32_t" : "int64_t", ";\n",
        "#include \"kernels/cuda/device/loop.cuh\"\n\n", "struct Job {\n  Tiling tiling;\n",
        field("void* at", source_.places.size()), field("int64_t lengths", tiles_.axes.size()),
        field("double divisors", divisors_.size()), field("Number constants", constants_.size()),
        "};\n\ninline void Run(const Job& job, uint32_t block) {\n", body_, "}\n");
  }

  const Group& group_;
  const std::vector<Node>& nodes_;
  const Tiles& tiles_;
  const std::vector<bool> needed_;
  std::map<int, int> slots_;  // By node: its position among the places, constants or divisors.
  std::vector<double> constants_;
  std::vector<double> divisors_;
  std::string body_;
  int indent_ = 2;
  Source source_;
};

}  // namespace

absl::StatusOr<Source> WriteSource(const Group& group, const Tiles& tiles) {
  return Writer(group, tiles).Run();
}

}  // namespace oarlock::cuda
