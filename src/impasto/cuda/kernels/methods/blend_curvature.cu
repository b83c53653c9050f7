// Gauss-Newton's products with the Jacobian of blending, a tile to a block.
#include "splat/walk.h"

#include "blending_curvature.h"

using namespace impasto;

namespace {

struct TangentBatch {
  Intersection isects[kThreads];
  SplatTangent<float> tangents[kThreads];
};

struct CurvatureBatch {
  Intersection isects[kThreads];
  WarpSums<CurvatureMoments<float>> sums;
};

// `changing` starts as zeros.
IMPASTO_INLINE void walk_forward(const float* splats, const float* changes, const TileLists& lists,
                                 const Pixels& pixels, Vec3<float> background, TangentBatch& batch,
                                 ChangingPixel<float> (&changing)[kPixels]) {
  float transmittance[kPixels];
  pixels.reset_transmittance(lists, transmittance);
  const auto begin = [&](int splat) {
    batch.tangents[threadIdx.x] =
        tangent_of(load_row<Splat<float>>(splats, splat), load_row<Splat<float>>(changes, splat));
  };
  const auto visit = [&](int i) {
    const Intersection isect = batch.isects[i];
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) {
      const Sample<float> sample = isect.falloff.sample(Pixels::x(k), Pixels::y(k));
      if (sample.alpha != 0.f)
        changing[k].add(sample, isect.colour, batch.tangents[i], transmittance[k]);
    }
  };
  walk(splats, lists, pixels, transmittance, batch.isects, begin, visit, [](int) {});
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) changing[k].finish(background, transmittance[k]);
}

}  // namespace

IMPASTO_KERNEL(64)
blend_tangent(const float* splats, const int64* starts, const int* listed, int width, int top,
              int bottom, float red, float green, float blue, const float* changes, float* change) {
  IMPASTO_SHARED(TangentBatch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixels pixels(lists);
  ChangingPixel<float> changing[kPixels] = {};
  walk_forward(splats, changes, lists, pixels, {red, green, blue}, batch, changing);
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k)
    if (const int64 at = pixels.place(lists, k); at >= 0)
      lists.write(change, at, changing[k].change);
}

// `d_splats` starts as zeros.
IMPASTO_KERNEL(64)
blend_normal(const float* splats, const int64* starts, const int* listed, int width, int top,
             int bottom, float red, float green, float blue, const float* changes,
             const float* weights, float* d_splats) {
  IMPASTO_SHARED(TangentBatch, forward);
  IMPASTO_SHARED(BackwardBatch, backward);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixels pixels(lists);
  ChangingPixel<float> changing[kPixels] = {};
  walk_forward(splats, changes, lists, pixels, {red, green, blue}, forward, changing);
  PixelGradients d{};
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k) {
    const int64 at = pixels.place(lists, k);
    if (at < 0) continue;
    d.colour[k] = lists.read(weights, at) * changing[k].change;
    d.behind[k] = dot(d.colour[k], changing[k].colour);
  }
  float transmittance[kPixels];
  pixels.reset_transmittance(lists, transmittance);
  walk_backward<false>(splats, pixels, lists.whole(pixels.tile), transmittance, d, false, backward,
                       d_splats);
}

// `curvatures` starts as zeros.
IMPASTO_KERNEL(64)
blend_curvature(const float* splats, const int64* starts, const int* listed, int width, int top,
                int bottom, const float* image, const float* weights, float* curvatures) {
  using Sums = CurvatureMoments<float>;
  IMPASTO_SHARED(CurvatureBatch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixels pixels(lists);
  float transmittance[kPixels];
  pixels.reset_transmittance(lists, transmittance);
  Vec3<float> behind[kPixels] = {}, importance[kPixels] = {};
  IMPASTO_UNROLL
  for (int k = 0; k < kPixels; ++k)
    if (const int64 at = pixels.place(lists, k); at >= 0)
      behind[k] = lists.read(image, at), importance[k] = lists.read(weights, at);

  const auto visit = [&](int i) {
    const Intersection isect = batch.isects[i];
    batch.sums.fill(i, isect, transmittance, [&](Sums& sums, const Sample<float>& sample, int k) {
      sums.add(sample, isect.colour, importance[k], transmittance[k], behind[k]);
    });
  };
  const auto finish = [&](int splat) {
    batch.sums.add_to(curvatures, splat, triangular(kCurvedColumns), [&](const Sums& sums) {
      return sums.curvature(load_row<Splat<float>>(splats, splat));
    });
  };
  walk(splats, lists, pixels, transmittance, batch.isects, [](int) {}, visit, finish);
}
