// Where a ray's samples lie. core/arrays/rays.py describes the space and the warped distance s.
#pragma once

#include "scalar.h"

namespace impasto {

constexpr float kMostSteps = 8e6f;  // float counts whole numbers exactly to twice this

template <class S>
struct Ray {
  Vec3<S> origin, direction;
  S phase, begin, end;
};

template <class S>
struct Span {
  S distance, length;
};

// The evenly spaced steps along one ray. S may hold many of them.
template <class S>
struct RayMarcher {
  IMPASTO_INLINE RayMarcher(const Ray<S>& ray, float step, float shell)
      : ray(ray), step(step), shell(shell), knee(1.f + square_root(dot(ray.origin, ray.origin))) {}

  // The first whole k at or beyond a distance is this, rounded up. Two stretches that meet share
  // the bound, so each sample falls in exactly one.
  IMPASTO_INLINE S steps_to(S distance) const {
    return clamp(distance / step - ray.phase, -kMostSteps, kMostSteps);
  }

  IMPASTO_INLINE S distance(S k) const { return (k + ray.phase) * step; }

  // In the unit cube, even for a ray that is not finite.
  IMPASTO_INLINE Vec3<S> point(S k) const {
    const S s = distance(k);
    const S t = minimum(s, knee) - 1.f + 1.f / (1.f - clamp(s - knee, 0.f, 0.9999f));
    const Vec3<S> x = ray.origin + t * ray.direction;
    const S reach = maximum(maximum(absolute(x.x), absolute(x.y)), absolute(x.z));
    const S nearness = 1.f / maximum(reach, S(1.f));
    const Vec3<S> u = (nearness * (0.5f - nearness * (0.5f * shell / (1.f + shell)))) * x;
    return {clamp(u.x + 0.5f, 0.f, 1.f), clamp(u.y + 0.5f, 0.f, 1.f), clamp(u.z + 0.5f, 0.f, 1.f)};
  }

  Ray<S> ray;
  float step, shell;
  S knee;
};

template <class S>
IMPASTO_INLINE auto voxel_of(Vec3<S> point, int side) {
  const float n = float(side);
  const auto along = [n](S u) { return to_words(minimum(u * n, S(n - 1.f))); };
  return along(point.x) + unsigned(side) * (along(point.y) + unsigned(side) * along(point.z));
}

IMPASTO_INLINE bool is_sampled(int k, int stride) { return (stride != 0) & !(k & (stride - 1)); }

}  // namespace impasto
