#include "converters/pir/check.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "absl/strings/str_replace.h"
#include "converters/pir/pir.h"
#include "ir/builder.h"

namespace oarlock {
namespace {

using Catch::Matchers::ContainsSubstring;

// y = x + w
constexpr std::string_view kProgram = R"({
  "base_code": {"magic": "pir", "trainable": true, "version": 4},
  "program": {"regions": [{"blocks": [{"ops": [
    {"#": "p", "A": [0, 1, 1, "w"], "OA": [1, 0, 1], "O": {"%": 1, "TT": TYPE}},
    {"#": "1.data", "A": [{"N": "name", "AT": {"#": "0.a_str", "D": "x"}}],
     "O": [{"%": 2, "TT": TYPE}]},
    {"#": "1.add", "I": [{"%": 2}, {"%": 1}], "O": [{"%": 3, "TT": TYPE}]},
    {"#": "1.fetch", "A": [{"N": "name", "AT": {"#": "0.a_str", "D": "y"}}], "I": [{"%": 3}]}
  ]}]}]}})";

std::unique_ptr<Graph> Import(std::string_view from = "", std::string_view to = "", double w = 1) {
  constexpr std::string_view kType =
      R"({"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [1], "NCHW", [], 0]})";
  std::unique_ptr<Graph> graph =
      *ImportPirJson(absl::StrReplaceAll(kProgram, {{"TYPE", kType}, {from, to}}));
  if (Variable* weight = graph->top().FindLocal("w"))
    Builder(*graph).details(*weight).weight =
        Tensor::FromDoubles(DType::kF32, Dims{1}, std::span(&w, 1));
  return graph;
}

// As if lowering had made of the program what it makes of `other`.
std::string Complaint(const Graph& other) {
  return std::string(CheckConversion(*Import(), **LowerPir(other)).status().message());
}

TEST_CASE("a conversion must keep inputs, outputs, weights and types") {
  CHECK(Complaint(*Import()).empty());
  CHECK_THAT(Complaint(*Import(R"("x")", R"("z")")), ContainsSubstring("input x became z"));
  CHECK_THAT(Complaint(*Import(R"("y")", R"("z")")), ContainsSubstring("output y became z"));
  CHECK_THAT(Complaint(*Import(R"("w")", R"("z")")), ContainsSubstring("weight w is lost"));
  CHECK_THAT(Complaint(*Import("[1, 0, 1]", "[1, 1, 0]")), ContainsSubstring("flags of w"));
  CHECK_THAT(Complaint(*Import("", "", 2)), ContainsSubstring("elements of w"));
  CHECK_THAT(Complaint(*Import("1.add", "1.equal")), ContainsSubstring("the type bool[1]"));
}

}  // namespace
}  // namespace oarlock
