#include "desc/program_file.h"

#include <limits>

#include "desc/file_kind.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"

namespace oarlock {
namespace {

constexpr std::string_view kWanted = "a Paddle program";
constexpr size_t kMaxBytes = std::numeric_limits<int>::max();
constexpr std::string_view kTooLarge = "a ProgramDesc cannot exceed 2 GiB";

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, std::string_view message) override {
    status_.Update(Invalid(line + 1, ":", column + 1, ": ", message));
  }
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

absl::Status CheckComplete(const proto::ProgramDesc& program) {
  OARLOCK_REQUIRE(program.blocks_size() > 0, "this is not ", kWanted, ": it has no block");
  if (program.IsInitialized()) return absl::OkStatus();
  const std::string missing = program.InitializationErrorString();
  return Invalid("the program is damaged: it lacks ", missing.substr(0, missing.find(',')));
}

}  // namespace

absl::Status ParseProgram(std::string_view bytes, proto::ProgramDesc& program) {
  const bool starts_well = KindOfFile(bytes) == FileKind::kProgramDesc;
  if (bytes.size() > kMaxBytes) {
    return starts_well ? Invalid(kTooLarge) : WrongKindOfFile(bytes, kWanted);
  }
  const absl::Status status =
      program.ParsePartialFromString(bytes)
          ? CheckComplete(program)
          : Invalid("the program is cut short or damaged (", bytes.size(), " bytes)");
  return status.ok() || starts_well ? status : WrongKindOfFile(bytes, kWanted);
}

absl::Status ParseProgramText(std::string_view text, proto::ProgramDesc& program) {
  if (KindOfFile(text) != FileKind::kUnknown) return WrongKindOfFile(text, "a .pbtxt program");
  OARLOCK_REQUIRE(text.size() <= kMaxBytes, kTooLarge);
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowPartialMessage(true);
  if (!parser.ParseFromString(text, &program)) return error.status();
  return CheckComplete(program);
}

absl::StatusOr<std::string> SerializeProgram(const proto::ProgramDesc& program) {
  std::string bytes;
  OARLOCK_REQUIRE(program.SerializePartialToString(&bytes), kTooLarge);
  return bytes;
}

absl::StatusOr<std::string> SerializeProgramText(const proto::ProgramDesc& program) {
  proto::ProgramDesc known = program;
  known.DiscardUnknownFields();
  if (known.ByteSizeLong() != program.ByteSizeLong()) {
    return Unsupported("the program has fields that .pbtxt cannot name; write .pdmodel or .oir");
  }
  std::string text;
  OARLOCK_REQUIRE(google::protobuf::TextFormat::PrintToString(program, &text), kTooLarge);
  return text;
}

}  // namespace oarlock
