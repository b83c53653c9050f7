// What a rendered value is compared with. core/view.py has the same in torch, with its reasons.
#pragma once

#include "scalar.h"

namespace impasto {

// The floats of `View.target_values`.
struct TargetSettings {
  float gains[3], background[3];
  float clipped;  // the level from which a pixel says only that the scene is at least so bright
};

// `level` and `alpha` are from 0 to 255.
template <class S, class Mask>
IMPASTO_INLINE S target_value(S rendered, S level, S alpha, Mask kept, float gain, float background,
                              float clipped) {
  const S exposed = level * (1.f / 255) * gain, clearness = (255.f - alpha) * (1.f / 255);
  const S at_least = select(minimum(level, alpha) >= clipped, minimum(rendered, S(1.f)), S(0.f));
  const S colour = maximum(exposed, at_least);
  return select(kept, colour + clearness * (background - colour), rendered);
}

}  // namespace impasto
