// Changes that keep a file well formed, and so reach further than changes of bytes do.
#pragma once

#include <cstdint>
#include <iterator>
#include <optional>
#include <random>
#include <string>
#include <string_view>

namespace oarlock::fuzz {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int Below(size_t count) { return static_cast<int>(engine_() % count); }
  template <typename Items>
  auto& Pick(Items& items) {
    return items[Below(std::size(items))];
  }
  // Near `old`, small, or at the edge of a type.
  int64_t Integer(int64_t old);

 private:
  std::mt19937_64 engine_;
};

// Changes attributes, operands, results, declarations or links. Nothing if it is no ProgramDesc.
std::optional<std::string> MutateProgram(std::string_view bytes, Dice& dice);

// Changes a number, or replaces, drops or repeats a word, a bracketed group or a line.
std::string MutateText(std::string_view text, Dice& dice);

}  // namespace oarlock::fuzz
