// Judges the results of an optimised network: each element's error against f64 must stay within a
// small multiple of the original's, and NaN and infinity where they were.
//
// The original's error in one element is often zero by luck, so it is measured on samples: runs in
// which every rounding is redone at random. An element is thus judged by its own operands alone,
// and one behind a `floor` or a cancellation is allowed what rounding can do to it, and no more.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "verify/execution.h"
#include "verify/generator/dice.h"

namespace oarlock {

class AccuracyJudge {
 public:
  // `original` is the outcome of the graph, without passes, for these inputs. All must outlive it.
  AccuracyJudge(const Graph& graph, std::span<const NamedTensor> inputs, const Outcome& original);

  absl::Status Judge(const Outcome& got);

 private:
  struct Element {
    double exact = 0;
    double error = 0;   // The largest of the original and the samples.
    uint8_t kinds = 0;  // A bit each for finite, NaN and the two infinities, if it was ever that.
  };
  struct Result {
    const Value* value;
    Tensor original;
    std::vector<Element> elements;
    bool unstable = false;  // Rounding decides its shape, or whether it is computed at all.
  };

  static void Observe(Result& result, const Tensor& tensor);
  void TakeExactValues();
  void TakeSample();
  absl::Status Compare(const Result& result, const Tensor& got) const;

  const Graph& graph_;
  std::span<const NamedTensor> inputs_;
  std::map<std::string, Result, std::less<>> results_;
  Dice dice_{0};
  int samples_ = 0;
};

}  // namespace oarlock
