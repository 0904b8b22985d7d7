#include "desc/links.h"

#include <filesystem>

namespace oarlock {

std::vector<std::string> LinkChain(const std::string& path) {
  namespace fs = std::filesystem;
  constexpr size_t kMaxLinks = 40;  // As in Linux. It ends a cycle.
  std::vector<std::string> chain;
  std::error_code error;
  fs::path next = fs::current_path(error) / path;
  do {
    const fs::path real = fs::weakly_canonical(next.parent_path(), error);
    const fs::path folder = error ? next.parent_path() : real;
    chain.push_back(folder / next.filename());
    next = folder / fs::read_symlink(chain.back(), error);
  } while (!error && chain.size() <= kMaxLinks);
  return chain;
}

}  // namespace oarlock
