// Front-to-back compositing, a tile to a task.
#include "parallel.h"
#include "splat/tile_image.h"

namespace impasto {
namespace {

template <bool kDepth, class Kind>
void blend_tile(const float* splats, const Tile& tile, int64_t plane_size, const float* background,
                Layers image) {
  TileImage<kDepth> blended;
  tile.walk<Kind>(splats, blended.transmittance, [&](const Tile::Intersection& isect) {
    isect.for_each_vector<Kind>([&](int i, const Kind& sample) { blended.add(isect, i, sample); });
  });
  blended.finish(tile, plane_size, background, image);
}

}  // namespace

void blend(const float* splats, const Tiles& tiles, const float* background, Layers image,
           int threads) {
  constexpr std::array kKernels{blend_tile<false, Sample<Floats>>, blend_tile<true, Sample<Floats>>,
                                blend_tile<false, RoughSample>, blend_tile<true, RoughSample>};
  const auto kernel = kKernels[2 * tiles.cutoffs.is_rough() + bool(image.depth)];
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t i) {
    kernel(splats, Tile(tiles, tiles.busiest_first[i]), tiles.plane_size(), background, image);
  });
}

}  // namespace impasto
