// View-dependent colour: max(0, 0.5 + Σ Y_k(direction) · sh_k), for real spherical harmonics Y.
#pragma once

#include "dual.h"
#include "scalar.h"
#include "splat.h"

namespace impasto {

constexpr float kConstantHarmonic = 0.282094792f;

// Y_1 to Y_{K−1} of a unit vector, with the signs that 3DGS files assume. basis[0] is left alone.
template <int K, class S>
IMPASTO_INLINE void varying_harmonics(S x, S y, S z, S* basis) {
  if constexpr (K > 1) {
    basis[1] = -0.488602512f * y;
    basis[2] = 0.488602512f * z;
    basis[3] = -0.488602512f * x;
  }
  if constexpr (K > 4) {
    const S xx = x * x, yy = y * y, zz = z * z, xy = x * y;
    basis[4] = 1.09254843f * xy;
    basis[5] = -1.09254843f * (y * z);
    basis[6] = 0.315391565f * (3.f * zz - 1.f);
    basis[7] = -1.09254843f * (x * z);
    basis[8] = 0.546274215f * (xx - yy);
    if constexpr (K > 9) {
      basis[9] = -0.590043590f * (y * (3.f * xx - yy));
      basis[10] = 2.89061144f * (xy * z);
      basis[11] = -0.457045799f * (y * (5.f * zz - 1.f));
      basis[12] = 0.373176333f * (z * (5.f * zz - 3.f));
      basis[13] = -0.457045799f * (x * (5.f * zz - 1.f));
      basis[14] = 1.44530572f * (z * (xx - yy));
      basis[15] = -0.590043590f * (x * (xx - 3.f * yy));
    }
  }
}

// Calls `body` with the number of SH coefficients as a compile-time constant.
template <class Body>
IMPASTO_INLINE void with_sh_count(int degree, const Body& body) {
  if (degree == 0) return body(Constant<1>{});
  if (degree == 1) return body(Constant<4>{});
  if (degree == 2) return body(Constant<9>{});
  body(Constant<16>{});
}

// A Gaussian's colour along `offset`, which points to it from the eye. `sh` holds K triples of red,
// green and blue. A colour that is not finite makes its splat transparent, with no gradient.
template <int K, class S>
struct Shading {
  IMPASTO_INLINE Shading(Vec3<S> offset, const S* sh) {
    inverse_distance = 1.f / square_root(dot(offset, offset));
    direction = inverse_distance * offset;
    basis[0] = S(kConstantHarmonic);
    varying_harmonics<K>(direction.x, direction.y, direction.z, basis);
    colour = {S(0.5f), S(0.5f), S(0.5f)};
    IMPASTO_UNROLL
    for (int k = 0; k < K; ++k) colour = colour + basis[k] * triple(sh, k);
  }

  IMPASTO_INLINE void set_colour(Splat<S>& splat) const {
    splat.colour = where_lit(colour);
    splat.opacity = select(has_colour(colour), splat.opacity, S(0.f));
  }

  // Writes the gradient of `sh`, perhaps over `sh` itself, and returns that of `offset`.
  IMPASTO_INLINE Vec3<S> backward(const S* sh, Splat<S>& d_splat, S* d_sh) const {
    d_splat.opacity = select(has_colour(colour), d_splat.opacity, S(0.f));
    const Vec3<S> d_colour = where_lit(d_splat.colour);
    S d_basis[K];
    IMPASTO_UNROLL
    for (int k = 0; k < K; ++k) {
      d_basis[k] = dot(triple(sh, k), d_colour);
      d_sh[3 * k] = basis[k] * d_colour.x;
      d_sh[3 * k + 1] = basis[k] * d_colour.y;
      d_sh[3 * k + 2] = basis[k] * d_colour.z;
    }
    const Vec3<S> d_direction{slope_along(1.f, 0.f, 0.f, d_basis),
                              slope_along(0.f, 1.f, 0.f, d_basis),
                              slope_along(0.f, 0.f, 1.f, d_basis)};
    return zero_unless(has_colour(colour),
                       inverse_distance * (d_direction - dot(d_direction, direction) * direction));
  }

 private:
  S inverse_distance;
  Vec3<S> direction;
  Vec3<S> colour;  // before the clamp at zero
  S basis[K];

  IMPASTO_INLINE Vec3<S> where_lit(Vec3<S> a) const {
    const auto finite = has_colour(colour);
    return {select(finite & (colour.x > 0.f), a.x, S(0.f)),
            select(finite & (colour.y > 0.f), a.y, S(0.f)),
            select(finite & (colour.z > 0.f), a.z, S(0.f))};
  }

  static IMPASTO_INLINE Vec3<S> triple(const S* sh, int k) {
    return {sh[3 * k], sh[3 * k + 1], sh[3 * k + 2]};
  }

  IMPASTO_INLINE S slope_along(float x, float y, float z, const S* d_basis) const {
    Dual<S> moving[K];
    varying_harmonics<K, Dual<S>>({direction.x, S(x)}, {direction.y, S(y)}, {direction.z, S(z)},
                                  moving);
    S sum(0.f);
    IMPASTO_UNROLL
    for (int k = 1; k < K; ++k) sum = sum + moving[k].slope * d_basis[k];
    return sum;
  }
};

}  // namespace impasto
