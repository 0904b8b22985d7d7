#include "inspect/diff/fingerprints.h"

#include "inspect/diff/attributes.h"
#include "ir/regions.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/StringRef.h"

namespace oarlock::diff {
namespace {

using llvm::hash_combine;
using Field = uint64_t Fingerprint::*;

llvm::StringRef Name(const Value* value) { return value ? value->name() : ""; }

class Hasher {
 public:
  explicit Hasher(const Flow& flow) : flow_(flow), prints_(flow.nodes.size()) {
    edges_.reserve(flow.inputs.size());
    for (const Input& input : flow.inputs) {
      const bool defined = input.source.node >= 0;
      edges_.push_back(hash_combine(input.port.Hash(),
                                    defined ? flow.outputs[input.source.output].port.Hash() : 0));
    }
  }

  std::vector<Fingerprint> Run() {
    for (size_t i = 0; i < prints_.size(); ++i) Label(flow_.nodes[i], prints_[i]);
    for (size_t i = 0; i < prints_.size(); ++i) {
      ForSources(i, [&](Fingerprint& source, uint64_t edge) {
        prints_[i].near += hash_combine(edge, source.label);
        source.near += hash_combine(prints_[i].label, edge);
      });
    }
    SpreadDown(&Fingerprint::above);
    SpreadUp(&Fingerprint::below);
    for (int round = 0; round < 2; ++round) {
      SpreadDown(&Fingerprint::whole);
      SpreadUp(&Fingerprint::whole);
    }
    return std::move(prints_);
  }

 private:
  void Label(const Node& node, Fingerprint& print) {
    uint64_t label = print.near = hash_combine(node.type.key());
    if (node.kind == Node::kVariable) {
      label = hash_combine(label, llvm::StringRef(node.variable->name()));
    } else if (node.kind == Node::kOp) {
      const auto [entry, fresh] = attrs_.try_emplace({node.type.key(), &node.op->stored_attrs()});
      if (fresh) entry->second = HashAttrs(*node.op);
      label = hash_combine(label, entry->second);
    }
    const std::span<const Output> outputs = flow_.OutputsOf(node);
    const std::span<const Input> inputs = flow_.InputsOf(node);
    print.name = hash_combine(node.type.key(), Name(!outputs.empty()  ? outputs[0].value
                                                    : !inputs.empty() ? inputs[0].value
                                                                      : nullptr));
    if (node.named) label = hash_combine(label, print.name);
    print.label = print.above = label;
    print.whole = node.ordered ? ++ordered_ : 0;
    for (const Output& output : outputs) {
      if (!output.value || node.kind == Node::kVariable) continue;
      const Flags flags = output.value->home()->flags();
      print.above =
          hash_combine(print.above, output.port.Hash(), flags.is_parameter, flags.stop_gradient);
      print.whole = hash_combine(print.whole, output.is_last_write,
                                 WithoutSymbols(output.value->type()).key());
    }
    print.below = print.above;
    print.whole = hash_combine(print.whole, print.above);
  }

  void ForSources(size_t node, llvm::function_ref<void(Fingerprint&, uint64_t)> visit) {
    for (uint32_t i = flow_.nodes[node].first_input; i < flow_.nodes[node].last_input; ++i) {
      if (const int32_t source = flow_.inputs[i].source.node; source >= 0)
        visit(prints_[source], edges_[i]);
    }
  }

  void SpreadDown(Field field) {
    for (size_t i = 0; i < prints_.size(); ++i) {
      ForSources(i, [&](const Fingerprint& source, uint64_t edge) {
        prints_[i].*field = hash_combine(prints_[i].*field, edge, source.*field);
      });
    }
  }

  // A sum, since readers have no order.
  void SpreadUp(Field field) {
    for (size_t i = prints_.size(); i-- > 0;) {
      ForSources(i, [&](Fingerprint& source, uint64_t edge) {
        source.*field += hash_combine(prints_[i].*field, edge);
      });
    }
  }

  const Flow& flow_;
  std::vector<Fingerprint> prints_;
  std::vector<uint64_t> edges_;  // By input: its port, and that of its source.
  llvm::DenseMap<std::pair<const void*, const AttrList*>, uint64_t> attrs_;
  int64_t ordered_ = 0;
};

}  // namespace

std::vector<Fingerprint> Fingerprints(const Flow& flow) { return Hasher(flow).Run(); }

}  // namespace oarlock::diff
