// The plane that stands for a Gaussian in one view, as in RaDe-GS (Zhang et al., 2024).
//
// Near the ray through its centre, each ray is densest on the plane whose normal is Σ⁻¹·offset. A
// flat Gaussian lies in that plane, and a round one faces the camera.
#pragma once

#include "projection.h"

namespace impasto {

// In the camera's coordinates, normal · x + distance = 0. The normal faces the camera.
template <class S>
struct Plane {
  Vec3<S> normal;
  S distance;
};

template <class S>
struct PlaneProjection {
  IMPASTO_INLINE PlaneProjection(const RasterSettings& raster, const Gaussian<S>& gaussian)
      : offset(raster.offset_from_eye(gaussian.mean)) {
    // Only directions matter. So the factor is scaled to stay in range, and its cofactors stand in
    // for its inverse, which a flat Gaussian may lack.
    const auto [x, y, z] = gaussian.factor;
    shrink = 1.f / square_root(dot(x, x) + dot(y, y) + dot(z, z));
    factor = {shrink * x, shrink * y, shrink * z};
    cofactors = {cross(factor.y, factor.z), cross(factor.z, factor.x), cross(factor.x, factor.y)};
    const S distance = square_root(dot(offset, offset));
    whitened = (1.f / distance) * (offset * cofactors);
    const Vec3<S> away = cofactors * whitened;
    const S inverse_length = 1.f / square_root(dot(away, away) + kLeastSquaredLength);
    normal = (0.f - inverse_length) * away;
    by_length = inverse_length, by_distance = 1.f / distance;
  }

  IMPASTO_INLINE Plane<S> plane(const RasterSettings& raster) const {
    return {raster.rotation<S>() * normal, 0.f - dot(normal, offset)};
  }

  IMPASTO_INLINE Gaussian<S> backward(const RasterSettings& raster, const Plane<S>& d) const {
    const Vec3<S> d_normal = d.normal * raster.rotation<S>() - d.distance * offset;
    const Vec3<S> d_away = by_length * (dot(normal, d_normal) * normal - d_normal);
    const Vec3<S> d_whitened = by_distance * (d_away * cofactors);
    const auto [x, y, z] = outer(d_away, whitened) + outer(offset, d_whitened);
    return {cofactors * d_whitened - d.distance * normal,
            {shrink * (cross(y, factor.z) + cross(factor.y, z)),
             shrink * (cross(z, factor.x) + cross(factor.z, x)),
             shrink * (cross(x, factor.y) + cross(factor.x, y))},
            S(0.f)};
  }

 private:
  static constexpr float kLeastSquaredLength = 1e-30f;

  Vec3<S> offset, whitened, normal;
  Mat3<S> factor, cofactors;
  S shrink, by_length, by_distance;
};

}  // namespace impasto
