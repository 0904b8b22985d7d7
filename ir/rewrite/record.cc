#include "ir/rewrite/record.h"

#include <algorithm>

#include "ir/program.h"

namespace oarlock {

std::string Site::ToString() const {
  return absl::StrCat("op ", position, block == 0 ? "" : absl::StrCat(" of block ", block));
}

std::string Remark::ToString() const {
  return absl::StrCat(pattern, " at ", site.ToString(), ": ", reason);
}

Record::Record(const Graph& graph, const RecordOptions& options)
    : options_(options), sites_(graph.op_id_bound()) {
  const OpNamer namer(graph);
  for (const Block* block : graph.blocks()) {
    for (const Op& op : block->ops()) sites_[op.id()] = {block->index(), namer.Position(op)};
  }
}

std::vector<Remark> Record::Remarks() const {
  std::vector<Remark> remarks;
  for (const auto& [key, remark] : remarks_) remarks.push_back(remark);
  std::ranges::stable_sort(remarks, {}, &Remark::site);
  return remarks;
}

void Record::SetSite(const Op& op, Site site) {
  if (op.id() >= sites_.size()) sites_.resize(op.id() + 1);
  sites_[op.id()] = site;
}

}  // namespace oarlock
