#include "cli/command_line.h"

#include <algorithm>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cli/output.h"
#include "cli/plugins.h"
#include "support/text.h"

namespace oarlock {
namespace {

class Parser final : public CommandLine {
 public:
  explicit Parser(const CommandInfo& info)
      : info_(info), app_(std::string(info.summary), absl::StrCat("oarlock ", info.name)) {
    app_.set_help_flag("-h,--help", "Print this help");
    app_.allow_extras();  // So that we can suggest the nearest option.
    app_.get_formatter()->column_width(30);
    app_.get_formatter()->right_column_width(70);
  }

  void Positional(Text name, std::string& value, Text help, bool required) override {
    app_.add_option(name, value, help)->type_name("")->required(required);
  }
  void Positional(Text name, std::vector<std::string>& values, Text help) override {
    app_.add_option(name, values, help)->type_name("");
  }
  void Flag(Text names, bool& value, Text help) override { app_.add_flag(names, value, help); }
  void Option(Text names, Text placeholder, std::string& value, Text help) override {
    app_.add_option(names, value, help)->option_text(placeholder);
  }
  void Option(Text names, Text placeholder, int64_t& value, Text help, int64_t minimum) override {
    auto set = [=, &value](const std::string& text) {
      if (absl::SimpleAtoi(text, &value) && value >= minimum) return;
      throw CLI::ValidationError(
          absl::StrCat(names, " takes a whole number from ", minimum, " up, not \"", text, "\""));
    };
    app_.add_option_function<std::string>(names, set, help)->option_text(placeholder);
  }
  void Option(Text names, Text placeholder, double& value, Text help) override {
    app_.add_option(names, value, help)->option_text(placeholder);
  }
  void Option(Text names, Text placeholder, std::vector<std::string>& values, Text help) override {
    app_.add_option(names, values, help)->option_text(placeholder)->allow_extra_args(false);
  }
  void Choice(Text names, const std::vector<std::string>& choices, std::string& value,
              Text help) override {
    auto set = [=, &value](const std::string& text) {
      value = text;
      if (std::ranges::count(choices, text) > 0) return;
      throw CLI::ValidationError(
          absl::StrCat(names, " takes ", absl::StrJoin(choices, " or "), ", not \"", text, "\""));
    };
    app_.add_option_function<std::string>(names, set, help)
        ->option_text(absl::StrJoin(choices, "|"));
  }
  void Require(Text name) override { app_.get_option(name)->required(); }

  bool Has(Text name) const { return app_.get_option_no_throw(name) != nullptr; }

  absl::StatusOr<bool> Parse(std::vector<std::string> arguments) {
    std::ranges::reverse(arguments);  // CLI11 takes them from the back.
    absl::Status status;
    try {
      app_.parse(arguments);
    } catch (const CLI::CallForHelp&) {
      Print(absl::StripAsciiWhitespace(app_.help()), "\n\nEXAMPLE:\n  ",
            absl::StrReplaceAll(info_.example, {{"\n", "\n  "}}), "\n");
      return false;
    } catch (const CLI::ParseError& error) {
      status = Invalid(error.what(), Hint());
    }
    OARLOCK_RETURN_IF_ERROR(CheckExtras());
    OARLOCK_RETURN_IF_ERROR(status);
    return true;
  }

 private:
  std::string Hint() const { return absl::StrCat("; see `oarlock ", info_.name, " --help`"); }

  absl::Status CheckExtras() {
    std::vector<std::string> extras = app_.remaining();
    std::erase(extras, "--");
    if (extras.empty()) return absl::OkStatus();
    const std::string extra = extras[0].substr(0, extras[0].find('='));
    OARLOCK_REQUIRE(extra.starts_with('-'), "unexpected argument \"", extras[0],
                    "\"; put quotes around a value that has spaces or braces", Hint());
    std::vector<std::string> names;
    for (const CLI::Option* option : app_.get_options()) {
      for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    }
    const std::string nearest =
        SuggestNearest(extra, std::vector<std::string_view>(names.begin(), names.end()));
    return Invalid("unknown option ", extra, nearest.empty() ? Hint() : nearest);
  }

  const CommandInfo& info_;
  CLI::App app_;
};

}  // namespace

absl::StatusOr<bool> ParseCommandLine(const CommandInfo& info, Command& command,
                                      std::vector<std::string> arguments) {
  Parser parser(info);
  command.Declare(parser);
  std::vector<std::string> plugins;
  if (parser.Has("-p") || info.name == "passes")
    parser.Option("--plugin", "FILE.py", plugins, "Adds the rules and passes of a Python file");
  OARLOCK_ASSIGN_OR_RETURN(const bool run, parser.Parse(arguments));
  arguments.emplace(arguments.begin(), info.name);
  std::ranges::copy(command.Plugins(), std::back_inserter(plugins));
  if (run && (!plugins.empty() || command.NeedsPython()))
    OARLOCK_RETURN_IF_ERROR(LoadPlugins(plugins, std::move(arguments)));
  return run;
}

}  // namespace oarlock
