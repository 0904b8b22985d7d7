// What the command line cannot show. tests/test_files.py has the rest.
#include <filesystem>
#include <fstream>
#include <future>
#include <random>

#include "absl/strings/match.h"
#include "catch2/catch_test_macros.hpp"
#include "desc/file_group.h"
#include "desc/mapped_file.h"
#include "desc/npz.h"
#include "desc/outputs.h"
#include "desc/params_info.h"
#include "desc/weights.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

fs::path EmptyFolder() {
  const fs::path folder = fs::path(std::getenv("TEST_TMPDIR")) / "files";
  fs::remove_all(folder);
  fs::create_directories(folder);
  return folder;
}

std::string Contents(const fs::path& path) { return std::string(MappedFile::Open(path)->bytes()); }

std::vector<Weight> OneOfEachKind() {
  const std::vector<int64_t> dims = {3, 2};
  const std::vector<double> values = {1, 2, 3, 4, 5, 6};
  Tensor sequences = Tensor::FromDoubles(DType::kF16, dims, values);
  sequences.lod = {{0, 2}, {0, 1, 3}};
  Tensor sparse = Tensor::FromDoubles(DType::kF32, dims, values);
  sparse.rows = std::make_shared<Rows>(Rows{{7, 0, 7}, 9});
  return {{"w_2", Weight::Kind::kSelectedRows, DType::kF32, {9, 2}, sparse},
          {"sub/w_10", Weight::Kind::kDense, DType::kF16, {-1, 2}, sequences}};
}

TEST_CASE("a failed commit puts the old files back") {
  const fs::path folder = EmptyFolder();
  REQUIRE(WriteFile(folder / "program", "old").ok());
  REQUIRE(WriteFile(folder / "stale", "stale").ok());
  REQUIRE(WriteFile(folder / "arrays", "old").ok());
  {
    FileGroup files;
    files.Remove(folder / "stale");
    REQUIRE(files.Add(folder / "program", "new", FileGroup::Role::kProgram).ok());
    REQUIRE(files.Add(folder / "arrays", "new").ok());
    REQUIRE(files.Add(folder / "extra", "new").ok());
    REQUIRE(files.Add(folder / "weights", "new").ok());
    fs::create_directories(folder / "weights" / "in the way");
    CHECK(!files.Commit().ok());
  }
  CHECK(Contents(folder / "program") == "old");
  CHECK(Contents(folder / "arrays") == "old");
  CHECK(Contents(folder / "stale") == "stale");
  CHECK(std::distance(fs::directory_iterator(folder), {}) == 4);
}

// Starts `work` at the moment at which another save has moved the program away.
absl::Status DuringASaveOf(const fs::path& program, const std::function<absl::Status()>& work) {
  std::future<absl::Status> status;
  {
    FolderLock lock;
    REQUIRE(lock.Take({program.parent_path()}, FolderLock::kRename).ok());
    fs::rename(program, BackupOf(program));
    status = std::async(std::launch::async, work);
    status.wait_for(std::chrono::milliseconds(100));
    fs::rename(BackupOf(program), program);
  }
  return status.get();
}

TEST_CASE("a file that another save has moved away is not taken for absent") {
  const fs::path program = EmptyFolder() / "program";
  REQUIRE(WriteFile(program, "{}").ok());
  const auto check = [&] { return CheckOutput(program, OutputKind::kReport); };
  CHECK(absl::StrContains(DuringASaveOf(program, check).message(), "other JSON"));

  const fs::perms only_owner = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(program, only_owner);
  CHECK(DuringASaveOf(program, [&] { return WriteFile(program, "new"); }).ok());
  CHECK(fs::status(program).permissions() == only_owner);
}

TEST_CASE("weights keep their LoD and rows in both layouts") {
  const fs::path folder = EmptyFolder();
  FileGroup files;
  REQUIRE(WriteCombinedWeights(folder / "combined", OneOfEachKind(), files).ok());
  REQUIRE(WriteWeightsFolder(folder / "apart", OneOfEachKind(), files).ok());
  REQUIRE(files.Commit().ok());
  CHECK(Contents(folder / "combined") ==
        Contents(folder / "apart/sub/w_10") + Contents(folder / "apart/w_2"));

  for (const char* layout : {"combined", "apart"}) {
    std::vector<Weight> weights = OneOfEachKind();
    for (Weight& weight : weights) weight.tensor = {};
    REQUIRE(ReadWeights(folder / layout, weights).ok());
    CHECK(weights[0].tensor.rows->ids == std::vector<int64_t>{7, 0, 7});
    CHECK(weights[0].tensor.rows->height == 9);
    CHECK(weights[1].tensor.lod == Lod{{0, 2}, {0, 1, 3}});
    CHECK(weights[1].tensor.ToDoubles() == std::vector<double>{1, 2, 3, 4, 5, 6});
  }
}

TEST_CASE("a weight's name cannot lead out of its folder") {
  for (const char* name : {"../x", "/x", "a/../../x", "", ".", "a/"}) {
    CHECK(!WeightPath("model", name).ok());
  }
}

TEST_CASE("every cut file is refused, and changed bytes never crash a reader") {
  const fs::path folder = EmptyFolder();
  const std::vector<ParamInfo> info = {{"w", "fc.weight", false, true}, {"mean", {}, true, {}}};
  const NamedTensor arrays[] = {{"x", OneOfEachKind()[1].tensor}};
  FileGroup files;
  REQUIRE(WriteCombinedWeights(folder / "weights", OneOfEachKind(), files).ok());
  REQUIRE(WriteNpz(folder / "npz", arrays, files).ok());
  REQUIRE(WriteNpy(folder / "npy", arrays[0].tensor, files).ok());
  REQUIRE(files.Add(folder / "info", SerializeParamsInfo(info)).ok());
  REQUIRE(files.Commit().ok());
  CHECK(ParseParamsInfo(Contents(folder / "info")).value() == info);
  CHECK(ReadNpz(folder / "npz").value()[0].tensor.lod == arrays[0].tensor.lod);

  auto accepted = [&](const std::string& kind, const std::string& bytes) {
    const fs::path path = folder / "changed";
    REQUIRE(std::ofstream(path) << bytes << std::flush);
    std::vector<Weight> weights = OneOfEachKind();
    if (kind == "weights") return ReadWeights(path, weights).ok();
    if (kind == "npz") return ReadNpz(path).ok();
    return kind == "npy" ? ReadNpy(path).ok() : ParseParamsInfo(bytes).ok();
  };
  std::mt19937 random(1);
  for (const std::string kind : {"weights", "npz", "npy", "info"}) {
    const std::string whole = Contents(folder / kind);
    CHECK(accepted(kind, whole));
    for (size_t size = 0; size < whole.size(); ++size) {
      CHECK(!accepted(kind, whole.substr(0, size)));
      std::string changed = whole;
      changed[size] = static_cast<char>(random());
      accepted(kind, changed);
    }
  }
}

}  // namespace
}  // namespace oarlock
