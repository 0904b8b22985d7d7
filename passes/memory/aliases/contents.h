#pragma once

#include <map>

#include "ir/rewrite/rewriter.h"
#include "llvm/ADT/DenseMap.h"

namespace oarlock {

// What a shared buffer holds: for each run of bytes, the value that was last written there.
// Paddle leaves the other bytes undefined; here they read as zeros.
class BufferContents {
 public:
  void Forget();
  void Write(int64_t begin, int64_t end, Value& value);

  // A value of this type over these bytes, made before `op` if no one write gave it; null if some
  // of them hold another element type.
  Value* Read(int64_t begin, int64_t end, Type type, Rewriter& rewriter, Op& op);

 private:
  struct Run {
    int64_t end;
    Value* value;
    int64_t origin;  // Where the value's first byte lies.
  };

  void SplitAt(int64_t position);
  Value& Elements(const Run& run, int64_t begin, int64_t end, Rewriter& rewriter, Op& op);

  std::map<int64_t, Run> runs_;  // By first byte.
  llvm::DenseMap<const Value*, Value*> flattened_;
};

}  // namespace oarlock
