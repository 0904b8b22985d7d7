// The generators' source of choices.
#pragma once

#include <cstdint>
#include <iterator>
#include <random>

namespace oarlock {

// It uses no std distribution, whose numbers differ between libraries.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int Below(size_t bound) { return static_cast<int>(engine_() % bound); }
  bool Chance(int percent) { return Below(100) < percent; }
  double Between(double low, double high) {
    return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
  }
  template <typename List>
  auto OneOf(const List& list) {
    return std::data(list)[Below(std::size(list))];
  }
  template <typename T>
  T OneOf(std::initializer_list<T> list) {
    return std::data(list)[Below(list.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace oarlock
