// Every functor. Its place in a list is how the back end's library knows it.
#pragma once

#include "kernels/cuda/functors/blend.h"
#include "kernels/cuda/functors/chain.h"
#include "kernels/cuda/functors/copies.h"
#include "kernels/cuda/functors/mask.h"
#include "kernels/cuda/functors/picks.h"
#include "kernels/cuda/functors/rows.h"

namespace oarlock::cuda {

template <typename... Functors>
struct FunctorList {
  static_assert(((std::is_trivially_copyable_v<Functors> && sizeof(Functors) <= 4000) && ...));

  template <typename Functor>
  static constexpr int NumberOf() {
    static_assert((std::is_same_v<Functor, Functors> || ...), "add the functor to all.h");
    int number = 0;
    static_cast<void>(((++number, std::is_same_v<Functor, Functors>) || ...));
    return number - 1;
  }

  // Calls `visit` with the functor of that number, which lies at `functor`.
  template <typename Visit>
  static void With(int number, const void* functor, const Visit& visit) {
    ((number-- == 0 ? visit(*static_cast<const Functors*>(functor)) : void()), ...);
  }
};

using MapFunctors = FunctorList<MapChain<float>, MapChain<int64_t>, ReduceChain<float>,
                                ReduceChain<int64_t>, Fill, Copy, Transpose, Triangle, Locate,
                                Gather, SumPicks, Blend, DrawMask, Scan<float>, Scan<int64_t>>;
using RowFunctors =
    FunctorList<FinishReduction<double>, FinishReduction<int64_t>, Softmax, SoftmaxGradient,
                LayerNorm, LayerNormGradient, Search<float>, Search<int64_t>>;

}  // namespace oarlock::cuda
