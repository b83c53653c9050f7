// Which 16×16 tiles a splat's ellipse touches, exactly.
#pragma once

#include "device.h"

#include "splat.h"

namespace impasto {

constexpr int kTileSize = 16;

// A row of splats is 40 bytes, so it comes in five loads of 8. The host checks their alignment.
IMPASTO_INLINE Splat<float> load_splat(const float* splats, int64 row) {
  struct alignas(8) Row {
    Splat<float> splat;
  };
  const Row loaded = reinterpret_cast<const Row*>(splats)[row];
  return loaded.splat;
}

// Calls visit(first, end) with the run of tiles that the splat touches in each row of tiles.
template <class Visit>
IMPASTO_INLINE void for_each_tile_run(const Splat<float>& splat, int width, int top, int bottom,
                                      const Visit& visit) {
  const Footprint<float> footprint(splat);
  if (!is_drawable(splat, footprint) || !has_colour(splat.colour)) return;
  const int across = (width + kTileSize - 1) / kTileSize;
  const int down = (bottom - top + kTileSize - 1) / kTileSize;
  const float y = footprint.y - top;
  const int end_row = int(end_cell(y + footprint.half_height, kTileSize, down));
  for (int row = int(first_cell(y - footprint.half_height, kTileSize, down)); row < end_row;
       ++row) {
    const float edge = float(top + row * kTileSize);
    float left, right;
    footprint.span(edge + 0.5f, edge + (kTileSize - 0.5f), left, right);
    const int first = int(first_cell(left, kTileSize, across));
    const int end = int(end_cell(right, kTileSize, across));
    if (first < end) visit(row * across + first, row * across + end);
  }
}

IMPASTO_INLINE int tiles_under(const Splat<float>& splat, int width, int top, int bottom) {
  int tiles = 0;
  for_each_tile_run(splat, width, top, bottom, [&](int first, int end) { tiles += end - first; });
  return tiles;
}

}  // namespace impasto
