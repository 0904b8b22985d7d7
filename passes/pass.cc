#include "passes/pass.h"

#include "passes/guests.h"

namespace oarlock {
namespace {

std::map<std::string, Pass, std::less<>>& Registry() {
  static auto& registry = *new std::map<std::string, Pass, std::less<>>;
  return registry;
}

thread_local std::span<const Pass> guests;

}  // namespace

GuestPasses::GuestPasses(std::span<const Pass> passes) : outer_(std::exchange(guests, passes)) {}

GuestPasses::~GuestPasses() { guests = outer_; }

Pass& Pass::Add(Rule rule) {
  rules.push_back(std::move(rule));
  return *this;
}

Pass& Pass::Run(std::function<absl::Status(PassContext&)> body) {
  function = std::move(body);
  return *this;
}

Pass& Pass::Option(std::string_view option, AttrValue fallback, std::string_view help) {
  options.push_back({option, std::move(fallback), std::string(help)});
  return *this;
}

Pass& Pass::Pairs(std::string_view placeholder, std::string_view help) {
  pairs = {placeholder, "", std::string(help)};
  return *this;
}

Pass& Pass::DefaultGoal(Goal default_goal) {
  goal = default_goal;
  return *this;
}

Pass& Pass::ChangesFlags() {
  changes_flags = true;
  return *this;
}

Pass& Pass::IsEdit() {
  is_edit = true;
  return *this;
}

Pass& DefinePass(std::string_view name, std::string_view summary) {
  auto [entry, added] = Registry().try_emplace(std::string(name));
  if (!added) CheckFailed(__FILE__, __LINE__, absl::StrCat("two passes are named ", name).c_str());
  entry->second.name = name;
  entry->second.summary = summary;
  return entry->second;
}

const Pass* FindPass(std::string_view name) {
  const auto found = Registry().find(name);
  if (found != Registry().end()) return &found->second;
  const auto guest = std::ranges::find(guests, Symbol(name), &Pass::name);
  return guest == guests.end() ? nullptr : &*guest;
}

std::vector<const Pass*> AllPasses() {
  std::vector<const Pass*> passes;
  for (const auto& [name, pass] : Registry()) passes.push_back(&pass);
  for (const Pass& guest : guests) passes.push_back(&guest);
  std::ranges::sort(passes, {}, [](const Pass* pass) { return pass->name.str(); });
  return passes;
}

}  // namespace oarlock
