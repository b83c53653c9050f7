// The walk through one tile that the blending kernels share, front to back. A block takes a tile,
// in batches of splats staged in shared memory. A thread takes four pixels, which makes a quarter
// as many warps that must reduce each splat's sums.
#pragma once

#include "tiles.h"

#include "blending.h"

namespace impasto {

constexpr int kThreads = 64;  // and splats in a batch
constexpr int kPixels = kTileSize * kTileSize / kThreads;

struct TileLists {
  const int64* starts;  // of each tile's entries, and their end
  const int* listed;    // the splat of each entry
  int width, top, bottom;

  IMPASTO_INLINE int64 plane() const { return int64(bottom - top) * width; }

  IMPASTO_INLINE Vec3<float> read(const float* planes, int64 at) const {
    return {planes[at], planes[at + plane()], planes[at + 2 * plane()]};
  }

  IMPASTO_INLINE void write(float* planes, int64 at, Vec3<float> colour) const {
    planes[at] = colour.x, planes[at + plane()] = colour.y, planes[at + 2 * plane()] = colour.z;
  }
};

// A splat in its tile's pixel coordinates. It is 16-aligned, so that a warp reads it in three
// loads.
struct alignas(16) Stroke {
  Brush<float> brush;
  Vec3<float> colour;
  float depth;
};

// A thread's pixels. For each k a warp covers an 8×4 patch, which a small splat often misses whole.
struct Pixels {
  int left, top;

  IMPASTO_INLINE explicit Pixels(const TileLists& lists)
      : left(blockIdx.x * kTileSize), top(lists.top + blockIdx.y * kTileSize) {}

  static IMPASTO_INLINE int x(int k) { return k % 2 * 8 + threadIdx.x % 8; }
  static IMPASTO_INLINE int y(int k) {
    return threadIdx.x / kWarp * 8 + k / 2 * 4 + threadIdx.x % kWarp / 8;
  }

  IMPASTO_INLINE void light_up(const TileLists& lists, float (&light)[kPixels]) const {
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) light[k] = place(lists, k) >= 0 ? 1.f : 0.f;
  }

  // In a plane of the band; negative beyond the image's edge.
  IMPASTO_INLINE int64 place(const TileLists& lists, int k) const {
    const bool inside = left + x(k) < lists.width && top + y(k) < lists.bottom;
    return inside ? int64(top - lists.top + y(k)) * lists.width + left + x(k) : -1;
  }
};

// Stages each batch in `strokes` and calls paint(i) for each splat of it. The thread that staged a
// splat calls begin(splat) before that, and finish(splat) after. It ends when `light` has run out
// in every pixel of the tile.
template <class Begin, class Paint, class Finish>
IMPASTO_INLINE void walk(const float* splats, const TileLists& lists, const Pixels& pixels,
                         const float (&light)[kPixels], Stroke* strokes, const Begin& begin,
                         const Paint& paint, const Finish& finish) {
  const int64 tile = int64(blockIdx.y) * gridDim.x + blockIdx.x, end = lists.starts[tile + 1];
  for (int64 first = lists.starts[tile]; first < end; first += kThreads) {
    const int count = end - first < kThreads ? int(end - first) : kThreads;
    const int mine = int(threadIdx.x) < count ? lists.listed[first + threadIdx.x] : -1;
    if (mine >= 0) {
      const auto splat = load_row<Splat<float>>(splats, mine);
      strokes[threadIdx.x] = {brush_of(splat, float(pixels.left), float(pixels.top)), splat.colour,
                              splat.depth};
      begin(mine);
    }
    __syncthreads();
    for (int i = 0; i < count; ++i) paint(i);

    bool dark = true;
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) dark &= light[k] < kLeastLight;
    const bool all_dark = __syncthreads_and(dark);
    if (mine >= 0) finish(mine);
    if (all_dark) return;
  }
}

// Each warp's sums over the pixels of each splat of a batch. Sums is a struct of floats.
template <class Sums>
struct WarpSums {
  static constexpr int kWidth = sizeof(Sums) / sizeof(float);
  float values[kThreads / kWarp][kThreads][kWidth + 1];  // odd rows spread over the banks

  // Calls add(sums, sample, k) for each pixel that splat i shows in, and reduces the sums.
  template <class Add>
  IMPASTO_INLINE void fill(int i, const Stroke& stroke, const float (&light)[kPixels],
                           const Add& add) {
    Sums sums{};
    bool touched = false;
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) {
      const Sample<float> sample = stroke.brush.sample(Pixels::x(k), Pixels::y(k));
      if (sample.alpha == 0.f || light[k] < kLeastLight) continue;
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
  Stroke strokes[kThreads];
  WarpSums<Moments<float>> sums;
};

struct PixelGradients {
  Vec3<float> colour[kPixels];
  float depth[kPixels];
  float behind[kPixels];  // each finished pixel dotted with its gradient
};

// `d_splats` gets one atomic addition to each column for each tile that the splat shows in.
IMPASTO_INLINE void walk_backward(const float* splats, const TileLists& lists, const Pixels& pixels,
                                  PixelGradients& d, bool absgrad, BackwardBatch& batch,
                                  float* d_splats) {
  float light[kPixels];
  pixels.light_up(lists, light);
  const auto paint = [&](int i) {
    const Stroke stroke = batch.strokes[i];
    batch.sums.fill(
        i, stroke, light, [&](Moments<float>& sums, const Sample<float>& sample, int k) {
          const float shade = dot(stroke.colour, d.colour[k]) + stroke.depth * d.depth[k];
          const float weight =
              sums.add<true>(sample, stroke.brush.shear, shade, light[k], d.behind[k]);
          sums.d_colour = sums.d_colour + weight * d.colour[k];
          sums.d_depth += weight * d.depth[k];
        });
  };
  const auto finish = [&](int splat) {
    batch.sums.add_to(d_splats, splat, absgrad ? kSplatGradientWidth : kSplatWidth,
                      [&](const Moments<float>& sums) {
                        return sums.gradient(load_row<Splat<float>>(splats, splat));
                      });
  };
  walk(splats, lists, pixels, light, batch.strokes, [](int) {}, paint, finish);
}

}  // namespace impasto
