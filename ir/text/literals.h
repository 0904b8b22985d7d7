// Attributes and weights as text. A literal takes the kind that the op's schema declares, or else
// the plainest that fits it; ": KIND" after it names another.
#pragma once

#include <string>

#include "ir/attribute.h"
#include "ir/schema.h"
#include "ir/text/scanner.h"
#include "support/tensor.h"

namespace oarlock::text {

// "name = literal". The schema may be null.
void AppendAttr(std::string& out, const Attr& attr, const Schema* schema, bool with_kind);
// "{name = literal, ...}"
AttrList ReadAttrs(Scanner& scanner, const Schema* schema);

// A flat list in row-major order; on reading, one number also fills the whole tensor.
void AppendElements(std::string& out, const Tensor& tensor);
// `earlier` counts the elements that the text has had so far, which are limited.
Tensor ReadElements(Scanner& scanner, Type type, int64_t earlier);

}  // namespace oarlock::text
