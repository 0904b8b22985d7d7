#include <algorithm>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "kernels/kernel.h"

namespace oarlock {
namespace {

// "f32[2,3] [1 2 3 ...]"; a negative limit shows all.
std::string Summary(const KernelArgs& args, const Operand& operand, int64_t limit) {
  std::vector<double> values(limit < 0 ? operand.type.size()
                                       : std::min(limit, operand.type.size()));
  if (!ConvertElements(operand.type.dtype(), args.In(operand), DType::kF64, values.data(),
                       std::ssize(values)))
    values.clear();
  return absl::StrCat(operand.type, " [", absl::StrJoin(values, " "),
                      std::ssize(values) < operand.type.size() ? " ...]" : "]");
}

// To standard error, since standard output may be carrying results.
absl::StatusOr<Kernel> PreparePrint(KernelSetup& setup) {
  const std::string phase = absl::AsciiStrToUpper(setup.String("print_phase"));
  const bool silent = phase == (setup.Bool("is_forward") ? "BACKWARD" : "FORWARD");
  return Kernel([in = setup.In("In"), out = setup.Out("Out"),
                 message = std::string(setup.String("message")), limit = setup.Int("summarize"),
                 first_n = setup.Int("first_n"), silent,
                 calls = int64_t{0}](KernelArgs& args) mutable {
    if (out) CopyBytes(args.Out(out), args.In(in), in.type.byte_size());
    if (!silent && (first_n <= 0 || ++calls <= first_n)) {
      std::fprintf(stderr, "%s%s%s\n", message.c_str(), message.empty() ? "" : " ",
                   Summary(args, in, limit).c_str());
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareAssert(KernelSetup& setup) {
  return Kernel([condition = setup.In("Cond"), data = setup.Ins("Data"),
                 limit = setup.Int("summarize")](KernelArgs& args) {
    if (*args.In<uint8_t>(condition)) return absl::OkStatus();
    std::string message = "the program's assertion is false";
    for (const Operand& operand : data) {
      if (operand) absl::StrAppend(&message, "; ", Summary(args, operand, limit));
    }
    return Invalid(message);
  });
}

absl::StatusOr<Kernel> PrepareDepend(KernelSetup& setup) {
  return Kernel([x = setup.In("X"), out = setup.Out("Out")](KernelArgs& args) {
    if (out) CopyBytes(args.Out(out), args.In(x), x.type.byte_size());
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterKernel(Device::kCpu, "print", PreparePrint);
  RegisterKernel(Device::kCpu, "assert", PrepareAssert);
  RegisterKernel(Device::kCpu, "depend", PrepareDepend);
}

}  // namespace oarlock
