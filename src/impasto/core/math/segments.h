// What a stretch of a ray adds to it, and the one associative rule that joins two stretches.
// A sample is a segment too, so the same rule composites samples, cells and processes.
#pragma once

#include "harmonics.h"
#include "marching.h"

namespace impasto {

constexpr float kMostLogDensity = 15.f;

template <class S>
struct Segment {
  S transmittance;
  Vec3<S> light;
  S weight, distance, distortion;

  static IMPASTO_INLINE Segment clear() {
    return {S(1.f), {S(0.f), S(0.f), S(0.f)}, S(0.f), S(0.f), S(0.f)};
  }
};

template <class S>
IMPASTO_INLINE S apartness(const Segment<S>& front, const Segment<S>& back) {
  return front.weight * back.distance - front.distance * back.weight;
}

template <class S>
IMPASTO_INLINE Segment<S> join(const Segment<S>& front, const Segment<S>& back) {
  const S t = front.transmittance;
  return {t * back.transmittance, front.light + t * back.light, front.weight + t * back.weight,
          front.distance + t * back.distance,
          front.distortion + t * (t * back.distortion + 2.f * apartness(front, back))};
}

template <class S>
IMPASTO_INLINE void join_backward(const Segment<S>& front, const Segment<S>& back,
                                  const Segment<S>& d, Segment<S>& d_front, Segment<S>& d_back) {
  const S t = front.transmittance, pair = 2.f * t * d.distortion;
  d_front = {d.transmittance * back.transmittance + dot(d.light, back.light) +
                 d.weight * back.weight + d.distance * back.distance +
                 2.f * d.distortion * (t * back.distortion + apartness(front, back)),
             d.light, d.weight + pair * back.distance, d.distance - pair * back.weight,
             d.distortion};
  d_back = {t * d.transmittance, t * d.light, t * d.weight - pair * front.distance,
            t * d.distance + pair * front.weight, t * t * d.distortion};
}

// A network's outputs for a sample: the logarithm of its density, then K triples of SH.
template <int K, class S>
struct Outputs {
  S log_density;
  Vec3<S> sh[K];
};

template <class Body>
IMPASTO_INLINE void with_field_sh_count(int degree, const Body& body) {
  if (degree == 0) return body(Constant<1>{});
  if (degree == 1) return body(Constant<4>{});
  body(Constant<9>{});
}

template <int K, class S>
struct Basis {
  IMPASTO_INLINE explicit Basis(Vec3<S> direction) {
    of[0] = S(1.f);  // and not Y₀, so that the constant colour learns as fast as the density
    varying_harmonics<K>(direction.x, direction.y, direction.z, of);
  }
  S of[K];
};

template <int K, class S>
struct FieldSample {
  IMPASTO_INLINE FieldSample(const Outputs<K, S>& outputs, const Basis<K, S>& basis, Span<S> span)
      : span(span) {
    Vec3<S> sum = outputs.sh[0];
    IMPASTO_UNROLL
    for (int k = 1; k < K; ++k) sum = sum + basis.of[k] * outputs.sh[k];
    colour = {sigmoid(sum.x), sigmoid(sum.y), sigmoid(sum.z)};
    thickness = span.length * exponential(minimum(outputs.log_density, S(kMostLogDensity)));
    // 1 − e^−τ cancels for thin samples, of which a ray has many.
    const S series = thickness * (1.f - thickness * (0.5f - thickness * (1.f / 6)));
    alpha = select(thickness < 0.03f, series, 1.f - exponential(-thickness));
  }

  IMPASTO_INLINE Segment<S> segment() const {
    return {1.f - alpha, alpha * colour, alpha, alpha * span.distance,
            alpha * alpha * span.length * (1.f / 3)};
  }

  S thickness, alpha;
  Vec3<S> colour;
  Span<S> span;
};

// Takes a ray's samples from the front, knowing their `whole` and its gradient `d`.
template <int K, class S>
struct CompositeBackward {
  IMPASTO_INLINE CompositeBackward(const Segment<S>& whole, const Segment<S>& d)
      : whole(whole),
        d(d),
        behind(d.transmittance * whole.transmittance + dot(d.light, whole.light) +
               d.weight * whole.weight + d.distance * whole.distance +
               2.f * d.distortion * whole.distortion) {}

  // A density at its limit keeps its gradient, so that it can come down again.
  IMPASTO_INLINE Outputs<K, S> next(const FieldSample<K, S>& sample, const Basis<K, S>& basis) {
    const S w = passed.transmittance * sample.alpha, s = sample.span.distance;
    const Segment<S> before = passed;
    passed = join(passed, sample.segment());
    const S spread = s * (before.weight + passed.weight - whole.weight) -
                     (before.distance + passed.distance - whole.distance);
    const S d_w = dot(d.light, sample.colour) + d.weight + d.distance * s +
                  2.f * d.distortion * (spread + w * sample.span.length * (1.f / 3));
    behind = behind - w * d_w;
    // `behind` is a difference, and once no light is left it holds only rounding, which a thick
    // sample would magnify.
    const S d_thickness =
        select(passed.transmittance > 1e-6f, passed.transmittance * d_w - behind, S(0.f));
    const Vec3<S> d_sum = w * (d.light * (sample.colour - sample.colour * sample.colour));
    Outputs<K, S> gradient;
    gradient.log_density = sample.thickness * d_thickness;
    IMPASTO_UNROLL
    for (int k = 0; k < K; ++k) gradient.sh[k] = basis.of[k] * d_sum;
    return gradient;
  }

 private:
  Segment<S> whole, d, passed = Segment<S>::clear();
  S behind;  // Σ w·∂L/∂w over the samples yet to come, and the final transmittance's part
};

}  // namespace impasto
