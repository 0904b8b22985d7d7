// The two guards of a run, each shown a fault made on purpose.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "ir/builder.h"
#include "ir/schema.h"
#include "ir/text/parser.h"
#include "passes/memory/checker.h"
#include "passes/memory/report.h"
#include "runtime/compile.h"
#include "runtime/session.h"

namespace oarlock {

// Each copies X to Out, and then breaks its contract.
OARLOCK_SCHEMAS {
  for (const char* type : {"scribble", "skip_last"})
    Define(type).In("X").Out("Out").Infer(SameType("X", "Out"));
}

OARLOCK_KERNELS {
  RegisterKernel(Device::kCpu, "scribble", [](KernelSetup& setup) {
    return Kernel([x = setup.In("X"), out = setup.Out("Out")](KernelArgs& args) {
      CopyBytes(args.Out(out), args.In(x), x.type.byte_size());
      const_cast<float*>(args.In<float>(x))[0] += 1;
      return absl::OkStatus();
    });
  });
  RegisterKernel(Device::kCpu, "skip_last", [](KernelSetup& setup) {
    return Kernel([x = setup.In("X"), out = setup.Out("Out")](KernelArgs& args) {
      CopyBytes(args.Out(out), args.In(x),
                x.type.byte_size() - static_cast<int64_t>(sizeof(float)));
      return absl::OkStatus();
    });
  });
}

namespace {

using Catch::Matchers::ContainsSubstring;

std::unique_ptr<Graph> Parse(std::string_view text) {
  absl::StatusOr<std::unique_ptr<Graph>> graph = ParseGraph(text, "test");
  REQUIRE(graph.status().message() == "");
  return *std::move(graph);
}

class Planned {
 public:
  explicit Planned(std::string_view text) {
    absl::StatusOr<Compiled> compiled = Compile(Parse(text), {});
    REQUIRE(compiled.status().message() == "");
    compiled_ = *std::move(compiled);
  }

  Graph& graph() { return *compiled_.graph; }
  Plan& plan() { return compiled_.plan; }
  const Value& operator[](std::string_view name) { return *ValuesNamed(graph(), name).back(); }
  Location& LocationOf(std::string_view name) { return plan().values[(*this)[name].id()]; }
  PlannedBuffer& BufferOf(std::string_view name) { return plan().buffers[LocationOf(name).buffer]; }
  std::string Verdict() {
    return std::string(CheckPlan(graph(), compiled_.known, plan()).message());
  }

 private:
  Compiled compiled_;
};

constexpr std::string_view kStraight = R"(
  var %k : f32[32] persistable = 1
  %x = feed : f32[32]
  %a = exp(%x)
  %b = relu(%a)
  %c = elementwise_add(%a, %b)
  %t = flip(%c) {axis = [0]}
  [%low, %high] = split(%t) {num = 2, axis = 0}
  %d = abs(%k)
  fetch %high, %d
)";

constexpr std::string_view kSwap = R"(
  %x = feed : f32[16]
  %p = exp(%x)
  %q = relu(%x)
  %s = abs(%x)
  %go = feed : bool[1]
  while(%go) carry(%p, %q, %go) capture(%s) {
    %old = assign(%p)
    %p#2 = assign(%q)
    %q#2 = assign(%old)
    %u = tanh(%s)
    %v = flip(%u) {axis = [0]}
    %go#2 = logical_not(%go)
  }
  fetch %p#2, %q#2
)";

TEST_CASE("the checker rejects a corrupted straight-line plan") {
  Planned program(kStraight);
  REQUIRE(program.Verdict() == "");
  std::string expected;
  SECTION("a value that is read later is overwritten") {
    program.LocationOf("b") = program.LocationOf("a");
    expected = "elementwise_add at op 3: a was overwritten by relu at op 2";
  }
  SECTION("an op that is not element-wise runs in place") {
    program.BufferOf("t").offset = program.BufferOf("c").offset;
    expected = "flip at op 4: c was overwritten by flip at op 4";
  }
  SECTION("an element-wise op is shifted against its operand") {
    program.plan().arena_bytes += 256;
    program.BufferOf("a").offset = program.plan().arena_bytes - 256;
    program.BufferOf("a").size += 4;
    program.LocationOf("c").offset = 4;
    expected = "a was overwritten by elementwise_add";
  }
  SECTION("the caller's input is written") {
    program.LocationOf("a") = program.LocationOf("x");
    expected = "exp at op 1: it writes to an input or a constant";
  }
  SECTION("a weight is written") {
    program.LocationOf("d") = program.LocationOf("k");
    expected = "it writes to an input or a constant";
  }
  SECTION("a view starts at the wrong byte") {
    program.LocationOf("high").offset = 0;
    expected = "high does not lie where it belongs in t";
  }
  SECTION("the arena is too small") {
    program.plan().arena_bytes -= 1;
    expected = "outside the arena";
  }
  CHECK_THAT(program.Verdict(), ContainsSubstring(expected));
}

TEST_CASE("the checker rejects a corrupted plan of a loop") {
  Planned program(kSwap);
  REQUIRE(program.Verdict() == "");
  std::string expected;
  SECTION("a swap is copied one value after the other") {
    REQUIRE(program.plan().staging.size() == 2);
    program.plan().staging.clear();
    expected = "was overwritten by the end of block 1";
  }
  SECTION("a captured value is reused after its last read in the body") {
    program.BufferOf("v").offset = program.BufferOf("s").offset;
    expected = "the end of block 1: s was overwritten by flip";
  }
  CHECK_THAT(program.Verdict(), ContainsSubstring(expected));
}

TEST_CASE("the checker rejects every overlap of two buffers that are live together") {
  for (const std::string_view text : {kStraight, kSwap}) {
    Planned program(text);
    int tried = 0;
    for (PlannedBuffer& moved : program.plan().buffers) {
      for (const PlannedBuffer& other : program.plan().buffers) {
        const bool in_arena =
            moved.space == PlannedBuffer::kArena && other.space == PlannedBuffer::kArena;
        // Where one dies as the other is born, an element-wise op may rightly do without the
        // second.
        if (!in_arena || &moved == &other || moved.size != other.size ||
            moved.begin + 1 >= other.end || other.begin + 1 >= moved.end)
          continue;
        const int64_t offset = std::exchange(moved.offset, other.offset);
        INFO(moved.first->name() << " on " << other.first->name());
        CHECK(program.Verdict() != "");
        moved.offset = offset;
        ++tried;
      }
    }
    CHECK(tried > 0);
  }
}

absl::StatusOr<std::vector<NamedTensor>> RunOn(std::string_view op, bool sanitize) {
  const std::string text =
      absl::StrCat("%x = feed : f32[4]\n%a = abs(%x)\n%b = ", op, "(%a)\nfetch %b");
  OARLOCK_ASSIGN_OR_RETURN(const auto session,
                           Session::Create(Parse(text), {.sanitize = sanitize}));
  const NamedTensor input{"x", Tensor::FromInts(DType::kF32, Dims{4}, Dims{1, 2, 3, 4})};
  return session->Run(std::span(&input, 1));
}

TEST_CASE("sanitize catches a kernel that changes its input") {
  CHECK(RunOn("scribble", false).ok());
  const absl::Status status = RunOn("scribble", true).status();
  CHECK(absl::IsAborted(status));
  CHECK_THAT(std::string(status.message()),
             ContainsSubstring("scribble at op 2: its kernel changed the input X (a)"));
}

TEST_CASE("sanitize turns an element that a kernel leaves unwritten into NaN") {
  const std::vector<double> values = RunOn("skip_last", true).value()[0].tensor.ToDoubles();
  CHECK(values[2] == 3);
  CHECK(std::isnan(values[3]));
}

}  // namespace
}  // namespace oarlock
