// Front-to-back compositing, a tile to a task.
#include "parallel.h"
#include "tile.h"

namespace impasto {
namespace {

template <bool kDepth>
void blend_tile(const float* splats, const Tile& tile, int64_t plane_size, const float* background,
                Planes image) {
  TilePlane light, colour[3], depth;
  for (TilePlane& plane : colour) plane.fill(0.f);
  if constexpr (kDepth) depth.fill(0.f);

  tile.walk(splats, light, [&](const Tile::Stroke& stroke) {
    stroke.for_each_vector([&](int i, const Sample<Floats>& sample) {
      const Floats weight = sample.alpha * light[i];
      light[i] = light[i] - weight;
      colour[0][i] = colour[0][i] + weight * stroke.colour.x;
      colour[1][i] = colour[1][i] + weight * stroke.colour.y;
      colour[2][i] = colour[2][i] + weight * stroke.colour.z;
      if constexpr (kDepth) depth[i] = depth[i] + weight * stroke.depth;
    });
  });

  for (int c = 0; c < 3; ++c) {
    for (int i = 0; i < kTileVectors; ++i) colour[c][i] = colour[c][i] + light[i] * background[c];
    tile.write(colour[c], image.colour + c * plane_size);
  }
  for (Floats& pixels : light) pixels = 1.f - pixels;
  tile.write(light, image.alpha);
  if constexpr (kDepth) tile.write(depth, image.depth);
}

}  // namespace

void blend(const float* splats, const Tiles& tiles, const float* background, Planes image,
           int threads) {
  const auto kernel = image.depth ? blend_tile<true> : blend_tile<false>;
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t i) {
    kernel(splats, Tile(tiles, tiles.busiest_first[i]), tiles.plane_size(), background, image);
  });
}

}  // namespace impasto
