// One splat over a vector of pixels, in rough tiles. Its α is within 3.1% of the true one.
//
// A float whose bits are read as a fixed-point number is a piecewise linear logarithm. So 2^x is
// nearly x in fixed point, read as a float (Schraudolph, 1999).
#pragma once

#include "simd.h"

#include "math/blending.h"

namespace impasto {

struct RoughSample {
  Floats u, v, alpha, odds;

  // `peak` is that of `peak_of`.
  IMPASTO_INLINE RoughSample(Floats scaled_u, Floats scaled_v, Floats peak)
      : u(scaled_u), v(scaled_v) {
    alpha = RawFloats(Words(maximum(peak - v * v - u * u, kFixedPoint).raw) << 9);
    odds = alpha * rough_reciprocal(1.f - alpha);
  }

  // The chords of 2^x lie up to 0.086 octaves above it, so half of that is taken off. It also keeps
  // α below kMostAlpha.
  static IMPASTO_INLINE Floats peak_of(Floats log2_opacity) {
    return minimum(log2_opacity, 0.f) + (kFixedPoint + 127.f - 0.043f);
  }

  IMPASTO_INLINE Floats unless_capped(Floats gradient) const { return gradient; }

 private:
  static constexpr float kFixedPoint = 512.f;  // adding it leaves 14 bits after the point
};

}  // namespace impasto
