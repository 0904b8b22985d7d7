#include "ir/type.h"

#include <deque>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "ir/dims/expr.h"
#include "ir/type_scope.h"
#include "support/fork_safe_mutex.h"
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
  absl::StrAppend(text, dim == kDynamic ? DimExpr::Unknown() : OfElement(dim));
}

thread_local TypeScope::Table* entered = nullptr;

}  // namespace

struct TypeScope::Table {
  using Key = std::tuple<TypeKind, DType, bool, absl::Span<const Dim>>;

  const Type::Storage* Find(const Key& key) const {
    const auto found = index.find(key);
    return found == index.end() ? nullptr : found->second;
  }

  const Type::Storage* Add(const Key& key) {
    const auto& [kind, dtype, ranked, dims] = key;
    Type::Storage& type = types.emplace_back(kind, dtype, ranked, Dims(dims.begin(), dims.end()));
    if (ranked) type.size = ByteSize(DType::kU8, dims).value_or(kDynamic);
    if (ranked && kind == TypeKind::kDense) type.bytes = ByteSize(dtype, dims).value_or(kDynamic);
    return index[{kind, dtype, ranked, type.dims}] = &type;
  }

  std::deque<Type::Storage> types;
  absl::flat_hash_map<Key, const Type::Storage*> index;
};

TypeScope::TypeScope() : table_(std::make_unique<Table>()) {}
TypeScope::~TypeScope() = default;
size_t TypeScope::size() const { return table_->types.size(); }

TypeScope::Entered::Entered(TypeScope& scope)
    : outer_(std::exchange(entered, scope.table_.get())) {}
TypeScope::Entered::~Entered() { entered = outer_; }

constinit const Type::Storage Type::kNoType;

Type::Type(TypeKind kind, DType dtype, bool ranked, const Dims& dims) : Type() {
  if (kind == TypeKind::kNone) return;
  const TypeScope::Table::Key key = {kind, dtype, ranked, dims};
  // There are few types without a rank, and constants of the code may hold them.
  TypeScope::Table* scope = ranked ? entered : nullptr;
  if (scope && (storage_ = scope->Find(key))) return;
  static auto& lasting = *new TypeScope::Table;
  const std::scoped_lock lock(ForkSafeMutex<Type>());
  storage_ = lasting.Find(key);
  if (!storage_) storage_ = (scope ? *scope : lasting).Add(key);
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
