// What a rendered value is compared with. core/view.py has the same in torch, with its reasons.
#pragma once

#include "scalar.h"
#include "splat.h"

namespace impasto {

// The floats of `intrinsics_values`.
struct Intrinsics {
  float cx, cy, inverse_fx, inverse_fy, width, height;

  template <class S>
  IMPASTO_INLINE S squared_slope(S x, S y) const {
    const S across = (clamp(x, 0.f, width) - cx) * inverse_fx;
    const S down = (clamp(y, 0.f, height) - cy) * inverse_fy;
    return across * across + down * down;
  }
};

// The floats of `View.target_values`.
struct TargetSettings {
  float gains[3], background[3];
  float clipped;  // the level from which a pixel says only that the scene is at least so bright
  float vignetting;
  Intrinsics intrinsics;

  // The factor on the gains at a pixel.
  template <class S>
  IMPASTO_INLINE S brightening(S column, S row) const {
    return 1.f + vignetting * intrinsics.squared_slope(column + 0.5f, row + 0.5f);
  }
};

// One splat's terms of `gain_gradient` in ops/interfaces/splat.py.
template <class S>
struct GainGradient {
  Vec3<S> colour;
  S radial;

  IMPASTO_INLINE void add(const Splat<S>& splat, Vec3<S> d_colour, const Intrinsics& intrinsics) {
    colour = colour + splat.colour * d_colour;
    radial = radial + dot(splat.colour, d_colour) * intrinsics.squared_slope(splat.x, splat.y);
  }
};

// `level` and `alpha` are from 0 to 255.
template <class S, class Mask>
IMPASTO_INLINE S target_value(S rendered, S level, S alpha, Mask kept, S gain, float background,
                              float clipped) {
  const S exposed = level * (1.f / 255) * gain, clearness = (255.f - alpha) * (1.f / 255);
  const S at_least = select(minimum(level, alpha) >= clipped, minimum(rendered, S(1.f)), S(0.f));
  const S colour = maximum(exposed, at_least);
  return select(kept, colour + clearness * (background - colour), rendered);
}

}  // namespace impasto
