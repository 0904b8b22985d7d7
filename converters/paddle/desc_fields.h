// The parts of a ProgramDesc that need no graph: attributes, declarations and leftover fields.
#pragma once

#include <string>

#include "desc/framework.pb.h"
#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

inline constexpr std::string_view kEmptyName = "@EMPTY@";
// The attribute that holds an op's leftover fields.
inline constexpr std::string_view kExtraAttr = "@extra";

// Fields that the graph does not model, as one line of protobuf text; as "#" and hex digits if they
// are from a later release and so have no names.
std::string EncodeExtra(const google::protobuf::Message& fields);
absl::Status MergeExtra(const std::string& extra, google::protobuf::Message& message);

// A VAR attribute's names stay in `strings`. One with fields that its type does not explain is
// kOpaque.
AttrValue ReadAttr(const proto::OpDesc::Attr& attr);
absl::Status WriteAttr(Symbol name, const AttrValue& value, proto::OpDesc::Attr& attr);

void WriteDeclaration(std::string_view name, const Declaration& declaration, const AttrList& attrs,
                      proto::VarDesc& var);
Declaration ReadVariable(const proto::VarDesc& var, VariableDetails& details);
absl::Status WriteVariable(const Variable& variable, proto::VarDesc& var);

}  // namespace oarlock
