// A ProgramDesc to and from the bytes of a .pdmodel or the text of a .pbtxt. Messages do not name
// the file: the caller does.
#pragma once

#include <string>
#include <string_view>

#include "desc/framework.pb.h"
#include "support/status.h"

namespace oarlock {

// `program` may live on a protobuf arena, which is several times faster for a large one. On
// success it has a block and every required field.
absl::Status ParseProgram(std::string_view bytes, proto::ProgramDesc& program);
// Errors start with "line:column: ".
absl::Status ParseProgramText(std::string_view text, proto::ProgramDesc& program);

absl::StatusOr<std::string> SerializeProgram(const proto::ProgramDesc& program);
// Refuses a program with fields of a later release, which text has no names for.
absl::StatusOr<std::string> SerializeProgramText(const proto::ProgramDesc& program);

}  // namespace oarlock
