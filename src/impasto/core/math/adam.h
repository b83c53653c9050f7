// Adam without bias correction: rows are stepped at different times, so they share no step count.
#pragma once

#include "scalar.h"

namespace impasto {

constexpr float kAdamEpsilon = 1e-15f;

struct Betas {
  float first, second;
};

// Returns what a step is divided by.
template <class S>
IMPASTO_INLINE S update_second_moment(S& second, S square, Betas betas) {
  second = betas.second * second + (1.f - betas.second) * square;
  return square_root(second) + kAdamEpsilon;
}

template <class S>
IMPASTO_INLINE void adam_update(S& value, S& first, S& second, S gradient, S rate, Betas betas) {
  first = betas.first * first + (1.f - betas.first) * gradient;
  value = value - rate * first / update_second_moment(second, gradient * gradient, betas);
}

// Pooled moments are four floats a row: those of its first three columns, and then one second
// moment for all the others, which have no momentum.
constexpr int kPooledWidth = 4, kUnpooled = 3;

// What turns those others' gradients into steps at a rate of 1. `squares` is their sum of squares,
// and `width` counts all the columns that are stepped.
template <class S>
IMPASTO_INLINE S pooled_factor(S& second, S squares, int width, Betas betas) {
  if (width == kUnpooled) return S(0.f);
  return 1.f / update_second_moment(second, squares * (1.f / (width - kUnpooled)), betas);
}

}  // namespace impasto
