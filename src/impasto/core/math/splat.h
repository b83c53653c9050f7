// A Gaussian on the screen, and the pixels that it can reach. core/arrays/splats.py has the layout.
#pragma once

#include "scalar.h"

namespace impasto {

constexpr int kSplatWidth = 10;
constexpr int kSplatGradientWidth = 12;  // then the sums of |∂L/∂x| and |∂L/∂y| over pixels
constexpr float kLeastAlpha = 1.f / 255.f;
constexpr float kLog2LeastAlpha = -7.99435344f;

// At an offset (dx, dy) from (x, y), α = opacity · exp(−(u² + v²)/2), where u = ux·dx + uy·dy and
// v = vy·dy. Unlike the conic's quadratic form, this does not cancel for long, thin splats.
template <class S>
struct Splat {
  S x, y, ux, uy, vy, opacity;
  Vec3<S> colour;
  S depth;
};

template <class S>
struct SplatGradient {
  Splat<S> splat;
  S absolute_x, absolute_y;
};

template <class S>
IMPASTO_INLINE auto has_colour(Vec3<S> colour) {
  return is_finite(colour.x + colour.y + colour.z);
}

// The ellipse u² + v² ≤ radius², outside which α is below the least that counts.
template <class S>
struct Footprint {
  S x, y, vy, inverse_ux;
  S shear;  // u = ux·dx + shear·v
  S radius, half_width, half_height;
  S leftmost_v;

  IMPASTO_INLINE explicit Footprint(const Splat<S>& splat, float log2_least_alpha = kLog2LeastAlpha)
      : x(splat.x), y(splat.y), vy(splat.vy), inverse_ux(1.f / splat.ux) {
    const S inverse_vy = 1.f / vy;
    shear = splat.uy * inverse_vy;
    const S headroom = log_two(maximum(splat.opacity, S(kLeastAlpha))) - log2_least_alpha;
    radius = square_root(maximum(2.f * kLn2 * headroom, S(0.f)));
    const S stretch = square_root(1.f + shear * shear);
    half_width = radius * stretch * inverse_ux;
    half_height = radius * inverse_vy;
    leftmost_v = shear * radius / stretch;
  }

  // The ellipse's extent in x between two heights; left > right where it does not reach them.
  // Its edges are convex in v, so each extreme lies at the v nearest to the whole ellipse's.
  IMPASTO_INLINE void span(S top, S bottom, S& left, S& right) const {
    const S low = (top - y) * vy, high = (bottom - y) * vy;
    const S at_left = minimum(maximum(leftmost_v, low), high);
    const S at_right = minimum(maximum(-leftmost_v, low), high);
    left = x - (shear * at_left + chord(at_left)) * inverse_ux;
    right = x - (shear * at_right - chord(at_right)) * inverse_ux;
    right = select((low <= radius) & (high >= -radius), right, S(-kLargestFloat));
  }

 private:
  IMPASTO_INLINE S chord(S v) const {
    return square_root(maximum(radius * radius - v * v, S(0.f)));
  }
};

// False for a splat that is too faint to draw, degenerate, or has a NaN or infinity in its shape.
template <class S>
IMPASTO_INLINE auto is_drawable(const Splat<S>& s, const Footprint<S>& footprint) {
  const S sum = s.x + s.y + s.ux + s.vy + s.opacity + s.depth;
  return (s.opacity > kLeastAlpha) & (s.ux > 0.f) & (s.vy > 0.f) &
         is_finite(sum + footprint.half_width + footprint.half_height);
}

// Of `count` cells of `size` pixels each, those with a pixel centre in [low, high] are the cells
// from floor(first_cell) up to, but not including, floor(end_cell).
template <class S>
IMPASTO_INLINE S first_cell(S low, float size, float count) {
  return clamp((low + 0.5f) * (1.f / size), 0.f, count);
}

template <class S>
IMPASTO_INLINE S end_cell(S high, float size, float count) {
  return clamp((high + (size - 0.5f)) * (1.f / size), 0.f, count);
}

}  // namespace impasto
