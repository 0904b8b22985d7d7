#include "python/native/lease.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "support/mapping.h"

namespace oarlock::python {
namespace {

// Each takes a descriptor.
constexpr size_t kMaxLeases = 64;

class Leases {
 public:
  static Leases& OfThisProcess() {
    static Leases* leases = [] {
      pthread_atfork([] { OfThisProcess().mutex_.lock(); }, [] { OfThisProcess().mutex_.unlock(); },
                     [] { OfThisProcess().StartAgainInChild(); });
      return new Leases;
    }();
    return *leases;
  }

  bool Take(Mapping& mapping) {
    const std::scoped_lock lock(mutex_);
    auto found = leases_.find(&mapping);
    if (found == leases_.end()) {
      if (leases_.size() == kMaxLeases) return false;
      const int descriptor = mapping.Reopen();
      const f_owner_ex listener = {F_OWNER_TID, Listener()};
      if (fcntl(descriptor, F_SETOWN_EX, &listener) != 0 ||
          fcntl(descriptor, F_SETLEASE, F_RDLCK) != 0) {
        close(descriptor);
        return false;
      }
      found = leases_.emplace(&mapping, Lease{descriptor}).first;
    }
    ++found->second.holders;
    return true;
  }

  void Release(Mapping& mapping, pid_t taken_in) {
    if (taken_in != getpid()) return;
    const std::scoped_lock lock(mutex_);
    Lease& lease = leases_.at(&mapping);
    if (--lease.holders > 0) return;
    lease.End();
    leases_.erase(&mapping);
  }

 private:
  struct Lease {
    int descriptor;  // -1 once the mapping is a copy.
    int64_t holders = 0;

    void End() {
      if (descriptor < 0) return;
      fcntl(descriptor, F_SETLEASE, F_UNLCK);
      close(std::exchange(descriptor, -1));
    }
  };

  // The kernel's signal goes to this thread alone, which waits for it, so no handler is installed.
  pid_t Listener() {
    if (listener_ != 0) return listener_;
    std::promise<pid_t> started;
    std::future<pid_t> id = started.get_future();
    std::thread([this, started = std::move(started)]() mutable {
      sigset_t signals;
      sigfillset(&signals);
      pthread_sigmask(SIG_BLOCK, &signals, nullptr);
      started.set_value(static_cast<pid_t>(syscall(SYS_gettid)));
      sigemptyset(&signals);
      sigaddset(&signals, SIGIO);
      while (true) {
        sigwaitinfo(&signals, nullptr);
        MakeWayForWriters();
      }
    }).detach();
    return listener_ = id.get();
  }

  void MakeWayForWriters() {
    const std::scoped_lock lock(mutex_);
    for (auto& [mapping, lease] : leases_) {
      if (lease.descriptor < 0 || fcntl(lease.descriptor, F_GETLEASE) == F_RDLCK) continue;
      if (!mapping->Changed()) mapping->Detach();
      lease.End();
    }
  }

  // The leases stay the parent's, and the listener was not forked.
  void StartAgainInChild() {
    for (const auto& [mapping, lease] : leases_) close(lease.descriptor);
    leases_.clear();
    listener_ = 0;
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::map<Mapping*, Lease> leases_;
  pid_t listener_ = 0;
};

}  // namespace

Tensor Lasting(const Tensor& tensor) {
  const std::shared_ptr<Mapping> mapping = Mapping::At(tensor.data());
  if (!mapping) return tensor;
  if (!Leases::OfThisProcess().Take(*mapping)) {
    const BusErrorGuard guard;
    return tensor.Copy();
  }
  const auto release = [mapping, process = getpid()](const std::byte*) {
    Leases::OfThisProcess().Release(*mapping, process);
  };
  Tensor leased(tensor.dtype(), tensor.dims(), {tensor.data(), release});
  leased.lod = tensor.lod;
  leased.rows = tensor.rows;
  return leased;
}

}  // namespace oarlock::python
