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
  void DeclareHolders();  // "feed" and "fetch".
  void Add(std::string_view type, const Slots& inputs, const Slots& outputs,
           const AttrList& attrs = {});

  void BeginBlock();
  // Ends the block with the `while` or `conditional_block` that owns it.
  void EndLoop(const std::string& condition, bool is_test);
  void EndBranch(const std::string& condition);

  absl::StatusOr<std::unique_ptr<Graph>> Import() const;

 private:
  struct Scope {
    int index = 0;
    std::set<std::string> locals;
    std::set<std::string> read;  // Outer names only, as is the next.
    std::set<std::string> written;
  };
  struct Message;

  Scope EndBlock();

  std::unique_ptr<Message> message_;
  std::vector<Scope> scopes_;
  int names_ = 0;
};

}  // namespace oarlock
