// SteepGS's splitting matrix, and the least eigenpair that says whether and where to split.
#pragma once

#include "projection.h"

namespace impasto {

// Σ over pixels of ∂L/∂α times the Hessian of α by the mean, with the screen covariance held.
// In whitened offsets z = (u, v), that Hessian is α·(zzᵀ − I), and the splat's gradient `d` already
// holds the sums of ∂L/∂(ln α) times 1 and zzᵀ.
template <class S>
IMPASTO_INLINE void add_splitting(const RasterSettings& raster, Vec3<S> mean, const Splat<S>& s,
                                  const Splat<S>& d, Symmetric<3, S>& total) {
  const Projection<S> projection(raster, {mean, {}, S(0.f)});
  const Vec3<S> by_u = s.ux * projection.jacobian_x + s.uy * projection.jacobian_y;
  const Vec3<S> by_v = s.vy * projection.jacobian_y;
  const S whole = s.opacity * d.opacity, uv = -s.vy * d.uy;
  const S uu = -(s.ux * d.ux + s.uy * d.uy) - whole, vv = -s.vy * d.vy - whole;
  const Mat3<S> m = outer(uu * by_u + uv * by_v, by_u) + outer(uv * by_u + vv * by_v, by_v);
  const S entries[] = {m.x.x, m.y.x, m.y.y, m.z.x, m.z.y, m.z.z};
  IMPASTO_UNROLL
  for (int i = 0; i < 6; ++i) total.packed[i] = total.packed[i] + entries[i];
}

template <class S>
struct Eigenpair {
  S value;
  Vec3<S> vector;
};

// By Jacobi's rotations, which need no care for repeated eigenvalues.
template <class S>
IMPASTO_INLINE Eigenpair<S> least_eigenpair(Symmetric<3, S> a) {
  constexpr int kSweeps = 5;
  constexpr float kTiny = 1e-30f;
  S size(kTiny);
  for (const S& entry : a.packed) size = maximum(absolute(entry), size);
  for (S& entry : a.packed) entry = entry / size;
  Vec3<S> axes[3] = {{1.f, 0.f, 0.f}, {0.f, 1.f, 0.f}, {0.f, 0.f, 1.f}};
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    IMPASTO_UNROLL
    for (int p = 0; p < 3; ++p) {
      const int q = (p + 1) % 3, r = (p + 2) % 3;
      const S off = a(p, q), gap = 0.5f * (a(q, q) - a(p, p));
      const S reach = absolute(gap) + square_root(gap * gap + off * off + kTiny);
      const S tangent = select(gap < 0.f, -off, off) / reach;
      const S cosine = 1.f / square_root(1.f + tangent * tangent), sine = tangent * cosine;
      const S with_p = a(r, p), with_q = a(r, q);
      a(p, p) = a(p, p) - tangent * off;
      a(q, q) = a(q, q) + tangent * off;
      a(p, q) = S(0.f);
      a(r, p) = cosine * with_p - sine * with_q;
      a(r, q) = sine * with_p + cosine * with_q;
      const Vec3<S> first = axes[p], second = axes[q];
      axes[p] = cosine * first - sine * second;
      axes[q] = sine * first + cosine * second;
    }
  }
  Eigenpair<S> least{a(0, 0), axes[0]};
  IMPASTO_UNROLL
  for (int i = 1; i < 3; ++i) {
    const auto lower = a(i, i) < least.value;
    const Vec3<S>&axis = axes[i], &kept = least.vector;
    least = {select(lower, a(i, i), least.value),
             {select(lower, axis.x, kept.x), select(lower, axis.y, kept.y),
              select(lower, axis.z, kept.z)}};
  }
  return {least.value * size, least.vector};
}

}  // namespace impasto
