// One splat over one pixel, front to back in both passes.
#pragma once

#include "scalar.h"
#include "splat.h"

namespace impasto {

constexpr float kMostAlpha = 0.99f;
constexpr float kLeastTransmittance = 1e-4f;  // a pixel may stop below this

// With u and v multiplied by this, √(log₂e / 2), α = 2^(log₂ opacity − u² − v²).
constexpr float kExponentScale = 0.849321800f;

template <class S>
struct Sample {
  S u, v, alpha;
  S odds;  // α/(1 − α)

  IMPASTO_INLINE Sample(S scaled_u, S scaled_v, S log2_opacity) : u(scaled_u), v(scaled_v) {
    const S exponent = log2_opacity - v * v - u * u;
    const S capped = minimum(power_of_two(exponent), S(kMostAlpha));
    alpha = select(exponent >= kLog2LeastAlpha, capped, S(0.f));
    odds = alpha / (1.f - alpha);
  }

  static IMPASTO_INLINE S peak_of(S log2_opacity) { return log2_opacity; }

  IMPASTO_INLINE S unless_capped(S gradient) const {
    return select(alpha < kMostAlpha, gradient, S(0.f));
  }
};

// A splat as its pixels need it. x and y count whole pixels from a corner, such as a tile's.
template <class S>
struct Falloff {
  S corner_u, corner_v, ux, uy, vy, log2_opacity;
  S shear;  // uy / vy

  template <class Kind = Sample<S>>
  IMPASTO_INLINE Kind sample(S x, S y) const {
    return {corner_u + x * ux + y * uy, corner_v + y * vy, log2_opacity};
  }
};

template <class S>
IMPASTO_INLINE Falloff<S> falloff_of(const Splat<S>& s, float left, float top) {
  const S ux = kExponentScale * s.ux, uy = kExponentScale * s.uy, vy = kExponentScale * s.vy;
  const S dx = (left + 0.5f) - s.x, dy = (top + 0.5f) - s.y;
  return {ux * dx + uy * dy, vy * dy, ux, uy, vy, log_two(s.opacity), s.uy / s.vy};
}

// What `falloff_of` kept of a splat's shape and opacity.
template <class S>
IMPASTO_INLINE Splat<S> shape_of(const Falloff<S>& f) {
  constexpr float once = 1.f / kExponentScale;
  return {{}, {}, once * f.ux, once * f.uy, once * f.vy, power_of_two(f.log2_opacity), {}, {}};
}

// A splat's weight in a pixel, and ∂L/∂(ln α) there.
template <class S>
struct Share {
  S weight, d_log_alpha;
};

// `shade` is the splat's colour and depth dotted with the pixel's gradient. `behind` starts as the
// finished pixel dotted with its gradient, and loses each splat's share in turn.
template <class Kind, class S>
IMPASTO_INLINE Share<S> share_of(const Kind& sample, S shade, S& transmittance, S& behind) {
  const S weight = sample.alpha * transmittance;
  transmittance = transmittance - weight;
  behind = behind - weight * shade;
  return {weight, sample.unless_capped(weight * shade - sample.odds * behind)};
}

// Whether this splat takes the pixel's light below a half. The pixel then has no more use for any.
template <class S>
IMPASTO_INLINE auto passes_median(const Sample<S>& sample, S& transmittance) {
  const S left = transmittance - sample.alpha * transmittance;
  const auto passes = (transmittance > 0.f) & (left < 0.5f);
  transmittance = select(passes, S(0.f), left);
  return passes;
}

// Sums over the pixels of one splat. g is ∂L/∂(ln α); u and v carry kExponentScale.
template <class S>
struct Moments {
  S g, gu, gv, guu, guv, gvv;
  Vec3<S> d_colour;
  S d_depth;
  S absolute_x, absolute_y;

  template <bool kAbsgrad, class Kind>
  IMPASTO_INLINE void add(const Kind& sample, S shear, S d_log_alpha) {
    const S u = sample.u, v = sample.v;
    const S along_u = d_log_alpha * u, along_v = d_log_alpha * v;
    g = g + d_log_alpha;
    gu = gu + along_u;
    gv = gv + along_v;
    guu = guu + along_u * u;
    guv = guv + along_u * v;
    gvv = gvv + along_v * v;
    if constexpr (kAbsgrad) {
      absolute_x = absolute_x + absolute(along_u);
      absolute_y = absolute_y + absolute(shear * along_u + along_v);
    }
  }

  IMPASTO_INLINE SplatGradient<S> gradient(const Splat<S>& s) const {
    constexpr float once = 1.f / kExponentScale, twice = once * once;
    const S inverse_vy = 1.f / s.vy;
    return {{once * s.ux * gu, once * (s.uy * gu + s.vy * gv),
             -twice * (guu - s.uy * inverse_vy * guv) / s.ux, -twice * guv * inverse_vy,
             -twice * gvv * inverse_vy, g / s.opacity, d_colour, d_depth},
            once * s.ux * absolute_x,
            once * s.vy * absolute_y};
  }
};

}  // namespace impasto
