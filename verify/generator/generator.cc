// Three rules keep Paddle's result defined. An op that is not element-wise writes only a new name,
// which nothing aliases yet. A name changes its size only in the top block, by a fill, and never
// once it may lie in a coalesced buffer. A region leaves each outer name its shape, but for those
// that are there to grow.
#include "verify/generator/generator.h"

#include <algorithm>

#include "verify/generator/desc_writer.h"
#include "verify/generator/dice.h"

namespace oarlock {
namespace {

constexpr int kMaxDepth = 2;
const Dims kShapes[] = {{4}, {2, 2}, {2, 4}, {8}};

struct Name {
  std::string text;
  Dims dims;
  bool persistable = false;
  bool read_only = false;

  int64_t size() const { return Type(DType::kF32, dims).size(); }
};

class Generator : Dice {
 public:
  Generator(uint64_t seed, Ops ops)
      : Dice(seed), aliases_(Chance(50)), all_ops_(ops == Ops::kAll) {}

  absl::StatusOr<GeneratedProgram> Run() && {
    for (int i = 1 + Below(2); i > 0; --i) {
      const Dims& dims = Shape();
      names_.push_back({Feed("x", RandomTensor(dims)), dims});
    }
    for (const bool value : {false, true})
      flags_.push_back(Feed("flag", Tensor::FromInts(DType::kBool, Dims{1}, Dims{value})));
    for (int i = 0; i < 2; ++i)
      counts_.push_back(Feed("n", Tensor::FromInts(DType::kI64, Dims{1}, Dims{Below(4)})));
    for (int i = Below(4); i > 0; --i) AddWeight();
    Statements(3 + Below(12));
    FetchSome();

    OARLOCK_ASSIGN_OR_RETURN(program_.graph, desc_.Import(weights_));
    program_.steps = weights_.empty() ? 1 : 1 + Below(3);
    return std::move(program_);
  }

 private:
  const Dims& Shape() { return kShapes[Below(std::size(kShapes))]; }
  double Number() { return (Below(17) - 8) / 4.0; }

  Tensor RandomTensor(const Dims& dims) {
    std::vector<double> values(Type(DType::kF32, dims).size());
    for (double& value : values) value = Number();
    return Tensor::FromDoubles(DType::kF32, dims, values);
  }

  std::string Feed(std::string_view stem, Tensor tensor) {
    std::string name = desc_.Feed(stem, Type(tensor.dtype(), tensor.dims()));
    program_.inputs.push_back({name, std::move(tensor)});
    return name;
  }

  void AddWeight() {
    const Dims& dims = Shape();
    const bool constant = Chance(30);
    const Flags flags{Flag::kTrue, Chance(50) ? Flag::kTrue : Flag::kAbsent,
                      Chance(30) ? Flag::kTrue : Flag::kFalse};
    names_.push_back({desc_.Declare("w", Type(DType::kF32, dims), flags), dims, true, constant});
    weights_.push_back({names_.back().text, RandomTensor(dims)});
  }

  void FetchSome() {
    std::vector<std::string> fetched = extra_outputs_;
    for (const Name& name : names_) {
      if (!name.persistable && (Chance(30) || &name == &names_.back()))
        fetched.push_back(name.text);
    }
    if (fetched.empty()) fetched.push_back(names_[0].text);
    for (const std::string& name : fetched) desc_.Fetch(name);
  }

  // Recent names are likelier, which makes chains.
  Name Any() { return names_[std::max(Below(names_.size()), Below(names_.size()))]; }

  template <typename Wanted>
  Name* Find(Wanted wanted) {
    std::vector<Name*> found;
    for (Name& name : names_) {
      if (wanted(name)) found.push_back(&name);
    }
    return found.empty() ? nullptr : OneOf(found);
  }
  std::string Like(const Dims& dims) {
    return Find([&](const Name& name) { return name.dims == dims; })->text;
  }

  std::string Hidden(Type type) {
    return desc_.Declare("t", type, {.stop_gradient = Chance(15) ? Flag::kTrue : Flag::kAbsent});
  }
  std::string Fresh(const Dims& dims) {
    return names_.emplace_back(Hidden(Type(DType::kF32, dims)), dims).text;
  }
  std::string Target(const Dims& dims) {
    const Name* old =
        Chance(depth_ > 0 ? 60 : 40)
            ? Find([&](const Name& name) { return name.dims == dims && !name.read_only; })
            : nullptr;
    return old ? old->text : Fresh(dims);
  }

  void Statements(int count) {
    for (; count > 0; --count) {
      const int kind = Below(100);
      if (kind < 45) {
        ElementWise();
      } else if (kind < 65) {
        Rearrange();
      } else if (kind < 80 && aliases_) {
        Alias();
      } else if (kind < 84) {
        Constant();
      } else if (all_ops_ && depth_ == 0 && Chance(20)) {
        Differentiated();
      } else if (depth_ < kMaxDepth) {
        Chance(50) ? Loop() : Chance(50) ? Branch() : Choice();
      }
    }
  }

  void ElementWise() {
    const Name x = Any();
    const std::string y = Like(x.dims);
    const int kind = Below(10);
    if (kind < 3) {
      constexpr double kFactors[] = {0.5, 2, -1, 1};
      desc_.Add("scale", {{"X", {x.text}}}, {{"Out", {Target(x.dims)}}},
                {{"bias", Chance(50) ? 0.0 : 1.0},
                 {"bias_after_scale", Chance(70)},
                 {"scale", OneOf(kFactors)}});
    } else if (kind < 6) {
      constexpr std::string_view kUnary[] = {"relu", "abs", "assign", "assign"};
      const std::string_view type = OneOf(kUnary);
      desc_.Add(type, {{"X", {x.text}}}, {{"Out", {Target(x.dims)}}});
    } else if (kind < 9) {
      constexpr std::string_view kBinary[] = {"elementwise_add", "elementwise_add",
                                              "elementwise_sub", "elementwise_max"};
      const std::string_view type = OneOf(kBinary);
      desc_.Add(type, {{"X", {x.text}}, {"Y", {y}}}, {{"Out", {Target(x.dims)}}}, {{"axis", -1}});
    } else {
      const std::vector<std::string> terms = {x.text, y, Like(x.dims)};
      desc_.Add("sum", {{"X", terms}}, {{"Out", {Fresh(x.dims)}}});
    }
  }

  void Rearrange() {
    const Name x = Any();
    Dims dims = x.dims;
    const int axis = Below(dims.size());
    const int kind = Below(5);
    if (kind == 0 && x.size() <= 8) {
      const std::vector<std::string> parts = {x.text, Like(dims)};
      dims[axis] *= 2;
      desc_.Add("concat", {{"X", parts}}, {{"Out", {Fresh(dims)}}}, {{"axis", axis}});
    } else if (kind == 1 && dims[axis] % 2 == 0) {
      dims[axis] /= 2;
      desc_.Add("split", {{"X", {x.text}}}, {{"Out", {Fresh(dims), Fresh(dims)}}},
                {{"axis", axis}, {"num", 2}});
    } else if (kind == 2 && dims[axis] % 2 == 0) {
      const int64_t start = Below((dims[axis] /= 2) + 1);
      desc_.Add(
          "slice", {{"Input", {x.text}}}, {{"Out", {Fresh(dims)}}},
          {{"axes", Dims{axis}}, {"ends", Dims{start + dims[axis]}}, {"starts", Dims{start}}});
    } else if (kind == 3 && dims.size() == 2) {
      desc_.Add(
          "transpose2", {{"X", {x.text}}},
          {{"Out", {Fresh({dims[1], dims[0]})}}, {"XShape", {Hidden(Type(DType::kF32, {0}))}}},
          {{"axis", Dims{1, 0}}});
    } else {
      dims = dims.size() == 1 && x.size() % 2 == 0 ? Dims{2, x.size() / 2} : Dims{x.size()};
      desc_.Add("reshape2", {{"X", {x.text}}},
                {{"Out", {Fresh(dims)}}, {"XShape", {Hidden(Type(DType::kF32, {0}))}}},
                {{"shape", dims}});
    }
  }

  void Constant() {
    const Dims& dims = Shape();
    Name* resized = depth_ == 0 && !coalesced_ && Chance(40)
                        ? Find([](const Name& name) { return !name.persistable; })
                        : nullptr;
    if (resized) resized->dims = dims;
    const std::string target = resized ? resized->text : Target(dims);
    desc_.Fill(target, Type(DType::kF32, dims), Number());
  }

  void Alias() {
    const Name x = Any();
    if (depth_ == 0 && Chance(25)) return Coalesce();
    if (Chance(25)) {
      // As Paddle's own in-place pass leaves it.
      const std::string out = Fresh(x.dims);
      desc_.Add("share_buffer", {{"X", {x.text}}}, {{"Out", {out}}, {"XOut", {x.text}}},
                {{"share_dims_and_dtype", AttrValue(Dims{0}).As(AttrKind::kBools)}});
      desc_.Add("relu", {{"X", {x.text}}}, {{"Out", {out}}});
      return;
    }
    // A kept scope would let next iteration's transpose write over its own operand.
    const std::string target = kept_scopes_ > 0 || Chance(40) ? Fresh(x.dims) : Target(x.dims);
    if (target != x.text) desc_.Add("share_data", {{"X", {x.text}}}, {{"Out", {target}}});
  }

  void Coalesce() {
    const bool padded = Chance(40);
    constexpr int64_t kPaddedSize = 16;
    std::vector<std::string> members;
    int64_t size = 0;
    for (int i = 0; i < 3; ++i) {
      const Name member = Any();
      if (member.size() > kPaddedSize || std::ranges::count(members, member.text) > 0) continue;
      members.push_back(member.text);
      size += padded ? kPaddedSize : member.size();
    }
    if (members.empty()) return;
    coalesced_ = true;
    // Padding is undefined unless it is set, and setting it excludes copying.
    desc_.Add("coalesce_tensor", {{"Input", members}},
              {{"FusedOutput", {Fresh({size})}}, {"Output", members}},
              {{"align_size", 64},
               {"constant", Number()},
               {"copy_data", !padded},
               {"dtype", static_cast<int>(DType::kF32)},
               {"set_constant", padded},
               {"use_align", padded}});
  }

  template <typename Body>
  void InBlock(Body body) {
    const size_t outer_names = names_.size();
    desc_.BeginBlock();
    ++depth_;
    body();
    --depth_;
    names_.resize(outer_names);
  }

  std::string Condition() {
    return loop_conditions_.empty() || Chance(40) ? OneOf(flags_) : loop_conditions_.back();
  }

  void Branch() {
    const std::string condition = Condition();
    InBlock([&] { Statements(1 + Below(4)); });
    desc_.EndBranch(condition,
                    all_ops_ && Chance(10) ? "conditional_block_infer" : "conditional_block");
  }

  // What Paddle's `cond` makes.
  void Choice() {
    const Dims dims = Any().dims;
    const Type flag(DType::kBool, {1});
    const std::string conditions[] = {Hidden(flag), Condition()};
    desc_.Add("logical_not", {{"X", {conditions[1]}}}, {{"Out", {conditions[0]}}});
    std::vector<std::string> results;
    for (const std::string& condition : conditions) {
      results.push_back(Hidden(Type(DType::kF32, dims)));
      InBlock([&] {
        Statements(Below(3));
        desc_.Add("assign", {{"X", {Like(dims)}}}, {{"Out", {results.back()}}});
      });
      desc_.EndBranch(condition);
    }
    const std::string mask = Hidden(flag.WithDType(DType::kI32));
    desc_.Add("cast", {{"X", {conditions[1]}}}, {{"Out", {mask}}},
              {{"in_dtype", static_cast<int>(DType::kBool)},
               {"out_dtype", static_cast<int>(DType::kI32)}});
    if (all_ops_ && Chance(20))
      desc_.Add("select_output", {{"Mask", {mask}}, {"X", {Like(dims)}}}, {{"Out", results}});
    desc_.Add("select_input", {{"Mask", {mask}}, {"X", results}}, {{"Out", {Fresh(dims)}}});
  }

  // A loop or a branch of y = |2 x - 1|, and then its gradient. In a loop, y is the next x.
  void Differentiated() {
    const Name source = Any();
    const Type type(DType::kF32, source.dims);
    const Type integer(DType::kI64, {1});
    const bool loop = Chance(50);
    const std::string x = Hidden(type);
    const std::string y = loop ? x : Hidden(type);
    const std::string counter = Hidden(integer);
    const std::string bound = OneOf(counts_);
    const std::string again = Hidden(integer.WithDType(DType::kBool));
    const auto test = [&] {
      desc_.Add("less_than", {{"X", {counter}}, {"Y", {bound}}}, {{"Out", {again}}});
    };
    for (const std::string& name : {y, x})
      desc_.Add("assign", {{"X", {source.text}}}, {{"Out", {name}}});
    desc_.Fill(counter, integer, 0);
    test();

    desc_.BeginBlock();
    const std::string inner = Hidden(type);
    desc_.Add("scale", {{"X", {x}}}, {{"Out", {inner}}}, {{"bias", -1.0}, {"scale", 2.0}});
    desc_.Add("abs", {{"X", {inner}}}, {{"Out", {y}}});
    if (loop) {
      desc_.Add("increment", {{"X", {counter}}}, {{"Out", {counter}}}, {{"step", 1.0}});
      test();
    }
    const DescWriter::Region forward = loop ? desc_.EndLoop(again, false) : desc_.EndBranch(again);

    const std::string dy = desc_.DeclareGradient(y, type);
    const std::string dx = loop ? dy : desc_.DeclareGradient(x, type);
    // As in a real program, it is no copy of a forward value, with which `cse` could merge it.
    desc_.Add("elementwise_sub", {{"X", {y}}, {"Y", {Like(source.dims)}}}, {{"Out", {dy}}},
              {{"axis", -1}});
    desc_.BeginBlock(&forward);
    desc_.DeclareGradient(x, type);
    const std::string slope = Hidden(type);
    desc_.Add("abs_grad", {{"Out@GRAD", {dy}}, {"X", {inner}}}, {{"X@GRAD", {slope}}});
    desc_.Add("scale", {{"X", {slope}}}, {{"Out", {dx}}}, {{"scale", 2.0}});
    if (loop) {
      desc_.EndGradient(
          "while_grad",
          {{"Out", {y}}, {"Out@GRAD", {dy}}, {"StepScopes", {forward.scopes}}, {"X", {x}}},
          {{"X@GRAD", {dx}}}, {{"original_output_grad", std::vector{dy}}});
    } else {
      desc_.EndGradient("conditional_block_grad",
                        {{"Cond", {again}},
                         {"Input", {x}},
                         {"Out", {y}},
                         {"Out@GRAD", {dy}},
                         {"Scope", {forward.scopes}}},
                        {{"Input@GRAD", {dx}}}, {{"is_scalar_condition", true}});
    }
    desc_.Add("sum", {{"X", {y, dx}}}, {{"Out", {Fresh(source.dims)}}});
  }

  void Loop() {
    const Type integer(DType::kI64, {1});
    const std::string counter = Hidden(integer);
    const std::string one = Hidden(integer);
    const std::string again = Hidden(integer.WithDType(DType::kBool));
    const std::string bound = OneOf(counts_);
    desc_.Fill(counter, integer, 0);
    desc_.Fill(one, integer, 1);
    desc_.Add("less_than", {{"X", {counter}}, {"Y", {bound}}}, {{"Out", {again}}});

    // Something that grows with each iteration: a tensor array, or a tensor.
    const Name element = Any();
    const int growth = depth_ == 0 ? Below(4) : 0;
    Dims grown_dims = element.dims;
    grown_dims[0] = kDynamic;
    const Type grown_type(DType::kF32, grown_dims);
    const std::string grown = growth == 1   ? Hidden(grown_type.WithKind(TypeKind::kArray))
                              : growth == 2 ? Hidden(grown_type)
                                            : "";
    if (growth == 1)
      desc_.Add("write_to_array", {{"I", {counter}}, {"X", {element.text}}}, {{"Out", {grown}}});
    if (growth == 2) desc_.Add("assign", {{"X", {element.text}}}, {{"Out", {grown}}});

    const bool is_test = Chance(30);
    kept_scopes_ += is_test;
    InBlock([&] {
      loop_conditions_.push_back(Hidden(integer.WithDType(DType::kBool)));
      desc_.Add("less_than", {{"X", {counter}}, {"Y", {one}}},
                {{"Out", {loop_conditions_.back()}}});
      if (growth == 1)
        desc_.Add("read_from_array", {{"I", {counter}}, {"X", {grown}}},
                  {{"Out", {Fresh(element.dims)}}});
      Statements(1 + Below(5));
      desc_.Add("increment", {{"X", {counter}}}, {{"Out", {counter}}}, {{"step", 1.0}});
      if (growth == 1)
        desc_.Add("write_to_array", {{"I", {counter}}, {"X", {Like(element.dims)}}},
                  {{"Out", {grown}}});
      if (growth == 2) {
        const std::string longer = Hidden(grown_type);
        desc_.Add("concat", {{"X", {grown, Like(element.dims)}}}, {{"Out", {longer}}},
                  {{"axis", 0}});
        desc_.Add(Chance(50) ? "relu" : "assign", {{"X", {longer}}}, {{"Out", {grown}}});
      }
      desc_.Add("less_than", {{"X", {counter}}, {"Y", {bound}}}, {{"Out", {again}}});
      loop_conditions_.pop_back();
    });
    kept_scopes_ -= is_test;
    desc_.EndLoop(again, is_test);

    if (growth == 2) extra_outputs_.push_back(grown);
    if (growth != 1) return;
    extra_outputs_.push_back(Hidden(grown_type));
    desc_.Add(
        "tensor_array_to_tensor", {{"X", {grown}}},
        {{"Out", {extra_outputs_.back()}}, {"OutIndex", {Hidden(Type(DType::kI32, {kDynamic}))}}},
        {{"axis", 0}, {"use_stack", false}});
    if (!all_ops_) return;
    const std::string parts = Hidden(grown_type.WithKind(TypeKind::kArray));
    desc_.Add("tensor_array_to_tensor_grad",
              {{"Out@GRAD", {extra_outputs_.back()}}, {"X", {grown}}}, {{"X@GRAD", {parts}}});
    desc_.Add("read_from_array", {{"I", {counter}}, {"X", {parts}}},
              {{"Out", {Fresh(element.dims)}}});
    extra_outputs_.push_back(Hidden(integer));
    desc_.Add("lod_array_length", {{"X", {parts}}}, {{"Out", {extra_outputs_.back()}}});
  }

  const bool aliases_;
  const bool all_ops_;
  DescWriter desc_;
  GeneratedProgram program_;
  std::vector<NamedTensor> weights_;
  std::vector<Name> names_;  // The f32 tensors of known shape that are in scope.
  std::vector<std::string> flags_;
  std::vector<std::string> counts_;
  std::vector<std::string> loop_conditions_;  // True in the first iteration only.
  std::vector<std::string> extra_outputs_;
  int depth_ = 0;
  int kept_scopes_ = 0;
  bool coalesced_ = false;
};

}  // namespace

absl::StatusOr<GeneratedProgram> GenerateProgram(uint64_t seed, Ops ops) {
  return Generator(seed, ops).Run();
}

}  // namespace oarlock
