// The folder that replays a fault; docs/regressions.md has its format.
#pragma once

#include "inspect/bisect/bisect.h"

namespace oarlock::bisect {

// Refuses a folder in which a reproducer would replace other files than an earlier one's.
absl::Status CheckReproducerFolder(const BisectOptions& options);

// Into options.output, with the inputs and the pipeline of `options`.
absl::Status WriteReproducer(const Graph& graph, const BisectOptions& options, const Fault& fault);

// If `folder` is a reproducer, gives `options` its pipeline, inputs, steps, seed and time limit.
absl::StatusOr<bool> ReadReproducer(const std::string& folder, BisectOptions& options);

// What a shell needs to replay the reproducer in options.output.
absl::StatusOr<Reproducer> DescribeReproducer(const BisectOptions& options);

}  // namespace oarlock::bisect
