// Proposes ops from their schemas and from the hints of hints.h.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/prepare.h"
#include "verify/generator/generator.h"
#include "verify/generator/hints.h"
#include "verify/generator/network_writer.h"
#include "verify/generator/sizes.h"

namespace oarlock {
namespace {

struct Tables {
  Tables() {
    for (const Hint& hint : OpHints()) {
      for (const std::string_view type : absl::StrSplit(hint.types, ' ')) by_type[type] = hint.text;
    }
    for (const std::string_view hint : CommonHints())
      by_name[hint.substr(0, hint.find_first_of(":="))] = hint;
    for (const Schema* schema : AllSchemas()) {
      const bool follows = FindSchema(schema->gradient_of.str());
      if (HasKernel({}, *schema) && (!follows || by_type.contains(schema->type.str())))
        types.push_back(schema->type.str());
    }
  }

  std::map<std::string_view, std::string_view> by_type;
  std::map<std::string_view, std::string_view> by_name;
  std::vector<std::string_view> types;  // With a kernel, but for gradients, which follow their op.
};

const Tables& TheTables() {
  static const auto& tables = *new Tables;
  return tables;
}

// Replaces each `{a|b}` by one of its choices, the innermost first.
std::string Choose(std::string_view hint, Dice& dice) {
  std::string text(hint);
  for (size_t end = 0; (end = text.find('}')) != std::string::npos;) {
    const size_t begin = text.rfind('{', end);
    const std::vector<std::string> choices =
        absl::StrSplit(std::string_view(text).substr(begin + 1, end - begin - 1), '|');
    text.replace(begin, end + 1 - begin, dice.OneOf(choices));
  }
  return text;
}

// Splits off the text before the first of these characters.
std::string_view TakeUntil(std::string_view& text, std::string_view stops) {
  const std::string_view head = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(head.size());
  return head;
}

class NetworkGenerator {
 public:
  explicit NetworkGenerator(uint64_t seed) : seed_(seed), dice_(seed) {}

  absl::StatusOr<GeneratedProgram> Run() && {
    // The ops take turns at being in a network, so that few seeds cover them all.
    const std::vector<std::string_view>& types = TheTables().types;
    const int count = 2 + dice_.Below(4);
    const int turn = dice_.Below(count);
    for (int i = 0; i < count; ++i) {
      Draw(i == turn          ? types[seed_ % types.size()]
           : dice_.Chance(45) ? dice_.OneOf(types)
           : dice_.Chance(25) ? ImageMotif()
                              : dice_.OneOf(Motifs()));
    }
    if (dice_.Chance(40)) Differentiate();
    return std::move(writer_).Finish();
  }

 private:
  using Names = std::map<std::string, Computed*, std::less<>>;  // "" is the last result.

  // One op while its hints are read.
  struct Proposal {
    Call call;
    Sizes sizes;
    Names names;
    Computed* first = nullptr;  // Of its operands.
    std::string result_name;
  };

  // Stops at an op that is not accepted, and keeps those before it.
  void Draw(std::string_view motif, const Names& given = {}) {
    const bool alone = !absl::StrContains(motif, ' ');
    for (int attempt = 0, accepted = 0; attempt < 40 && accepted == 0; ++attempt) {
      Names names = given;
      const std::string text = Choose(motif, dice_);
      for (const std::string_view op : absl::StrSplit(text, ';')) {
        int tries = accepted == 0 ? 1 : 8;
        while (tries > 0 && !TryOp(op, names, alone ? 30 : 3)) --tries;
        if (tries == 0) break;
        ++accepted;
      }
    }
  }

  // `whim` is the chance of an attribute or an optional operand that no hint asks for.
  bool TryOp(std::string_view text, Names& names, int whim) {
    absl::ConsumePrefix(&text, " ");
    const std::string_view type = TakeUntil(text, " ");
    Proposal op{{FindSchema(type)}, Sizes(dice_, common_size_), names};
    OARLOCK_CHECK(op.call.schema);
    // Only a run's first unseeded op gets the numbers that it gets when it is evaluated alone.
    const bool random = op.call.schema->effect == Effect::kRandom;
    if ((random && has_random_op_) || !Read(text, op)) return false;
    // A motif that lists operands knows better than the op's own row.
    const auto row = TheTables().by_type.find(type);
    if (row != TheTables().by_type.end() && op.call.inputs.size() < 2 &&
        !Read(Choose(row->second, dice_), op))
      return false;
    ProposeOperands(op, whim);
    ProposeAttrs(op, whim);
    ProposeResults(op);
    if (!writer_.TryAdd(op.call)) return false;
    has_random_op_ |= random;
    names = std::move(op.names);
    for (const SlotSchema& slot : op.call.schema->outputs) {
      const auto results = op.call.outputs.find(slot.name.str());
      if (slot.auxiliary || results == op.call.outputs.end() || results->second.empty()) continue;
      names[""] = names[op.result_name] = results->second[0];
      break;
    }
    return true;
  }

  // What an earlier hint for the op has settled stays. False if its operands do not fit this one.
  bool Read(std::string_view hint, Proposal& op) {
    const Call::Slots earlier = op.call.inputs;
    for (std::string_view word : absl::StrSplit(hint, ' ', absl::SkipEmpty())) {
      const std::string_view name = Symbol(TakeUntil(word, ":=#>")).str();
      const char mark = word.at(0);
      word.remove_prefix(1);
      if (mark == '>') {
        op.result_name = word;
      } else if (mark == '#') {
        op.call.outputs.try_emplace(name, static_cast<size_t>(op.sizes.Numbers(word).at(0)));
      } else if (mark == ':') {
        const auto given = earlier.find(name);
        Computed* operand =
            ReadOperand(word, op, given == earlier.end() ? nullptr : given->second[0]);
        if (!operand) return false;
        if (!name.empty() && given == earlier.end()) AddOperand(name, operand, op);
      } else if (name.size() == 1 && absl::ascii_isupper(name[0])) {
        op.sizes.Set(name[0], static_cast<Dim>(op.sizes.Numbers(word).at(0)));
      } else if (!FindAttr(op.call.attrs, name)) {
        op.call.attrs.push_back({name, ReadAttr(name, word, op)});
      }
    }
    return true;
  }

  static AttrValue ReadAttr(std::string_view name, std::string_view text, Proposal& op) {
    const AttrValue* declared = FindAttr(op.call.schema->defaults, name);
    if (!declared) declared = FindAttr(op.call.schema->required_attrs, name);
    const AttrKind kind = declared ? declared->kind : AttrKind::kFloat;
    if (kind == AttrKind::kString) return text;
    if (kind == AttrKind::kStrings) return std::vector<std::string>(absl::StrSplit(text, '&'));
    return AttrValue(op.sizes.Numbers(text)).As(kind);
  }

  Computed* ReadOperand(std::string_view text, Proposal& op, Computed* operand) {
    std::optional<std::string> name;
    if (absl::ConsumePrefix(&text, "%")) {
      name = TakeUntil(text, "[");
      if (op.names.contains(*name)) operand = op.names[*name];
      if (text.empty()) return operand;
    }
    const DType dtype = ParseDType(TakeUntil(text, "[")).value_or(real_);
    text.remove_prefix(1);
    const std::string_view pattern = TakeUntil(text, "]");
    const std::string_view suffix = text.substr(1);
    if (operand) return op.sizes.Match(pattern, operand->tensor.dims()) ? operand : nullptr;

    if ((suffix.empty() || suffix == "~") && dice_.Chance(op.first ? 40 : 85)) {
      operand = FindRecent([&](const Tensor& tensor) {
        return tensor.dtype() == dtype && (suffix.empty() || !tensor.lod.empty()) &&
               op.sizes.Match(pattern, tensor.dims());
      });
    }
    if (!operand) operand = NewOperand(dtype, op.sizes.Shape(pattern), suffix, op.sizes);
    if (name) op.names[*name] = operand;
    return operand;
  }

  Computed* FindRecent(llvm::function_ref<bool(const Tensor&)> fits) {
    for (Computed* variable : llvm::reverse(writer_.readable())) {
      const int chance = variable->source == Computed::kResult ? 75 : 25;
      if (dice_.Chance(chance) && fits(variable->tensor)) return variable;
    }
    return nullptr;
  }

  Computed* NewOperand(DType dtype, const Dims& dims, std::string_view suffix, Sizes& sizes) {
    const char mark = suffix.empty() ? ' ' : suffix[0];
    const std::vector<double> numbers = sizes.Numbers(suffix.substr(suffix.empty() ? 0 : 1));
    const bool fed = mark == '~' || (mark != '!' && dice_.Chance(mark == '=' ? 20 : 75));
    const bool coarse = dice_.Chance(25);  // Has ties and zeros.
    const bool rough = rough_ && fed && mark == ' ' && IsFloat(dtype);
    const double offset = mark == '^' || (rough && dice_.Chance(15)) ? 2020 : 0;
    std::vector<double> values(Product(dims));
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = mark == '='       ? numbers[i % numbers.size()]
                  : mark == '<'     ? std::floor(dice_.Between(0, numbers[0]))
                  : mark == '+'     ? dice_.Between(0.25, 2)
                  : !IsFloat(dtype) ? dice_.Below(dtype == DType::kBool ? 2 : 4)
                  : coarse          ? offset + (dice_.Below(9) - 4) / 2.0
                                    : offset + dice_.Between(-2, 2);
    }
    if (rough && !values.empty() && dice_.Chance(60))
      values[dice_.Below(values.size())] = dice_.OneOf<double>({1e8, -3e5, NAN, NAN, INFINITY});
    Tensor tensor = Tensor::FromDoubles(dtype, dims, values);
    if (mark == '~') {
      Dims offsets(static_cast<size_t>(sizes.Numbers("S+1")[0]));
      for (size_t i = 1; i < offsets.size(); ++i) offsets[i] = dice_.Below(dims[0] + 1);
      offsets.back() = dims[0];
      std::ranges::sort(offsets);
      tensor.lod = {offsets};
    }
    const bool filled = mark == '=' && numbers.size() == 1 && !values.empty() && dice_.Chance(60);
    return writer_.NewOperand(std::move(tensor), fed      ? Computed::kFeed
                                                 : filled ? Computed::kFill
                                                          : Computed::kWeight);
  }

  Computed* OperandLike(DType dtype, const Dims& dims, Sizes& sizes) {
    Computed* earlier = dice_.Chance(40) ? FindRecent([&](const Tensor& tensor) {
      return tensor.dtype() == dtype && tensor.dims() == dims;
    })
                                         : nullptr;
    return earlier ? earlier : NewOperand(dtype, dims, "", sizes);
  }

  void AddOperand(std::string_view slot, Computed* operand, Proposal& op) {
    const Tensor& tensor = operand->tensor;
    for (const SlotPair& pair : op.call.schema->tied) {
      if (pair.input != slot) continue;
      // State that the op updates: a weight of its own, positive as a variance must be.
      const auto named = op.names.find("weight");
      if (named == op.names.end() || named->second != operand) {
        if (!slot.ends_with("Pow"))
          operand = NewOperand(tensor.dtype(), tensor.dims(), "+", op.sizes);
        operand->source = Computed::kWeight;
      }
      op.call.outputs[pair.output.str()].push_back(operand);
    }
    op.call.inputs[slot].push_back(operand);
    if (op.first) return;
    op.first = operand;
    const Dims& dims = operand->tensor.dims();
    const int axis = dims.empty() ? 0 : dice_.Below(dims.size());
    op.sizes.Set('R', std::ssize(dims));
    op.sizes.Set('A', axis);
    op.sizes.Set('L', dims.empty() ? 1 : dims[axis]);
  }

  Computed* AnyOperand(Sizes& sizes) {
    using enum DType;
    const DType dtype = dice_.Chance(85) ? real_ : dice_.OneOf({kBool, kI32, kI64, kF16});
    Computed* earlier = dice_.Chance(85) ? FindRecent([&](const Tensor& tensor) {
      return tensor.dtype() == dtype || dice_.Chance(15);
    })
                                         : nullptr;
    return earlier ? earlier : NewOperand(dtype, sizes.Shape(".."), "", sizes);
  }

  // Like the first operand, or of a shape that may be broadcast to it.
  Computed* RelatedOperand(Proposal& op) {
    Dims dims = op.first->tensor.dims();
    const int kind = dims.empty() ? 0 : dice_.Below(10);
    if (kind == 6) dims[dice_.Below(dims.size())] = 1;
    if (kind == 7) dims.erase(dims.begin(), dims.begin() + dice_.Below(dims.size() + 1));
    if (kind == 8) dims = {dice_.OneOf(dims)};
    if (kind == 9) dims = {1};
    return OperandLike(op.first->tensor.dtype(), dims, op.sizes);
  }

  void ProposeOperands(Proposal& op, int whim) {
    for (const SlotSchema& slot : op.call.schema->inputs) {
      const std::string_view name = slot.name.str();
      if (op.call.inputs.contains(name)) continue;
      const bool main = &slot == op.call.schema->inputs.data() && (name == "X" || !slot.optional);
      if (slot.optional && !main && !dice_.Chance(whim / 3)) continue;
      if (const auto hint = TheTables().by_name.find(name); hint != TheTables().by_name.end()) {
        Read(hint->second, op);
      } else if (slot.setup_data) {
        Read(absl::StrCat(name, Choose(":i32[{1|1|2}]<3", dice_)), op);
      } else {
        for (int count = slot.list ? 1 + dice_.Below(3) : 1; count > 0; --count)
          AddOperand(name, op.first ? RelatedOperand(op) : AnyOperand(op.sizes), op);
      }
    }
  }

  // Axes of the first operand, or else small numbers.
  Dims AnyInts(const Dims& usual, int rank) {
    Dims values = usual;
    if (values.size() > 1) {
      for (Dim& value : values) value += dice_.Below(2);
      return values;
    }
    values.resize(std::max(rank, 1));
    std::iota(values.begin(), values.end(), dice_.Chance(25) ? -rank : 0);
    for (size_t i = 1; i < values.size(); ++i) std::swap(values[i], values[dice_.Below(i + 1)]);
    if (dice_.Chance(50)) values.resize(1 + dice_.Below(values.size()));
    if (dice_.Chance(25)) std::ranges::generate(values, [&] { return 1 + dice_.Below(2); });
    return values;
  }

  void ProposeAttrs(Proposal& op, int whim) {
    using enum AttrKind;
    const int rank = op.first ? static_cast<int>(op.first->tensor.dims().size()) : 2;
    for (const AttrList* declared : {&op.call.schema->defaults, &op.call.schema->required_attrs}) {
      for (const auto& [name, usual] : *declared) {
        if (FindAttr(op.call.attrs, name.str())) continue;
        const auto hint = TheTables().by_name.find(name.str());
        if (hint != TheTables().by_name.end()) {
          Read(Choose(hint->second, dice_), op);
          continue;
        }
        const bool axes = name == "axis" || name == "axes" || name == "dim";
        const bool needed = declared != &op.call.schema->defaults || (axes && IsList(usual.kind));
        if (!needed && !dice_.Chance(axes ? 2 * whim : whim)) continue;
        AttrValue value = usual;
        if (usual.kind == kBool) value = dice_.Chance(50);
        if (usual.kind == kInt || usual.kind == kLong) value = dice_.Below(5) - 1;
        if (usual.kind == kInts || usual.kind == kLongs) value = AnyInts(usual.ints, rank);
        if (usual.kind == kFloat) value = dice_.OneOf({0.1, 0.5, 1.0, 2.0});
        op.call.attrs.push_back({name, value.As(usual.kind)});
      }
    }
  }

  void ProposeResults(Proposal& op) {
    const Schema& schema = *op.call.schema;
    for (const SlotSchema& slot : schema.outputs) {
      if (std::ranges::count(schema.tied, slot.name, &SlotPair::output) > 0) continue;
      const bool like_inputs = slot.list && op.call.inputs.contains(schema.inputs[0].name.str());
      op.call.outputs.try_emplace(
          slot.name.str(), like_inputs ? op.call.inputs[schema.inputs[0].name.str()].size() : 1);
    }
  }

  // A backward part as Paddle makes it, but in which any gradient may be left out.
  void Differentiate() {
    const std::vector<Call> forward = writer_.calls();
    std::map<const Computed*, Computed*> gradients;
    for (const Call& call : llvm::reverse(forward)) {
      const Schema* schema = FindSchema(absl::StrCat(call.schema->type, "_grad"));
      if (!schema) continue;
      Call backward = GradientCall(*schema, call, gradients);
      if (backward.outputs.empty() || !writer_.TryAdd(backward)) continue;
      for (const auto& [slot, results] : backward.outputs) {
        for (size_t i = 0; i < results.size(); ++i) {
          Computed*& total =
              gradients[call.inputs.at(schema->FindOutput(slot)->gradient_of.str())[i]];
          Call sum{FindSchema("sum"), {{"X", {total, results[i]}}}, {{"Out", {nullptr}}}};
          total = total && writer_.TryAdd(sum) ? sum.outputs["Out"][0] : results[i];
        }
      }
    }
    if (dice_.Chance(50)) return;
    for (Computed* weight : std::vector(writer_.readable())) {
      if (weight->source == Computed::kWeight && gradients[weight] && dice_.Chance(40))
        Draw(UpdateMotif(), {{"weight", weight}, {"gradient", gradients[weight]}});
    }
  }

  // Its slots are named after those of the forward op.
  Call GradientCall(const Schema& schema, const Call& forward,
                    std::map<const Computed*, Computed*>& gradients) {
    Call call{.schema = &schema, .attrs = forward.attrs};
    Sizes sizes(dice_, common_size_);
    for (const SlotSchema& slot : schema.inputs) {
      const bool is_gradient = slot.gradient_of != Symbol();
      const std::string_view name = (is_gradient ? slot.gradient_of : slot.name).str();
      const Call::Slots& side = forward.inputs.contains(name) ? forward.inputs : forward.outputs;
      if (!side.contains(name)) continue;
      for (Computed* variable : side.at(name)) {
        const Tensor& tensor = variable->tensor;
        if (!tensor) continue;
        if (is_gradient) variable = gradients[variable];
        call.inputs[slot.name.str()].push_back(
            variable ? variable : OperandLike(tensor.dtype(), tensor.dims(), sizes));
      }
    }
    for (const SlotSchema& slot : schema.outputs) {
      const std::string_view name = slot.gradient_of.str();
      if (forward.inputs.contains(name) && IsFloat(forward.inputs.at(name)[0]->tensor.dtype()) &&
          dice_.Chance(88))
        call.outputs[slot.name.str()].resize(forward.inputs.at(name).size());
    }
    return call;
  }

  const uint64_t seed_;
  Dice dice_;
  const Dim common_size_ = 2 + dice_.Below(3);
  const DType real_ = dice_.Chance(94) ? DType::kF32 : DType::kF64;
  const bool rough_ = dice_.Chance(35);  // Inputs may have an outlier, a NaN or a large offset.
  NetworkWriter writer_{dice_};
  bool has_random_op_ = false;
};

}  // namespace

absl::StatusOr<GeneratedProgram> GenerateNetwork(uint64_t seed) {
  return NetworkGenerator(seed).Run();
}

}  // namespace oarlock
