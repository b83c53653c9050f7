// The backward pass of blending, from the gradients of a tile's pixels on.
#pragma once

#include "slots.h"

namespace impasto {

using GradientSlots = Slots<Moments<Floats>>;

struct TileGradient {
  TilePlane colour[3], depth;
  TilePlane behind;  // each finished pixel dotted with its gradient
};

template <bool kDepth, bool kAbsgrad>
IMPASTO_INLINE void walk_backward(const float* splats, const Tile& tile, TileGradient& d,
                                  TilePlane& light, const GradientSlots slots) {
  tile.walk(splats, light, [&](const Tile::Stroke& stroke) {
    slots.fill(stroke, [&](Moments<Floats>& sums) {
      stroke.for_each_vector([&](int i, const Sample<Floats>& sample) {
        const Vec3<Floats> d_colour{d.colour[0][i], d.colour[1][i], d.colour[2][i]};
        Floats shade = dot(stroke.colour, d_colour);
        if constexpr (kDepth) shade = shade + stroke.depth * d.depth[i];
        const Floats weight =
            sums.add<kAbsgrad>(sample, stroke.brush.shear, shade, light[i], d.behind[i]);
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
