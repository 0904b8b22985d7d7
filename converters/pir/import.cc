#include <algorithm>
#include <unordered_map>

#include "converters/pir/graph_form.h"
#include "converters/pir/json_values.h"
#include "converters/pir/pir.h"
#include "ir/builder.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

namespace oarlock {
namespace pir {
namespace {

constexpr int64_t kMaxKeywordArguments = 1 << 20;

// A block that is being read.
struct Scope {
  Block& block;
  Scope* outer = nullptr;
  std::unordered_map<int64_t, Value*> values;
  std::vector<Value*> captured;  // In the outer block.
};

Flag ToFlag(bool value) { return value ? Flag::kTrue : Flag::kFalse; }

const Json& ListAt(const Json& json, const char* key) {
  static const Json& empty = *new Json(Json::array());
  if (!json.contains(key)) return empty;
  if (!json[key].is_array()) throw std::invalid_argument(absl::StrCat(key, " is not a list"));
  return json[key];
}

// The name of a parameter or an input, or else nothing.
std::string OwnName(const Json& op) {
  if (op.at("#") == "p") return op.at("A").at(3);
  if (op.at("#") != "1.data" && op.at("#") != "1.feed") return "";
  for (const Json& attr : op.at("A")) {
    if (attr.at("N") == "name") return attr.at("AT").at("D");
  }
  return "";
}

AttrValue Opaque(const Json& json) {
  AttrValue value(AttrKind::kOpaque);
  value.strings = {json.dump()};
  return value;
}

struct KeywordId {
  int64_t id = 0;
  bool certain = false;
};

// They come before the arguments of all regions. Without those, the last that is read is the last.
KeywordId LastKeywordId(const Json& block) {
  if (!ListAt(block, "args").empty())
    return {std::min<int64_t>(block["args"][0].at("#").get<int64_t>(), -1) + 1, true};
  KeywordId last;
  for (const Json& op : ListAt(block, "ops")) {
    for (const Json& operand : ListAt(op, "I"))
      last.id = std::min<int64_t>(last.id, operand.at("%").get<int64_t>());
    for (const Json& region : ListAt(op, "regions")) {
      const KeywordId inner = LastKeywordId(region.at("blocks").at(0));
      if (inner.certain) return inner;
      last.id = std::min(last.id, inner.id);
    }
  }
  return last;
}

class Importer {
 public:
  absl::StatusOr<std::unique_ptr<Graph>> Run(Json file) {
    try {
      OARLOCK_RETURN_IF_ERROR(InContext(ReadFile(file), "the PIR program is damaged"));
    } catch (const Json::exception& error) {
      return Invalid("the PIR program is damaged", Place(), ": ", MessageOf(error));
    } catch (const std::invalid_argument& error) {
      return Invalid("the PIR program is damaged", Place(), ": ", error.what());
    }
    OARLOCK_RETURN_IF_ERROR(SetOutputs(*graph_));
    OARLOCK_RETURN_IF_ERROR(InferTypes(*graph_).status());
    return std::move(graph_);
  }

 private:
  std::string Place() const { return op_.empty() ? "" : absl::StrCat(" at ", op_); }

  absl::Status ReadFile(Json& file) {
    const Json& regions = ListAt(file.at("program"), "regions");
    OARLOCK_REQUIRE(regions.size() == 1, "it has ", regions.size(), " top regions");
    for (const Json& op : ListAt(regions[0].at("blocks").at(0), "ops")) names_.insert(OwnName(op));
    Scope top{graph_->top()};
    OARLOCK_RETURN_IF_ERROR(ReadRegion(regions[0], top, 0));

    ProgramInfo& info = builder_.info();
    info.dialect = ProgramInfo::kPir;
    info.version = file["base_code"]["version"].get<int64_t>();
    file["base_code"].erase("version");
    file.erase("program");
    info.extra = file.dump();
    return absl::OkStatus();
  }

  absl::Status ReadRegion(const Json& region, Scope& scope, int depth) {
    OARLOCK_REQUIRE(depth <= kMaxNesting, "regions are nested more than ", kMaxNesting, " deep");
    const Json& blocks = ListAt(region, "blocks");
    OARLOCK_REQUIRE(blocks.size() == 1, "a region has ", blocks.size(), " blocks");
    const Json& block = blocks[0];
    OARLOCK_REQUIRE(ListAt(block, depth > 0 ? "kwargs" : "args").empty(),
                    "only the blocks of ops can have arguments, and only the top one keyword ones");
    if (block.contains("kwargs")) OARLOCK_RETURN_IF_ERROR(ReadKeywordArguments(block, scope));
    for (const Json& argument : ListAt(block, "args")) {
      const int64_t id = argument.at("#");
      Variable& home = Declare(scope.block, FreeName(id), argument.at("TT"), {});
      Value& value = builder_.AddArgument(scope.block, ValueKind::kBound, home, home.type());
      OARLOCK_REQUIRE(scope.values.emplace(id, &value).second, "value ", id, " is defined twice");
    }
    int position = 0;
    for (const Json& op : ListAt(block, "ops")) {
      op_ = absl::StrCat("op ", position++, " of block ", scope.block.index());
      OARLOCK_RETURN_IF_ERROR(ReadOp(op, scope, depth));
    }
    if (depth > 0) builder_.Insert(scope.block, nullptr, OpSpec(kYield));
    return absl::OkStatus();
  }

  // Paddle 3.3.1 numbers them, and then writes an empty list.
  absl::Status ReadKeywordArguments(const Json& block, Scope& scope) {
    Json arguments = block["kwargs"];
    if (arguments.empty()) {
      builder_.SetExtra(scope.block, R"({"kwargs":[]})");
      const int64_t last = scope.outer ? 0 : LastKeywordId(block).id;
      OARLOCK_REQUIRE(last >= -kMaxKeywordArguments, "it has too many keyword arguments");
      for (int64_t id = -1; id >= last; --id)
        arguments.push_back({{"#", id}, {"TT", EncodeType({})}});
    }
    for (const Json& argument : arguments) {
      const int64_t id = argument.at("#");
      const std::string key = argument.value("key", "");
      OARLOCK_REQUIRE(key.empty() || names_.insert(key).second, "two values are named ", key);
      Variable& home =
          Declare(scope.block, key.empty() ? FreeName(id) : key, argument.at("TT"), {});
      Value& value = builder_.AddArgument(scope.block, ValueKind::kInput, home, home.type());
      OARLOCK_REQUIRE(scope.values.emplace(id, &value).second, "value ", id, " is defined twice");
    }
    return absl::OkStatus();
  }

  absl::Status ReadOp(const Json& json, Scope& scope, int depth) {
    OpSpec spec(DecodeOpName(json.at("#")));
    OARLOCK_REQUIRE(spec.type.str().find('.') != std::string_view::npos, "the op ", spec.type,
                    " has no dialect");
    const bool parameter = spec.type == kParameter;
    const Json results = parameter ? Json::array({json.at("O")}) : ListAt(json, "O");
    std::vector<Flags> flags(results.size());
    if (parameter) {
      ReadParameter(json, spec, flags[0]);
    } else {
      OARLOCK_RETURN_IF_ERROR(ReadOperands(json, scope, spec));
      for (const Json& attr : ListAt(json, "A")) {
        const std::string name = attr.at("N");
        spec.attrs.push_back({name, DecodeAttr(name, attr.at("AT"))});
      }
      ReadResultAttrs(json, results, spec, flags);
    }
    ReadOtherKeys(json, spec);
    OARLOCK_RETURN_IF_ERROR(ReadResults(results, OwnName(json), flags, scope, spec));

    OARLOCK_REQUIRE(ListAt(json, "regions").size() < 256, "an op has too many regions");
    for (const Json& region : ListAt(json, "regions")) {
      Scope inner{builder_.AddBlock(), &scope};
      builder_.Link(inner.block, &scope.block, nullptr);
      OARLOCK_RETURN_IF_ERROR(ReadRegion(region, inner, depth + 1));
      const Symbol name = absl::StrCat("r", spec.regions.size());
      spec.inputs.push_back(
          {name, SlotKind::kRegion, {inner.captured.begin(), inner.captured.end()}});
      spec.outputs.push_back({name, SlotKind::kRegion});
      spec.regions.push_back(&inner.block);
    }

    for (Value& result : builder_.Insert(scope.block, nullptr, spec).results()) {
      const int64_t id = results[result.index()].at("%");
      OARLOCK_REQUIRE(id == 0 || scope.values.emplace(id, &result).second, "value ", id,
                      " is defined twice");
    }
    return absl::OkStatus();
  }

  static void ReadParameter(const Json& json, OpSpec& spec, Flags& flags) {
    const auto bit = [](const Json& number) { return number.get<int>() != 0; };
    spec.Attr("is_distributed", bit(json.at("A").at(0))).Attr("need_clip", bit(json.at("A").at(2)));
    flags.is_parameter = ToFlag(bit(json.at("A").at(1)));
    flags.persistable = ToFlag(OwnName(json).find("__non_persistable") == std::string::npos);
    if (!json.contains("OA")) return;
    flags.persistable = ToFlag(bit(json["OA"].at(0)));
    flags.stop_gradient = ToFlag(bit(json["OA"].at(1)));
    spec.Attr("trainable", bit(json["OA"].at(2)));
  }

  absl::Status ReadOperands(const Json& json, Scope& scope, OpSpec& spec) {
    std::vector<Value*> operands;
    for (const Json& operand : ListAt(json, "I")) {
      const int64_t id = operand.at("%");
      operands.push_back(id == 0 ? nullptr : Find(scope, id));
      OARLOCK_REQUIRE(id == 0 || operands.back(), spec.type, Place(), " reads value ", id,
                      ", which nothing before it defines");
    }
    if (!operands.empty()) spec.In(kOperands, operands);
    return absl::OkStatus();
  }

  // Of all results that are marked persistable, only those of `data` are weights.
  static void ReadResultAttrs(const Json& json, const Json& results, OpSpec& spec,
                              std::vector<Flags>& flags) {
    std::vector<std::string> order;
    for (const Json& attr : ListAt(json, "OA")) {
      const std::string& name = order.emplace_back(attr.at("N"));
      AttrValue value = DecodeAttr(name, attr.at("AT"));
      Flag Flags::* field = name == "stop_gradient"                       ? &Flags::stop_gradient
                            : name == "persistable" && spec.type == kData ? &Flags::persistable
                                                                          : nullptr;
      bool said = field && value.kind == AttrKind::kBools && value.ints.size() == flags.size();
      for (size_t i = 0; said && i < flags.size(); ++i) flags[i].*field = ToFlag(value.ints[i]);
      for (const Json& result : results) said &= result.at("%") != 0;
      if (!said) spec.attrs.push_back({absl::StrCat(kResultAttrPrefix, name), std::move(value)});
    }
    if (!std::ranges::is_sorted(order)) spec.Attr(kResultAttrOrder, order);
  }

  static void ReadOtherKeys(const Json& json, OpSpec& spec) {
    Json others = Json::object();
    for (const auto& [key, value] : json.items()) {
      if (!llvm::is_contained({"#", "A", "I", "O", "OA", "regions"}, key)) others[key] = value;
    }
    if (others != UsualOtherKeys(spec.type.str())) spec.Attr(kOtherKeys, Opaque(others));
  }

  absl::Status ReadResults(const Json& results, const std::string& own_name,
                           const std::vector<Flags>& flags, Scope& scope, OpSpec& spec) {
    std::vector<OpSpec::Result> homes(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const int64_t id = results[i].at("%");
      if (id == 0) continue;
      const Json& type = results[i].at("TT");
      const bool named = i == 0 && !own_name.empty();
      Variable* home = named ? graph_->top().FindLocal(own_name) : nullptr;
      OARLOCK_REQUIRE(!home || (home->flags() == flags[i] && home->type() == DecodeType(type)),
                      "two different values are named ", own_name);
      names_.insert(own_name);
      if (!home) {
        home = named ? &Declare(graph_->top(), own_name, type, flags[i])
                     : &Declare(scope.block, FreeName(id), type, flags[i]);
      }
      homes[i] = {home, home->type()};
    }
    if (!homes.empty()) spec.Out(kResults, homes);
    return absl::OkStatus();
  }

  std::string FreeName(int64_t id) {
    std::string name =
        id < 0 ? absl::StrCat("arg", -static_cast<uint64_t>(id)) : absl::StrCat("t", id);
    if (names_.insert(name).second) return name;
    do {
      name = absl::StrCat("t_", ++renamed_);
    } while (!names_.insert(name).second);
    return name;
  }

  Variable& Declare(Block& block, const std::string& name, const Json& type, Flags flags) {
    Variable& variable = builder_.AddVariable(block, name, {DecodeType(type), flags});
    if (EncodeType(variable.type()) != type) builder_.details(variable).extra = type.dump();
    return variable;
  }

  // A region takes the outer values that it reads as arguments.
  Value* Find(Scope& scope, int64_t id) {
    if (const auto found = scope.values.find(id); found != scope.values.end()) return found->second;
    Value* outer = scope.outer ? Find(*scope.outer, id) : nullptr;
    if (!outer) return nullptr;
    scope.captured.push_back(outer);
    return scope.values[id] = &builder_.AddArgument(scope.block, ValueKind::kCaptured,
                                                    *outer->home(), outer->type());
  }

  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Builder builder_{*graph_};
  llvm::StringSet<> names_;
  int64_t renamed_ = 0;
  std::string op_;  // The one being read.
};

}  // namespace
}  // namespace pir

absl::StatusOr<std::unique_ptr<Graph>> ImportPirJson(std::string_view text) {
  OARLOCK_ASSIGN_OR_RETURN(Json file, ParsePirJson(text));
  return pir::Importer().Run(std::move(file));
}

}  // namespace oarlock
