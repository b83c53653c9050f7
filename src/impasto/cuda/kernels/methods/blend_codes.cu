// Blending with sparse coefficients in place of colour, a tile to a block.
#include "splat/walk.h"

using namespace impasto;

namespace {

constexpr int kCodeWidth = 4;

struct CodeSums {
  float of[kCodeWidth];
};

struct CodeBatch {
  Intersection isects[kThreads];
  int splats[kThreads];
};

}  // namespace

// `image` starts as zeros. A pixel has one thread, so it adds with no atomics.
IMPASTO_KERNEL(64)
blend_codes(const float* splats, const int64* starts, const int* listed, int width, int top,
            int bottom, const short* indices, const float* weights, int terms, int channels,
            float* image) {
  IMPASTO_SHARED(CodeBatch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixels pixels(lists);
  float transmittance[kPixels];
  pixels.reset_transmittance(lists, transmittance);
  float* corner = image + int64(pixels.top - top) * width + pixels.left;
  const auto visit = [&](int i) {
    const int64 first = int64(batch.splats[i]) * terms;
    IMPASTO_UNROLL
    for (int k = 0; k < kPixels; ++k) {
      const float alpha = batch.isects[i].falloff.sample(Pixels::x(k), Pixels::y(k)).alpha;
      const float weight = alpha * transmittance[k];
      transmittance[k] -= weight;
      if (weight <= 0.f) continue;
      float* pixel = corner + Pixels::y(k) * width + Pixels::x(k);
      for (int j = 0; j < terms; ++j) {
        const int channel = indices[first + j];
        if (channel >= 0 && channel < channels)
          pixel[channel * lists.plane()] += weight * weights[first + j];
      }
    }
  };
  const auto begin = [&](int splat) { batch.splats[threadIdx.x] = splat; };
  walk(splats, lists, pixels, transmittance, batch.isects, begin, visit, [](int) {});
}

// `d_weights` starts as zeros.
IMPASTO_KERNEL(64)
blend_codes_backward(const float* splats, const int64* starts, const int* listed, int width,
                     int top, int bottom, const short* indices, int channels, const float* d_image,
                     float* d_weights) {
  IMPASTO_SHARED(CodeBatch, batch);
  IMPASTO_SHARED(WarpSums<CodeSums>, totals);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixels pixels(lists);
  float transmittance[kPixels];
  pixels.reset_transmittance(lists, transmittance);
  const auto visit = [&](int i) {
    const short* own = indices + int64(batch.splats[i]) * kCodeWidth;
    totals.fill(
        i, batch.isects[i], transmittance, [&](CodeSums& sums, const Sample<float>& sample, int k) {
          const float weight = sample.alpha * transmittance[k];
          transmittance[k] -= weight;
          IMPASTO_UNROLL
          for (int j = 0; j < kCodeWidth; ++j)
            if (own[j] >= 0 && own[j] < channels)
              sums.of[j] += weight * d_image[own[j] * lists.plane() + pixels.place(lists, k)];
        });
  };
  const auto begin = [&](int splat) { batch.splats[threadIdx.x] = splat; };
  const auto finish = [&](int splat) {
    totals.add_to(d_weights, splat, kCodeWidth, [](const CodeSums& sums) { return sums; });
  };
  walk(splats, lists, pixels, transmittance, batch.isects, begin, visit, finish);
}
