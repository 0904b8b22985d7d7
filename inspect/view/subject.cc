#include "inspect/view/subject.h"

#include "converters/pir/pir.h"
#include "ir/builder.h"

namespace oarlock::view {

absl::StatusOr<std::unique_ptr<Graph>> CopyToView(const Graph& graph, const ViewOptions& options) {
  if (!IsPir(graph)) return Clone(graph);
  return options.pipeline.empty() && options.batches.empty() ? LowerPirPartly(graph)
                                                             : LowerPir(graph);
}

void Note(const ViewOptions& options, std::string note) {
  if (options.notes) options.notes->push_back(std::move(note));
}

}  // namespace oarlock::view
