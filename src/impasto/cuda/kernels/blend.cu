// Compositing and its backward pass, both front to back. A block takes a tile, in batches of splats
// staged in shared memory. A thread takes four pixels, which makes a quarter as many warps that
// must reduce each splat's gradient.
#include "tiles.h"

#include "blending.h"

using namespace impasto;

namespace {

constexpr int kThreads = 64;  // and splats in a batch
constexpr int kPixels = kTileSize * kTileSize / kThreads;
constexpr int kMoments = sizeof(Moments<float>) / sizeof(float);

struct TileLists {
  const int64* starts;  // of each tile's entries, and their end
  const int* listed;    // the splat of each entry
  int width, top, bottom;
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

  // In a plane of the band; negative beyond the image's edge.
  IMPASTO_INLINE int64 place(const TileLists& lists, int k) const {
    const bool inside = left + x(k) < lists.width && top + y(k) < lists.bottom;
    return inside ? int64(top - lists.top + y(k)) * lists.width + left + x(k) : -1;
  }
};

// Stages each batch in `strokes`, calls paint(i) for each splat of it, and then finish(splat) on
// the thread that staged that splat. It ends when `light` has run out in every pixel of the tile.
template <class Paint, class Finish>
IMPASTO_INLINE void walk(const float* splats, const TileLists& lists, const Pixels& pixels,
                         const float (&light)[kPixels], Stroke* strokes, const Paint& paint,
                         const Finish& finish) {
  const int64 tile = int64(blockIdx.y) * gridDim.x + blockIdx.x, end = lists.starts[tile + 1];
  for (int64 first = lists.starts[tile]; first < end; first += kThreads) {
    const int count = end - first < kThreads ? int(end - first) : kThreads;
    const int mine = int(threadIdx.x) < count ? lists.listed[first + threadIdx.x] : -1;
    if (mine >= 0) {
      const auto splat = load_row<Splat<float>>(splats, mine);
      strokes[threadIdx.x] = {brush_of(splat, float(pixels.left), float(pixels.top)), splat.colour,
                              splat.depth};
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

struct ForwardBatch {
  Stroke strokes[kThreads];
};

struct BackwardBatch {
  Stroke strokes[kThreads];
  float moments[kThreads / kWarp][kThreads][kMoments + 1];  // odd rows spread over the banks
};

}  // namespace

// `depth` may be null.
IMPASTO_KERNEL(64)
blend(const float* splats, const int64* starts, const int* listed, int width, int top, int bottom,
      float red, float green, float blue, float* colour, float* alpha, float* depth) {
  IMPASTO_SHARED(ForwardBatch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixels pixels(lists);
  float light[kPixels], depths[kPixels] = {};
  Vec3<float> colours[kPixels] = {};
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) light[k] = pixels.place(lists, k) >= 0 ? 1.f : 0.f;

  const auto paint = [&](int i) {
    const Stroke stroke = batch.strokes[i];
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) {
      const float weight = stroke.brush.sample(Pixels::x(k), Pixels::y(k)).alpha * light[k];
      light[k] -= weight;
      colours[k] = colours[k] + weight * stroke.colour;
      depths[k] += weight * stroke.depth;
    }
  };
  walk(splats, lists, pixels, light, batch.strokes, paint, [](int) {});

  const int64 plane = int64(bottom - top) * width;
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) {
    const int64 at = pixels.place(lists, k);
    if (at < 0) continue;
    colour[at] = colours[k].x + light[k] * red;
    colour[at + plane] = colours[k].y + light[k] * green;
    colour[at + 2 * plane] = colours[k].z + light[k] * blue;
    alpha[at] = 1.f - light[k];
    if (depth) depth[at] = depths[k];
  }
}

// `d_alpha` and `d_depth` may be null. `d_splats` starts as zeros, and gets one atomic addition to
// each column for each tile that the splat shows in.
IMPASTO_KERNEL(64)
blend_backward(const float* splats, const int64* starts, const int* listed, int width, int top,
               int bottom, const float* colour, const float* alpha, const float* depth,
               const float* d_colour, const float* d_alpha, const float* d_depth, int absgrad,
               float* d_splats) {
  IMPASTO_SHARED(BackwardBatch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixels pixels(lists);
  const int64 plane = int64(bottom - top) * width;
  float light[kPixels] = {}, behind[kPixels] = {}, d_depths[kPixels] = {};
  Vec3<float> d_colours[kPixels] = {};
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) {
    const int64 at = pixels.place(lists, k);
    if (at < 0) continue;
    light[k] = 1.f;
    d_colours[k] = {d_colour[at], d_colour[at + plane], d_colour[at + 2 * plane]};
    behind[k] = dot(d_colours[k], {colour[at], colour[at + plane], colour[at + 2 * plane]});
    // Alpha is 1 less what light is left: it acts as a background of −1 behind splats of 0.
    if (d_alpha) behind[k] += (alpha[at] - 1.f) * d_alpha[at];
    if (d_depth) behind[k] += depth[at] * (d_depths[k] = d_depth[at]);
  }

  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const auto paint = [&](int i) {
    const Stroke stroke = batch.strokes[i];
    Moments<float> sums{};
    bool touched = false;
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) {
      const Sample<float> sample = stroke.brush.sample(Pixels::x(k), Pixels::y(k));
      if (sample.alpha == 0.f || light[k] < kLeastLight) continue;
      const float shade = dot(stroke.colour, d_colours[k]) + stroke.depth * d_depths[k];
      const float weight = sums.add<true>(sample, stroke.brush.shear, shade, light[k], behind[k]);
      sums.d_colour = sums.d_colour + weight * d_colours[k];
      sums.d_depth += weight * d_depths[k];
      touched = true;
    }
    float sum = 0.f;
    if (__any_sync(kWholeWarp, touched)) {
      float values[16] = {};
      store_row(values, 0, sums);
      sum = warp_sums(values);
    }
    if (lane % 2 == 0 && lane / 2 < kMoments) batch.moments[warp][i][lane / 2] = sum;
  };
  const auto finish = [&](int splat) {
    float values[kMoments];
    bool touched = false;
    IMPASTO_UNROLL
    for (int j = 0; j < kMoments; ++j) {
      values[j] = batch.moments[0][threadIdx.x][j] + batch.moments[1][threadIdx.x][j];
      touched |= values[j] != 0.f;
    }
    if (!touched) return;
    const auto sums = load_row<Moments<float>>(values, 0);
    store_row(values, 0, sums.gradient(load_row<Splat<float>>(splats, splat)));
    float* gradient = d_splats + int64(splat) * kSplatGradientWidth;
    IMPASTO_UNROLL
    for (int j = 0; j < kSplatGradientWidth; ++j)
      if (j < kSplatWidth || absgrad) atomicAdd(gradient + j, values[j]);
  };
  walk(splats, lists, pixels, light, batch.strokes, paint, finish);
}
