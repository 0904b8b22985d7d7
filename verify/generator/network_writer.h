// Writes a program without regions op by op, and computes each at once, so that it holds only ops
// that run.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "ir/schema.h"
#include "verify/generator/desc_writer.h"
#include "verify/generator/dice.h"
#include "verify/generator/generator.h"

namespace oarlock {

// A variable with its latest value.
struct Computed {
  enum Source : uint8_t { kResult, kFeed, kWeight, kFill };

  Tensor tensor;  // False for a result that its op leaves unwritten.
  Source source = kResult;
  std::string name;  // Empty until an op that reads it is accepted.
  bool read = false;
};

// An op that is proposed, or has been accepted.
struct Call {
  using Slots = std::map<std::string_view, std::vector<Computed*>>;

  const Schema* schema = nullptr;
  Slots inputs;
  Slots outputs;  // In a proposal, null stands for a new variable.
  AttrList attrs;
};

class NetworkWriter {
 public:
  explicit NetworkWriter(Dice& dice);

  // It becomes a part of the program only if an op reads it.
  Computed* NewOperand(Tensor tensor, Computed::Source source);

  // Adds the op and fills in its results, unless it fails or they are large or mostly NaN.
  bool TryAdd(Call& call);

  const std::vector<Call>& calls() const { return calls_; }
  // What later ops may read, oldest first: the dense tensors, by-products aside.
  const std::vector<Computed*>& readable() const { return readable_; }

  // Fetches what nothing reads, and a few others.
  absl::StatusOr<GeneratedProgram> Finish() &&;

 private:
  absl::StatusOr<std::vector<Tensor>> Try(const Call& call);
  void Declare(Computed& operand);

  Dice& dice_;
  std::vector<bool> open_;  // By size: whether inputs tend to leave such a dimension open.
  Graph trials_;            // Holds the proposed ops, each with operands of its own.
  DescWriter desc_;
  GeneratedProgram program_;
  std::deque<Computed> variables_;
  std::vector<Computed*> readable_;
  std::vector<NamedTensor> weights_;
  std::vector<Call> calls_;
};

}  // namespace oarlock
