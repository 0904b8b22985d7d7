// An op of your own; docs/defining-ops.md is the tutorial. From its body alone it has shapes, runs,
// and is planned, checked and saved.
//
//   const UserOp gated = UserOp("gated").In("A B").Body([](const OpUse& op) {
//     return m::Op("elementwise_mul", {m::Op("silu", {op.In("A")}), op.In("B")});
//   });
//
// `gated({a, b})` is then a pattern, for a rule or a transaction.
//
// Public, but for what is marked as internal.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ir/match/pattern.h"
#include "support/source_line.h"

namespace oarlock {

class BodyContext;
class OpView;

// One use of the op, as its body or its shape function sees it. Asking for what is not known yet,
// such as an open size, puts the body off until it is.
class OpUse {
 public:
  AttrReader attrs() const;
  int Count(std::string_view slot) const;  // Of its operands.

  DType dtype(std::string_view slot, int index = 0) const;
  int rank(std::string_view slot, int index = 0) const;
  int64_t size(std::string_view slot, int64_t axis, int index = 0) const;

  // Only for a body.
  Pattern In(std::string_view slot, int index = 0) const;
  std::vector<Pattern> Ins(std::string_view slot) const;
  // Only for a shape function. Its dimensions may be open.
  Type type(std::string_view slot, int index = 0) const;

  // Internal.
  OpUse(const OpView& view, const BodyContext* body) : view_(view), body_(body) {}
  const OpView& view() const { return view_; }

 private:
  Type Operand(std::string_view slot, int index) const;

  const OpView& view_;
  const BodyContext* body_;
};

// One run of the op. The tensors last only as long as the call.
class OpCall {
 public:
  AttrReader attrs() const { return op_.attrs(); }
  int Count(std::string_view slot) const { return static_cast<int>(op_.Inputs(slot).size()); }
  const Tensor& In(std::string_view slot, int index = 0) const;  // False if absent.
  // To be filled. If its shape depends on data it is false, and has to be assigned.
  Tensor& Out(std::string_view slot = "Out");

  // Internal.
  OpCall(const Op& op, std::span<const Tensor> operands, std::span<Tensor> results)
      : op_(op), operands_(operands), results_(results) {}
  const Op& op() const { return op_; }

 private:
  const Op& op_;
  std::span<const Tensor> operands_;
  std::span<Tensor> results_;
  Tensor absent_;
};

// A handle: its copies are the same op. Define it wholly before its first use; only the
// implementation may come later.
class UserOp {
 public:
  explicit UserOp(std::string_view name, SourceLine line = {});

  // Slots, separated by spaces. An input may be optional, as `Bias?`, or a list, as `Parts*`. The
  // one output is `Out` unless this says otherwise.
  UserOp In(std::string_view slots) const;
  UserOp Out(std::string_view slots) const;
  UserOp Attr(std::string_view name, const AttrValue& fallback) const;
  UserOp RequiredAttr(std::string_view name, AttrKind kind) const;

  // What the op means, in other ops; with several outputs, an m::All. It must be free of effects.
  UserOp Body(std::function<Pattern(const OpUse&)> body) const;
  // For an op without a body: the type of each output.
  UserOp Shapes(std::function<std::vector<Type>(const OpUse&)> shapes) const;
  // What runs on the CPU in place of the body. `--check` compares the two.
  UserOp Implementation(std::function<absl::Status(OpCall&)> code, SourceLine line = {}) const;

  // Lets the whole program find it by name: in `fuse{ops=NAME}`, m::Op and files. Without this it
  // is known only to those who hold it. Call it before any thread starts, as in OARLOCK_PASSES.
  UserOp Register() const;

  Pattern operator()(std::vector<Pattern> operands) const;

  // Internal.
  explicit UserOp(const Schema& schema);
  const Schema& schema() const { return *schema_; }

 private:
  std::shared_ptr<Schema> schema_;
};

}  // namespace oarlock
