// Lists each splat in the tiles of its bounding box, then sorts every tile by depth.
// Sorting tile by tile keeps the work in cache and leaves nothing for one thread to do alone.
#include <bit>
#include <numeric>
#include <stdexcept>

#include "parallel.h"
#include "rows.h"
#include "splat/kernels.h"

namespace impasto {
namespace {

using Entry = Tiles::Entry;

struct Box {
  uint16_t left, top, across, down;  // in tiles
};

// Unsigned integers in the order of the floats.
uint32_t depth_key(float depth) {
  const auto bits = std::bit_cast<uint32_t>(depth);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

// Calls visit(tile) for each tile of a box, in one loop so that it costs one mispredicted branch.
template <class Visit>
IMPASTO_INLINE void for_each_tile(Box box, int across, const Visit& visit) {
  int tile = box.top * across + box.left, column = 0;
  for (int left = int(box.across) * box.down; left > 0; --left) {
    visit(tile);
    const int wraps = -int(++column == box.across);
    tile += 1 + (wraps & (across - box.across));
    column &= ~wraps;
  }
}

void find_boxes(const float* splats, const Batch& batch, const Tiles& tiles, int down, Box* boxes) {
  const auto splat = load_rows<Splat<Floats>>(splats, batch);
  const Footprint f(splat, tiles.cutoffs.log2_alpha);
  const Floats y = f.y - float(tiles.top);
  const Mask drawn = is_drawable(splat, f) & has_colour(splat.colour);
  const Ints left = truncate(first_cell(f.x - f.half_width, kTileSize, tiles.across));
  const Ints right = truncate(end_cell(f.x + f.half_width, kTileSize, tiles.across));
  const Ints top = truncate(first_cell(y - f.half_height, kTileSize, down));
  const Ints bottom = truncate(select(drawn, end_cell(y + f.half_height, kTileSize, down), 0.f));
  for (int lane = 0; lane < batch.size; ++lane)
    boxes[batch.row[lane]] = {uint16_t(left[lane]), uint16_t(top[lane]),
                              uint16_t(std::max(right[lane] - left[lane], 0)),
                              uint16_t(std::max(bottom[lane] - top[lane], 0))};
}

// A stable radix sort on the bits in which the keys differ, of which a rough one leaves out all but
// the highest 18. `spare` has room for `count` entries.
void sort_by_depth(Entry* entries, int count, Entry* spare, bool rough) {
  constexpr int kMostBits = 9, kMostPasses = 4;
  if (count < 2) return;
  uint32_t least = ~0u, most = 0;
  for (int i = 0; i < count; ++i) {
    least = std::min(least, entries[i].depth_key);
    most = std::max(most, entries[i].depth_key);
  }
  const int differing = std::bit_width(most - least);
  const int bits = rough ? std::min(differing, 2 * kMostBits) : differing;
  if (bits == 0) return;
  const int passes = int(divide_up(bits, kMostBits)), digit_bits = int(divide_up(bits, passes));
  const uint32_t digit_mask = (1u << digit_bits) - 1;
  const auto digit = [=](const Entry& entry, int pass) {
    return (entry.depth_key - least) >> (differing - bits + pass * digit_bits) & digit_mask;
  };
  int32_t places[kMostPasses][1 << kMostBits];
  for (int pass = 0; pass < passes; ++pass) std::fill_n(places[pass], digit_mask + 1, 0);
  for (int i = 0; i < count; ++i)
    for (int pass = 0; pass < passes; ++pass) ++places[pass][digit(entries[i], pass)];
  Entry *from = entries, *to = spare;
  for (int pass = 0; pass < passes; ++pass) {
    int32_t* place = places[pass];
    std::exclusive_scan(place, place + digit_mask + 1, place, 0);
    for (int i = 0; i < count; ++i) to[place[digit(from[i], pass)]++] = from[i];
    std::swap(from, to);
  }
  if (from != entries) std::copy_n(from, count, entries);
}

void sort_tiles(Tiles& tiles, int threads) {
  const auto size = [&](int tile) { return tiles.starts[tile + 1] - tiles.starts[tile]; };
  auto& order = tiles.busiest_first;
  order.resize(tiles.starts.size() - 1);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int a, int b) { return size(a) > size(b); });
  const int64_t longest = size(order.front());
  const std::unique_ptr<Entry[]> spare(new Entry[longest * threads]);
  parallel_for(threads, order.size(), [&](int64_t i) {
    sort_by_depth(tiles.entries.get() + tiles.starts[order[i]], size(order[i]),
                  spare.get() + longest * thread_number(), tiles.cutoffs.is_rough());
  });
}

}  // namespace

Tiles bin_tiles(const float* splats, int64_t count, int width, int top, int bottom, Cutoffs cutoffs,
                int threads) {
  Tiles tiles{width, top, bottom, cutoffs, int(divide_up(width, kTileSize)), {}, {}, {}, {}};
  const int down = int(divide_up(bottom - top, kTileSize)), tile_count = tiles.across * down;

  // Each chunk of splats counts its entries in each tile, and later fills that part of the tile.
  const int64_t chunk_size = std::max<int64_t>(1024, divide_up(count, 2 * threads));
  const int64_t chunks = divide_up(count, chunk_size);
  const int64_t stride = tile_count + 16;  // a cache line between one chunk's counts and the next's
  std::vector<int32_t> places(chunks * stride);
  std::vector<int64_t> chunk_slots(chunks + 1);
  const std::unique_ptr<Box[]> boxes(new Box[count]);
  parallel_chunks(threads, count, chunk_size, [&](int64_t chunk, int64_t first, int64_t end) {
    int32_t* counts = &places[chunk * stride];
    for (int64_t i = first; i < end; i += kLanes)
      find_boxes(splats, Batch(i, end), tiles, down, boxes.get());
    for (int64_t i = first; i < end; ++i)
      for_each_tile(boxes[i], tiles.across, [&](int tile) { ++counts[tile]; });
    chunk_slots[chunk + 1] = std::accumulate(counts, counts + tile_count, int64_t{0});
  });
  std::partial_sum(chunk_slots.begin(), chunk_slots.end(), chunk_slots.begin());
  if (chunk_slots.back() > INT32_MAX) throw std::bad_alloc();

  tiles.starts.resize(tile_count + 1);
  int32_t total = 0;
  for (int tile = 0; tile < tile_count; ++tile) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk)
      total += std::exchange(places[chunk * stride + tile], total);
    tiles.starts[tile + 1] = total;
  }

  tiles.entries.reset(new Entry[total]);
  tiles.first_slots.resize(count + 1);
  tiles.first_slots.back() = total;
  parallel_chunks(threads, count, chunk_size, [&](int64_t chunk, int64_t first, int64_t end) {
    int32_t* place = &places[chunk * stride];
    Entry* entries = tiles.entries.get();
    auto slot = int32_t(chunk_slots[chunk]);
    for (int64_t i = first; i < end; ++i) {
      const uint32_t key = depth_key(splats[(i + 1) * kSplatWidth - 1]);
      tiles.first_slots[i] = slot;
      for_each_tile(boxes[i], tiles.across,
                    [&](int tile) { entries[place[tile]++] = {key, int32_t(i), slot++}; });
    }
  });
  sort_tiles(tiles, threads);
  return tiles;
}

}  // namespace impasto
