#pragma once

namespace oarlock {

bool HasVnni();  // That of AVX-512.

}  // namespace oarlock
