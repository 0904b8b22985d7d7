#include "kernels/cuda/functions.h"

#include <cstdlib>

#include "kernels/cuda/device_headers.h"
#include "kernels/cuda/fingerprint.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SHA256.h"
#include "llvm/Support/raw_ostream.h"

namespace oarlock::cuda {
namespace {

std::string Digest(std::string_view bytes) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(bytes)), /*LowerCase=*/true);
}

// A damaged image could crash the driver, so a file starts with the hash of the rest.
std::string FirstLineFor(std::string_view image) {
  return absl::StrCat("// ", Digest(image), "\n");
}

// Empty if there is to be no cache.
std::string CacheFolder() {
  if (const char* given = std::getenv("OARLOCK_CUDA_CACHE")) return given;
  llvm::SmallString<128> folder;
  if (llvm::sys::path::cache_directory(folder)) llvm::sys::path::append(folder, "oarlock", "cuda");
  return std::string(folder);
}

// Empty unless the file is there and whole.
std::string ReadImage(const std::string& path) {
  const auto file = llvm::MemoryBuffer::getFile(path);
  if (!file) return "";
  const llvm::StringRef image = (*file)->getBuffer().split('\n').second;
  return (*file)->getBuffer().starts_with(FirstLineFor(image)) ? image.str() : "";
}

// A cache that cannot be written only costs time.
void WriteImage(const std::string& path, const std::string& image) {
  if (llvm::sys::fs::create_directories(llvm::sys::path::parent_path(path))) return;
  llvm::consumeError(llvm::writeToOutput(path, [&](llvm::raw_ostream& out) {
    out << FirstLineFor(image) << image;
    return llvm::Error::success();
  }));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Function>> MakeFunction(Driver& driver, const std::string& source) {
  const std::string folder = CacheFolder();
  // The fingerprint covers the headers.
  const std::string path =
      absl::StrCat(folder, "/", Digest(absl::StrCat(kFingerprint, driver.Target(), "\n", source)));
  std::string image = folder.empty() ? "" : ReadImage(path);
  if (image.empty()) {
    const Headers headers{std::size(kHeaderNames), kHeaderNames, kHeaderTexts};
    const char* compiled = nullptr;
    size_t bytes = 0;
    if (const Error error = driver.Compile(source.c_str(), headers, compiled, bytes))
      return Internal(error);
    image.assign(compiled, bytes);
    if (!folder.empty()) WriteImage(path, image);
  }
  Function* function = nullptr;
  if (const Error error = driver.Load(image.c_str(), function)) return Internal(error);
  return std::unique_ptr<Function>(function);
}

}  // namespace oarlock::cuda
