// The schemas that users define at run time. None is in a table of the process: a graph holds those
// that its ops use, and a thread may have guests, which it finds by name. ops/user/user_op.h is how
// users write one.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ir/body.h"
#include "support/source_line.h"

namespace oarlock {

// A user's own code for an op.
struct Implementation {
  // Computes the results from the operands, both by position. A result whose type is static has
  // memory already, and may be filled or replaced. It raises.
  std::function<void(const Op&, std::span<const Tensor>, std::span<Tensor>)> run;
  SourceLine line;
};

// What all copies of a user's schema share.
struct UserParts {
  Symbol name;  // As the user gave it. The type differs where that name is taken.
  SourceLine line;
  std::atomic<std::shared_ptr<const Implementation>> implementation;
};

inline bool IsUserOp(const Op& op) { return op.schema() && op.schema()->user; }
inline bool IsImplemented(const Schema* schema) {
  return schema && schema->user && schema->user->implementation.load();
}

// A fault of a definition, which is an error where a wrong operand would only rule out one site.
template <typename... Parts>
[[gnu::cold]] absl::Status Mistake(const Parts&... parts) {
  return absl::UnknownError(absl::StrCat(parts...));
}

std::shared_ptr<Schema> NewUserSchema(std::string_view name, SourceLine line);
// Another schema with the same parts.
std::shared_ptr<Schema> CopyOfUserSchema(const Schema& schema);

// While it lives, this thread and its forks know these ops by name.
class GuestOps {
 public:
  explicit GuestOps(std::vector<const Schema*> ops);
  GuestOps(const GuestOps&) = delete;
  GuestOps& operator=(const GuestOps&) = delete;
  ~GuestOps();

  // For a program whose own code defines the op, before any thread starts.
  static void AddForAllThreads(const Schema& op);
  static std::vector<const Schema*> Named(std::string_view name);

 private:
  std::vector<const Schema*> outer_;
};

const Schema* FindUserOp(const Graph& graph, std::string_view type);
// The guest of this name, or else the graph's own op. Raises if there are several guests.
const Schema* FindUserOpOrGuest(const Graph& graph, std::string_view name);
// Gives a spec that only names a user's op its definition. Returns the schema, or null.
const Schema* ResolveType(OpSpec& spec, const Graph& graph);

// The graph's schema for this definition. An op in the graph never changes its meaning, so if the
// name stands for something else there, the schema is a copy with another type.
const Schema& Adopt(Graph& graph, const Schema& user_op);
// Lets guests take the place of the graph's definitions that mean the same, and of unknown ops that
// they fit, which gives those an implementation. Returns whether any did.
bool AdoptGuests(Graph& graph);

// The body of a user's op for the most general types of operands that give the same ops.
absl::StatusOr<Expansion> GeneralBody(const Op& op, const BodyRule& body = {});
// Visits each user's op that differs from the earlier ones in its attributes or in the types of its
// operands. Those in its body come before it.
absl::Status VisitUserOps(const Graph& graph, llvm::function_ref<absl::Status(const Op&)> visit);
// Whether a user's op would compute the same under another definition.
bool MeansTheSame(const Op& op, const Schema& other);

}  // namespace oarlock
