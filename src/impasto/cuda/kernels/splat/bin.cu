// Lists splats by tile. The host sorts them by depth before, and the list by tile after.
#include "splat/tiles.h"

using namespace impasto;

// Of splat order[i], or of splat i if `order` is null.
IMPASTO_KERNEL(256)
count_tiles(const float* splats, int64 count, int width, int top, int bottom, const int64* order,
            int64* counts) {
  const int64 i = thread_index();
  if (i >= count) return;
  counts[i] = tiles_under(load_splat(splats, order ? order[i] : i), width, top, bottom);
}

// Splat order[i] fills the entries up to ends[i]. One of the two arrays of keys is null: the
// narrower the keys, the fewer passes their radix sort takes. An entry that is left over, should
// this kernel round otherwise than the one that counted, gets a key past the last tile.
IMPASTO_KERNEL(256)
list_tiles(const float* splats, const int64* order, const int64* ends, int64 count, int width,
           int top, int bottom, int tiles, int64 capacity, short* narrow_keys, int* wide_keys,
           int* listed) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int splat = int(order[i]);
  const auto list = [&](int64 entry, int tile) {
    if (narrow_keys) narrow_keys[entry] = short(tile);
    if (wide_keys) wide_keys[entry] = tile;
    listed[entry] = splat;
  };
  const int64 limit = ends[i] < capacity ? ends[i] : capacity;
  int64 entry = i ? ends[i - 1] : 0;
  for_each_tile_run(load_splat(splats, splat), width, top, bottom, [&](int tile, int end) {
    while (tile < end && entry < limit) list(entry++, tile++);
  });
  while (entry < limit) list(entry++, tiles);
  for (entry = ends[count - 1] + i; entry < capacity; entry += count) list(entry, tiles);
}

// Given the sorted keys and where each came from, puts `listed` in their order, and finds where
// each tile's entries start, and where they all end.
IMPASTO_KERNEL(256)
index_tiles(const short* narrow_keys, const int* wide_keys, const int64* sources, const int* listed,
            int64 entries, int tiles, int* sorted, int64* starts) {
  const int64 i = thread_index();
  if (i < entries) sorted[i] = listed[sources[i]];
  if (i > tiles) return;
  int64 low = 0;
  for (int64 high = entries; low < high;) {
    const int64 middle = (low + high) / 2;
    if ((narrow_keys ? narrow_keys[middle] : wide_keys[middle]) < i) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  starts[i] = low;
}
