#include "tests/cuda/ptx/machine.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cstring>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/cuda/ptx/races.h"

namespace oarlock::ptx {
namespace {

using Lanes = uint32_t;  // A bit for each thread of a warp.
constexpr Lanes kAllLanes = ~0U;

template <typename Visit>
void ForLanes(Lanes lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// Threads of a warp that are at the same instruction.
struct Path {
  size_t next;
  Lanes lanes;
  bool waits = false;  // For other threads, at a barrier or a shuffle.
};

struct Warp {
  // Two that meet become one, which tries its instruction anew.
  void Add(Path path) {
    const auto other = std::ranges::find(paths, path.next, &Path::next);
    if (other == paths.end()) return paths.push_back(path);
    *other = {path.next, path.lanes | other->lanes};
  }

  int first_thread;
  std::vector<Register> registers;
  std::vector<Path> paths;
};

class Machine {
 public:
  Machine(const Kernel& kernel, std::span<const std::byte> parameter, int threads,
          FindAllocation find)
      : kernel_(kernel),
        find_(find),
        parameter_(parameter.begin(), parameter.end()),
        constants_(kernel.constants),
        shared_(kernel.shared_bytes),
        local_(kernel.local_bytes * threads) {
    for (int first = 0; first < threads; first += kWarp) {
      Warp& warp = warps_.emplace_back(first, std::vector<Register>(kernel.registers));
      std::iota(warp.registers[kThreadIndex].begin(), warp.registers[kThreadIndex].end(), first);
      for (const auto [number, index] : kernel.numbers) warp.registers[index].fill(number);
    }
  }

  void RunBlock(uint32_t block, std::minstd_rand& dice) {
    races_.StartBlock(block);
    std::ranges::shuffle(warps_, dice);
    for (Warp& warp : warps_) {
      warp.registers[kBlockIndex].fill(block);
      warp.paths = {{0, kAllLanes}};
    }
    do {
      for (Warp& warp : warps_) RunWarp(warp);
    } while (PassBarrier());
  }

 private:
  // False once all threads have ended.
  bool PassBarrier() {
    if (std::ranges::all_of(warps_, [](const Warp& warp) { return warp.paths.empty(); }))
      return false;
    for (const Warp& warp : warps_) {
      if (warp.paths.size() != 1 || warp.paths[0].lanes != kAllLanes ||
          warp.paths[0].next != warps_[0].paths[0].next)
        Stop("some threads never reach a barrier or a shuffle");
    }
    for (Warp& warp : warps_) warp.paths[0] = {warp.paths[0].next + 1, kAllLanes};
    races_.PassBarrier();
    return true;
  }

  // The path that is furthest behind goes first, so that those which have parted meet again.
  void RunWarp(Warp& warp) {
    for (;;) {
      const auto order = [](const Path& path) { return std::pair(path.waits, path.next); };
      const auto first = std::ranges::min_element(warp.paths, {}, order);
      if (first == warp.paths.end() || first->waits) return;
      Path path = *first;
      warp.paths.erase(first);
      size_t ahead = SIZE_MAX;
      for (const Path& other : warp.paths) {
        if (other.next > path.next) ahead = std::min(ahead, other.next);
      }
      while (Step(warp, path) && path.next < ahead) {
      }
      if (path.lanes != 0) warp.Add(path);
    }
  }

  // False if the path has ended, parted or has to wait.
  bool Step(Warp& warp, Path& path) {
    const Instruction& step = kernel_.code[path.next];
    Lanes active = path.lanes;
    if (step.guard >= 0) {
      const Register& guard = warp.registers[step.guard];
      for (int lane = 0; lane < kWarp; ++lane)
        active &= ~(Lanes{(guard[lane] != 0) != step.guard_holds} << lane);
    }
    if (active == 0) return ++path.next;
    switch (step.kind) {
      case Instruction::kCompute:
        Calculate(step, warp, active);
        break;
      case Instruction::kBranch:
        if (active == path.lanes) return path.next = step.offset, true;
        warp.Add({static_cast<size_t>(step.offset), active});
        path = {path.next + 1, path.lanes & ~active};
        return false;
      case Instruction::kExit:
        path.lanes = 0;
        return false;
      case Instruction::kBarrier:
        path.waits = true;
        return false;
      case Instruction::kShuffle:
        if ((path.waits = active != kAllLanes)) return false;
        Shuffle(step, warp);
        break;
      case Instruction::kFence:
        ForLanes(active, [&](int lane) { races_.Fence(warp.first_thread + lane); });
        break;
      default:
        ForLanes(active, [&](int lane) { Access(step, warp, lane); });
    }
    return ++path.next;
  }

  static void Calculate(const Instruction& step, Warp& warp, Lanes active) {
    Register out;
    if (step.rounding != FE_TONEAREST) std::fesetround(step.rounding);
    step.compute(step, warp.registers.data(), out);
    if (step.rounding != FE_TONEAREST) std::fesetround(FE_TONEAREST);
    Register& result = warp.registers[step.results[0]];
    if (active == kAllLanes) {
      result = out;
    } else {
      ForLanes(active, [&](int lane) { result[lane] = out[lane]; });
    }
  }

  static void Shuffle(const Instruction& step, Warp& warp) {
    const auto operand = [&](int i) { return warp.registers[step.operands[i]]; };
    if (!step.Has("bfly") || operand(2)[0] != kWarp - 1 ||
        static_cast<Lanes>(operand(3)[0]) != kAllLanes)
      Stop("the interpreter has only the butterfly shuffle of a whole warp");
    const Register x = operand(0);
    const Register partners = operand(1);
    for (int lane = 0; lane < kWarp; ++lane)
      warp.registers[step.results[0]][lane] = x[(lane ^ partners[lane]) % kWarp];
    if (step.results.size() > 1) warp.registers[step.results[1]].fill(1);
  }

  std::byte* Resolve(uint64_t address, size_t bytes, int thread, const Instruction& step) {
    const auto space = static_cast<Space>(address >> kSpaceShift);
    uint64_t offset = address - StartOf(space);
    std::span<std::byte> memory;
    if (space == Space::kGlobal) {
      const auto start = [&] { return reinterpret_cast<uint64_t>(allocation_.data()); };
      if (address - start() >= allocation_.size())
        allocation_ = find_(reinterpret_cast<const void*>(address));
      memory = allocation_;
      offset -= start();
    } else if (space == Space::kShared) {
      memory = shared_;
    } else if (space == Space::kLocal) {
      memory = std::span(local_).subspan(thread * kernel_.local_bytes, kernel_.local_bytes);
    } else if (step.kind == Instruction::kLoad) {
      memory = space == Space::kParameter ? parameter_ : constants_;
    }
    const bool inside = offset < memory.size() && bytes <= memory.size() - offset;
    if (!inside || (address & (bytes - 1)) != 0)
      Stop(absl::StrCat(absl::StrJoin(step.words, "."),
                        inside ? " is misaligned" : " is out of bounds"));
    return memory.data() + offset;
  }

  void Access(const Instruction& step, Warp& warp, int lane) {
    const int thread = warp.first_thread + lane;
    const auto value = [&](int index) -> uint64_t& { return warp.registers[index][lane]; };
    uint64_t address = value(step.operands[0]) + step.offset;
    if (step.shared) address = static_cast<uint32_t>(address) + StartOf(Space::kShared);
    const int bytes = step.bytes * step.count;
    std::byte* data = Resolve(address, bytes, thread, step);
    if (step.kind == Instruction::kAtomic) {
      const uint64_t old = value(step.results[0]) = Read(data, step);
      const uint64_t given = value(step.operands[1]);
      if (!step.Has("inc") && !step.Has("cas")) Stop("the interpreter lacks an atomic instruction");
      const uint64_t next = step.Has("cas") ? (old == given ? value(step.operands[2]) : old)
                            : old >= static_cast<uint32_t>(given) ? 0
                                                                  : old + 1;
      std::memcpy(data, &next, step.bytes);
      return races_.Atomic(thread, address);
    }
    const bool writes = step.kind == Instruction::kStore;
    if (address < StartOf(Space::kLocal)) races_.Access(thread, address, bytes, writes);
    for (int each : step.results) {
      if (writes) {
        std::memcpy(data, &value(each), step.bytes);
      } else {
        value(each) = Read(data, step);
      }
      data += step.bytes;
    }
  }

  static uint64_t Read(const std::byte* data, const Instruction& step) {
    const auto as = [&]<typename T>(T x) -> uint64_t {
      std::memcpy(&x, data, sizeof x);
      if (step.is_signed) return static_cast<int64_t>(static_cast<std::make_signed_t<T>>(x));
      return x;
    };
    if (step.bytes == 4) return as(uint32_t{});
    return step.bytes == 8 ? as(uint64_t{}) : step.bytes == 2 ? as(uint16_t{}) : as(uint8_t{});
  }

  const Kernel& kernel_;
  const FindAllocation find_;
  std::span<std::byte> allocation_;  // The last that was found.
  std::vector<std::byte> parameter_;
  std::vector<std::byte> constants_;
  std::vector<std::byte> shared_;
  std::vector<std::byte> local_;
  std::vector<Warp> warps_;
  RaceDetector races_;
};

}  // namespace

void Run(const Kernel& kernel, std::span<const std::byte> parameter, uint32_t blocks, int threads,
         FindAllocation find) {
  static std::minstd_rand dice;
  if (threads > kernel.threads || threads % kWarp != 0 || blocks == 0 || blocks > INT32_MAX)
    Stop("a launch has too few or too many threads");
  std::vector<uint32_t> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, dice);
  Machine machine(kernel, parameter, threads, find);
  for (uint32_t block : order) machine.RunBlock(block, dice);
}

}  // namespace oarlock::ptx
