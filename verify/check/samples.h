// The values that operands are given. Each sample shows faults that the others hide.
#pragma once

#include <optional>
#include <random>
#include <span>
#include <string_view>
#include <vector>

#include "ir/type.h"
#include "support/tensor.h"

namespace oarlock::check {

struct Sample {
  enum Kind : uint8_t {
    kUniform,
    kHuge,  // So large that only an overflow counts.
    kGrid,  // Multiples of `step`, which are often equal or zero.
    kZeros,
    kNearConstants,
    kOutlier,
    kNotFinite,
  };

  Kind kind;
  std::string_view name;  // Completes "for operands ...".
  double low;
  double high;
  double integers = 8;  // They lie within plus or minus this.
  double step = 0;
  // It looks for cancellation or overflow, which must show inside an op too (verify/as_written.h).
  bool as_written = kind == kHuge || kind == kNearConstants;

  // One operand at a time is, and the others are uniform.
  bool HasSpecialOperand() const { return kind >= kZeros; }
  // No overflow is to be expected, so a NaN or an infinity is part of the meaning.
  bool IsModerate() const { return kind <= kZeros && std::max(-low, high) <= 8; }
  // Its values are placed on purpose where a result may jump.
  bool HasTies() const { return kind == kGrid || kind == kZeros || kind == kNearConstants; }
};

inline constexpr Sample kOrdinary = {Sample::kUniform, "up to 2", -2, 2};
inline constexpr Sample kWhole = {Sample::kGrid, "with ties and zeros", -2, 3, 2, 1};
inline constexpr Sample kLarge = {Sample::kUniform, "up to 1e4", -1e4, 1e4, 1e5};
inline constexpr Sample kNear = {Sample::kNearConstants, "near the constants", -2, 2};
// All but kOrdinary.
inline constexpr Sample kSamples[] = {
    {Sample::kUniform, "up to 8", -8, 8, 1e3},
    {Sample::kUniform, "from 0.001 to 0.05", 1e-3, 5e-2, 1e11},
    {Sample::kUniform, "up to 100", -100, 100, 300},
    kLarge,
    {Sample::kUniform, "up to 1e8", -1e8, 1e8, 1e18},
    {Sample::kUniform, "up to 1e-6", -1e-6, 1e-6},
    {Sample::kUniform, "around 3000", 2999, 3001},
    kWhole,
    {Sample::kGrid, "that are halves", -8, 8.5, 8, 0.5},
    {Sample::kGrid, "that are all zero", 0, 0, 0, 1},
    {Sample::kZeros, "of which one is zero", -2, 2},
    kNear,
    {Sample::kOutlier, "with one large element", -2, 2},
    {Sample::kHuge, "near the limit of their type", -1e200, 1e200},
    {Sample::kNotFinite, "with NaN or infinity", -2, 2},
};

// Each constant and its negative, with numbers on both sides of them.
std::vector<double> Neighbourhoods(std::vector<double> constants);

class Sampler {
 public:
  explicit Sampler(uint64_t seed, std::vector<double> neighbours = {})
      : random_(seed), neighbours_(std::move(neighbours)) {}

  size_t neighbour_count() const { return neighbours_.size(); }

  // `type` is static. For a special operand, `turn` counts how often it has been so before.
  Tensor Draw(const Sample& sample, Type type, std::optional<int64_t> turn = {});
  Tensor DrawIntegers(Type type, double low, double high);  // Both ends are possible.

 private:
  void MakeSpecial(const Sample& sample, DType dtype, int64_t turn, std::vector<double>& values);
  double Uniform(double low, double high);

  std::mt19937_64 random_;
  std::vector<double> neighbours_;
};

}  // namespace oarlock::check
