// Adam on one float of a parameter.
#pragma once

#include "device.h"

#include "adam.h"

namespace impasto {

// Passed by value, which spares a copy to the device at each step. A warp reads arguments one
// address at a time, so kernels first share them; a barrier must follow.
struct Rates {
  static constexpr int kColumns = 64;
  float of_column[kColumns];

  IMPASTO_INLINE void share(Rates& shared) const {
    if (threadIdx.x < kColumns) shared.of_column[threadIdx.x] = of_column[threadIdx.x];
  }
};

struct PooledMoments {
  float of_column[kPooledWidth];
};

struct Parameter {
  float *values, *first, *second;

  struct State {
    float value, first, second;
  };

  IMPASTO_INLINE State load(int64 at) const { return {values[at], first[at], second[at]}; }

  IMPASTO_INLINE void step(int64 at, State state, float gradient, float rate, Betas betas) const {
    adam_update(state.value, state.first, state.second, gradient, rate, betas);
    values[at] = state.value, first[at] = state.first, second[at] = state.second;
  }
};

}  // namespace impasto
