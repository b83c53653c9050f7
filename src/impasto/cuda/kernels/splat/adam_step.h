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

struct Parameter {
  float *values, *first, *second;

  IMPASTO_INLINE void step(int64 at, float gradient, float rate, Betas betas) const {
    float value = values[at], mean = first[at], square = second[at];
    adam_update(value, mean, square, gradient, rate, betas);
    values[at] = value, first[at] = mean, second[at] = square;
  }
};

}  // namespace impasto
