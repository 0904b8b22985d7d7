// prim.fft, a line at a time, in f64.
#include "unsupported/Eigen/FFT"

#include <bit>
#include <complex>
#include <numbers>
#include <vector>

#include "kernels/kernel.h"
#include "support/threads.h"

namespace oarlock {
namespace {

using Complex = std::complex<double>;
using Line = std::vector<Complex>;

// Eigen takes time in proportion to the sum of the prime factors.
bool HasLargeFactor(int64_t length) {
  for (int64_t factor = 2; factor < 40; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

// The forward transform of one length. With a large factor it is Bluestein's: since
// jk = (j² + k² - (k - j)²) / 2, it is a convolution with a chirp, which may have any length.
class Plan {
 public:
  explicit Plan(int64_t length)
      : length_(length),
        in_(HasLargeFactor(length) ? std::bit_ceil<uint64_t>(2 * length - 1) : length),
        out_(in_.size()) {
    if (std::ssize(in_) == length) return;
    for (int64_t k = 0; k < length; ++k) {
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * (k * k % (2 * length)) / length));
      in_[k] = in_[(in_.size() - k) % in_.size()] = std::conj(chirp_[k]);
    }
    fft_.fwd(filter_, in_);
  }

  Line& in() { return in_; }

  const Line& Run() {
    if (length_ == 1) return in_;  // Eigen cannot.
    if (chirp_.empty()) return fft_.fwd(out_, in_), out_;
    for (int64_t k = 0; k < std::ssize(in_); ++k) in_[k] = k < length_ ? in_[k] * chirp_[k] : 0;
    fft_.fwd(out_, in_);
    for (size_t k = 0; k < out_.size(); ++k) out_[k] *= filter_[k];
    fft_.inv(in_, out_);
    for (int64_t k = 0; k < length_; ++k) in_[k] *= chirp_[k];
    return in_;
  }

 private:
  int64_t length_;
  Line in_;
  Line out_;
  Line chirp_;
  Line filter_;
  Eigen::FFT<double> fft_;
};

template <typename T>
Kernel Transforming(const Operand& x, const Result& out, int64_t axis, bool inverse) {
  const int64_t length = x.type.dim(axis);
  const int64_t stride = Product(x.type.dims(), axis + 1, x.type.rank());
  return [=, plans = std::vector<std::optional<Plan>>(ThreadCount())](KernelArgs& args) mutable {
    if (!out || out.type.size() == 0) return absl::OkStatus();
    ParallelFor(
        x.type.size() / length, 4096 / length + 1, [&](int64_t begin, int64_t end, int thread) {
          Plan& plan = plans[thread] ? *plans[thread] : plans[thread].emplace(length);
          for (int64_t line = begin; line < end; ++line) {
            const int64_t start = line / stride * stride * length + line % stride;
            for (int64_t k = 0; k < length; ++k) plan.in()[k] = args.In<T>(x)[start + k * stride];
            const Line& spectrum = plan.Run();
            // The inverse has the same frequencies, counted backwards.
            for (int64_t k = 0; k < length; ++k)
              args.Out<T>(out)[start + k * stride] = T(spectrum[inverse && k > 0 ? length - k : k]);
          }
        });
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareFft(KernelSetup& setup) {
  const Operand x = setup.In("X");
  // Eigen counts in an int.
  OARLOCK_REQUIRE(x.type.dim(setup.Int("axis")) <= 1 << 28, x.type, " is too long to transform");
  const auto prepare =
      x.type.dtype() == DType::kC64 ? Transforming<std::complex<float>> : Transforming<Complex>;
  return prepare(x, setup.Out("Out"), setup.Int("axis"), setup.Bool("inverse"));
}

}  // namespace

OARLOCK_KERNELS { RegisterKernel(Device::kCpu, "prim.fft", PrepareFft); }

}  // namespace oarlock
