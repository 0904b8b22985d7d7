// Writes a ProgramDesc name by name, as Paddle's Python does.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

class DescWriter {
 public:
  using Slots = std::vector<std::pair<std::string, std::vector<std::string>>>;

  DescWriter();
  ~DescWriter();

  // In the current block, unless it is persistable. Returns the name: `stem` and a number.
  std::string Declare(std::string_view stem, Type type, Flags flags = {});
  std::string DeclareGradient(const std::string& of, Type type);  // Named `of`@GRAD.
  void Add(std::string_view type, const Slots& inputs, const Slots& outputs,
           const AttrList& attrs = {});
  std::string Feed(std::string_view stem, Type type);  // Declares it too.
  void Fetch(const std::string& name);
  void Fill(const std::string& name, Type type, double value);

  // What a gradient op needs to know of a loop or a branch.
  struct Region {
    int block;
    std::string scopes;
  };

  void BeginBlock(const Region* forward = nullptr);
  // Each ends the block with the op that owns it.
  Region EndLoop(const std::string& condition, bool is_test);
  Region EndBranch(const std::string& condition, std::string_view type = "conditional_block");
  void EndGradient(std::string_view type, const Slots& inputs, const Slots& outputs,
                   AttrList attrs);

  absl::StatusOr<std::unique_ptr<Graph>> Import(std::span<const NamedTensor> weights) const;

 private:
  struct Scope {
    int index = 0;
    std::set<std::string> locals;
    std::set<std::string> read;  // Outer names only, as is the next.
    std::set<std::string> written;
  };
  struct Message;

  std::string DeclareAs(std::string name, Type type, Flags flags);
  Scope EndBlock();

  std::unique_ptr<Message> message_;
  std::vector<Scope> scopes_;
  int names_ = 0;
  int feeds_ = 0;
  int fetches_ = 0;
};

}  // namespace oarlock
