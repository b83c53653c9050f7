// What Gauss-Newton needs of projection beside its gradient, for Gaussians in their stored form.
#pragma once

#include "blending_curvature.h"
#include "forms.h"
#include "harmonics.h"

namespace impasto {

// Every parameter but the SH.
template <class S>
struct Stored {
  Vec3<S> mean, log_scale;
  Quat<S> quat;
  S opacity_logit;

  IMPASTO_INLINE Parametrised<S> activated() const {
    return {Form::kStored, mean, log_scale, quat, opacity_logit};
  }

  IMPASTO_INLINE void add_product(S factor, const Stored& a, const Stored& b) {
    mean = mean + factor * (a.mean * b.mean);
    log_scale = log_scale + factor * (a.log_scale * b.log_scale);
    quat = {quat.w + factor * (a.quat.w * b.quat.w), quat.x + factor * (a.quat.x * b.quat.x),
            quat.y + factor * (a.quat.y * b.quat.y), quat.z + factor * (a.quat.z * b.quat.z)};
    opacity_logit = opacity_logit + factor * (a.opacity_logit * b.opacity_logit);
  }
};

template <int K, class S>
IMPASTO_INLINE Splat<S> splat_change(const RasterSettings& raster, const Stored<S>& at, const S* sh,
                                     const Stored<S>& change, const S* sh_change) {
  using D = Dual<S>;
  const auto pair = [](Vec3<S> a, Vec3<S> b) {
    return Vec3<D>{{a.x, b.x}, {a.y, b.y}, {a.z, b.z}};
  };
  const Quat<S>&q = at.quat, &dq = change.quat;
  const Gaussian<D> gaussian = Stored<D>{pair(at.mean, change.mean),
                                         pair(at.log_scale, change.log_scale),
                                         {{q.w, dq.w}, {q.x, dq.x}, {q.y, dq.y}, {q.z, dq.z}},
                                         {at.opacity_logit, change.opacity_logit}}
                                   .activated()
                                   .gaussian;
  D coefficients[3 * K];
  IMPASTO_UNROLL
  for (int i = 0; i < 3 * K; ++i) coefficients[i] = {sh[i], sh_change[i]};
  Splat<D> s = Projection<D>(raster, gaussian).splat;
  Shading<K, D>(raster.offset_from_eye(gaussian.mean), coefficients).set_colour(s);
  return {s.x.slope,
          s.y.slope,
          s.ux.slope,
          s.uy.slope,
          s.vy.slope,
          s.opacity.slope,
          {s.colour.x.slope, s.colour.y.slope, s.colour.z.slope},
          s.depth.slope};
}

// The diagonal of Jᵀ·curvature·J, where J is the splat's Jacobian. Each of its rows is one backward
// pass. The SH's part goes to `sh_diagonal`.
template <int K, class S>
IMPASTO_INLINE Stored<S> gauss_newton_diagonal(const RasterSettings& raster, const Stored<S>& at,
                                               const S* sh, const Curvature<S>& curvature,
                                               S* sh_diagonal) {
  const Parametrised<S> source = at.activated();
  const Projection<S> projection(raster, source.gaussian);
  const Shading<K, S> shading(raster.offset_from_eye(at.mean), sh);
  Stored<S> rows[kCurvedColumns] = {}, diagonal{};
  IMPASTO_UNROLL
  for (int i = 0; i < kCurvedColumns; ++i) {
    const auto is = [i](int column) { return S(i == column ? 1.f : 0.f); };
    Splat<S> unit{is(0), is(1), is(2), is(3), is(4), is(5), {is(6), is(7), is(8)}, S(0.f)};
    if (i < kShapeColumns) {
      PoseGradient<S> unused;
      const Gaussian<S> d = projection.backward(raster, source.gaussian, unit, {}, unused);
      rows[i] = {d.mean, source.scale_gradient(d), source.quat_gradient(d),
                 source.opacity_gradient(d)};
    } else {
      S d_sh[3 * K];
      rows[i].mean = shading.backward(sh, unit, d_sh);
      IMPASTO_UNROLL
      for (int k = 0; k < K; ++k) {
        const int at = 3 * k + i % 3;
        sh_diagonal[at] = d_sh[at] * d_sh[at] * curvature(i, i);
      }
    }
    IMPASTO_UNROLL
    for (int j = 0; j < kCurvedColumns; ++j)
      if (j <= i) diagonal.add_product((j == i ? 1.f : 2.f) * curvature(i, j), rows[i], rows[j]);
  }
  return diagonal;
}

}  // namespace impasto
