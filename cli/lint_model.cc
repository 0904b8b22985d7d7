#include "cli/lint_model.h"

#include "absl/strings/str_join.h"
#include "cli/output.h"
#include "ir/program.h"
#include "passes/memory/aliases.h"
#include "support/utf8.h"

namespace oarlock {
namespace {

void PrintAlias(const HiddenAlias& alias, const OpNamer& name) {
  Print(name(*alias.op), ": ", alias.target->name(), " shares the memory of ", alias.source->name(),
        "\n");
  const auto append_name = [](std::string* out, const Variable* v) { *out += v->name(); };
  for (const HiddenAlias::Write& write : alias.writes) {
    Print("  ", name(*write.op), " writes ", write.written->name(), ", and so changes ",
          absl::StrJoin(write.reaches, ", ", append_name), "\n");
  }
  if (alias.writes.empty()) Print("  no write travels through it\n");
  if (alias.outlives_step) Print("  it outlasts the step, and a weights file cannot record that\n");
}

void WriteAlias(llvm::json::OStream& json, const HiddenAlias& alias, const OpNamer& name) {
  json.attribute("op", Utf8(name(*alias.op)));
  json.attribute("source", Utf8(alias.source->name()));
  json.attribute("target", Utf8(alias.target->name()));
  json.attribute("outlives_step", alias.outlives_step);
  json.attributeArray("writes", [&] {
    for (const HiddenAlias::Write& write : alias.writes) {
      llvm::json::Array reaches;
      for (const Variable* variable : write.reaches) reaches.push_back(Utf8(variable->name()));
      json.object([&] {
        json.attribute("op", Utf8(name(*write.op)));
        json.attribute("written", Utf8(write.written->name()));
        json.attribute("reaches", std::move(reaches));
      });
    }
  });
}

}  // namespace

absl::Status LintModel(const Graph& graph, bool json) {
  const std::vector<HiddenAlias> aliases = FindHiddenAliases(graph);
  const OpNamer name(graph);
  if (json) {
    PrintJson([&](llvm::json::OStream& out) {
      out.attribute("count", std::ssize(aliases));
      out.attributeArray("findings", [&] {
        for (const HiddenAlias& alias : aliases) out.object([&] { WriteAlias(out, alias, name); });
      });
    });
  } else if (aliases.empty()) {
    Print("no hidden aliases\n");
  } else {
    for (const HiddenAlias& alias : aliases) PrintAlias(alias, name);
    Print(aliases.size(), aliases.size() == 1 ? " hidden alias" : " hidden aliases",
          "; `oarlock opt -p explicit-aliases` turns such sharing into copies\n");
  }
  return aliases.empty() ? absl::OkStatus() : absl::AbortedError("");
}

}  // namespace oarlock
