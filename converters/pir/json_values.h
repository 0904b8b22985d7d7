// PIR's op names, types and attributes, to and from JSON. A value whose graph form would not give
// the same JSON again is kept as JSON. Like the JSON library, these throw on input of the wrong
// shape.
#pragma once

#include <string>
#include <string_view>

#include "desc/pir_json.h"
#include "ir/graph.h"

namespace oarlock::pir {

std::string DecodeOpName(const std::string& name);  // "1.add" is "pd_op.add".
std::string EncodeOpName(std::string_view type);

Type DecodeType(const Json& json);  // The nearest that the graph has.
Json EncodeType(Type type);

// Of the AT of an attribute of this name.
AttrValue DecodeAttr(std::string_view name, const Json& json);
Json EncodeAttr(std::string_view name, const AttrValue& value);

// JSON that the graph holds as text. Null if that is empty.
Json Reparse(const std::string& text);

// The keys of an op that are neither operands, results, attributes nor regions.
Json UsualOtherKeys(std::string_view type);

}  // namespace oarlock::pir
