// A kernel of PTX, ready to be interpreted. Calls are inlined, and every operand is a register:
// numbers and addresses of variables are registers that are set beforehand.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock::ptx {

inline constexpr int kWarp = 32;
using Register = std::array<uint64_t, kWarp>;  // Its bits in each thread of a warp.

// The top bits of an address tell its space. Those of global memory are the host's own.
enum class Space : uint8_t { kGlobal, kShared, kLocal, kParameter, kConstant };
inline constexpr int kSpaceShift = 60;
constexpr uint64_t StartOf(Space space) {
  return uint64_t{static_cast<uint8_t>(space)} << kSpaceShift;
}

// Registers that every kernel has.
enum : uint8_t { kZero, kThreadIndex, kBlockIndex, kCarry, kFirstFree };

struct Instruction;
// Computes all lanes, whether they are active or not, and so never traps.
using Compute = void (*)(const Instruction&, const Register* registers, Register& out);

struct Instruction {
  enum Kind : uint8_t {
    kCompute,
    kLoad,
    kStore,
    kAtomic,
    kShuffle,
    kBranch,
    kBarrier,
    kFence,
    kExit,
  };

  bool Has(std::string_view modifier) const;

  Kind kind = kCompute;
  std::vector<std::string> words;  // As in ld, global, v4, f32.
  int guard = -1;                  // A predicate.
  bool guard_holds = true;
  std::vector<int> results;       // For a store, the values that it writes.
  std::array<int, 4> operands{};  // An address comes first.

  Compute compute = nullptr;
  int option = 0;    // What the modifiers tell `compute`.
  int rounding = 0;  // As in <cfenv>.

  int64_t offset = 0;  // Added to an address; the target of a branch; or which result to compute.
  int bytes = 0;       // Of each element in memory.
  int count = 1;
  bool is_signed = false;
  bool shared = false;
};

struct Kernel {
  std::vector<Instruction> code;
  int registers = kFirstFree;
  std::map<uint64_t, int> numbers;  // The registers that hold each.
  int threads = 0;                  // That a block may have.
  size_t parameter_bytes = 0;
  size_t shared_bytes = 0;
  size_t local_bytes = 0;
  std::vector<std::byte> constants;
};

// These two end the process on what they do not know.
Kernel Parse(std::string_view text, std::string_view entry);
// Sets `compute` and its options, from the words.
void Decode(Instruction& instruction);

[[noreturn]] void Stop(std::string_view why);

}  // namespace oarlock::ptx
