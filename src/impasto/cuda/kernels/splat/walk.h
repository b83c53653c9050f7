// The walk through one tile that the blending kernels share, front to back. A block takes a tile,
// in batches of splats staged in shared memory. A warp takes an 8×4 patch of the tile, a pixel to
// a thread, and visits only the splats that touch its patch.
#pragma once

#include "splat/tiles.h"

#include "blending.h"

namespace impasto {

constexpr int kThreads = kTileSize * kTileSize;  // and splats in a batch
constexpr int kPatchWidth = 8, kPatchHeight = kWarp / kPatchWidth, kPatches = kThreads / kWarp;

// Consecutive entries of one tile's list.
struct Segment {
  const int* listed;
  int count;
};

struct TileLists {
  const int64* starts;  // of each tile's entries, and their end
  const int* listed;    // the splat of each entry
  int width, top, bottom;

  IMPASTO_INLINE int across() const { return (width + kTileSize - 1) / kTileSize; }
  IMPASTO_INLINE int64 plane() const { return int64(bottom - top) * width; }

  IMPASTO_INLINE Segment whole(int tile) const {
    return {listed + starts[tile], int(starts[tile + 1] - starts[tile])};
  }

  IMPASTO_INLINE Vec3<float> read(const float* planes, int64 at) const {
    return {planes[at], planes[at + plane()], planes[at + 2 * plane()]};
  }

  IMPASTO_INLINE void write(float* planes, int64 at, Vec3<float> colour) const {
    planes[at] = colour.x, planes[at + plane()] = colour.y, planes[at + 2 * plane()] = colour.z;
  }
};

// A splat in its tile's pixel coordinates. It is 16-aligned, so that a warp reads it in three
// loads.
struct alignas(16) Intersection {
  Falloff<float> falloff;
  int splat;  // −1 for the blank, which covers nothing
  Vec3<float> colour;
  float depth;
};

// This thread's pixel.
struct Pixel {
  int tile, left, top;

  IMPASTO_INLINE Pixel(const TileLists& lists, int number)
      : tile(number),
        left(number % lists.across() * kTileSize),
        top(lists.top + number / lists.across() * kTileSize) {}

  IMPASTO_INLINE explicit Pixel(const TileLists& lists) : Pixel(lists, blockIdx.x) {}

  static IMPASTO_INLINE int patch() { return threadIdx.x / kWarp; }
  static IMPASTO_INLINE int patch_left() { return patch() % 2 * kPatchWidth; }
  static IMPASTO_INLINE int x() { return patch_left() + lane() % kPatchWidth; }
  static IMPASTO_INLINE int y() { return patch() / 2 * kPatchHeight + lane() / kPatchWidth; }

  static IMPASTO_INLINE Sample<float> sample(const Intersection& isect) {
    return isect.falloff.sample(x(), y());
  }

  // In a plane of the band; negative beyond the image's edge.
  IMPASTO_INLINE int64 place(const TileLists& lists) const {
    const bool inside = left + x() < lists.width && top + y() < lists.bottom;
    return inside ? int64(top - lists.top + y()) * lists.width + left + x() : -1;
  }

  IMPASTO_INLINE float first_transmittance(const TileLists& lists) const {
    return place(lists) >= 0 ? 1.f : 0.f;
  }

  // A bit for each patch of the tile that the splat touches.
  IMPASTO_INLINE unsigned patches_under(const Splat<float>& splat) const {
    const Footprint<float> footprint(splat);
    unsigned patches = 0;
    IMPASTO_UNROLL
    for (int row = 0; row < 4; ++row) {
      float from, to;
      footprint.span(top + 4 * row + 0.5f, top + 4 * row + 3.5f, from, to);
      IMPASTO_UNROLL
      for (int column = 0; column < 2; ++column)
        if (from <= left + 8 * column + 7.5f && to >= left + 8 * column + 0.5f)
          patches |= 1u << (2 * row + column);
    }
    return patches;
  }
};

// The places in a batch of splats that a warp visits together. Only transmittance passes from one
// to the next, so their loads and exponentials overlap.
struct alignas(16) Group {
  static constexpr int kSize = 8;
  unsigned short slots[kSize];
};

struct Batch {
  static constexpr int kBlank = kThreads;  // the slot that fills a patch's last group

  Intersection isects[kThreads + 1];
  Group groups[kPatches][kThreads / Group::kSize + 1];
  byte patches[kThreads];

  // Lists in its groups those of the first `count` splats that touch this warp's patch.
  IMPASTO_INLINE int cull(int count) {
    const auto list = [&](int place, int slot) {
      groups[Pixel::patch()][unsigned(place) / Group::kSize].slots[unsigned(place) % Group::kSize] =
          slot;
    };
    int kept = 0;
    for (int first = 0; first < count; first += kWarp) {
      const bool touches = patches[first + lane()] >> Pixel::patch() & 1;
      const unsigned lanes = __ballot_sync(kWholeWarp, touches);
      if (touches) list(kept + __popc(lanes & ((1u << lane()) - 1)), first + lane());
      kept += __popc(lanes);
    }
    if (lane() < Group::kSize) list(kept + lane(), kBlank);
    __syncwarp();
    return (kept + Group::kSize - 1) / Group::kSize;
  }
};

// Stages each batch and calls visit(group) for a patch's groups, while it has light. The thread
// that stages a splat calls begin(splat). Returns false, at once, when `transmittance` has run out
// in every pixel of the tile.
template <class Begin, class Visit>
IMPASTO_INLINE bool walk_groups(const float* splats, const Pixel& pixel, Segment segment,
                                float& transmittance, Batch& batch, const Begin& begin,
                                const Visit& visit) {
  // A pixel stops between groups, and so at the same splat in every pass.
  const auto lit = [&] {
    if (transmittance < kLeastTransmittance) transmittance = 0.f;
    return __any_sync(kWholeWarp, transmittance != 0.f);
  };
  if (threadIdx.x == 0)
    batch.isects[Batch::kBlank] = {{0.f, 0.f, 0.f, 0.f, 0.f, -kLargestFloat, 0.f}, -1, {}, 0.f};
  for (; segment.count > 0; segment.listed += kThreads, segment.count -= kThreads) {
    const int count = segment.count < kThreads ? segment.count : kThreads;
    unsigned patches = 0;
    if (int(threadIdx.x) < count) {
      const int mine = segment.listed[threadIdx.x];
      const Splat<float> splat = load_splat(splats, mine);
      batch.isects[threadIdx.x] = {falloff_of(splat, float(pixel.left), float(pixel.top)), mine,
                                   splat.colour, splat.depth};
      patches = pixel.patches_under(splat);
      begin(mine);
    }
    batch.patches[threadIdx.x] = patches;
    __syncthreads();
    const int groups = lit() ? batch.cull(count) : 0;
    for (int i = 0; lit() && i < groups; ++i) visit(batch.groups[Pixel::patch()][i]);
    if (__syncthreads_and(transmittance == 0.f)) return false;
  }
  return true;
}

// Likewise, with visit(slot) for each splat and for the blank.
template <class Begin, class Visit>
IMPASTO_INLINE bool walk(const float* splats, const Pixel& pixel, Segment segment,
                         float& transmittance, Batch& batch, const Begin& begin,
                         const Visit& visit) {
  return walk_groups(splats, pixel, segment, transmittance, batch, begin, [&](const Group group) {
    IMPASTO_UNROLL
    for (int i = 0; i < Group::kSize; ++i) visit(group.slots[i]);
  });
}

// For kernels with no backward walk of their own. term(isect, sample) gives a struct of floats for
// each pixel that a splat shows in, and the first kWidth are added to that splat's row.
template <int kWidth, class Term>
IMPASTO_INLINE void sum_over_pixels(const float* splats, const Pixel& pixel, Segment segment,
                                    float& transmittance, Batch& batch, float* results,
                                    const Term& term) {
  using Row = decltype(term(Intersection{}, Pixel::sample({})));
  constexpr int kColumns = sizeof(Row) / sizeof(float);
  const auto visit = [&](const Intersection isect) {
    const Sample<float> sample = Pixel::sample(isect);
    const bool shows = sample.alpha != 0.f && transmittance != 0.f;
    if (!__any_sync(kWholeWarp, shows)) return;
    float columns[(kColumns + 15) / 16][16] = {};
    if (shows) store_row(&columns[0][0], 0, term(isect, sample));
    IMPASTO_UNROLL
    for (int first = 0; first < kWidth; first += 16) {
      const float sum = warp_sums(columns[first / 16]);
      const int column = first + lane() / 2;
      if (lane() % 2 == 0 && column < kWidth)
        atomicAdd(results + int64(isect.splat) * kColumns + column, sum);
    }
  };
  walk_groups(
      splats, pixel, segment, transmittance, batch, [](int) {},
      [&](const Group& group) {
        IMPASTO_NO_UNROLL
        for (int i = 0; i < Group::kSize; ++i) visit(batch.isects[group.slots[i]]);
      });
}

}  // namespace impasto
