// Adam without bias correction: rows are stepped at different times, so they share no step count.
#pragma once

#include "scalar.h"

namespace impasto {

constexpr float kAdamEpsilon = 1e-15f;

struct Betas {
  float first, second;
};

template <class S>
IMPASTO_INLINE void adam_update(S& value, S& first, S& second, S gradient, S rate, Betas betas) {
  first = betas.first * first + (1.f - betas.first) * gradient;
  second = betas.second * second + (1.f - betas.second) * gradient * gradient;
  value = value - rate * first / (square_root(second) + kAdamEpsilon);
}

}  // namespace impasto
