// The backward pass of blending, a tile to a task.
#include "splat/backward_walk.h"

namespace impasto {
namespace {

template <bool kDepth, bool kAbsgrad, class Kind>
void backward_tile(const float* splats, const Tile& tile, int64_t plane_size, Layers image,
                   Layers d_image, GradientSlots slots) {
  TilePlane transmittance;  // holds each finished plane in turn, until the walk needs it
  TileGradient d;
  d.behind.fill(0.f);
  for (int c = 0; c < 3; ++c) {
    tile.prefetch(image.colour + c * plane_size);
    tile.prefetch(d_image.colour + c * plane_size);
  }
  const auto add_plane = [&](const float* plane, const float* gradient, TilePlane& to, float less) {
    tile.read(plane, transmittance);
    tile.read(gradient, to);
    for (int i = 0; i < kTileVectors; ++i)
      d.behind[i] = d.behind[i] + (transmittance[i] - less) * to[i];
  };
  // Alpha is 1 less what light is left: it acts as a background of −1 behind splats of 0.
  if (d_image.alpha) add_plane(image.alpha, d_image.alpha, d.colour[0], 1.f);
  if constexpr (kDepth) add_plane(image.depth, d_image.depth, d.depth, 0.f);
  for (int c = 0; c < 3; ++c)
    add_plane(image.colour + c * plane_size, d_image.colour + c * plane_size, d.colour[c], 0.f);
  walk_backward<kDepth, kAbsgrad, Kind>(splats, tile, d, transmittance, slots);
}

template <class Kind>
constexpr std::array kKernels{backward_tile<false, false, Kind>, backward_tile<false, true, Kind>,
                              backward_tile<true, false, Kind>, backward_tile<true, true, Kind>};

}  // namespace

void blend_backward(const float* splats, const Tiles& tiles, Layers image, Layers d_image,
                    bool absgrad, float* d_splats, int threads) {
  const GradientSlots slots(tiles);
  const auto kernels = tiles.cutoffs.is_rough() ? kKernels<RoughSample> : kKernels<Sample<Floats>>;
  const auto kernel = kernels[2 * bool(d_image.depth) + absgrad];
  parallel_for(threads, tiles.busiest_first.size(), [&](int64_t i) {
    kernel(splats, Tile(tiles, tiles.busiest_first[i]), tiles.plane_size(), image, d_image, slots);
  });
  gather_gradients(slots, splats, tiles, d_splats, threads);
}

}  // namespace impasto
