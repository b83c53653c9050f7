// Lists splats by tile. The host sorts them by depth before, and the list by tile after.
#include "tiles.h"

using namespace impasto;

IMPASTO_KERNEL(256)
count_tiles(const float* splats, int64 count, int width, int top, int bottom, int* counts) {
  const int64 i = thread_index();
  if (i >= count) return;
  int tiles = 0;
  for_each_tile_run(load_row<Splat<float>>(splats, i), width, top, bottom,
                    [&](int first, int end) { tiles += end - first; });
  counts[i] = tiles;
}

// Splat order[i] fills the entries up to ends[i]. One of the two arrays of keys is null: the
// narrower the keys, the fewer passes their radix sort takes. Keys start out past the last tile, so
// an entry that is left over, should this kernel round otherwise than count_tiles, is never drawn.
IMPASTO_KERNEL(256)
list_tiles(const float* splats, const int64* order, const int64* ends, int64 count, int width,
           int top, int bottom, int64 capacity, short* narrow_keys, int* wide_keys, int* listed) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int splat = int(order[i]);
  const int64 limit = ends[i] < capacity ? ends[i] : capacity;
  int64 entry = i ? ends[i - 1] : 0;
  for_each_tile_run(load_row<Splat<float>>(splats, splat), width, top, bottom,
                    [&](int tile, int end) {
                      for (; tile < end && entry < limit; ++tile, ++entry) {
                        if (narrow_keys) narrow_keys[entry] = short(tile);
                        if (wide_keys) wide_keys[entry] = tile;
                        listed[entry] = splat;
                      }
                    });
}
