// The gradient of a splat's share of the overdraw. ops/interfaces/splat.py has the formula.
#pragma once

#include "scalar.h"
#include "splat.h"

namespace impasto {

template <class S>
IMPASTO_INLINE void add_overdraw_gradient(const Splat<S>& s, float weight, float largest_area,
                                          Splat<S>& d) {
  const S area = weight * minimum(1.f / (s.ux * s.vy), S(largest_area));
  const S opacity = maximum(s.opacity, S(kLeastAlpha));
  const S cost = area * kLn2 * (log_two(opacity) - kLog2LeastAlpha);
  d.opacity = d.opacity + area / opacity;
  d.ux = d.ux - cost / s.ux;
  d.vy = d.vy - cost / s.vy;
}

}  // namespace impasto
