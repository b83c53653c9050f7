// The covariance factor A = R(q) · diag(scale), so that Σ = A·Aᵀ.
#pragma once

#include "scalar.h"

namespace impasto {

template <class S>
struct Quat {
  S w, x, y, z;
};

template <class S>
struct Shape {
  Vec3<S> scale;
  S inverse_length;  // infinite for a zero quaternion, which makes the factor NaN
  Quat<S> unit;
  Mat3<S> rotation;

  Shape() = default;

  IMPASTO_INLINE Shape(Vec3<S> scales, Quat<S> q) : scale(scales) {
    inverse_length = 1.f / square_root(q.w * q.w + q.x * q.x + q.y * q.y + q.z * q.z);
    const S w = q.w * inverse_length, x = q.x * inverse_length;
    const S y = q.y * inverse_length, z = q.z * inverse_length;
    unit = {w, x, y, z};
    rotation = {{1.f - 2.f * (y * y + z * z), 2.f * (x * y - w * z), 2.f * (x * z + w * y)},
                {2.f * (x * y + w * z), 1.f - 2.f * (x * x + z * z), 2.f * (y * z - w * x)},
                {2.f * (x * z - w * y), 2.f * (y * z + w * x), 1.f - 2.f * (x * x + y * y)}};
  }

  IMPASTO_INLINE Mat3<S> factor() const {
    return {rotation.x * scale, rotation.y * scale, rotation.z * scale};
  }

  IMPASTO_INLINE Vec3<S> scale_gradient(const Mat3<S>& d_factor) const {
    return d_factor.x * rotation.x + d_factor.y * rotation.y + d_factor.z * rotation.z;
  }

  // Turning by a small angle ω moves each column a of A by ω × a, so the gradient of ω is the
  // torque Σ a × ∂L/∂a; and it moves the unit quaternion by ½ (0, ω) · q.
  IMPASTO_INLINE Quat<S> quat_gradient(const Mat3<S>& d_factor) const {
    const Mat3<S> a = factor();
    const Vec3<S> torque{dot(a.y, d_factor.z) - dot(a.z, d_factor.y),
                         dot(a.z, d_factor.x) - dot(a.x, d_factor.z),
                         dot(a.x, d_factor.y) - dot(a.y, d_factor.x)};
    const Vec3<S> turn = (2.f * inverse_length) * torque, axis{unit.x, unit.y, unit.z};
    const Vec3<S> vector = unit.w * turn + cross(turn, axis);
    return {-dot(turn, axis), vector.x, vector.y, vector.z};
  }
};

}  // namespace impasto
