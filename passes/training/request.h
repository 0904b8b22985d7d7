// A request is an op that stands where a backward part is to be: it reads losses and the values
// whose gradients are wanted, and has a result for each of those. Being an op, it follows them
// through any rewrite. None is left when a pass ends.
#pragma once

#include <span>
#include <vector>

#include "ir/rewrite/rewriter.h"

namespace oarlock {

struct Request {
  std::vector<Value*> losses;
  std::vector<Value*> seeds;  // The gradient of each loss.
  std::vector<Value*> wanted;
  std::vector<Variable*> homes;  // Of each wanted gradient.
};

Op& InsertRequest(Rewriter& rewriter, Op& before, const Request& request);
bool IsRequest(const Op& op);
Request ReadRequest(const Op& op);

// An op that keeps these values from being erased as dead, until it is erased itself.
Op& Hold(Rewriter& rewriter, std::span<Value* const> values);

// Puts the backward part in the place of the request. Returns the wanted variables that no loss
// reaches, whose gradients are `fill_zeros_like` ops for the caller to deal with. A gradient
// without a reader is held by an op, which is added to `holds`. Raises.
std::vector<Variable*> Answer(Rewriter& rewriter, Op& request, std::vector<Op*>& holds);

}  // namespace oarlock
