// A command is one file that registers one class:
//
//   class Hello : public Command {
//     void Declare(CommandLine& line) override { line.Option("--to", "NAME", to_, "Whom to greet");
//     } absl::Status Run() override { ... } std::string to_ = "world";
//   };
//   OARLOCK_COMMAND(Hello, "hello", "Greets", "oarlock hello --to you");
//
// The status of Run decides the exit status (support/status.h), and its message is printed.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cli/entry.h"
#include "support/status.h"

namespace oarlock {

// Binds arguments to variables, which hold their defaults. Names are as "-o,--output", and
// `placeholder` stands for the value in --help. This hides CLI11, which is slow to compile.
class CommandLine {
 public:
  using Text = const std::string&;

  virtual void Positional(Text name, std::string& value, Text help, bool required = true) = 0;
  virtual void Positional(Text name, std::vector<std::string>& values, Text help) = 0;
  virtual void Flag(Text names, bool& value, Text help) = 0;
  virtual void Option(Text names, Text placeholder, std::string& value, Text help) = 0;
  virtual void Option(Text names, Text placeholder, int64_t& value, Text help,
                      int64_t minimum = 0) = 0;
  virtual void Option(Text names, Text placeholder, double& value, Text help) = 0;
  // May be repeated, with one value each time.
  virtual void Option(Text names, Text placeholder, std::vector<std::string>& values,
                      Text help) = 0;
  virtual void Choice(Text names, const std::vector<std::string>& choices, std::string& value,
                      Text help) = 0;
  // Of an option that has been declared, by one of its names.
  virtual void Require(Text name) = 0;

 protected:
  ~CommandLine() = default;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void Declare(CommandLine& line) = 0;
  // Python files to load before Run, besides those of --plugin.
  virtual std::vector<std::string> Plugins() const { return {}; }
  // Whether it has another reason to run in the Python package.
  virtual bool NeedsPython() const { return false; }
  virtual absl::Status Run() = 0;
};

struct CommandInfo {
  std::string_view name;
  std::string_view summary;
  std::string_view example;  // One or more lines, which a test runs from the project's root.
  std::unique_ptr<Command> (*make)();
};

bool RegisterCommand(const CommandInfo& info);

#define OARLOCK_COMMAND(Class, name, summary, example) \
  [[maybe_unused]] const bool k##Class##Registered =   \
      RegisterCommand({name, summary, example,         \
                       []() -> std::unique_ptr<Command> { return std::make_unique<Class>(); }})

}  // namespace oarlock
