// What Gauss-Newton needs of blending beside its gradient: the change in a pixel as splats change,
// and each splat's own block of Kᵀ·diag(weights)·K, where K is the image's Jacobian.
#pragma once

#include "blending.h"

namespace impasto {

// A splat's change, with that of ln α as a polynomial: the transpose of Moments::gradient.
template <class S>
struct SplatTangent {
  S constant, by_u, by_v, by_uu, by_uv, by_vv;
  Vec3<S> colour;
};

template <class S>
IMPASTO_INLINE SplatTangent<S> tangent_of(const Splat<S>& s, const Splat<S>& change) {
  constexpr float once = 1.f / kExponentScale, twice = once * once;
  const S inverse_vy = 1.f / s.vy, widening = change.ux / s.ux;
  return {change.opacity / s.opacity,
          once * (s.ux * change.x + s.uy * change.y),
          once * s.vy * change.y,
          -twice * widening,
          twice * (s.uy * widening - change.uy) * inverse_vy,
          -twice * change.vy * inverse_vy,
          change.colour};
}

// A pixel and its change, front to back.
template <class S>
struct ChangingPixel {
  Vec3<S> colour, change;
  S brightening;  // the change in the logarithm of the light that is left

  IMPASTO_INLINE void add(const Sample<S>& sample, Vec3<S> rgb, const SplatTangent<S>& n,
                          S& transmittance) {
    const S u = sample.u, v = sample.v, weight = sample.alpha * transmittance;
    const S polynomial =
        n.constant + v * (n.by_v + v * n.by_vv) + u * (n.by_u + u * n.by_uu + v * n.by_uv);
    const S thickening = select(sample.alpha < kMostAlpha, polynomial, S(0.f));
    colour = colour + weight * rgb;
    change = change + weight * (n.colour + (thickening + brightening) * rgb);
    brightening = brightening - sample.odds * thickening;
    transmittance = transmittance - weight;
  }

  IMPASTO_INLINE void finish(Vec3<S> background, S transmittance) {
    colour = colour + transmittance * background;
    change = change + (transmittance * brightening) * background;
  }
};

constexpr int kShapeColumns = 6;  // a splat's columns before its colour
constexpr int kCurvedColumns = 9;

// A symmetric matrix over all of a splat's columns but its depth.
template <class S>
using Curvature = Symmetric<kCurvedColumns, S>;

// Sums over the pixels of one splat, each times monomials uⁱ·vʲ. With w the splat's weight in the
// pixel and p the derivative of a channel by ln α:
template <class S>
struct CurvatureMoments {
  S shape[15];                // weights·p² over all channels, for i + j ≤ 4
  S mixed[3][kShapeColumns];  // weights·p·w in each channel, for i + j ≤ 2
  Vec3<S> colour;             // weights·w²

  // `behind` starts as the finished pixel, and loses each splat's share in turn.
  IMPASTO_INLINE void add(const Sample<S>& sample, Vec3<S> rgb, Vec3<S> weights, S& transmittance,
                          Vec3<S>& behind) {
    const S u = sample.u, v = sample.v, weight = sample.alpha * transmittance;
    transmittance = transmittance - weight;
    behind = behind - weight * rgb;
    const Vec3<S> p = zero_unless(sample.alpha < kMostAlpha, weight * rgb - sample.odds * behind);
    const Vec3<S> lit = weight * weights, both = lit * p;
    const S low[] = {S(1.f), u, v, u * u, u * v, v * v}, squares = dot(weights * p, p);
    colour = colour + weight * lit;
    IMPASTO_UNROLL
    for (int i = 0; i < kShapeColumns; ++i) {
      mixed[0][i] = mixed[0][i] + both.x * low[i];
      mixed[1][i] = mixed[1][i] + both.y * low[i];
      mixed[2][i] = mixed[2][i] + both.z * low[i];
      shape[i] = shape[i] + squares * low[i];
    }
    const S uu = squares * low[3], vv = squares * low[5];
    const S high[] = {uu * u,      uu * v,      vv * u,      vv * v,     uu * low[3],
                      uu * low[4], uu * low[5], vv * low[4], vv * low[5]};
    IMPASTO_UNROLL
    for (int i = 0; i < 9; ++i) shape[kShapeColumns + i] = shape[kShapeColumns + i] + high[i];
  }

  // The gradient is a linear map B of the low monomials, so the shape's block is B·moments·Bᵀ.
  IMPASTO_INLINE Curvature<S> curvature(const Splat<S>& splat) const {
    constexpr int degree[] = {0, 1, 1, 2, 2, 2}, of_v[] = {0, 0, 1, 0, 1, 2};
    S half[kShapeColumns][kShapeColumns], line[kShapeColumns], mapped[kShapeColumns];
    IMPASTO_UNROLL
    for (int i = 0; i < kShapeColumns; ++i) {
      IMPASTO_UNROLL
      for (int j = 0; j < kShapeColumns; ++j)
        line[j] = shape[triangular(degree[i] + degree[j]) + of_v[i] + of_v[j]];
      to_columns(splat, line, half[i]);
    }
    const S diagonal[] = {colour.x, colour.y, colour.z};
    Curvature<S> result;
    IMPASTO_UNROLL
    for (int i = 0; i < kCurvedColumns; ++i) {
      const bool of_shape = i < kShapeColumns;
      IMPASTO_UNROLL
      for (int j = 0; j < kShapeColumns; ++j) line[j] = of_shape ? half[j][i] : mixed[i % 3][j];
      to_columns(splat, line, mapped);
      IMPASTO_UNROLL
      for (int j = 0; j < kCurvedColumns; ++j)
        if (j <= i) result(i, j) = j < kShapeColumns ? mapped[j] : j == i ? diagonal[i % 3] : 0.f;
    }
    return result;
  }

 private:
  static IMPASTO_INLINE void to_columns(const Splat<S>& splat, const S* m, S* columns) {
    const Splat<S> d =
        Moments<S>{m[0], m[1], m[2], m[3], m[4], m[5], {}, {}, {}, {}}.gradient(splat).splat;
    columns[0] = d.x, columns[1] = d.y, columns[2] = d.ux;
    columns[3] = d.uy, columns[4] = d.vy, columns[5] = d.opacity;
  }
};

}  // namespace impasto
