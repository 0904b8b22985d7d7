#include "ir/type.h"

#include <pthread.h>

#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {
namespace {

constexpr std::pair<TypeKind, std::string_view> kKindNames[] = {
    {TypeKind::kNone, "none"},
    {TypeKind::kDense, "dense"},
    {TypeKind::kSelectedRows, "rows"},
    {TypeKind::kFeedList, "feed_list"},
    {TypeKind::kFetchList, "fetch_list"},
    {TypeKind::kScopes, "scopes"},
    {TypeKind::kRankTable, "rank_table"},
    {TypeKind::kArray, "array"},
    {TypeKind::kPlaceList, "place_list"},
    {TypeKind::kReader, "reader"},
    {TypeKind::kRaw, "raw"},
};

void AppendDim(std::string* text, Dim dim) {
  if (dim == kDynamic) {
    *text += '?';
  } else if (IsSymbol(dim)) {
    absl::StrAppend(text, "?", SymbolId(dim));
  } else {
    absl::StrAppend(text, dim);
  }
}

}  // namespace

constinit const Type::Storage Type::kNoType;

Type::Type(TypeKind kind, DType dtype, bool ranked, const Dims& dims) : Type() {
  if (kind == TypeKind::kNone) return;
  using Key = std::tuple<TypeKind, DType, bool, absl::Span<const Dim>>;
  static std::mutex mutex;
  // A child must not inherit the lock from a thread that it lacks.
  [[maybe_unused]] static const int at_fork =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  static auto& table = *new absl::flat_hash_map<Key, const Storage*>;
  const std::scoped_lock lock(mutex);
  if (auto found = table.find(Key{kind, dtype, ranked, dims}); found != table.end()) {
    storage_ = found->second;
    return;
  }
  auto* storage = new Storage{kind, dtype, ranked, dims};
  if (ranked) storage->size = ByteSize(DType::kU8, dims).value_or(kDynamic);
  if (ranked && kind == TypeKind::kDense) storage->bytes = ByteSize(dtype, dims).value_or(kDynamic);
  table.emplace(Key{kind, dtype, ranked, storage->dims}, storage);
  storage_ = storage;
}

Dim Type::dim(int64_t axis) const {
  OARLOCK_CHECK(axis >= -rank() && axis < rank());
  return dims()[axis < 0 ? axis + rank() : axis];
}

std::string Type::ToString() const {
  if (!ranked() && dtype() == DType::kUnknown) return NameOf(kind());
  std::string tensor =
      absl::StrCat(dtype(), "[", ranked() ? absl::StrJoin(dims(), ",", AppendDim) : "*", "]");
  return dense() ? tensor : absl::StrCat(NameOf(kind()), "<", tensor, ">");
}

std::string NameOf(TypeKind kind) {
  for (const auto& [known, name] : kKindNames) {
    if (known == kind) return std::string(name);
  }
  return absl::StrCat("kind", static_cast<int32_t>(kind));
}

std::optional<TypeKind> ParseTypeKind(std::string_view name) {
  for (const auto& [kind, known] : kKindNames) {
    if (known == name) return kind;
  }
  int32_t number = 0;
  if (absl::ConsumePrefix(&name, "kind") && absl::SimpleAtoi(name, &number))
    return TypeKind{number};
  return std::nullopt;
}

}  // namespace oarlock
