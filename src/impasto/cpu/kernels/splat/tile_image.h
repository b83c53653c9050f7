// A tile's colour, alpha and depth as they are blended.
#pragma once

#include "splat/tile.h"

namespace impasto {

template <bool kDepth>
struct TileImage {
  TilePlane transmittance, colour[3], depth;

  IMPASTO_INLINE TileImage() {
    for (TilePlane& plane : colour) plane.fill(0.f);
    if constexpr (kDepth) depth.fill(0.f);
  }

  // Returns the splat's weight in those pixels.
  IMPASTO_INLINE Floats add(const Tile::Intersection& isect, int i, const auto& sample) {
    const Floats weight = sample.alpha * transmittance[i];
    transmittance[i] = transmittance[i] - weight;
    colour[0][i] = colour[0][i] + weight * isect.colour.x;
    colour[1][i] = colour[1][i] + weight * isect.colour.y;
    colour[2][i] = colour[2][i] + weight * isect.colour.z;
    if constexpr (kDepth) depth[i] = depth[i] + weight * isect.depth;
    return weight;
  }

  IMPASTO_INLINE void finish(const Tile& tile, int64_t plane_size, const float* background,
                             Layers image) {
    for (int c = 0; c < 3; ++c) {
      for (int i = 0; i < kTileVectors; ++i)
        colour[c][i] = colour[c][i] + transmittance[i] * background[c];
      tile.write(colour[c], image.colour + c * plane_size);
    }
    for (Floats& pixels : transmittance) pixels = 1.f - pixels;
    tile.write(transmittance, image.alpha);
    if constexpr (kDepth) tile.write(depth, image.depth);
  }
};

}  // namespace impasto
