// Feeds files to a target of target.h:
//
//   fuzz list
//   fuzz replay TARGET FILE...
//   fuzz sweep  TARGET FIRST COUNT FOLDER FILE...   COUNT mutants of each file; faults go to FOLDER
//   fuzz guided TARGET ARGS...                      libFuzzer, in the build of `./dev fuzz`
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <functional>
#include <vector>

#include "absl/strings/numbers.h"
#include "desc/file_group.h"
#include "desc/mapped_file.h"
#include "llvm/Support/xxhash.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/target.h"

extern "C" {
[[gnu::weak]] int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*test)(const uint8_t*, size_t));
[[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
}

namespace oarlock::fuzz {
namespace {

constexpr unsigned kSecondsPerInput = 20;  // Of CPU time, since the machine may be busy.

Target target = nullptr;

std::string Mutate(std::string_view bytes, Dice& dice) {
  std::optional<std::string> program = MutateProgram(bytes, dice);
  return program ? *std::move(program) : MutateText(bytes, dice);
}

struct Input {
  std::string name;
  std::string bytes;
};

// Runs the inputs in a child process, and after a fault goes on in a new one. Returns their number.
int RunAll(int64_t count, const std::function<Input(int64_t)>& input_at,
           const std::string& folder) {
  struct Progress {
    int64_t next, accepted;
  };
  auto& progress = *static_cast<Progress*>(
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  InScratch("");  // Made before the forks, since a child does not clean up.
  int faults = 0;
  for (; progress.next < count; ++progress.next) {
    std::fflush(stdout);
    if (fork() == 0) {
      OARLOCK_CHECK(std::freopen("/dev/null", "w", stdout));
      for (; progress.next < count; ++progress.next) {
        const itimerval limit = {.it_value = {.tv_sec = kSecondsPerInput}};
        setitimer(ITIMER_PROF, &limit, nullptr);
        progress.accepted += Succeeded(target(input_at(progress.next).bytes));
      }
      std::_Exit(0);
    }
    int status = 0;
    wait(&status);
    if (progress.next == count) break;
    ++faults;
    const Input input = input_at(progress.next);
    const std::string path =
        folder.empty() ? input.name
                       : folder + "/" + std::filesystem::path(input.name).filename().native();
    if (!folder.empty()) OARLOCK_CHECK(WriteFile(path, input.bytes).ok());
    std::printf("%s: %s\n", path.c_str(),
                WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it ended the process");
  }
  std::puts(absl::StrCat(count, " inputs: ", progress.accepted, " accepted, ", faults, " faults")
                .c_str());
  return faults;
}

int Usage() {
  std::fputs("usage: see tests/fuzz/main.cc\n", stderr);
  return 2;
}

int Main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "list") {
    for (const auto& [name, function] : Targets()) std::puts(std::string(name).c_str());
    return 0;
  }
  if (argc < 3 || !Targets().contains(argv[2])) return Usage();
  target = Targets().at(argv[2]);
  if (mode == "guided" && LLVMFuzzerRunDriver) {
    argv[2] = argv[0];
    argc -= 2;
    argv += 2;
    return LLVMFuzzerRunDriver(&argc, &argv, [](const uint8_t* data, size_t size) {
      Succeeded(target({reinterpret_cast<const char*>(data), size}));
      return 0;
    });
  }

  const bool sweep = mode == "sweep";
  int64_t first = 0;
  int64_t each = 1;
  if (sweep ? argc < 6 || !absl::SimpleAtoi(argv[3], &first) || !absl::SimpleAtoi(argv[4], &each)
            : mode != "replay") {
    return Usage();
  }
  std::vector<Input> files;
  for (int i = sweep ? 6 : 3; i < argc; ++i) {
    const absl::StatusOr<MappedFile> file = MappedFile::Open(argv[i]);
    if (!file.ok()) return Usage();
    files.push_back({argv[i], std::string(file->bytes())});
  }
  const auto input_at = [&](int64_t index) {
    const Input& file = files[index / each];
    if (!sweep) return file;
    const int64_t number = first + index % each;
    Dice dice(llvm::xxh3_64bits(file.bytes) + number);
    return Input{absl::StrCat(file.name, "-", number), Mutate(file.bytes, dice)};
  };
  return RunAll(std::ssize(files) * each, input_at, sweep ? argv[5] : "") > 0 ? 1 : 0;
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Dice dice(seed);
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // Nearly every change of bytes makes a ProgramDesc unreadable.
  if (dice.Below(bytes.starts_with('\n') ? 16 : 2) == 0)
    return LLVMFuzzerMutate(data, size, max_size);
  return Mutate(bytes, dice).copy(reinterpret_cast<char*>(data), max_size);
}

}  // namespace oarlock::fuzz

int main(int argc, char** argv) { return oarlock::fuzz::Main(argc, argv); }
