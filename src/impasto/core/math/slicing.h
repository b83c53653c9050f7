// A Gaussian in space and time, and the 3D one that it is at one moment. Time is the fourth axis.
#pragma once

#include "projection.h"

namespace impasto {

template <class S>
struct Vec4 {
  S at[4];

  IMPASTO_INLINE Vec3<S> space() const { return {at[0], at[1], at[2]}; }
  IMPASTO_INLINE S time() const { return at[3]; }
};

template <class S>
IMPASTO_INLINE Vec4<S> operator+(const Vec4<S>& a, const Vec4<S>& b) {
  return {{a.at[0] + b.at[0], a.at[1] + b.at[1], a.at[2] + b.at[2], a.at[3] + b.at[3]}};
}

template <class S>
IMPASTO_INLINE Vec4<S> operator*(const Vec4<S>& a, const Vec4<S>& b) {
  return {{a.at[0] * b.at[0], a.at[1] * b.at[1], a.at[2] * b.at[2], a.at[3] * b.at[3]}};
}

template <class S>
IMPASTO_INLINE Vec4<S> operator*(S scale, const Vec4<S>& a) {
  return {{scale * a.at[0], scale * a.at[1], scale * a.at[2], scale * a.at[3]}};
}

template <class S>
IMPASTO_INLINE S dot(const Vec4<S>& a, const Vec4<S>& b) {
  return dot(a.space(), b.space()) + a.time() * b.time();
}

template <class S>
struct Rotor {
  S scalar, xy, xz, yz, xt, yt, zt, pseudo;
};

// A rotation of four dimensions is the product of two that commute, each given by a unit
// quaternion: the rotor plus its dual (kSign = 1), and minus it. Making each of those a unit
// normalises the rotor.
template <int kSign, class S>
struct Isoclinic {
  Vec4<S> rows[4];

  IMPASTO_INLINE explicit Isoclinic(const Rotor<S>& r) {
    const Vec4<S> q{{r.scalar + k * r.pseudo, r.xy - k * r.zt, r.xz + k * r.yt, r.yz - k * r.xt}};
    inverse_length = 1.f / square_root(dot(q, q));
    unit = inverse_length * q;
    const S w = unit.at[0], a = unit.at[1], b = unit.at[2], c = unit.at[3];
    rows[0] = {{w, a, b, -k * c}};
    rows[1] = {{-a, w, c, k * b}};
    rows[2] = {{-b, -c, w, -k * a}};
    rows[3] = {{k * c, -k * b, k * a, w}};
  }

  IMPASTO_INLINE void add_gradient(const Vec4<S> (&d_rows)[4], Rotor<S>& d) const {
    const auto skew = [&](int i, int j) { return d_rows[i].at[j] - d_rows[j].at[i]; };
    const Vec4<S> d_unit{{d_rows[0].at[0] + d_rows[1].at[1] + d_rows[2].at[2] + d_rows[3].at[3],
                          skew(0, 1) - k * skew(2, 3), skew(0, 2) + k * skew(1, 3),
                          skew(1, 2) - k * skew(0, 3)}};
    const Vec4<S> q = inverse_length * (d_unit + -dot(d_unit, unit) * unit);
    d = {d.scalar + q.at[0], d.xy + q.at[1],     d.xz + q.at[2],     d.yz + q.at[3],
         d.xt - k * q.at[3], d.yt + k * q.at[2], d.zt - k * q.at[1], d.pseudo + k * q.at[0]};
  }

 private:
  static constexpr float k = kSign;
  S inverse_length;
  Vec4<S> unit;
};

// The row vector v times a matrix.
template <class S>
IMPASTO_INLINE Vec4<S> operator*(const Vec4<S>& v, const Vec4<S> (&rows)[4]) {
  return v.at[0] * rows[0] + v.at[1] * rows[1] + v.at[2] * rows[2] + v.at[3] * rows[3];
}

// The stored parameters but the SH, or their gradients.
template <class S>
struct Moving {
  Vec4<S> mean, log_scale;
  Rotor<S> rotor;
  S opacity_logit;
};

// False only where the slice is too faint to draw. No rotor can stretch a Gaussian further along
// time than its largest scale, so this reads none.
template <class S>
IMPASTO_INLINE auto may_be_alive(S mean_time, const Vec4<S>& log_scale, S time) {
  const S* s = log_scale.at;
  const S largest = exponential(maximum(maximum(s[0], s[1]), maximum(s[2], s[3])));
  const S age = time - mean_time;
  return age * age < (-2.f * kLn2 * kLog2LeastAlpha) * largest * largest;
}

// With M = R·diag(scale) and n its time row, velocity = M·n/|n|², and the slice's covariance is
// A·Aᵀ for A = M − velocity·nᵀ, which unlike a Schur complement cannot go indefinite. A's rows are
// at right angles to n, so the reflection that takes n to the time axis leaves them three columns.
template <class S>
struct Slice {
  Gaussian<S> gaussian;
  Vec3<S> velocity;

  IMPASTO_INLINE Slice(const Moving<S>& moving, S time) : left(moving.rotor), right(moving.rotor) {
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) scale.at[i] = exponential(moving.log_scale.at[i]);
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) m[i] = (left.rows[i] * right.rows) * scale;
    const Vec4<S>& n = m[3];
    inverse_variance = 1.f / dot(n, n);
    mirror = square_root(inverse_variance) * n;
    mirror_scale = -1.f / (1.f + absolute(mirror.time()));
    mirror.at[3] = mirror.time() + select(mirror.time() < 0.f, S(-1.f), S(1.f));
    velocity = inverse_variance * Vec3<S>{dot(m[0], n), dot(m[1], n), dot(m[2], n)};
    age = time - moving.mean.time();
    peak = sigmoid(moving.opacity_logit);
    gaussian = {
        moving.mean.space() + age * velocity,
        {reflected(m[0] + -velocity.x * n).space(), reflected(m[1] + -velocity.y * n).space(),
         reflected(m[2] + -velocity.z * n).space()},
        peak * exponential(-0.5f * age * age * inverse_variance)};
  }

  // The reflection is held, which is right for any loss that sees the factor only as a covariance.
  IMPASTO_INLINE Moving<S> backward(const Gaussian<S>& d, Vec3<S> d_velocity) const {
    const Vec4<S>& n = m[3];
    // The gradient of the covariance between space and time.
    const Vec3<S> d_cov = inverse_variance * (d_velocity + age * d.mean);
    const S d_log_opacity = d.opacity * gaussian.opacity, rate = age * inverse_variance;
    const S speeds[] = {velocity.x, velocity.y, velocity.z}, d_covs[] = {d_cov.x, d_cov.y, d_cov.z};
    const Vec3<S> d_factor[] = {d.factor.x, d.factor.y, d.factor.z};
    Vec4<S> d_m[4];
    d_m[3] = (d_log_opacity * rate * rate - 2.f * dot(d_cov, velocity)) * n;
    IMPASTO_UNROLL
    for (int i = 0; i < 3; ++i) {
      const Vec4<S> d_a = reflected({{d_factor[i].x, d_factor[i].y, d_factor[i].z, S(0.f)}});
      d_m[i] = d_a + d_covs[i] * n;
      d_m[3] = d_m[3] + d_covs[i] * m[i] + -speeds[i] * d_a;
    }

    Moving<S> result{{{d.mean.x, d.mean.y, d.mean.z, d_log_opacity * rate - dot(d.mean, velocity)}},
                     d_m[0] * m[0] + d_m[1] * m[1] + d_m[2] * m[2] + d_m[3] * m[3],
                     {},
                     d_log_opacity * (1.f - peak)};
    Vec4<S> d_left[4], d_right[4] = {};
    IMPASTO_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Vec4<S> d_rotation = d_m[i] * scale;
      IMPASTO_UNROLL
      for (int j = 0; j < 4; ++j) {
        d_left[i].at[j] = dot(d_rotation, right.rows[j]);
        d_right[j] = d_right[j] + left.rows[i].at[j] * d_rotation;
      }
    }
    left.add_gradient(d_left, result.rotor);
    right.add_gradient(d_right, result.rotor);
    return result;
  }

 private:
  Isoclinic<1, S> left;
  Isoclinic<-1, S> right;
  Vec4<S> scale, m[4], mirror;
  S inverse_variance, mirror_scale, age, peak;

  IMPASTO_INLINE Vec4<S> reflected(const Vec4<S>& v) const {
    return v + (mirror_scale * dot(v, mirror)) * mirror;
  }
};

}  // namespace impasto
