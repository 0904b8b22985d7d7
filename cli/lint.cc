#include <algorithm>

#include "cli/lint_model.h"
#include "cli/options.h"
#include "cli/output.h"
#include "desc/mapped_file.h"
#include "inspect/lint/patch_lint.h"
#include "llvm/Support/JSON.h"
#include "support/text.h"
#include "support/utf8.h"

namespace oarlock {
namespace {

// Parses a text file, and puts its name before any error.
template <typename Parse>
auto ParseFile(const std::string& path, Parse parse) -> decltype(parse("")) {
  OARLOCK_ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  const absl::StatusOr<std::string_view> text = file.Text();
  decltype(parse("")) parsed = text.ok() ? parse(*text) : text.status();
  if (!parsed.ok()) return InContext(parsed.status(), path == "-" ? "standard input" : path);
  return parsed;
}

std::string Remedy(const SharingCall& call) {
  return absl::StrCat("copy with TensorCopy or phi::Copy in place of ", call.function,
                      ", and declare the pair as in-place so that the framework can drop the copy");
}

void PrintCalls(std::span<const SharingCall> calls) {
  for (const SharingCall& call : calls) {
    Print(call.path, ":", call.line, ": ");
    if (call.approval) {
      Print(call.function, " is approved by ", call.approval->approver, ": ", call.approval->reason,
            "\n");
    } else {
      Print(call.function, " adds an edge that no analysis can see\n    ", call.source,
            "\n  remedy: ", Remedy(call), "\n");
    }
  }
}

void WriteCall(llvm::json::OStream& json, const SharingCall& call) {
  json.attribute("file", Utf8(call.path));
  json.attribute("line", call.line);
  json.attribute("function", call.function);
  json.attribute("source", Utf8(call.source));
  if (call.approval) {
    json.attribute("approver", Utf8(call.approval->approver));
    json.attribute("reason", Utf8(call.approval->reason));
  } else {
    json.attribute("remedy", Remedy(call));
  }
}

class Lint : public Command {
 public:
  void Declare(CommandLine& line) override {
    line.Positional("MODEL", model_.model, "A program, in any format", /*required=*/false);
    line.Option("--patch", "FILE", patch_, "A unified diff of C++ or CUDA sources, or -");
    line.Option("--approvals", "FILE", approvals_,
                "Exceptions for --patch: a path, an approver and a reason on each line");
    line.Flag("--json", json_, "Report as JSON");
  }

  absl::Status Run() override {
    OARLOCK_REQUIRE(model_.model.empty() != patch_.empty(), "give either a MODEL or --patch FILE");
    if (!patch_.empty()) return LintThePatch();
    OARLOCK_REQUIRE(approvals_.empty(), "--approvals goes with --patch");
    model_.find_weights = false;
    OARLOCK_ASSIGN_OR_RETURN(const Model model, model_.Load());
    return LintModel(*model.graph, json_);
  }

 private:
  absl::Status LintThePatch() const {
    std::vector<Approval> approvals;
    if (!approvals_.empty()) {
      OARLOCK_REQUIRE(approvals_ != "-" || patch_ != "-", "only one file can be standard input");
      OARLOCK_ASSIGN_OR_RETURN(approvals, ParseFile(approvals_, ParseApprovals));
    }
    const auto lint = [&](std::string_view text) { return LintPatch(text, approvals); };
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<SharingCall> calls, ParseFile(patch_, lint));
    const int64_t count =
        std::ranges::count_if(calls, [](const SharingCall& call) { return !call.approval; });
    if (json_) {
      PrintJson([&](llvm::json::OStream& json) {
        json.attribute("count", count);
        for (const bool approved : {false, true}) {
          json.attributeArray(approved ? "approved" : "findings", [&] {
            for (const SharingCall& call : calls) {
              if (call.approval.has_value() == approved)
                json.object([&] { WriteCall(json, call); });
            }
          });
        }
      });
    } else {
      PrintCalls(calls);
      Print(Count(count, "added line"), " with a forbidden call, ", std::ssize(calls) - count,
            " approved\n");
    }
    return count == 0 ? absl::OkStatus() : absl::AbortedError("");
  }

  ModelOptions model_;
  std::string patch_;
  std::string approvals_;
  bool json_ = false;
};

OARLOCK_COMMAND(Lint, "lint", "Finds storage that is shared out of an analysis's sight",
                "oarlock lint --patch examples/lint/share.patch --approvals "
                "examples/lint/approvals.csv");

}  // namespace
}  // namespace oarlock
