// Which file a path means, whatever its spelling and whether or not the file exists.
#pragma once

#include <string>
#include <vector>

namespace oarlock {

// `path`, and then what it links to, one link at a time. Each is absolute, and has no link among
// its folders.
std::vector<std::string> LinkChain(const std::string& path);

// The last of them.
inline std::string RealPath(const std::string& path) { return LinkChain(path).back(); }

}  // namespace oarlock
