#include "verify/generator/sizes.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "support/status.h"

namespace oarlock {
namespace {

constexpr std::string_view kRest = "..";

std::vector<std::string_view> Items(std::string_view list) {
  return absl::StrSplit(list, ',', absl::SkipEmpty());
}

}  // namespace

void Sizes::Set(char letter, Dim size) {
  std::optional<Dim>& known = letters_.at(letter - 'A');
  known = known.value_or(size);
}

Dim Sizes::Draw() {
  if (dice_->Chance(1)) return 0;
  return dice_->Chance(40) ? common_ : dice_->OneOf({1, 1, 2, 2, 3, 3, 4, 5});
}

double Sizes::Evaluate(std::string_view expression) {
  double sum = 0;
  for (const std::string_view term : absl::StrSplit(expression, '+')) {
    double product = 1;
    for (const std::string_view factor : absl::StrSplit(term, '*')) {
      double value = 0;
      if (absl::ascii_isupper(factor.at(0))) {
        std::optional<Dim>& size = letters_.at(factor[0] - 'A');
        if (!size) size = Draw();
        value = static_cast<double>(*size);
      } else {
        OARLOCK_CHECK(absl::SimpleAtod(factor, &value));
      }
      product *= value;
    }
    sum += product;
  }
  return sum;
}

std::vector<double> Sizes::Numbers(std::string_view list) {
  std::vector<double> numbers;
  for (const std::string_view item : Items(list)) numbers.push_back(Evaluate(item));
  return numbers;
}

Dims Sizes::Shape(std::string_view pattern) {
  const std::vector<std::string_view> items = Items(pattern);
  Dims dims;
  for (const std::string_view item : items) {
    if (item != kRest) {
      dims.push_back(static_cast<Dim>(Evaluate(item)));
      continue;
    }
    if (!rest_) {
      const int rank = dice_->OneOf({0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4});
      rest_.emplace(std::max<int64_t>(rank + 1 - std::ssize(items), 0));
      std::ranges::generate(*rest_, [&] { return Draw(); });
    }
    dims.insert(dims.end(), rest_->begin(), rest_->end());
  }
  return dims;
}

bool Sizes::Solve(std::string_view expression, Dim size) {
  const auto* const unknown = std::ranges::find_if(
      expression, [&](char c) { return absl::ascii_isupper(c) && !letters_.at(c - 'A'); });
  if (unknown == expression.end()) return Evaluate(expression) == static_cast<double>(size);
  for (Dim value = size; value >= 0; --value) {
    letters_.at(*unknown - 'A') = value;
    if (Evaluate(expression) == static_cast<double>(size)) return true;
  }
  return false;
}

bool Sizes::Match(std::string_view pattern, const Dims& dims) {
  const std::vector<std::string_view> items = Items(pattern);
  const int64_t spare = std::ssize(dims) - std::ssize(items);
  if (std::ranges::count(items, kRest) > 0 ? spare < -1 : spare != 0) return false;
  Sizes tried = *this;
  auto dim = dims.begin();
  for (const std::string_view item : items) {
    if (item != kRest) {
      if (!tried.Solve(item, *dim++)) return false;
      continue;
    }
    tried.rest_.emplace(dim, dim + (spare + 1));  // `spare` alone may be -1.
    if (rest_ && rest_ != tried.rest_) return false;
    dim += spare + 1;
  }
  *this = std::move(tried);
  return true;
}

}  // namespace oarlock
