// Front-to-back compositing, a tile to a task.
#include "parallel.h"
#include "splat/tile_image.h"

namespace impasto {
namespace {

template <bool kDepth>
void blend_tile(const float* splats, const Tile& tile, int64_t plane_size, const float* background,
                Layers image) {
  TileImage<kDepth> blended;
  tile.walk(splats, blended.transmittance, [&](const Tile::Intersection& isect) {
    isect.for_each_vector(
        [&](int i, const Sample<Floats>& sample) { blended.add(isect, i, sample); });
  });
  blended.finish(tile, plane_size, background, image);
}

}  // namespace

void blend(const float* splats, const Tiles& tiles, const float* background, Layers image,
           int threads) {
  const auto kernel = image.depth ? blend_tile<true> : blend_tile<false>;
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t i) {
    kernel(splats, Tile(tiles, tiles.busiest_first[i]), tiles.plane_size(), background, image);
  });
}

}  // namespace impasto
