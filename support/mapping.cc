#include "support/mapping.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <map>
#include <mutex>

namespace oarlock {
namespace {

// The handler of SIGBUS takes the mutex too. That is safe, since no holder reads a mapping.
struct Registry {
  std::mutex mutex;
  std::map<const void*, Mapping*, std::greater<>> mappings;  // By their first byte.
  int guards = 0;
  struct sigaction ours = {};
  struct sigaction before = {};

  Mapping* Find(const void* byte) const {
    const auto found = mappings.lower_bound(byte);
    if (found == mappings.end()) return nullptr;
    const std::string_view bytes = found->second->bytes();
    return byte < bytes.data() + bytes.size() ? found->second : nullptr;
  }
};

Registry& Mappings() {
  static Registry& registry = *[] {
    const auto unlock = [] { Mappings().mutex.unlock(); };
    pthread_atfork([] { Mappings().mutex.lock(); }, unlock, unlock);
    return new Registry;
  }();
  return registry;
}

// A descriptor follows a file that is renamed. But a model may have thousands of files, and must
// leave most descriptors to the rest of the process.
int SpareCopyOf(int descriptor) {
  const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (copy < std::min<int64_t>(sysconf(_SC_OPEN_MAX) / 4, 256)) return copy;
  close(copy);
  return -1;
}

}  // namespace

Mapping::Mapping(std::string path, int descriptor, const struct stat& status, char* begin)
    : path_(std::move(path)), descriptor_(descriptor), status_(status), begin_(begin) {}

std::shared_ptr<Mapping> Mapping::Of(const std::string& path, int descriptor,
                                     const struct stat& status) {
  void* begin = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (begin == MAP_FAILED) return nullptr;
  const std::shared_ptr<Mapping> mapping(
      new Mapping(path, SpareCopyOf(descriptor), status, static_cast<char*>(begin)));
  const std::scoped_lock lock(Mappings().mutex);
  Mappings().mappings[begin] = mapping.get();
  return mapping;
}

std::shared_ptr<Mapping> Mapping::At(const void* byte) {
  const std::scoped_lock lock(Mappings().mutex);
  Mapping* found = Mappings().Find(byte);
  return found ? found->weak_from_this().lock() : nullptr;
}

Mapping::~Mapping() {
  Changed();  // The last answer, for those who watch.
  {
    const std::scoped_lock lock(Mappings().mutex);
    Mappings().mappings.erase(begin_);
  }
  munmap(begin_, bytes().size());
  if (descriptor_ >= 0) close(descriptor_);
}

bool Mapping::IsOurs(const struct stat& status) const {
  return status.st_dev == status_.st_dev && status.st_ino == status_.st_ino;
}

bool Mapping::Changed() {
  struct stat now = {};
  const int failed = descriptor_ >= 0 ? fstat(descriptor_, &now) : stat(path_.c_str(), &now);
  if (!failed && IsOurs(now) &&
      (now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
       now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec)) {
    *changed_ = true;
  }
  return *changed_;
}

std::function<bool()> Mapping::Watch() {
  return [self = weak_from_this(), changed = changed_] {
    const std::shared_ptr<Mapping> mapping = self.lock();
    return mapping ? mapping->Changed() : changed->load();
  };
}

void Mapping::DropPages(const void* first, size_t count) {
  const size_t offset = static_cast<const char*>(first) - begin_;
  const size_t before = offset % sysconf(_SC_PAGESIZE);
  const std::scoped_lock lock(Mappings().mutex);
  if (!detached_) madvise(begin_ + offset - before, before + count, MADV_DONTNEED);
}

int Mapping::Reopen() const {
  const std::string path = descriptor_ < 0 ? path_ : "/proc/self/fd/" + std::to_string(descriptor_);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status = {};
  if (descriptor < 0 || (fstat(descriptor, &status) == 0 && IsOurs(status))) return descriptor;
  close(descriptor);
  return -1;
}

void Mapping::Detach() {
  const size_t size = bytes().size();
  auto* copy = static_cast<char*>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (copy == MAP_FAILED) return;
  ReadInPieces(bytes(), [&](std::string_view piece) {
    std::memcpy(copy + (piece.data() - begin_), piece.data(), piece.size());
  });
  mprotect(copy, size, PROT_READ);
  const std::scoped_lock lock(Mappings().mutex);
  if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, begin_) == MAP_FAILED) {
    munmap(copy, size);
    return;
  }
  detached_ = true;
}

bool BusErrorGuard::FillWithZeros(const void* byte) {
  const std::scoped_lock lock(Mappings().mutex);
  const Mapping* mapping = Mappings().Find(byte);
  if (!mapping) return false;
  *mapping->changed_ = true;
  return mmap(mapping->begin_, mapping->bytes().size(), PROT_READ,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

BusErrorGuard::BusErrorGuard() {
  Registry& registry = Mappings();
  const std::scoped_lock lock(registry.mutex);
  if (registry.guards++ > 0) return;
  registry.ours.sa_flags = SA_SIGINFO;
  registry.ours.sa_sigaction = [](int, siginfo_t* signal, void*) {
    if (signal->si_code == BUS_ADRERR && FillWithZeros(signal->si_addr)) return;
    sigaction(SIGBUS, &Mappings().before, nullptr);
    raise(SIGBUS);
  };
  sigaction(SIGBUS, &registry.ours, &registry.before);
}

BusErrorGuard::~BusErrorGuard() {
  Registry& registry = Mappings();
  const std::scoped_lock lock(registry.mutex);
  struct sigaction now = {};
  // The host may have set a handler of its own meanwhile.
  if (--registry.guards == 0 && sigaction(SIGBUS, nullptr, &now) == 0 &&
      now.sa_sigaction == registry.ours.sa_sigaction) {
    sigaction(SIGBUS, &registry.before, nullptr);
  }
}

void ReadInPieces(std::string_view bytes, absl::FunctionRef<void(std::string_view)> use) {
  const std::shared_ptr<Mapping> mapping =
      bytes.size() < kPieceBytes / 8 ? nullptr : Mapping::At(bytes.data());
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    use(bytes.substr(at, kPieceBytes));
    if (mapping) mapping->DropPages();
  }
}

}  // namespace oarlock
