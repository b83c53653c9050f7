// The walk through one tile that blending and its backward pass share.
//
// A tile is 8×8 blocks of 4×4 pixels, so a 64-bit word says which blocks a splat's ellipse touches,
// and another which still let light through. Only blocks in both are visited.
#pragma once

#include <array>
#include <bit>

#include "rows.h"
#include "splat/kernels.h"
#include "splat/rough_sample.h"

#include "math/blending.h"

namespace impasto {

constexpr int kBlockSize = 4;
constexpr int kBlocksAcross = kTileSize / kBlockSize;
constexpr int kBlocks = kBlocksAcross * kBlocksAcross;
constexpr int kBlockPixels = kBlockSize * kBlockSize;
constexpr int kBlockVectors = kBlockPixels / kLanes;
constexpr int kTileVectors = kBlocks * kBlockVectors;

// One value for each pixel of a tile, block after block.
using TilePlane = std::array<Floats, kTileVectors>;

// Where the pixels of the first row of blocks lie in x, and those of the first column in y. The
// extra block in y serves the sample that is begun after a splat's last.
struct PixelGrid {
  alignas(64) float x[kBlocksAcross * kBlockPixels], y[(kBlocksAcross + 1) * kBlockPixels];
};

constexpr PixelGrid kPixelGrid = [] {
  PixelGrid grid{};
  for (int i = 0; float& x : grid.x) x = i / kBlockPixels * kBlockSize + i % kBlockSize, ++i;
  for (int i = 0; float& y : grid.y) y = i++ / kBlockSize;
  return grid;
}();

IMPASTO_INLINE Floats pixel_x(unsigned block) {
  return load(kPixelGrid.x + block % kBlocksAcross * kBlockPixels);
}

IMPASTO_INLINE Floats pixel_y(unsigned block, int part) {
  return load(kPixelGrid.y + block / kBlocksAcross * kBlockPixels + part * kLanes);
}

class Tile {
 public:
  Tile(const Tiles& tiles, int index)
      : entries(tiles.entries.get() + tiles.starts[index]),
        count(tiles.starts[index + 1] - tiles.starts[index]),
        cutoffs(tiles.cutoffs),
        stride(tiles.width),
        left(index % tiles.across * kTileSize),
        top(tiles.top + index / tiles.across * kTileSize),
        width(std::min(kTileSize, tiles.width - left)),
        height(std::min(kTileSize, tiles.bottom - top)),
        corner((top - tiles.top) * stride + left) {}

  // A tile's rows are too short for the processor to fetch ahead by itself.
  void prefetch(const float* plane) const {
    for (int y = 0; y < height; ++y)
      for (int x = 0; x < width; x += 16) __builtin_prefetch(plane + corner + y * stride + x);
  }

  // Pixels beyond the image's edge read as zero.
  void read(const float* plane, TilePlane& to) const {
    if (width < kTileSize || height < kTileSize) to.fill(0.f);
    for_each_run([&](int64_t in_image, int in_tile, size_t bytes) {
      std::memcpy(reinterpret_cast<char*>(&to) + in_tile * sizeof(float), plane + in_image, bytes);
    });
  }

  void write(const TilePlane& from, float* plane) const {
    for_each_run([&](int64_t in_image, int in_tile, size_t bytes) {
      std::memcpy(plane + in_image, reinterpret_cast<const char*>(&from) + in_tile * sizeof(float),
                  bytes);
    });
  }

  // One splat in one tile, as a visitor gets it.
  struct Intersection {
    Vec3<Floats> colour;
    Floats depth;
    Falloff<Floats> falloff;
    uint64_t blocks;
    int32_t splat, slot;
    int32_t later_slot;  // of a splat that comes soon

    // Calls visit(index, sample) for each vector of pixels that the splat may show in. The next
    // sample is begun first: one long chain of dependent operations would fill the scheduler.
    template <class Kind = Sample<Floats>, class Visit>
    IMPASTO_INLINE void for_each_vector(const Visit& visit) const {
      const auto sample_at = [&](int block, int part) {
        return falloff.sample<Kind>(pixel_x(block), pixel_y(block, part));
      };
      uint64_t remaining = blocks;
      int block = std::countr_zero(remaining);
      Kind next = sample_at(block, 0);
      do {
        const int first = block * kBlockVectors;
        IMPASTO_UNROLL
        for (int part = 0; part < kBlockVectors; ++part) {
          const Kind sample = next;
          if (part + 1 == kBlockVectors) block = std::countr_zero(remaining &= remaining - 1);
          next = sample_at(block, (part + 1) % kBlockVectors);
          visit(first + part, sample);
        }
      } while (remaining);
    }
  };

  // Starts `transmittance` at 1, then calls visit(isect) for each splat, nearest first, until the
  // visitor has left no light in any block.
  template <class Kind = Sample<Floats>, class Visit>
  IMPASTO_INLINE void walk(const float* splats, TilePlane& transmittance,
                           const Visit& visit) const {
    for (int i = 0; i < kTileVectors; ++i) {
      const Floats x = pixel_x(i / kBlockVectors),
                   y = pixel_y(i / kBlockVectors, i % kBlockVectors);
      transmittance[i] = select((x < float(width)) & (y < float(height)), 1.f, 0.f);
    }
    uint64_t lit = ~uint64_t{0};
    Group group;
    for (int first = 0; first < count; first += kLanes) {
      if (first % kSplatsBetweenChecks == 0 && !(lit = still_lit(transmittance, lit))) return;
      unsigned lanes = prepare(splats, first, lit, group);
      group.falloff.log2_opacity = Kind::peak_of(group.falloff.log2_opacity);
      for (; lanes; lanes &= lanes - 1) {
        const int i = std::countr_zero(lanes);
        const Falloff<Floats>& b = group.falloff;
        visit(Intersection{{group.colour.x[i], group.colour.y[i], group.colour.z[i]},
                           group.depth[i],
                           {b.corner_u[i], b.corner_v[i], b.ux[i], b.uy[i], b.vy[i],
                            b.log2_opacity[i], b.shear[i]},
                           uint64_t(group.blocks[1][i]) << 32 | group.blocks[0][i],
                           entries[first + i].splat,
                           entries[first + i].slot,
                           entries[std::min(first + i + 4, count - 1)].slot});
      }
    }
  }

 private:
  static constexpr int kSplatsBetweenChecks = 32;

  // kLanes consecutive entries, in the tile's own pixel coordinates.
  struct Group {
    Vec3<Floats> colour;
    Floats depth;
    Falloff<Floats> falloff;
    Words blocks[2];  // the tile's upper and lower halves
  };

  // Returns a bit for each lane whose splat touches a lit block.
  __attribute__((noinline)) unsigned prepare(const float* splats, int first, uint64_t lit,
                                             Group& group) const {
    Batch batch(first, count);
    for (int64_t& row : batch.row) {
      const float* later =
          splats + int64_t(entries[std::min<int>(row + 16, count - 1)].splat) * kSplatWidth;
      __builtin_prefetch(later);
      __builtin_prefetch(later + kSplatWidth - 1);
      row = entries[row].splat;
    }
    auto splat = load_rows<Splat<Floats>>(splats, batch);
    splat.x = splat.x - float(left);
    splat.y = splat.y - float(top);
    const Footprint footprint(splat, cutoffs.log2_alpha);
    group.colour = splat.colour;
    group.depth = splat.depth;
    group.falloff = falloff_of(splat, 0.f, 0.f);

    Words blocks[2] = {};
    IMPASTO_UNROLL
    for (int row = 0; row < kBlocksAcross; ++row) {
      Floats from, to;
      footprint.span(row * kBlockSize + 0.5f, (row + 1) * kBlockSize - 0.5f, from, to);
      const Floats run = bit_value(end_cell(to, kBlockSize, kBlocksAcross)) -
                         bit_value(first_cell(from, kBlockSize, kBlocksAcross));
      blocks[row / 4] |= Words(truncate(maximum(run, 0.f))) << (row % 4 * kBlocksAcross);
    }
    group.blocks[0] = blocks[0] & uint32_t(lit);
    group.blocks[1] = blocks[1] & uint32_t(lit >> 32);
    const Floats touched = absolute(to_floats(Ints(group.blocks[0] | group.blocks[1])));
    return bits_of((touched > 0.f) & batch.real_lanes());
  }

  // 2^floor(x), without the per-lane shifts that SSE2 lacks.
  static IMPASTO_INLINE Floats bit_value(Floats x) { return RawFloats((truncate(x) + 127) << 23); }

  IMPASTO_INLINE uint64_t still_lit(const TilePlane& transmittance, uint64_t lit) const {
    uint64_t found = 0;
    for (; lit; lit &= lit - 1) {
      const int block = std::countr_zero(lit);
      Floats most = transmittance[block * kBlockVectors];
      for (int part = 1; part < kBlockVectors; ++part)
        most = maximum(most, transmittance[block * kBlockVectors + part]);
      found |= uint64_t(bits_of(most >= cutoffs.transmittance) != 0) << block;
    }
    return found;
  }

  // Calls copy(offset in the image, offset in the tile, bytes) for each row of each block.
  template <class Copy>
  IMPASTO_INLINE void for_each_run(const Copy& copy) const {
    for (int y = 0; y < height; ++y) {
      const int64_t in_image = corner + y * stride;
      const int in_tile = (y / kBlockSize * kTileSize + y % kBlockSize) * kBlockSize;
      int x = 0;
      for (; x + kBlockSize <= width; x += kBlockSize)
        copy(in_image + x, in_tile + x * kBlockSize, kBlockSize * sizeof(float));
      if (x < width) copy(in_image + x, in_tile + x * kBlockSize, (width - x) * sizeof(float));
    }
  }

  const Tiles::Entry* entries;
  int count;
  Cutoffs cutoffs;
  int64_t stride;
  int left, top, width, height;
  int64_t corner;
};

}  // namespace impasto
