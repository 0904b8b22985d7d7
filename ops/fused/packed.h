// The geometry of packed_conv2d and packed_conv2d_transpose.
#pragma once

#include <bit>

#include "ops/paddle/window.h"

namespace oarlock {

// An image of so few channels is read as fast from its planes, which spares the transposition.
inline constexpr int64_t kMaxPlanes = 4;

// True of numbers such as 0, 1, -6 and 0.25, whose products are exact for much data. Trained
// weights have more than four significant bits.
inline bool HasFewBits(float weight) { return std::bit_cast<uint32_t>(weight) << 12 == 0; }

// Channels-last, whatever the input's own format. That of a transposed one is as in window.h.
absl::StatusOr<Window> PackedWindow(const OpView& op);

// Whether the windows lie side by side and cover the image, as packed_conv2d_transpose needs.
bool TilesTheImage(const Window& window);
// Whether it is 3 x 3 with unit steps and one group, as Winograd's algorithm needs.
bool SuitsWinograd(const Window& window);
// Whether its images are large enough for that to pay, or may turn out to be.
bool GainsFromWinograd(const Window& window);
// Whether each channel is filtered by itself.
bool IsDepthwise(const Window& window);

}  // namespace oarlock
