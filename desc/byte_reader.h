// A cursor over the bytes of a little-endian file.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace oarlock {

// Reading past the end gives zeros or nothing and sets cut(), so one check serves many reads.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool cut() const { return cut_; }
  std::string_view rest() const { return rest_; }

  std::string_view Take(uint64_t count, uint64_t element_size = 1) {
    if (count > rest_.size() / element_size) {
      cut_ = true;
      rest_.remove_prefix(rest_.size());
      return rest_;
    }
    const std::string_view taken = rest_.substr(0, count * element_size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename T>
  T Read() {
    T value{};
    const std::string_view bytes = Take(sizeof(T));
    if (!cut_) std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }

 private:
  std::string_view rest_;
  bool cut_ = false;
};

}  // namespace oarlock
