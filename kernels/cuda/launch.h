// Puts a functor on a stream.
#pragma once

#include "kernels/cuda/functors/all.h"
#include "kernels/cuda/stream.h"

namespace oarlock::cuda {

template <typename Functor>
void Map(oarlock::Stream& stream, const Functor& functor, int64_t count) {
  Stream::Of(stream).Map(MapFunctors::NumberOf<Functor>(), &functor, count);
}

// `width` is how many members of a team would have work.
template <typename Functor>
void Rows(oarlock::Stream& stream, const Functor& functor, int64_t count, int64_t width) {
  Stream::Of(stream).Rows(RowFunctors::NumberOf<Functor>(), &functor, count, width);
}

}  // namespace oarlock::cuda
