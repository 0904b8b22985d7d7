#pragma once

#include <cstddef>
#include <memory>

namespace oarlock {

// Types last as long as the process, which would pile them up in a server that sees ever new sizes.
// Those that are first made while a TypeScope is entered belong to it, and end with it. So they
// must not be kept, or compared with other types, by anything that outlives it.
class TypeScope {
 public:
  struct Table;

  TypeScope();
  ~TypeScope();

  size_t size() const;

  // For this thread, while it lives.
  class Entered {
   public:
    explicit Entered(TypeScope& scope);
    Entered(const Entered&) = delete;
    Entered& operator=(const Entered&) = delete;
    ~Entered();

   private:
    Table* outer_;
  };

 private:
  std::unique_ptr<Table> table_;
};

}  // namespace oarlock
