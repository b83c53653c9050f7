// The walk through one tile that the blending kernels share, front to back. A block takes a tile,
// in batches of splats staged in shared memory. A thread takes four pixels, which makes a quarter
// as many warps that must reduce each splat's sums.
#pragma once

#include "splat/tiles.h"

#include "blending.h"

namespace impasto {

constexpr int kThreads = 64;  // and splats in a batch
constexpr int kPixels = kTileSize * kTileSize / kThreads;

constexpr unsigned kEveryPatch = (1u << kPixels) - 1;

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
  Vec3<float> colour;
  float depth;
  unsigned patches;  // with culling, a bit for each 8×4 patch that it touches, row by row
};

// A thread's pixels. For each k a warp covers an 8×4 patch, which a small splat often misses whole.
struct Pixels {
  int tile, left, top;

  IMPASTO_INLINE Pixels(const TileLists& lists, int number)
      : tile(number),
        left(number % lists.across() * kTileSize),
        top(lists.top + number / lists.across() * kTileSize) {}

  IMPASTO_INLINE explicit Pixels(const TileLists& lists) : Pixels(lists, blockIdx.x) {}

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

  static IMPASTO_INLINE int x(int k) { return k % 2 * 8 + threadIdx.x % 8; }
  static IMPASTO_INLINE int y(int k) {
    return threadIdx.x / kWarp * 8 + k / 2 * 4 + threadIdx.x % kWarp / 8;
  }

  IMPASTO_INLINE void reset_transmittance(const TileLists& lists,
                                          float (&transmittance)[kPixels]) const {
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) transmittance[k] = place(lists, k) >= 0 ? 1.f : 0.f;
  }

  // In a plane of the band; negative beyond the image's edge.
  IMPASTO_INLINE int64 place(const TileLists& lists, int k) const {
    const bool inside = left + x(k) < lists.width && top + y(k) < lists.bottom;
    return inside ? int64(top - lists.top + y(k)) * lists.width + left + x(k) : -1;
  }
};

// Calls visit(i, patches) for each splat of the batch that touches one of this warp's patches that
// still has light, with a bit for each such patch. One lane calls skip(i) for each of the others.
template <class Visit, class Skip>
IMPASTO_INLINE void visit_culled(const Intersection* isects, int count,
                                 const float (&transmittance)[kPixels], const Visit& visit,
                                 const Skip& skip) {
  unsigned lit = 0;
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k)
    if (__any_sync(kWholeWarp, transmittance[k] >= kLeastTransmittance)) lit |= 1u << k;
  const auto patches = [&](int i) {
    return isects[i].patches >> (threadIdx.x / kWarp * kPixels) & lit;
  };
  for (int first = 0; first < count; first += kWarp) {
    const int mine = first + threadIdx.x % kWarp;
    const bool touches = mine < count && patches(mine);
    if (!touches) skip(mine);
    for (unsigned left = __ballot_sync(kWholeWarp, touches); left; left &= left - 1) {
      const int i = first + __ffs(left) - 1;
      visit(i, patches(i));
    }
  }
}

// Stages each batch in `isects` and visits its splats. The thread that staged a splat calls
// begin(splat) before that, and finish(splat) after. Returns false, at once, when `transmittance`
// has run out in every pixel of the tile.
template <bool kCulling, class Begin, class Visit, class Skip, class Finish>
IMPASTO_INLINE bool walk_segment(const float* splats, const Pixels& pixels, Segment segment,
                                 const float (&transmittance)[kPixels], Intersection* isects,
                                 const Begin& begin, const Visit& visit, const Skip& skip,
                                 const Finish& finish) {
  for (; segment.count > 0; segment.listed += kThreads, segment.count -= kThreads) {
    const int count = segment.count < kThreads ? segment.count : kThreads;
    const int mine = int(threadIdx.x) < count ? segment.listed[threadIdx.x] : -1;
    if (mine >= 0) {
      const auto splat = load_row<Splat<float>>(splats, mine);
      isects[threadIdx.x] = {falloff_of(splat, float(pixels.left), float(pixels.top)), splat.colour,
                             splat.depth, kCulling ? pixels.patches_under(splat) : 0};
      begin(mine);
    }
    __syncthreads();
    if constexpr (kCulling) {
      visit_culled(isects, count, transmittance, visit, skip);
    } else {
      for (int i = 0; i < count; ++i) visit(i, kEveryPatch);
    }

    bool dark = true;
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) dark &= transmittance[k] < kLeastTransmittance;
    const bool all_dark = __syncthreads_and(dark);
    if (mine >= 0) finish(mine);
    if (all_dark) return false;
  }
  return true;
}

// A tile's whole list, with no culling: visit(i) is called for every splat.
template <class Begin, class Visit, class Finish>
IMPASTO_INLINE void walk(const float* splats, const TileLists& lists, const Pixels& pixels,
                         const float (&transmittance)[kPixels], Intersection* isects,
                         const Begin& begin, const Visit& visit, const Finish& finish) {
  walk_segment<false>(
      splats, pixels, lists.whole(pixels.tile), transmittance, isects, begin,
      [&](int i, unsigned) { visit(i); }, [](int) {}, finish);
}

// Each warp's sums over the pixels of each splat of a batch. Sums is a struct of floats.
template <class Sums>
struct WarpSums {
  static constexpr int kWidth = sizeof(Sums) / sizeof(float);
  float values[kThreads / kWarp][kThreads][kWidth + 1];  // odd rows spread over the banks

  // Calls add(sums, sample, k) for each pixel that splat i shows in, and reduces the sums.
  template <class Add>
  IMPASTO_INLINE void fill(int i, const Intersection& isect, const float (&transmittance)[kPixels],
                           const Add& add, unsigned patches = kEveryPatch) {
    Sums sums{};
    bool touched = false;
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) {
      if (!(patches >> k & 1)) continue;
      const Sample<float> sample = isect.falloff.sample(Pixels::x(k), Pixels::y(k));
      if (sample.alpha == 0.f || transmittance[k] < kLeastTransmittance) continue;
      add(sums, sample, k);
      touched = true;
    }
    touched = __any_sync(kWholeWarp, touched);
    float columns[(kWidth + 15) / 16][16] = {};
    store_row(&columns[0][0], 0, sums);
    const int lane = threadIdx.x % kWarp;
    IMPASTO_UNROLL
    for (int first = 0; first < kWidth; first += 16) {
      const float sum = touched ? warp_sums(columns[first / 16]) : 0.f;
      const int column = first + lane / 2;
      if (lane % 2 == 0 && column < kWidth) values[threadIdx.x / kWarp][i][column] = sum;
    }
  }

  IMPASTO_INLINE void clear(int i) {
    IMPASTO_UNROLL
    for (int j = 0; j < kWidth; ++j) values[threadIdx.x / kWarp][i][j] = 0.f;
  }

  // Adds the first `width` floats of finish(sums) to the row of the splat that this thread staged.
  template <class Finish>
  IMPASTO_INLINE void add_to(float* results, int64 row, int width, const Finish& finish) const {
    constexpr int kResults = sizeof(decltype(finish(Sums{}))) / sizeof(float);
    float totals[kWidth], columns[kResults];
    bool touched = false;
    IMPASTO_UNROLL
    for (int j = 0; j < kWidth; ++j) {
      totals[j] = values[0][threadIdx.x][j] + values[1][threadIdx.x][j];
      touched |= totals[j] != 0.f;
    }
    if (!touched) return;
    store_row(columns, 0, finish(load_row<Sums>(totals, 0)));
    IMPASTO_UNROLL
    for (int j = 0; j < kResults; ++j)
      if (j < width) atomicAdd(results + row * kResults + j, columns[j]);
  }
};

struct BackwardBatch {
  Intersection isects[kThreads];
  WarpSums<Moments<float>> sums;
};

struct PixelGradients {
  Vec3<float> colour[kPixels];
  float depth[kPixels];
  float behind[kPixels];  // each finished pixel dotted with its gradient
};

// `transmittance` and `d.behind` start as they were before the segment. `d_splats` gets one atomic
// addition to each column for each tile that the splat shows in.
template <bool kCulling>
IMPASTO_INLINE void walk_backward(const float* splats, const Pixels& pixels, Segment segment,
                                  float (&transmittance)[kPixels], PixelGradients& d, bool absgrad,
                                  BackwardBatch& batch, float* d_splats) {
  const auto visit = [&](int i, unsigned patches) {
    const Intersection isect = batch.isects[i];
    const auto add = [&](Moments<float>& sums, const Sample<float>& sample, int k) {
      const float shade = dot(isect.colour, d.colour[k]) + isect.depth * d.depth[k];
      const float weight =
          sums.add<true>(sample, isect.falloff.shear, shade, transmittance[k], d.behind[k]);
      sums.d_colour = sums.d_colour + weight * d.colour[k];
      sums.d_depth += weight * d.depth[k];
    };
    batch.sums.fill(i, isect, transmittance, add, patches);
  };
  const auto skip = [&](int i) { batch.sums.clear(i); };
  const auto finish = [&](int splat) {
    batch.sums.add_to(d_splats, splat, absgrad ? kSplatGradientWidth : kSplatWidth,
                      [&](const Moments<float>& sums) {
                        return sums.gradient(load_row<Splat<float>>(splats, splat));
                      });
  };
  walk_segment<kCulling>(
      splats, pixels, segment, transmittance, batch.isects, [](int) {}, visit, skip, finish);
}

}  // namespace impasto
