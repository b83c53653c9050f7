// A tile's colour, alpha and depth as they are blended.
#pragma once

#include "tile.h"

namespace impasto {

template <bool kDepth>
struct Canvas {
  TilePlane light, colour[3], depth;

  IMPASTO_INLINE Canvas() {
    for (TilePlane& plane : colour) plane.fill(0.f);
    if constexpr (kDepth) depth.fill(0.f);
  }

  // Returns the splat's weight in those pixels.
  IMPASTO_INLINE Floats paint(const Tile::Stroke& stroke, int i, const Sample<Floats>& sample) {
    const Floats weight = sample.alpha * light[i];
    light[i] = light[i] - weight;
    colour[0][i] = colour[0][i] + weight * stroke.colour.x;
    colour[1][i] = colour[1][i] + weight * stroke.colour.y;
    colour[2][i] = colour[2][i] + weight * stroke.colour.z;
    if constexpr (kDepth) depth[i] = depth[i] + weight * stroke.depth;
    return weight;
  }

  IMPASTO_INLINE void finish(const Tile& tile, int64_t plane_size, const float* background,
                             Planes image) {
    for (int c = 0; c < 3; ++c) {
      for (int i = 0; i < kTileVectors; ++i) colour[c][i] = colour[c][i] + light[i] * background[c];
      tile.write(colour[c], image.colour + c * plane_size);
    }
    for (Floats& pixels : light) pixels = 1.f - pixels;
    tile.write(light, image.alpha);
    if constexpr (kDepth) tile.write(depth, image.depth);
  }
};

}  // namespace impasto
