// Blending with sparse coefficients in place of colour, a tile to a block.
#include "splat/walk.h"

using namespace impasto;

namespace {

constexpr int kCodeWidth = 4;

struct CodeSums {
  float of[kCodeWidth];
};

}  // namespace

// `image` starts as zeros. A pixel has one thread, so it adds with no atomics.
IMPASTO_KERNEL(256, 4)
blend_codes(const float* splats, const int64* starts, const int* listed, int width, int top,
            int bottom, const short* indices, const float* weights, int terms, int channels,
            float* image) {
  IMPASTO_SHARED(Batch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixel pixel(lists);
  const int64 at = pixel.place(lists);
  float transmittance = pixel.first_transmittance(lists);
  const auto visit = [&](int slot) {
    const float weight = Pixel::sample(batch.isects[slot]).alpha * transmittance;
    transmittance -= weight;
    if (weight <= 0.f) return;
    const int64 first = int64(batch.isects[slot].splat) * terms;
    IMPASTO_NO_UNROLL
    for (int j = 0; j < terms; ++j) {
      const int channel = indices[first + j];
      if (channel >= 0 && channel < channels)
        image[channel * lists.plane() + at] += weight * weights[first + j];
    }
  };
  walk(splats, pixel, lists.whole(pixel.tile), transmittance, batch, [](int) {}, visit);
}

// `d_weights` starts as zeros.
IMPASTO_KERNEL(256)
blend_codes_backward(const float* splats, const int64* starts, const int* listed, int width,
                     int top, int bottom, const short* indices, int channels, const float* d_image,
                     float* d_weights) {
  IMPASTO_SHARED(Batch, batch);
  const TileLists lists{starts, listed, width, top, bottom};
  const Pixel pixel(lists);
  const int64 at = pixel.place(lists);
  float transmittance = pixel.first_transmittance(lists);
  const auto term = [&](const Intersection& isect, const Sample<float>& sample) {
    const short* own = indices + int64(isect.splat) * kCodeWidth;
    const float weight = sample.alpha * transmittance;
    transmittance -= weight;
    CodeSums sums{};
    IMPASTO_UNROLL
    for (int j = 0; j < kCodeWidth; ++j)
      if (own[j] >= 0 && own[j] < channels)
        sums.of[j] = weight * d_image[own[j] * lists.plane() + at];
    return sums;
  };
  sum_over_pixels<kCodeWidth>(splats, pixel, lists.whole(pixel.tile), transmittance, batch,
                              d_weights, term);
}
