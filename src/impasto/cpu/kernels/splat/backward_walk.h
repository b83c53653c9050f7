// The backward pass of blending, from the gradients of a tile's pixels on.
#pragma once

#include "splat/slots.h"

namespace impasto {

using GradientSlots = Slots<Moments<Floats>>;

struct TileGradient {
  TilePlane colour[3], depth;
  TilePlane behind;  // each finished pixel dotted with its gradient
};

template <bool kDepth, bool kAbsgrad, class Kind = Sample<Floats>>
IMPASTO_INLINE void walk_backward(const float* splats, const Tile& tile, TileGradient& d,
                                  TilePlane& transmittance, const GradientSlots slots) {
  tile.walk<Kind>(splats, transmittance, [&](const Tile::Intersection& isect) {
    slots.fill(isect, [&](Moments<Floats>& sums) {
      isect.for_each_vector<Kind>([&](int i, const Kind& sample) {
        const Vec3<Floats> d_colour{d.colour[0][i], d.colour[1][i], d.colour[2][i]};
        Floats shade = dot(isect.colour, d_colour);
        if constexpr (kDepth) shade = shade + isect.depth * d.depth[i];
        const auto [weight, d_log_alpha] = share_of(sample, shade, transmittance[i], d.behind[i]);
        sums.add<kAbsgrad>(sample, isect.falloff.shear, d_log_alpha);
        sums.d_colour = sums.d_colour + weight * d_colour;
        if constexpr (kDepth) sums.d_depth = sums.d_depth + weight * d.depth[i];
      });
    });
  });
}

inline void gather_gradients(const GradientSlots& slots, const float* splats, const Tiles& tiles,
                             float* d_splats, int threads) {
  slots.gather(
      splats, tiles.splat_count(), d_splats, threads,
      [](const Moments<Floats>& sums, const Splat<Floats>& splat) { return sums.gradient(splat); });
}

}  // namespace impasto
