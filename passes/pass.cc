#include "passes/pass.h"

#include "passes/guests.h"

namespace oarlock {
namespace {

std::multimap<std::string, Pass, std::less<>>& Registry() {
  static auto& registry = *new std::multimap<std::string, Pass, std::less<>>;
  return registry;
}

thread_local std::span<const Pass> guests;

std::vector<const Schema*> OpsOf(std::span<const Pass> passes) {
  std::vector<const Schema*> ops;
  for (const Pass& pass : passes) {
    if (pass.user_op) ops.push_back(pass.user_op.get());
  }
  return ops;
}

}  // namespace

GuestPasses::GuestPasses(std::span<const Pass> passes)
    : outer_(std::exchange(guests, passes)), ops_(OpsOf(passes)) {}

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

Pass& Pass::KeepsGradients() {
  gradients = Gradients::kKept;
  return *this;
}

Pass& Pass::Lossy(double most) {
  max_error = most;
  return *this;
}

Pass& Pass::Lossy(std::string_view option) {
  max_error_option = option;
  return *this;
}

Pass& Pass::DropsGradients() {
  gradients = Gradients::kDropped;
  return *this;
}

Pass& Pass::SeesForwardOnly() {
  gradients = Gradients::kHidden;
  return *this;
}

Pass& Pass::SharesName() {
  shares_name = true;
  return *this;
}

Pass& DefinePass(std::string_view name, std::string_view summary) {
  return Registry().emplace(name, Pass{name, std::string(summary)})->second;
}

const Pass* FindPass(std::string_view name, std::span<const std::string_view> options) {
  const Pass* own = nullptr;
  const Pass* sharing = nullptr;
  for (auto [entry, end] = Registry().equal_range(name); entry != end; ++entry) {
    const Pass*& found = entry->second.shares_name ? sharing : own;
    if (found) CheckFailed(__FILE__, __LINE__, absl::StrCat("two passes are named ", name).c_str());
    found = &entry->second;
  }
  const auto guest = std::ranges::find(guests, Symbol(name), &Pass::name);
  if (!own && !name.empty() && guest != guests.end()) own = &*guest;
  const auto takes = [&](std::string_view option) {
    return option == "for" || own->pairs ||
           std::ranges::count(own->options, option, &PassOption::name);
  };
  return own && (!sharing || std::ranges::all_of(options, takes)) ? own : sharing;
}

std::vector<const Pass*> AllPasses() {
  std::vector<const Pass*> passes;
  for (const auto& [name, pass] : Registry()) passes.push_back(&pass);
  for (const Pass& guest : guests) {
    if (!guest.user_op) passes.push_back(&guest);
  }
  std::ranges::sort(passes, {}, [](const Pass* pass) { return pass->name.str(); });
  return passes;
}

}  // namespace oarlock
