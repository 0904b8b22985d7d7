#include <limits>

#include "desc/program_file.h"
#include "ir/schema.h"
#include "tests/fuzz/mutate.h"

namespace oarlock::fuzz {
namespace {

using proto::OpDesc;
using proto::VarType;

class Mutator {
 public:
  Mutator(proto::ProgramDesc& program, Dice& dice)
      : program_(program), block_(dice.Pick(*program.mutable_blocks())), dice_(dice) {}

  void Run() {
    if (block_.ops().empty() || block_.vars().empty()) return Links();
    OpDesc& op = dice_.Pick(*block_.mutable_ops());
    const int choice = dice_.Below(20);
    if (choice < 8) return Attribute(op);
    if (choice < 13) return Declaration(dice_.Pick(*block_.mutable_vars()));
    if (choice < 14) return EveryDeclaration();
    if (choice < 18) return Slots(op, /*inputs=*/choice < 17);
    if (choice < 19 || program_.blocks_size() == 1) return Ops(op);
    Links();
  }

 private:
  double Real() {
    using Limits = std::numeric_limits<float>;
    static constexpr double kReals[] = {
        0, -1, 0.5, 2, 1e-30, 1e9, 1e30, -1e30, Limits::infinity(), Limits::quiet_NaN()};
    return dice_.Pick(kReals);
  }

  std::string Name() {
    const proto::BlockDesc& block = dice_.Below(4) ? block_ : dice_.Pick(program_.blocks());
    if (block.vars().empty() || dice_.Below(5) == 0) return dice_.Below(3) ? "@EMPTY@" : "nowhere";
    return std::string(dice_.Pick(block.vars()).name());
  }

  // `make` gives a new element from an old one.
  template <typename List, typename Make>
  void Change(List& list, Make make) {
    using Element = List::value_type;
    const int choice = list.empty() ? 0 : dice_.Below(10);
    if (choice < 2) return list.Add(Element(make(list.empty() ? Element() : dice_.Pick(list))));
    if (choice < 4) return void(list.erase(list.begin() + dice_.Below(list.size())));
    if (choice < 5) return list.Clear();
    Element& element = dice_.Pick(list);
    element = make(element);
    if (choice < 6) std::ranges::fill(list, Element(element));
  }

  template <typename List>
  void ChangeIntegers(List& list) {
    Change(list, [&](int64_t old) { return static_cast<List::value_type>(dice_.Integer(old)); });
  }

  // One that the op has, or that its schema knows and the op may lack.
  OpDesc::Attr* PickAttribute(OpDesc& op) {
    const Schema* schema = FindSchema(op.type());
    if (!schema || schema->defaults.empty() || dice_.Below(2))
      return op.attrs().empty() ? nullptr : &dice_.Pick(*op.mutable_attrs());
    const Attr& known = dice_.Pick(schema->defaults);
    for (OpDesc::Attr& attr : *op.mutable_attrs()) {
      if (known.name == std::string_view(attr.name())) return &attr;
    }
    OpDesc::Attr* added = op.add_attrs();
    added->set_name(known.name.str());
    added->set_type(static_cast<proto::AttrType>(known.value.kind));
    return added;
  }

  void Attribute(OpDesc& op) {
    OpDesc::Attr* attr = PickAttribute(op);
    if (!attr) return Slots(op, /*inputs=*/true);
    if (dice_.Below(20) == 0) return attr->set_name("gone");
    if (dice_.Below(8) == 0) {
      // A wider kind lets an integer past 32 bits.
      const proto::AttrType wider = attr->type() == proto::INTS ? proto::LONGS : proto::LONG;
      OpDesc::Attr other;
      other.set_name(attr->name());
      other.set_type(dice_.Below(2) ? wider : static_cast<proto::AttrType>(dice_.Below(19)));
      if (other.type() == proto::LONGS)
        other.mutable_longs()->Add(attr->ints().begin(), attr->ints().end());
      *attr = other;
    }
    Value(*attr);
  }

  void Value(OpDesc::Attr& attr) {
    static constexpr const char* kWords[] = {
        "",     "NCHW",    "NHWC",    "NCDHW",    "NDHWC", "SAME", "VALID", "max", "avg",
        "mean", "reflect", "nearest", "bilinear", "relu",  "SUM",  "LSTM",  "GRU", "1e30"};
    const auto word = [&](const auto&) { return dice_.Below(4) ? dice_.Pick(kWords) : Name(); };
    switch (attr.type()) {
      case proto::INT:
        return attr.set_i(static_cast<int32_t>(dice_.Integer(attr.i())));
      case proto::LONG:
        return attr.set_l(dice_.Integer(attr.l()));
      case proto::BOOLEAN:
        return attr.set_b(attr.has_b() ? !attr.b() : dice_.Below(2));
      case proto::FLOAT:
        return attr.set_f(static_cast<float>(Real()));
      case proto::FLOAT64:
        return attr.set_float64(Real());
      case proto::STRING:
        return attr.set_s(word(0));
      case proto::BLOCK:
        return attr.set_block_idx(BlockIndex());
      case proto::VAR:
        return attr.set_var_name(Name());
      case proto::SCALAR:
        attr.mutable_scalar()->set_type(proto::Scalar::FLOAT64);
        return attr.mutable_scalar()->set_r(Real());
      case proto::INTS:
        return ChangeIntegers(*attr.mutable_ints());
      case proto::LONGS:
        return ChangeIntegers(*attr.mutable_longs());
      case proto::BLOCKS:
        return attr.add_blocks_idx(BlockIndex());
      case proto::FLOATS:
        return Change(*attr.mutable_floats(), [&](float) { return static_cast<float>(Real()); });
      case proto::STRINGS:
        return Change(*attr.mutable_strings(), word);
      case proto::VARS:
        return attr.add_vars_name(Name());
      default:
        return;
    }
  }

  VarType::Type ElementType() {
    static constexpr int kTypes[] = {0, 1, 2,  2,  3,  3,  4,  5,  5,  6,
                                     6, 7, 19, 20, 21, 22, 23, 24, 32, 38};
    return static_cast<VarType::Type>(dice_.Pick(kTypes));
  }

  void Declaration(proto::VarDesc& var) {
    VarType& type = *var.mutable_type();
    if (!type.has_lod_tensor())
      return type.set_type(static_cast<VarType::Type>(7 + dice_.Below(11)));
    VarType::TensorDesc& tensor = *type.mutable_lod_tensor()->mutable_tensor();
    switch (dice_.Below(12)) {
      case 0:
        return var.set_persistable(!var.persistable());
      case 1:
        return type.mutable_lod_tensor()->set_lod_level(dice_.Below(4));
      case 2:
        type.set_type(static_cast<VarType::Type>(7 + dice_.Below(11)));
        if (type.type() == VarType::SELECTED_ROWS) *type.mutable_selected_rows() = tensor;
        return;
      case 3:
      case 4:
        return tensor.set_data_type(ElementType());
      default:
        return ChangeIntegers(*tensor.mutable_dims());
    }
  }

  // Operands that still agree with each other get past the shape rule, to the kernel.
  void EveryDeclaration() {
    const VarType::TensorDesc like = dice_.Pick(block_.vars()).type().lod_tensor().tensor();
    const VarType::Type element = ElementType();
    const int64_t old_dim = like.dims().empty() ? 1 : dice_.Pick(like.dims());
    const int64_t new_dim = dice_.Below(2) ? 0 : dice_.Integer(old_dim);
    VarType::TensorDesc reshaped = like;
    ChangeIntegers(*reshaped.mutable_dims());
    const int choice = dice_.Below(3);
    for (proto::VarDesc& var : *block_.mutable_vars()) {
      if (!var.type().has_lod_tensor()) continue;
      VarType::TensorDesc& tensor = *var.mutable_type()->mutable_lod_tensor()->mutable_tensor();
      if (choice == 0 && tensor.data_type() == like.data_type()) tensor.set_data_type(element);
      if (choice == 1) std::ranges::replace(*tensor.mutable_dims(), old_dim, new_dim);
      if (choice == 2 && std::ranges::equal(tensor.dims(), like.dims()))
        *tensor.mutable_dims() = reshaped.dims();
    }
  }

  void Slots(OpDesc& op, bool inputs) {
    auto& slots = inputs ? *op.mutable_inputs() : *op.mutable_outputs();
    const Schema* schema = FindSchema(op.type());
    const std::vector<SlotSchema>* known = !schema  ? nullptr
                                           : inputs ? &schema->inputs
                                                    : &schema->outputs;
    if (known && !known->empty() && dice_.Below(3) == 0) {
      OpDesc::Var& added = *slots.Add();
      added.set_parameter(dice_.Pick(*known).name.str());
      added.add_arguments(Name());
    } else if (!slots.empty()) {
      Change(*dice_.Pick(slots).mutable_arguments(), [&](const std::string&) { return Name(); });
    }
  }

  void Ops(OpDesc& op) {
    static const std::vector<const Schema*> schemas = AllSchemas();
    auto& ops = *block_.mutable_ops();
    switch (dice_.Below(4)) {
      case 0:
        return void(ops.erase(ops.begin() + dice_.Below(ops.size())));
      case 1:
        return op.Swap(&dice_.Pick(ops));
      case 2:
        return ops.Add(OpDesc(op));
      default:
        return op.set_type(dice_.Pick(schemas)->type.str());
    }
  }

  int BlockIndex() { return dice_.Below(program_.blocks_size() + 2) - 1; }

  void Links() {
    dice_.Below(2) ? block_.set_parent_idx(BlockIndex())
                   : block_.set_forward_block_idx(BlockIndex());
  }

  proto::ProgramDesc& program_;
  proto::BlockDesc& block_;
  Dice& dice_;
};

}  // namespace

std::optional<std::string> MutateProgram(std::string_view bytes, Dice& dice) {
  proto::ProgramDesc program;
  if (!ParseProgram(bytes, program).ok()) return std::nullopt;
  do {
    Mutator(program, dice).Run();
  } while (dice.Below(3) == 0);
  return program.SerializePartialAsString();
}

}  // namespace oarlock::fuzz
