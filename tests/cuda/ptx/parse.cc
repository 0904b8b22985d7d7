// Reads as much of PTX as NVRTC writes for our kernels.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "llvm/ADT/STLExtras.h"
#include "tests/cuda/ptx/kernel.h"

namespace oarlock::ptx {
namespace {

using Token = std::string_view;

std::vector<Token> Tokenize(std::string_view text) {
  const auto in_word = [](char c) { return absl::ascii_isalnum(c) || std::strchr("_.$%", c); };
  std::vector<Token> tokens;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    line = line.substr(0, line.find("//"));
    for (size_t i = 0, end = 1; i < line.size(); i = end++) {
      if (absl::ascii_isspace(line[i])) continue;
      while ((in_word(line[i]) || line[i] == '-') && end < line.size() && in_word(line[end])) ++end;
      tokens.push_back(line.substr(i, end - i));
    }
  }
  return tokens;
}

// A float is written as its bits, after 0f or 0d.
uint64_t NumberOf(Token token) {
  const bool is_float = token.size() > 2 && token[0] == '0' && std::strchr("fFdD", token[1]);
  return std::strtoull(std::string(token.substr(is_float ? 2 : 0)).c_str(), nullptr,
                       is_float ? 16 : 0);
}

// Of a type such as u32 or .b8.
int BytesOf(Token type) {
  return static_cast<int>(NumberOf(type.substr(type.find_first_of("123468")))) / 8;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(Tokenize(text)) {}

  Kernel Run(Token entry) && {
    while (at_ < tokens_.size()) {
      const Token token = Next();
      if (token == ".shared" || token == ".global" || token == ".const") {
        Declare(token, module_);
      } else if (token == ".func" || token == ".entry") {
        NoteFunction(token == ".entry");
      }
    }
    if (!functions_.contains(entry)) Stop(absl::StrCat("there is no kernel ", entry));
    Inline(functions_[entry], {StartOf(Space::kParameter)});
    kernel_.code.push_back({Instruction::kExit});
    return std::move(kernel_);
  }

 private:
  struct Function {
    std::vector<Token> parameters;  // Its result first, if it has one.
    size_t body;
  };
  // The names of one call of a function.
  struct Scope {
    std::map<Token, uint64_t> variables;
    std::map<Token, int> registers;
    std::map<Token, size_t> labels;
    std::vector<std::pair<size_t, Token>> branches;
  };

  Token Next() {
    if (at_ == tokens_.size()) Stop("the PTX ends too soon");
    return tokens_[at_++];
  }
  bool Take(Token token) { return at_ < tokens_.size() && tokens_[at_] == token && ++at_; }
  void SkipPast(Token token) {
    while (Next() != token) {
    }
  }

  struct Variable {
    Token name;
    size_t alignment;
    size_t element;
    size_t bytes;
  };
  Variable ReadVariable() {
    const size_t alignment = Take(".align") ? NumberOf(Next()) : 8;
    const size_t element = BytesOf(Next());
    Variable variable{Next(), alignment, element, element};
    if (Take("[")) {
      variable.bytes *= NumberOf(Next());
      SkipPast("]");
    }
    return variable;
  }

  // The parameters of a call lie in local memory.
  void Declare(Token space, Scope& scope) {
    const auto [name, alignment, element, bytes] = ReadVariable();
    const bool constant = space == ".global" || space == ".const";
    size_t constant_bytes = kernel_.constants.size();
    size_t& used = constant             ? constant_bytes
                   : space == ".shared" ? kernel_.shared_bytes
                                        : kernel_.local_bytes;
    size_t offset = (used + alignment - 1) / alignment * alignment;
    used = offset + bytes;
    kernel_.constants.resize(constant_bytes);
    // An address in shared memory has 32 bits, until cvta makes it a generic one.
    scope.variables[name] =
        offset + (space == ".shared" ? 0 : StartOf(constant ? Space::kConstant : Space::kLocal));
    for (Token token = Next(); token != ";"; token = Next()) {
      if (!absl::ascii_isdigit(token.back())) continue;
      const uint64_t number = NumberOf(token);
      std::memcpy(&kernel_.constants.at(std::exchange(offset, offset + element)), &number, element);
    }
  }

  void NoteFunction(bool is_entry) {
    Function function;
    Token name;
    for (Token token = Next(); token != "{"; token = Next()) {
      if (token == ";") return;
      if (token == ".maxntid") kernel_.threads = static_cast<int>(NumberOf(Next()));
      if (name.empty() && (absl::ascii_isalpha(token[0]) || token[0] == '_')) name = token;
      if (token != ".param") continue;
      const Variable parameter = ReadVariable();
      function.parameters.push_back(parameter.name);
      if (is_entry) kernel_.parameter_bytes = parameter.bytes;
    }
    function.body = at_;
    functions_[name] = function;
    for (int depth = 1; depth > 0;) {
      const Token token = Next();
      depth += (token == "{") - (token == "}");
    }
  }

  void Inline(const Function& function, const std::vector<uint64_t>& arguments) {
    const size_t caller = std::exchange(at_, function.body);
    Scope scope;
    for (const auto& [name, address] : llvm::zip_equal(function.parameters, arguments))
      scope.variables[name] = address;
    for (int depth = 1; depth > 0;) {
      const Token token = Next();
      if (token == "{" || token == "}") {
        depth += token == "{" ? 1 : -1;
      } else if (token == ".reg" || token == ".pragma") {
        SkipPast(";");
      } else if (token == ".local" || token == ".shared" || token == ".param") {
        Declare(token, scope);
      } else if (Take(":")) {
        scope.labels[token] = kernel_.code.size();
      } else {
        ReadInstruction(token, scope);
      }
    }
    scope.labels["ret"] = kernel_.code.size();
    for (const auto& [branch, label] : scope.branches)
      kernel_.code[branch].offset = static_cast<int64_t>(scope.labels.at(label));
    at_ = caller;
  }

  void ReadCall(Scope& scope) {
    const Function* callee = nullptr;
    std::vector<uint64_t> arguments;
    for (Token token = Next(); token != ";"; token = Next()) {
      if (functions_.contains(token)) callee = &functions_[token];
      if (scope.variables.contains(token)) arguments.push_back(scope.variables[token]);
    }
    if (!callee) Stop("a call has no function that is known");
    Inline(*callee, arguments);
  }

  int Holding(uint64_t number) {
    const auto [entry, added] = kernel_.numbers.try_emplace(number, kernel_.registers);
    kernel_.registers += added;
    return entry->second;
  }

  int RegisterOf(Token token, Scope& scope) {
    if (token == "%tid.x") return kThreadIndex;
    if (token == "%ctaid.x") return kBlockIndex;
    if (absl::ascii_isdigit(token[0]) || token[0] == '-') return Holding(NumberOf(token));
    if (token.find('.') != Token::npos) Stop(absl::StrCat("the register ", token, " is not known"));
    for (const Scope* each : {&scope, &module_}) {
      if (each->variables.contains(token)) return Holding(each->variables.at(token));
    }
    const auto [entry, added] = scope.registers.try_emplace(token, kernel_.registers);
    kernel_.registers += added;
    return entry->second;
  }

  // Each has one register, or several in braces or after a bar.
  std::vector<std::vector<int>> ReadOperands(Instruction& made, Scope& scope) {
    std::vector<std::vector<int>> operands(1);
    bool in_braces = false;
    for (Token token = Next(); token != ";"; token = Next()) {
      if (token == "{" || token == "}") {
        in_braces = token == "{";
      } else if (token == ",") {
        if (!in_braces) operands.emplace_back();
      } else if (token == "+") {
        made.offset = static_cast<int64_t>(NumberOf(Next()));
      } else if (token == "!") {
        Stop("an operand is negated");
      } else if (token != "[" && token != "]" && token != "|") {
        operands.back().push_back(RegisterOf(token, scope));
      }
    }
    return operands;
  }

  void ReadInstruction(Token token, Scope& scope) {
    static const std::map<Token, Instruction::Kind> kKinds = {
        {"ld", Instruction::kLoad},      {"st", Instruction::kStore},
        {"atom", Instruction::kAtomic},  {"shfl", Instruction::kShuffle},
        {"bra", Instruction::kBranch},   {"ret", Instruction::kBranch},
        {"bar", Instruction::kBarrier},  {"barrier", Instruction::kBarrier},
        {"membar", Instruction::kFence}, {"fence", Instruction::kFence}};
    Instruction made;
    if (token == "@") {
      made.guard_holds = !Take("!");
      made.guard = RegisterOf(Next(), scope);
      token = Next();
    }
    made.words = absl::StrSplit(token, '.');
    if (made.words[0] == "call") return ReadCall(scope);
    if (const auto kind = kKinds.find(made.words[0]); kind != kKinds.end())
      made.kind = kind->second;
    if (made.kind == Instruction::kBranch)
      scope.branches.emplace_back(kernel_.code.size(), made.words[0] == "ret" ? "ret" : Next());
    std::vector<std::vector<int>> operands = ReadOperands(made, scope);
    if (made.kind != Instruction::kStore) made.results = std::exchange(operands[0], {});
    if (made.kind == Instruction::kCompute) return AddArithmetic(std::move(made), operands);
    if (made.kind <= Instruction::kAtomic) {
      made.bytes = BytesOf(made.words.back());
      made.count = made.Has("v4") ? 4 : made.Has("v2") ? 2 : 1;
      made.is_signed = made.words.back()[0] == 's';
      made.shared = made.Has("shared");
    }
    if (made.kind == Instruction::kStore) made.results = std::exchange(operands[1], {});
    SetOperands(made, operands);
    kernel_.code.push_back(std::move(made));
  }

  static void SetOperands(Instruction& made, const std::vector<std::vector<int>>& operands) {
    size_t next = 0;
    for (const std::vector<int>& operand : operands) {
      for (int each : operand) made.operands.at(next++) = each;
    }
  }

  // An instruction with several results becomes one for each, and those go through spare registers
  // since one may be an operand too.
  void AddArithmetic(Instruction made, const std::vector<std::vector<int>>& operands) {
    SetOperands(made, operands);
    std::vector<int> results = made.results;
    made.count = static_cast<int>(std::max(results.size(), operands.at(1).size()));
    if (made.words[0] == "mov" && made.count > 1)
      made.words[0] = results.size() > 1 ? "unpack" : "pack";
    if (made.Has("cc")) results.push_back(kCarry);
    Instruction move{.words = {"mov", "b64"}, .guard = made.guard, .guard_holds = made.guard_holds};
    Decode(move);
    std::vector<Instruction> moves;
    for (size_t i = 0; i < results.size(); ++i) {
      Instruction& part = kernel_.code.emplace_back(made);
      part.offset = static_cast<int64_t>(i);
      part.results = {results[i]};
      Decode(part);
      if (i + 1 == results.size()) break;
      move.results = std::exchange(part.results, {move.operands[0] = kernel_.registers++});
      moves.push_back(move);
    }
    llvm::append_range(kernel_.code, moves);
  }

  const std::vector<Token> tokens_;
  size_t at_ = 0;
  std::map<Token, Function> functions_;
  Scope module_;
  Kernel kernel_;
};

}  // namespace

bool Instruction::Has(std::string_view modifier) const {
  return llvm::is_contained(words, modifier);
}

Kernel Parse(std::string_view text, std::string_view entry) { return Parser(text).Run(entry); }

void Stop(std::string_view why) {
  std::fprintf(stderr, "a rule of CUDA is broken: %s\n", std::string(why).c_str());
  std::abort();
}

}  // namespace oarlock::ptx
